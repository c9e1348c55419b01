/* connection.h: what the files of the HTTP server share. */
#pragma once

#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <sys/queue.h>

#include "server.h"

/* A connection carries one exchange at a time, so one struct serves as both. */
struct kbn_exchange {
    LIST_ENTRY(kbn_exchange) siblings;
    kbn_server *server;
    struct MHD_Connection *connection;
    int64_t deadline_ms; /* The connection is dropped for being slow at this time. */
    bool is_kept;        /* It may idle for KBN_KEPT_CONNECTION_MS. */
    struct kbn_exchange_state {
        char *query;
        void *request; /* The open hook returned this. */
        size_t limit, received;
        kbn_buffer buffer; /* It holds the body, and later what a stream has yet to send. */
        size_t held;       /* This is its part of the server's `body_bytes`. */
        bool overloaded, complete, suspended;
        unsigned status;
        struct MHD_Response *response;
        bool (*fill)(void *request, kbn_buffer *out);
    } current;
};

typedef struct {
    kbn_buffer chain, key;
    gnutls_certificate_credentials_t credentials;
} kbn_certificate;

struct kbn_server {
    uv_loop_t *loop;
    kbn_server_hooks hooks;
    struct MHD_Daemon *daemon;
    struct MHD_Response *no_content; /* It is shared, since every report gets it. */
    uv_poll_t *poll;
    uv_timer_t *sweeper;
    uv_idle_t runner;
    LIST_HEAD(, kbn_exchange) connections;
    size_t suspended, body_bytes;
    KBN_ARRAY(kbn_certificate) certificates; /* New connections get the last; open ones may use any. */
    char *url;
    bool stopping;
};

/* Lets the library handle all that is ready. */
void kbn_server_run(kbn_server *server);
/* The library does not notice a resumed connection until it runs. */
void kbn_server_run_soon(kbn_server *server);
int64_t kbn_server_now_ms(const kbn_server *server);
int kbn_exchange_socket(const kbn_exchange *exchange);

/* libmicrohttpd calls these. */
void kbn_on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                       enum MHD_ConnectionNotificationCode code);
void *kbn_on_request_line(void *context, const char *target, struct MHD_Connection *connection);
enum MHD_Result kbn_on_request(void *context, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *bytes, size_t *size,
                               void **request_context);
void kbn_on_request_end(void *context, struct MHD_Connection *connection, void **request_context,
                        enum MHD_RequestTerminationCode code);
