#include "nats/secrets.h"

#include <openssl/evp.h>

#include "kbn/base/file.h"
#include "kbn/net/nats.h"
#include "nats/credentials.h"

static const char *read_secret(const char *path, kbn_arena *arena, kbn_error *err) {
    KBN_AUTO_FREE char *secret = kbn_file_read_secret(path, err);
    return kbn_arena_strdup(arena, secret);
}

static bool read_credentials(const char *path, const char *nonce, kbn_arena *arena, kbn_nats_connect *connect,
                             kbn_error *err) {
    KBN_AUTO(kbn_nats_credentials_free) kbn_nats_credentials credentials = {0};
    uint8_t signature[KBN_NATS_SIGNATURE_BYTES];
    if (!kbn_nats_credentials_read(&credentials, path, err))
        return false;
    /* A key that signs anything could be made to sign a JWT. */
    if (*nonce == '{')
        return kbn_fail(err, "the server asks to have JSON signed in the place of a nonce");
    if (!kbn_nats_credentials_sign(&credentials, nonce, signature))
        return kbn_fail(err, "the seed in %s is damaged", path);
    char *text = kbn_arena_alloc(arena, 2, sizeof signature);
    EVP_EncodeBlock((uint8_t *)text, signature, sizeof signature);
    connect->signature = text;
    connect->jwt = kbn_arena_strdup(arena, credentials.jwt);
    return true;
}

bool kbn_nats_secrets_read(const kbn_login *login, const char *nonce, kbn_arena *arena,
                           kbn_nats_connect *connect, kbn_error *err) {
    if (login->credentials_file)
        return read_credentials(login->credentials_file, nonce, arena, connect, err);
    if (login->nats_token_file)
        return (connect->token = read_secret(login->nats_token_file, arena, err));
    connect->username = login->username;
    connect->password = login->password;
    return !login->password_file || (connect->password = read_secret(login->password_file, arena, err));
}

bool kbn_nats_login_check(const kbn_login *login, kbn_error *err) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    return kbn_nats_secrets_read(login, "", &arena, &(kbn_nats_connect){0}, err);
}
