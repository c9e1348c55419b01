/* endpoint.h: the broker or aggregator that a stream is captured from or fed to. */
#pragma once

#include "kbn/base/options.h"
#include "kbn/client/api.h"
#include "kbn/net/mqtt.h"

typedef struct {
    const char *token_file;
    kbn_login login;
} kbn_credentials;

#define KBN_CREDENTIAL_OPTIONS(credentials)                                                                  \
    {"token-file", "FILE", "for an aggregator (default: the token in $KBN_TOKEN)",                           \
     .value = &(credentials).token_file},                                                                    \
        {"username", "NAME", "for a broker", .value = &(credentials).login.username},                        \
        {"password-file", "FILE", "for a broker", .value = &(credentials).login.password_file}, {            \
        "ca-file", "FILE", "whom to trust for TLS", .value = &(credentials).login.ca_file                    \
    }

/* Prepares `api` for calls to the aggregator at `url`. */
bool kbn_endpoint_api(const char *url, const kbn_credentials *credentials, kbn_api *api, kbn_error *err);
/* Starts connecting to the broker at `url`. It returns NULL on failure. */
kbn_mqtt *kbn_endpoint_broker(uv_loop_t *loop, const char *url, const kbn_credentials *credentials,
                              kbn_mqtt_hooks hooks, kbn_error *err);

/* Appends the message as one JSON object. */
void kbn_message_write_record(const kbn_message *message, kbn_buffer *out);
/* Reads such an object. The message points into `arena`. */
bool kbn_message_read_record(const char *record, kbn_arena *arena, kbn_message *message, kbn_error *err);
