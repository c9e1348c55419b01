/* The API of users and tokens. */
#include <string.h>

#include "answer.h"
#include "auth.h"
#include "commands.h"
#include "describe.h"
#include "grant_form.h"
#include "kbn/base/text.h"
#include "portlets.h"
#include "state.h"
#include "typed.h"
#include "versions.h"

/* A user whose password is being hashed. */
typedef struct {
    kbn_account *account;
    bool is_new;
    const char *password, *current_password;
    char *hash;
} password_change;

static kbn_account_kind kind_of(const kbn_request *request) {
    return strstr(request->path, "/tokens") ? KBN_TOKEN : KBN_USER;
}

static kbn_account *find_named(const kbn_request *request, kbn_error *err) {
    const char *name = kbn_fields_require(&request->fields, "name", err);
    kbn_account *account =
        name ? kbn_account_find(&request->portal->engine->settings, kind_of(request), name) : NULL;
    if (name && !account)
        kbn_error_set(err, KBN_FAULT_MISSING, "there is no %s \"%.130s\"",
                      kbn_account_kind_names[kind_of(request)], name);
    return account;
}

static bool check_is_new(const kbn_request *request, const kbn_account *account, kbn_error *err) {
    const char *kind = kbn_account_kind_names[account->kind];
    return !kbn_settings_get(&request->portal->engine->settings, kind, account->name) ||
           kbn_fail(err, "name: there is a %s \"%s\" already; remove it, or choose another name", kind,
                    account->name);
}

static bool refuse_if_stale(kbn_request *request, const kbn_account *account) {
    const char *kind = kbn_account_kind_names[account->kind];
    return kbn_refuse_if_stale(request, kbn_version_of_setting(request, kind, account->name), "the %s \"%s\"",
                               kind, account->name);
}

static bool save(kbn_request *request, const kbn_account *account, const char *verb, kbn_error *err) {
    KBN_AUTO_ACCOUNT *before =
        kbn_account_find(&request->portal->engine->settings, account->kind, account->name);
    if (!kbn_account_save(request->portal->engine, account, kbn_now(), err))
        return false;
    const char *kind = kbn_account_kind_names[account->kind];
    KBN_AUTO_FREE char *grant = kbn_grant_text(&account->grant);
    KBN_AUTO_FREE char *old_grant = before ? kbn_grant_text(&before->grant) : NULL;
    if (old_grant && strcmp(old_grant, grant) != 0)
        kbn_command_audit(request, "%s the %s %s (%s). It was: %s", verb, kind, account->name, grant,
                          old_grant);
    else
        kbn_command_audit(request, "%s the %s %s (%s)", verb, kind, account->name, grant);
    request->document = kbn_document_new(kind);
    kbn_describe_account(account, request->document);
    return true;
}

bool kbn_get_accounts(kbn_request *request, kbn_error *err) {
    (void)err;
    kbn_account_kind kind = kind_of(request);
    KBN_AUTO_DOCUMENT *list = kbn_document_new(kind == KBN_TOKEN ? "tokens" : "users");
    kbn_element_lists(list, kbn_account_kind_names[kind]);
    KBN_AUTO(kbn_accounts_free)
    kbn_accounts accounts = kbn_accounts_list(&request->portal->engine->settings, kind);
    KBN_EACH (account, accounts)
        kbn_describe_account(*account, kbn_element_add(list, kbn_account_kind_names[kind]));
    return kbn_answer_document(request, list);
}

static void release_change(void *state) {
    password_change *change = state;
    kbn_account_release(&change->account);
    free(change->hash);
}

static bool hash_password(void *context, kbn_error *err) {
    password_change *change = ((kbn_request *)context)->state;
    if (change->current_password &&
        !kbn_password_matches(change->account->credential, change->current_password))
        return kbn_fail_as(err, KBN_FAULT_DENIED, "current_password: the current password is wrong");
    change->hash = kbn_password_hash(change->password);
    return true;
}

