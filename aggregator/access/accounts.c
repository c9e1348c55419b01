/* Reads accounts from the settings, and writes their stored form. */
#include "kbn/aggregator/accounts.h"

#include <jansson.h>
#include <string.h>

#include "access/account_format.h"
#include "kbn/base/text.h"

enum { ACCOUNT_VERSION = 1 };

const char *const kbn_account_kind_names[KBN_ACCOUNT_KIND_COUNT] = {"user", "token"};

kbn_account *kbn_account_new(kbn_account_kind kind, const char *name, kbn_role role) {
    kbn_account *account = kbn_alloc(1, sizeof *account);
    account->kind = kind;
    account->name = kbn_strdup(name);
    account->key = kbn_format("%s:%s", kbn_account_kind_names[kind], name);
    account->grant.role = role;
    account->holders = 1;
    return account;
}

void kbn_account_release(kbn_account **account) {
    kbn_account *released = *account;
    *account = NULL;
    if (!released || --released->holders)
        return;
    kbn_grant_free(&released->grant);
    free(released->name);
    free(released->key);
    free(released->credential);
    free(released);
}

static json_t *encode_names(const kbn_strings *names) {
    json_t *array = json_array();
    KBN_EACH (name, *names)
        json_array_append_new(array, json_string(*name));
    return array;
}

char *kbn_account_encode(const kbn_account *account) {
    json_auto_t *object = json_pack(
        "{si ss so so ss? sI}", "version", ACCOUNT_VERSION, "role", kbn_role_names[account->grant.role],
        "brokers", encode_names(&account->grant.brokers), "metrics", encode_names(&account->grant.metrics),
        "credential", account->credential, "created", (json_int_t)account->created_wall_ms);
    char *text = json_dumps(object, JSON_COMPACT);
    if (!text)
        abort(); /* The strings were checked, so memory has run out. */
    return text;
}

static bool decode_names(const json_t *array, kbn_strings *names) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *name = json_string_value(json_array_get(array, i));
        if (!name)
            return false;
        kbn_strings_add(names, name);
    }
    return json_is_array(array);
}

/* An account that cannot be read in full grants nothing. */
kbn_account *kbn_account_find(const kbn_settings *settings, kbn_account_kind kind, const char *name) {
    const char *text = kbn_settings_get(settings, kbn_account_kind_names[kind], name), *role_name;
    json_auto_t *object = text ? json_loads(text, 0, NULL) : NULL;
    json_t *brokers, *metrics, *credential;
    json_int_t created;
    int version;
    if (!object ||
        json_unpack(object, "{si ss so so so sI}", "version", &version, "role", &role_name, "brokers",
                    &brokers, "metrics", &metrics, "credential", &credential, "created", &created))
        return NULL;
    kbn_role role = (kbn_role)kbn_word_find(kbn_role_names, KBN_ROLE_COUNT, role_name);
    kbn_account *account = kbn_account_new(kind, name, role);
    account->credential = kbn_strdup(json_string_value(credential));
    account->created_wall_ms = created;
    if (version != ACCOUNT_VERSION || role == KBN_ROLE_COUNT ||
        !decode_names(brokers, &account->grant.brokers) || !decode_names(metrics, &account->grant.metrics))
        kbn_account_release(&account);
    return account;
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(kbn_account *const *)a)->name, (*(kbn_account *const *)b)->name);
}

kbn_accounts kbn_accounts_list(const kbn_settings *settings, kbn_account_kind kind) {
    kbn_accounts accounts = {0};
    KBN_TABLE_EACH (kbn_setting, setting, settings->all) {
        if (strcmp(setting->kind, kbn_account_kind_names[kind]) != 0)
            continue;
        kbn_account *account = kbn_account_find(settings, kind, setting->key);
        if (account)
            KBN_APPEND(accounts, account);
    }
    KBN_SORT(accounts, compare_names);
    return accounts;
}

void kbn_accounts_free(kbn_accounts *accounts) {
    KBN_EACH (account, *accounts)
        kbn_account_release(account);
    free(accounts->items);
    *accounts = (kbn_accounts){0};
}
