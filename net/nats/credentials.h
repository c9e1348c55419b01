/* credentials.h: a NATS user's .creds file, which holds a JWT and the seed of the user's key. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

enum { KBN_NATS_SIGNATURE_BYTES = 64 };

/* Zeroed means empty. */
typedef struct {
    kbn_buffer text;
    const char *jwt, *seed; /* Both point into `text`. */
} kbn_nats_credentials;

bool kbn_nats_credentials_read(kbn_nats_credentials *credentials, const char *path, kbn_error *err);
/* Signs the nonce of a server's greeting. It fails if the seed is damaged. */
bool kbn_nats_credentials_sign(const kbn_nats_credentials *credentials, const char *nonce,
                               uint8_t signature[KBN_NATS_SIGNATURE_BYTES]);
void kbn_nats_credentials_free(kbn_nats_credentials *credentials);
