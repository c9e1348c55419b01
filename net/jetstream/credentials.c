/* NATS' .creds files. The library's own reader fails on Windows' line ends, and never names the file. */
#include <string.h>

#include "jetstream/parts.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"

enum { MOST_BYTES = 1 << 20, SEED_LENGTH = 58 };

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

/* The library frees what these two callbacks give it. */
static natsStatus give_jwt(char **jwt, char **problem, void *context) {
    (void)problem;
    *jwt = kbn_strdup(((const kbn_nats_credentials *)context)->jwt);
    return NATS_OK;
}

static natsStatus sign(char **problem, unsigned char **signature, int *size, const char *nonce,
                       void *context) {
    natsStatus status = nats_Sign(((const kbn_nats_credentials *)context)->seed, nonce, signature, size);
    if (status != NATS_OK)
        *problem = kbn_strdup("the seed in credentials_file is damaged");
    return status;
}

natsStatus kbn_nats_credentials_offer(kbn_nats_credentials *credentials, natsOptions *options) {
    return natsOptions_SetUserCredentialsCallbacks(options, give_jwt, credentials, sign, credentials);
}

void kbn_nats_credentials_free(kbn_nats_credentials *credentials) {
    kbn_buffer_free(&credentials->text);
}
