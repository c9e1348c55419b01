/* secrets.h: tokens, session keys and passwords. Only their hashes are ever stored. */
#pragma once

#include "kbn/base/error.h"

enum { KBN_MIN_PASSWORD = 8, KBN_MAX_PASSWORD = 1024 };

typedef struct {
    char text[72];
} kbn_secret;

bool kbn_secrets_init(kbn_error *err); /* Before anything else here. */

/* "kbn_" and 192 random bits. */
kbn_secret kbn_secret_new(void);
/* A fast hash, which is enough for what cannot be guessed. `salt` may be NULL. */
kbn_secret kbn_secret_digest(const char *secret, const char *salt);

bool kbn_password_check(const char *password, kbn_error *err);
/* Argon2id. Both take tens of milliseconds, so a server calls them on a worker thread.
 * The caller frees the hash. A NULL `hash` matches nothing, and takes as long to say so. */
KBN_NONNULL char *kbn_password_hash(const char *password);
bool kbn_password_matches(const char *hash, const char *password);
