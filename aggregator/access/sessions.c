/* One entry of the local state holds all of an account's sessions, so that signing in leaves no trail of
 * removed keys. A cookie is KIND.NAME.SECRET, with the name in hex. */
#include <jansson.h>
#include <sodium.h>
#include <string.h>

#include "engine/local_state.h"
#include "kbn/aggregator/accounts.h"

enum { SESSIONS_VERSION = 1 };

/* Returns an object that maps each session's digest to the time at which it ends. */
static json_t *load(const kbn_engine *engine, const kbn_account *account) {
    const char *text = kbn_local_state_get(engine, KBN_LOCAL_SESSIONS, account->key);
    json_auto_t *object = text ? json_loads(text, 0, NULL) : NULL;
    json_t *until = json_object_get(object, "until");
    bool readable = json_integer_value(json_object_get(object, "version")) == SESSIONS_VERSION;
    return readable && json_is_object(until) ? json_incref(until) : json_object();
}

static bool save(kbn_engine *engine, const kbn_account *account, json_t *sessions, kbn_instant now,
                 kbn_error *err) {
    json_auto_t *object = json_pack("{si sO}", "version", SESSIONS_VERSION, "until", sessions);
    KBN_AUTO_FREE char *text = json_dumps(object, JSON_COMPACT);
    return kbn_local_state_set(engine, KBN_LOCAL_SESSIONS, account->key, text, now, err);
}

static void drop_first_to_end(json_t *sessions) {
    void *first = json_object_iter(sessions);
    for (void *at = first; at; at = json_object_iter_next(sessions, at))
        if (json_integer_value(json_object_iter_value(at)) <
            json_integer_value(json_object_iter_value(first)))
            first = at;
    json_object_del(sessions, json_object_iter_key(first));
}

char *kbn_session_start(kbn_engine *engine, const kbn_account *account, int64_t lifetime_ms, kbn_instant now,
                        kbn_error *err) {
    char name[2 * KBN_MAX_NAME + 1];
    sodium_bin2hex(name, sizeof name, (const unsigned char *)account->name, strlen(account->name));
    char *cookie = kbn_format("%s.%s.%s", kbn_account_kind_names[account->kind], name, kbn_secret_new().text);
    json_auto_t *sessions = load(engine, account);
    while (json_object_size(sessions) >= KBN_MAX_SESSIONS_PER_ACCOUNT)
        drop_first_to_end(sessions);
    json_object_set_new(sessions, kbn_secret_digest(cookie, account->credential).text,
                        json_integer(now.wall_ms + lifetime_ms));
    if (save(engine, account, sessions, now, err))
        return cookie;
    free(cookie);
    return NULL;
}

static kbn_account *claimed_account(const kbn_settings *settings, const char *cookie) {
    size_t length = strcspn(cookie, ".");
    KBN_AUTO_FREE char *kind_name = kbn_strndup(cookie, length);
    size_t kind = kbn_word_find(kbn_account_kind_names, KBN_ACCOUNT_KIND_COUNT, kind_name);
    if (kind == KBN_ACCOUNT_KIND_COUNT || !cookie[length])
        return NULL;
    const char *hex = cookie + length + 1;
    char name[KBN_MAX_NAME + 1] = "";
    if (sodium_hex2bin((unsigned char *)name, KBN_MAX_NAME, hex, strcspn(hex, "."), NULL, NULL, NULL) != 0)
        return NULL;
    return kbn_account_find(settings, (kbn_account_kind)kind, name);
}

kbn_account *kbn_session_find(const kbn_engine *engine, const char *cookie, int64_t wall_ms) {
    kbn_account *account = claimed_account(&engine->settings, cookie);
    if (!account)
        return NULL;
    json_auto_t *sessions = load(engine, account);
    const json_t *until = json_object_get(sessions, kbn_secret_digest(cookie, account->credential).text);
    if (!until || json_integer_value(until) <= wall_ms)
        kbn_account_release(&account);
    return account;
}

bool kbn_session_end(kbn_engine *engine, const char *cookie, kbn_instant now, kbn_error *err) {
    KBN_AUTO_ACCOUNT *account = kbn_session_find(engine, cookie, now.wall_ms);
    if (!account)
        return true;
    json_auto_t *sessions = load(engine, account);
    json_object_del(sessions, kbn_secret_digest(cookie, account->credential).text);
    return save(engine, account, sessions, now, err);
}

bool kbn_sessions_end_all(kbn_engine *engine, const kbn_account *account, kbn_instant now, kbn_error *err) {
    return kbn_local_state_set(engine, KBN_LOCAL_SESSIONS, account->key, NULL, now, err);
}
