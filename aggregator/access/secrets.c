#include "kbn/aggregator/secrets.h"

#include <sodium.h>
#include <string.h>

/* These are the first of the Argon2id settings that OWASP recommends. */
enum { PASSWORD_PASSES = 2, PASSWORD_MEMORY = 19 << 20 };
enum { SECRET_BYTES = 24, DIGEST_BYTES = 32 };

bool kbn_secrets_init(kbn_error *err) {
    return sodium_init() >= 0 ||
           kbn_fail_as(err, KBN_FAULT_SYSTEM, "libsodium found no source of randomness");
}

kbn_secret kbn_secret_new(void) {
    unsigned char bytes[SECRET_BYTES];
    randombytes_buf(bytes, sizeof bytes);
    kbn_secret secret = {.text = "kbn_"};
    size_t start = strlen(secret.text);
    sodium_bin2hex(secret.text + start, sizeof secret.text - start, bytes, sizeof bytes);
    return secret;
}

kbn_secret kbn_secret_digest(const char *secret, const char *salt) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, DIGEST_BYTES);
    crypto_generichash_update(&state, (const unsigned char *)secret, strlen(secret) + 1);
    if (salt)
        crypto_generichash_update(&state, (const unsigned char *)salt, strlen(salt));
    unsigned char bytes[DIGEST_BYTES];
    crypto_generichash_final(&state, bytes, sizeof bytes);
    kbn_secret digest;
    sodium_bin2hex(digest.text, sizeof digest.text, bytes, sizeof bytes);
    return digest;
}

bool kbn_password_check(const char *password, kbn_error *err) {
    size_t length = strlen(password);
    if (length < KBN_MIN_PASSWORD || length > KBN_MAX_PASSWORD)
        return kbn_fail(err, "a password needs from %d to %d characters", KBN_MIN_PASSWORD, KBN_MAX_PASSWORD);
    return true;
}

char *kbn_password_hash(const char *password) {
    char *hash = kbn_alloc(crypto_pwhash_STRBYTES, 1);
    if (crypto_pwhash_str_alg(hash, password, strlen(password), PASSWORD_PASSES, PASSWORD_MEMORY,
                              crypto_pwhash_ALG_ARGON2ID13) != 0)
        abort(); /* Memory has run out. */
    return hash;
}

bool kbn_password_matches(const char *hash, const char *password) {
    if (hash)
        return crypto_pwhash_str_verify(hash, password, strlen(password)) == 0;
    free(kbn_password_hash(password));
    return false;
}
