/* secrets.h: tokens, session keys and passwords. Only their hashes are ever stored. */
#pragma once

#include "kbn/base/error.h"

enum { KBN_MIN_PASSWORD = 8, KBN_MAX_PASSWORD = 1024 };

typedef struct {
    char text[72];
} kbn_secret;

/* Call this before anything else in this header. */
bool kbn_secrets_init(kbn_error *err);

/* Returns "kbn_" followed by 192 random bits in hex. */
kbn_secret kbn_secret_new(void);
/* Returns a fast hash, which is enough for a secret that cannot be guessed. `salt` may be NULL. */
kbn_secret kbn_secret_digest(const char *secret, const char *salt);

/* Checks the length of a new password. */
bool kbn_password_check(const char *password, kbn_error *err);
/* These two use Argon2id and take tens of milliseconds, so a server calls them on a worker thread. The caller
 * frees the hash. A NULL `hash` matches nothing, and takes as long to say so. */
KBN_NONNULL char *kbn_password_hash(const char *password);
bool kbn_password_matches(const char *hash, const char *password);
