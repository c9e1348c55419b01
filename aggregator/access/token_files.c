/* Issues tokens, and writes their secrets to files. */
#include <string.h>

#include "kbn/aggregator/accounts.h"
#include "kbn/base/file.h"
#include "kbn/base/log.h"

/* The file is written first. After a crash between the two steps there is still no account, so it is issued
 * again. */
bool kbn_token_issue(kbn_engine *engine, kbn_account *account, const char *path, kbn_instant now,
                     kbn_error *err) {
    kbn_secret secret = kbn_secret_new();
    KBN_AUTO_FREE char *line = kbn_format("%s\n", secret.text);
    kbn_string_set(&account->credential, kbn_secret_digest(secret.text, NULL).text);
    account->created_wall_ms = now.wall_ms;
    return kbn_file_replace(path, line, strlen(line), 0600, err) &&
           kbn_account_save(engine, account, now, err);
}

static bool has_accounts(const kbn_settings *settings) {
    KBN_TABLE_EACH (kbn_setting, setting, settings->all)
        if (kbn_word_find(kbn_account_kind_names, KBN_ACCOUNT_KIND_COUNT, setting->kind) <
            KBN_ACCOUNT_KIND_COUNT)
            return true;
    return false;
}

bool kbn_token_provide_first(kbn_engine *engine, const char *folder, bool anew, kbn_instant now,
                             kbn_error *err) {
    if (has_accounts(&engine->settings) && !anew)
        return true;
    KBN_AUTO_FREE char *path = kbn_format("%s/admin.token", folder);
    KBN_AUTO_ACCOUNT *account = kbn_account_new(KBN_TOKEN, KBN_FIRST_TOKEN, KBN_ADMIN);
    if (!kbn_token_issue(engine, account, path, now, err))
        return false;
    kbn_log_info("wrote an administrator's token to %s", path);
    return true;
}
