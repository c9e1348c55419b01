/* Checks, saves and removes accounts. */
#include <string.h>

#include "access/account_format.h"
#include "kbn/base/text.h"

static bool check_metric(const char *name, kbn_error *err) {
    if (kbn_metric_info_of(name) || kbn_metric_is_custom(name))
        return true;
    kbn_suggestion suggestion = {.word = name};
    for (size_t metric = 0; metric < KBN_METRIC_COUNT; metric++)
        kbn_suggestion_offer(&suggestion, kbn_metrics[metric].name);
    for (size_t metric = 0; metric < KBN_BROKER_METRIC_COUNT; metric++)
        kbn_suggestion_offer(&suggestion, kbn_broker_metrics[metric].name);
    if (suggestion.best)
        return kbn_fail(err, "there is no metric \"%.80s\"; did you mean \"%s\"?", name, suggestion.best);
    return kbn_fail(err, "there is no metric \"%.80s\"; name one such as rtt_ms, or x_NAME", name);
}

bool kbn_account_check(const kbn_account *account, kbn_error *err) {
    const kbn_grant *grant = &account->grant;
    if (!kbn_name_check(account->name, err))
        return false;
    if (grant->role == KBN_ADMIN && grant->brokers.count)
        return kbn_fail(err,
                        "brokers: an admin sees all brokers; leave them out, or choose the role operator");
    if (grant->role != KBN_VIEWER && grant->metrics.count)
        return kbn_fail(
            err,
            "metrics: only a viewer can be limited to some metrics; leave them out, or choose that role");
    if (grant->role == KBN_BROKER_ROLE && account->kind == KBN_USER)
        return kbn_fail(err, "the role broker is for programs; make a token for it");
    KBN_EACH (broker, grant->brokers)
        if (!kbn_name_check(*broker, err))
            return kbn_fail_within(err, "brokers");
    KBN_EACH (metric, grant->metrics)
        if (!check_metric(*metric, err))
            return kbn_fail_within(err, "metrics");
    return true;
}

static bool leaves_an_administrator(const kbn_settings *settings, const kbn_account *leaving,
                                    kbn_error *err) {
    KBN_AUTO_ACCOUNT *before = kbn_account_find(settings, leaving->kind, leaving->name);
    if (!before || before->grant.role != KBN_ADMIN)
        return true;
    for (kbn_account_kind kind = 0; kind < KBN_ACCOUNT_KIND_COUNT; kind++) {
        KBN_AUTO(kbn_accounts_free) kbn_accounts accounts = kbn_accounts_list(settings, kind);
        KBN_EACH (other, accounts)
            if ((*other)->grant.role == KBN_ADMIN && strcmp((*other)->key, leaving->key) != 0)
                return true;
    }
    return kbn_fail(err, "\"%s\" is the last administrator; make another first", leaving->name);
}

bool kbn_account_save(kbn_engine *engine, const kbn_account *account, kbn_instant now, kbn_error *err) {
    if (!kbn_account_check(account, err))
        return false;
    if (account->grant.role != KBN_ADMIN && !leaves_an_administrator(&engine->settings, account, err))
        return false;
    KBN_AUTO_FREE char *text = kbn_account_encode(account);
    return kbn_engine_set(engine, kbn_account_kind_names[account->kind], account->name, text, now, err);
}

bool kbn_account_remove(kbn_engine *engine, const kbn_account *account, kbn_instant now, kbn_error *err) {
    return leaves_an_administrator(&engine->settings, account, err) &&
           kbn_sessions_end_all(engine, account, now, err) &&
           kbn_engine_set(engine, kbn_account_kind_names[account->kind], account->name, NULL, now, err);
}