/* Other requests have run since the hashing began, so the settings are read again. */
static bool store_password(kbn_request *request, kbn_error *err) {
    password_change *change = request->state;
    if (change->is_new) {
        kbn_string_set(&change->account->credential, change->hash);
        return check_is_new(request, change->account, err) &&
               save(request, change->account, "created", err) && kbn_answer_when_stored(request);
    }
    KBN_AUTO_ACCOUNT *account = find_named(request, err);
    if (!account)
        return false;
    if (!kbn_text_equal(account->credential, change->account->credential))
        return kbn_fail(err, "someone else changed the password meanwhile");
    if (change->current_password)
        kbn_attempt_succeeded(request, account->name);
    kbn_string_set(&account->credential, change->hash);
    return save(request, account, "set the password of", err) && kbn_answer_when_stored(request);
}

static void on_hashed(void *request, const kbn_error *err) {
    if (err)
        kbn_answer_error(request, err);
    else
        kbn_run_handler(request, store_password);
}

static bool start_hashing(kbn_request *request, password_change change, kbn_error *err) {
    change.password = kbn_fields_require(&request->fields, "password", err);
    if (!change.password)
        return false;
    if (!kbn_password_check(change.password, err))
        return kbn_fail_within(err, "password");
    change.account->holders++;
    *(password_change *)kbn_request_new_state(request, sizeof change, release_change) = change;
    return kbn_request_run_blocking(request, hash_password, on_hashed, request, err);
}

bool kbn_post_account(kbn_request *request, kbn_error *err) {
    kbn_take_trimmed(&request->fields, "name");
    const char *name = kbn_fields_require(&request->fields, "name", err);
    if (!name)
        return false;
    KBN_AUTO_ACCOUNT *account = kbn_account_new(kind_of(request), name, KBN_VIEWER);
    account->created_wall_ms = kbn_wall_ms();
    if (!kbn_read_grant(request, account, err) || !check_is_new(request, account, err))
        return false;
    bool by_proxy_only =
        request->portal->engine->mesh->portal.user_header && !kbn_fields_get(&request->fields, "password");
    if (account->kind == KBN_USER && !by_proxy_only)
        return start_hashing(request, (password_change){.account = account, .is_new = true}, err);
    kbn_secret secret = kbn_secret_new();
    if (account->kind == KBN_TOKEN)
        account->credential = kbn_strdup(kbn_secret_digest(secret.text, NULL).text);
    if (!save(request, account, "created", err))
        return false;
    if (account->kind == KBN_TOKEN)
        kbn_set_text(request->document, "secret", secret.text);
    return kbn_answer_when_stored(request);
}

bool kbn_put_account(kbn_request *request, kbn_error *err) {
    KBN_AUTO_ACCOUNT *account = find_named(request, err);
    if (account && refuse_if_stale(request, account))
        return true;
    return account && kbn_read_grant(request, account, err) && save(request, account, "changed", err) &&
           kbn_answer_when_stored(request);
}

bool kbn_delete_account(kbn_request *request, kbn_error *err) {
    KBN_AUTO_ACCOUNT *account = find_named(request, err);
    if (account && refuse_if_stale(request, account))
        return true;
    if (!account || !kbn_account_remove(request->portal->engine, account, kbn_now(), err))
        return false;
    KBN_AUTO_FREE char *grant = kbn_grant_text(&account->grant);
    kbn_command_audit(request, "removed the %s %s (%s)", kbn_account_kind_names[account->kind], account->name,
                      grant);
    return kbn_home_reset(request, account, err) && kbn_answer_when_stored(request);
}

bool kbn_post_password(kbn_request *request, kbn_error *err) {
    if (!kbn_fields_require(&request->fields, "name", err))
        return false;
    const kbn_account *asker = request->account;
    bool own =
        asker->kind == KBN_USER && kbn_text_equal(kbn_fields_get(&request->fields, "name"), asker->name);
    if (!own && asker->grant.role != KBN_ADMIN)
        return kbn_fail_as(err, KBN_FAULT_DENIED, "only an administrator may set another user's password");
    KBN_AUTO_ACCOUNT *account = find_named(request, err);
    password_change change = {.account = account};
    if (!account)
        return false;
    if (own) {
        change.current_password = kbn_fields_require(&request->fields, "current_password", err);
        if (!change.current_password)
            return false;
        if (!kbn_attempt_begin(request, account->name))
            return true; /* The refusal has been sent. */
    }
    return start_hashing(request, change, err);
}
