/* The NATS library's own reader fails on Windows' line ends, and never names the file. */
#include "nats/credentials.h"

#include <openssl/evp.h>
#include <string.h>

#include "kbn/base/file.h"
#include "kbn/base/text.h"

/* A seed is Base32 of two bytes that tell its kind, the key, and a CRC-16 of those. */
enum { MOST_BYTES = 1 << 20, SEED_LENGTH = 58, KIND_BYTES = 2, KEY_BYTES = 32, SEED_BYTES = 36 };

static unsigned crc16(const uint8_t *bytes, size_t size) {
    uint16_t crc = 0;
    for (size_t i = 0; i < size; i++) {
        crc ^= (uint16_t)(bytes[i] << 8);
        for (int bit = 0; bit < 8; bit++)
            crc = (uint16_t)(crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1);
    }
    return crc;
}

static bool decode_seed(const char *seed, uint8_t bytes[SEED_BYTES]) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    size_t size = 0;
    for (unsigned i = 0, held = 0, bits = 0; i < SEED_LENGTH; i++) {
        const char *digit = strchr(alphabet, seed[i]);
        if (!digit)
            return false;
        held = (held & 0xff) << 5 | (unsigned)(digit - alphabet);
        bits += 5;
        if (bits >= 8) {
            bits -= 8;
            bytes[size++] = (uint8_t)(held >> bits);
        }
    }
    return crc16(bytes, SEED_BYTES - 2) == (bytes[SEED_BYTES - 2] | (unsigned)bytes[SEED_BYTES - 1] << 8);
}

bool kbn_nats_credentials_read(kbn_nats_credentials *credentials, const char *path, kbn_error *err) {
    if (!kbn_file_read_credentials(path, MOST_BYTES, &credentials->text, err))
        return false;
    for (char *rest = credentials->text.data, *word; (word = strsep(&rest, " \t\r\n"));) {
        if (kbn_text_starts_with(word, "eyJ")) /* A JWT starts with {" in Base64. */
            credentials->jwt = word;
        else if (kbn_text_starts_with(word, "SU") && strlen(word) == SEED_LENGTH)
            credentials->seed = word;
    }
    return (credentials->jwt && credentials->seed) ||
           kbn_fail(err, "%s holds no %s of a NATS user; \"nsc generate creds\" writes such a file", path,
                    credentials->jwt ? "seed" : "JWT");
}

bool kbn_nats_credentials_sign(const kbn_nats_credentials *credentials, const char *nonce,
                               uint8_t signature[KBN_NATS_SIGNATURE_BYTES]) {
    uint8_t seed[SEED_BYTES] = {0};
    if (!decode_seed(credentials->seed, seed))
        return false;
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, seed + KIND_BYTES, KEY_BYTES);
    EVP_MD_CTX *signer = EVP_MD_CTX_new();
    size_t size = KBN_NATS_SIGNATURE_BYTES;
    bool is_signed = key && signer && EVP_DigestSignInit(signer, NULL, NULL, NULL, key) == 1 &&
                     EVP_DigestSign(signer, signature, &size, (const uint8_t *)nonce, strlen(nonce)) == 1;
    EVP_MD_CTX_free(signer);
    EVP_PKEY_free(key);
    return is_signed;
}

void kbn_nats_credentials_free(kbn_nats_credentials *credentials) {
    kbn_buffer_free(&credentials->text);
    *credentials = (kbn_nats_credentials){0};
}
