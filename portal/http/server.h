/* server.h: libmicrohttpd on a libuv loop, with the bounds that it lacks. It knows nothing of routes.
 *
 * An exchange is one request and its answer. It is opened when the headers are in, and is complete when
 * the body is. The answer may come at any time after it opens, and the exchange lasts at least until then. */
#pragma once

#include <uv.h>

#include "kbn/base/buffer.h"
#include "kbn/net/address.h"

enum {
    KBN_MAX_CONNECTIONS = 32000,
    KBN_MAX_HEADER_BYTES = 16 << 10,  /* libmicrohttpd zeroes this much after each request. */
    KBN_MAX_BODIES_BYTES = 128 << 20, /* This bounds all requests together. */
    KBN_SENDER_TIMEOUT_MS = 10000,    /* A sender has this long for its headers, and for its body. */
    KBN_SENDER_BYTES_PER_MS = 4,      /* Each such part of the body earns a millisecond more. */
    KBN_IDLE_CONNECTION_MS = 75000,
    KBN_KEPT_CONNECTION_MS = 300000, /* See kbn_exchange_keep_if_asked(). */
    KBN_STALLED_READER_MS = 20000,
};

typedef struct kbn_server kbn_server;
typedef struct kbn_exchange kbn_exchange;

typedef struct {
    const char *method, *path;
    const char *query; /* It is not decoded. */
} kbn_request_line;

typedef struct {
    /* Returns what the other hooks get. It either answers, or calls kbn_exchange_accept(). */
    void *(*open)(void *context, kbn_exchange *exchange, const kbn_request_line *line);
    /* It is not called once there is an answer. `err` says why the body was not kept. */
    void (*complete)(void *request, const kbn_buffer *body, const kbn_error *err);
    void (*close)(void *request);
    void *context;
} kbn_server_hooks;

/* The two files are both NULL for plain HTTP. */
kbn_server *kbn_server_open(uv_loop_t *loop, const kbn_endpoint *listen, const char *certificate_file,
                            const char *key_file, kbn_server_hooks hooks, kbn_error *err);
const char *kbn_server_url(const kbn_server *server);
bool kbn_server_uses_tls(const kbn_server *server);
/* Loads the certificate for new connections to a TLS server. On failure the server keeps the one that it has.
 */
bool kbn_server_load_certificate(kbn_server *server, const char *certificate_file, const char *key_file,
                                 kbn_error *err);
/* Closes once no exchange waits for its answer and no stream sleeps. */
void kbn_server_stop(kbn_server *server);
void kbn_server_free(kbn_server *server); /* Call it after the loop has ended. */

/* Both return NULL if there is none. */
const char *kbn_exchange_header(const kbn_exchange *exchange, const char *name);
const char *kbn_exchange_cookie(const kbn_exchange *exchange, const char *name);
kbn_address kbn_exchange_peer(const kbn_exchange *exchange);

/* If the request has a Keep-Alive header, its connection may idle longer from now on. That spares a site that
 * reports seldom a handshake each time. Call it only for a sender that has shown who it is. */
void kbn_exchange_keep_if_asked(kbn_exchange *exchange);

/* Asks for the body, up to `limit` bytes. */
void kbn_exchange_accept(kbn_exchange *exchange, size_t limit);

/* Answer once, with one of these three. The second takes over the content of `body`, which may be NULL. */
void kbn_exchange_answer_no_content(kbn_exchange *exchange);
void kbn_exchange_answer(kbn_exchange *exchange, unsigned status, kbn_buffer *body);
/* `fill` is called whenever all was sent. It appends more, or nothing to sleep until kbn_exchange_wake(),
 * or returns false to end the stream. */
void kbn_exchange_stream(kbn_exchange *exchange, bool (*fill)(void *request, kbn_buffer *out));
void kbn_exchange_wake(kbn_exchange *exchange);
/* Call this right after kbn_exchange_answer() or kbn_exchange_stream(). */
void kbn_exchange_add_header(kbn_exchange *exchange, const char *name, const char *value);
