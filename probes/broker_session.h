/* broker_session.h: the least of MQTT and NATS that logs in at a broker, pings it, and reads a few topics. It
 * has no clock or I/O. Each function appends to `out` what is to be sent. */
#pragma once

#include "kbn/model/mesh.h"
#include "kbn/net/mqtt_codec.h"

/* A longer line of NATS ends the connection. A longer MQTT message is skipped. */
enum { KBN_MAX_BROKER_PACKET = 64 << 10 };

/* Of several replies in one read, the one that is listed last counts. */
typedef enum {
    KBN_BROKER_REPLY_NONE,    /* No whole reply has arrived yet. */
    KBN_BROKER_REPLY_WELCOME, /* An MQTT broker has accepted the login. */
    KBN_BROKER_REPLY_PONG,
    KBN_BROKER_REPLY_START_TLS, /* Do the handshake, and then call kbn_broker_session_secured(). */
    /* The rest end the connection. */
    KBN_BROKER_REPLY_REFUSAL,     /* The broker is alive, but does not want us. */
    KBN_BROKER_REPLY_BAD_VERSION, /* It may accept the other version of MQTT. */
    KBN_BROKER_REPLY_UNAVAILABLE, /* It says that it serves nobody now. */
    KBN_BROKER_REPLY_INVALID,
} kbn_broker_reply;

/* Set the fields before `why`, and zero the rest. It borrows the strings. */
typedef struct {
    bool is_nats;
    int mqtt_version;
    uint64_t client_id;
    uint8_t keep_alive_s;
    const char *username, *password; /* Either may be NULL. */
    bool has_certificate;
    bool needs_tls; /* The password is not sent to a NATS server that offers no TLS. */
    /* This gets each MQTT message. One that was skipped has a NULL payload, and its true size. It may be
     * NULL. */
    void (*on_message)(void *context, const kbn_message *message);
    void *context;

    char why[KBN_MAX_NOTE + 1]; /* This explains a reply that ends the connection. */
    bool is_secure, is_greeted, is_accepted;
    kbn_buffer input;
    size_t skip_bytes;
    kbn_mqtt_decoder decoder;
} kbn_broker_session;

/* Call the first when a connection without TLS is open, and the second after any handshake. */
void kbn_broker_session_begin(kbn_broker_session *session, kbn_buffer *out);
void kbn_broker_session_secured(kbn_broker_session *session, kbn_buffer *out);
kbn_broker_reply kbn_broker_session_receive(kbn_broker_session *session, const char *bytes, size_t size,
                                            kbn_buffer *out);
/* This is only for MQTT. It leaves out the filters that MQTT forbids. */
void kbn_broker_session_subscribe(const kbn_broker_session *session, const kbn_strings *filters,
                                  kbn_buffer *out);
void kbn_broker_session_ping(const kbn_broker_session *session, kbn_buffer *out);
void kbn_broker_session_leave(const kbn_broker_session *session, kbn_buffer *out);
/* Leaves it zeroed. */
void kbn_broker_session_free(kbn_broker_session *session);
