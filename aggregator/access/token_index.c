/* Finds tokens by the digests of their secrets. */
#include <string.h>

#include "kbn/aggregator/accounts.h"
#include "kbn/base/text.h"

typedef struct {
    kbn_account *account;
    char *source; /* The account was read from this text of its setting. */
} entry;

static void free_entry(void *value) {
    entry *token = value;
    kbn_account_release(&token->account);
    free(token->source);
    free(token);
}

static void drop_changed(kbn_token_index *index, const kbn_settings *settings) {
    KBN_TABLE_EACH (entry, token, index->by_name) {
        const char *name = token->account->name;
        if (kbn_text_equal(token->source,
                           kbn_settings_get(settings, kbn_account_kind_names[KBN_TOKEN], name)))
            continue;
        kbn_table_remove_text(&index->by_digest, token->account->credential);
        free_entry(kbn_table_remove_text(&index->by_name, name));
    }
}

static void add_missing(kbn_token_index *index, const kbn_settings *settings) {
    KBN_TABLE_EACH (kbn_setting, setting, settings->all) {
        if (strcmp(setting->kind, kbn_account_kind_names[KBN_TOKEN]) != 0 ||
            kbn_table_get_text(&index->by_name, setting->key))
            continue;
        kbn_account *account = kbn_account_find(settings, KBN_TOKEN, setting->key);
        if (!account || !account->credential) {
            kbn_account_release(&account);
            continue;
        }
        entry token = {.account = account, .source = kbn_strdup(setting->value)};
        kbn_table_put_text(&index->by_name, account->name, kbn_memdup(&token, sizeof token));
        kbn_table_put_text(&index->by_digest, account->credential, account);
    }
}

kbn_account *kbn_token_index_find(kbn_token_index *index, const kbn_settings *settings, const char *secret) {
    if (!index->filled || index->revision != settings->revision) {
        drop_changed(index, settings);
        add_missing(index, settings);
        index->filled = true;
        index->revision = settings->revision;
    }
    kbn_account *account = kbn_table_get_text(&index->by_digest, kbn_secret_digest(secret, NULL).text);
    if (account)
        account->holders++;
    return account;
}

void kbn_token_index_free(kbn_token_index *index) {
    kbn_table_clear(&index->by_digest, NULL);
    kbn_table_clear(&index->by_name, free_entry);
    index->filled = false;
}
