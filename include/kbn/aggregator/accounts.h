/* accounts.h: users, tokens and their sessions. Accounts are settings, and sessions are local to one
 * aggregator. */
#pragma once

#include "kbn/aggregator/engine.h"
#include "kbn/aggregator/secrets.h"

enum { KBN_MAX_SESSIONS_PER_ACCOUNT = 32 };

/* The names of these kinds are also the kinds of the accounts' settings. */
typedef enum { KBN_USER, KBN_TOKEN, KBN_ACCOUNT_KIND_COUNT } kbn_account_kind;
extern const char *const kbn_account_kind_names[KBN_ACCOUNT_KIND_COUNT];

/* This is an account as it was at one moment. It is reference-counted, so a request can outlive a revocation.
 */
typedef struct {
    kbn_account_kind kind;
    char *name;
    char *key; /* This is "user:NAME" or "token:NAME", by which other settings refer to the account. */
    kbn_grant grant;
    /* This is a token's digest or a password's hash. It is NULL for a user whom only a proxy signs in. */
    char *credential;
    int64_t created_wall_ms;
    size_t holders;
} kbn_account;

/* The caller releases each account that it gets from this header. */
KBN_NONNULL kbn_account *kbn_account_new(kbn_account_kind kind, const char *name, kbn_role role);
void kbn_account_release(kbn_account **account); /* Accepts a NULL account. */
#define KBN_AUTO_ACCOUNT KBN_AUTO(kbn_account_release) kbn_account

/* Returns the account, or NULL if there is none or its setting is damaged. */
kbn_account *kbn_account_find(const kbn_settings *settings, kbn_account_kind kind, const char *name);

typedef KBN_ARRAY(kbn_account *) kbn_accounts;
/* Returns the accounts of one kind, sorted by name. */
kbn_accounts kbn_accounts_list(const kbn_settings *settings, kbn_account_kind kind);
void kbn_accounts_free(kbn_accounts *accounts);

/* Checks the name, and that the limits suit the role. */
bool kbn_account_check(const kbn_account *account, kbn_error *err);
/* These add or replace an account, and remove one with its sessions. Both refuse to leave no administrator.
 */
bool kbn_account_save(kbn_engine *engine, const kbn_account *account, kbn_instant now, kbn_error *err);
bool kbn_account_remove(kbn_engine *engine, const kbn_account *account, kbn_instant now, kbn_error *err);

/* Makes a token, or replaces the one of that name, and writes its secret to a file that only its owner reads.
 */
bool kbn_token_issue(kbn_engine *engine, kbn_account *account, const char *path, kbn_instant now,
                     kbn_error *err);
/* Issues the administrator's token into the data folder, if there is no account yet or `anew` is set. */
bool kbn_token_provide_first(kbn_engine *engine, const char *folder, bool anew, kbn_instant now,
                             kbn_error *err);

/* The index finds a token by its secret without parsing anything, and rebuilds itself when the settings
 * change. A zeroed value is empty. */
typedef struct {
    kbn_table by_name, by_digest;
    uint64_t revision;
    bool filled;
} kbn_token_index;

/* Returns the token's account, or NULL. */
kbn_account *kbn_token_index_find(kbn_token_index *index, const kbn_settings *settings, const char *secret);
void kbn_token_index_free(kbn_token_index *index);

/* Starts a session, and returns the text for its cookie, which the caller frees, or NULL. At the limit, the
 * session that would end first makes room. All sessions end when the account's credential changes. */
char *kbn_session_start(kbn_engine *engine, const kbn_account *account, int64_t lifetime_ms, kbn_instant now,
                        kbn_error *err);
/* Returns the account whose session the cookie names, or NULL if there is no such session or it has ended. */
kbn_account *kbn_session_find(const kbn_engine *engine, const char *cookie, int64_t wall_ms);
/* Ends one session. A cookie that names none is no error. */
bool kbn_session_end(kbn_engine *engine, const char *cookie, kbn_instant now, kbn_error *err);
bool kbn_sessions_end_all(kbn_engine *engine, const kbn_account *account, kbn_instant now, kbn_error *err);
