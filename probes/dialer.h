/* dialer.h: one outgoing TCP connection on the event loop, for short messages. TLS can start at any time. */
#pragma once

#include <uv.h>

#include "kbn/net/address.h"
#include "kbn/net/tls.h"

typedef struct kbn_dialer kbn_dialer;

typedef enum {
    KBN_DIALER_UNREACHED, /* No host has answered. */
    KBN_DIALER_REFUSED,   /* The host has nothing on that port. */
    KBN_DIALER_CLOSED,
    /* The server speaks TLS, but one side has refused the other, or it has closed after the handshake. */
    KBN_DIALER_TLS_REFUSED,
} kbn_dialer_end;

/* Each hook is called from the loop, and may close the dialer. */
typedef struct {
    void (*on_open)(void *context);
    void (*on_secure)(void *context); /* The TLS handshake is over. */
    void (*on_data)(void *context, const char *bytes, size_t size);
    void (*on_end)(void *context, kbn_dialer_end end, const char *why); /* This is the last call. */
    void *context;
} kbn_dialer_hooks;

/* Starts to connect, or returns NULL. `source` is NULL for any local address. */
kbn_dialer *kbn_dialer_open(uv_loop_t *loop, const kbn_address *address, const char *source,
                            kbn_dialer_hooks hooks, kbn_error *err);
/* Starts a handshake on an open connection. With a NULL `context` it trusts any certificate, so it only shows
 * that the server is alive: never send a secret then. */
bool kbn_dialer_start_tls(kbn_dialer *dialer, SSL_CTX *context, const char *host, kbn_error *err);
/* A failure shows as the connection's end, or as silence. */
void kbn_dialer_send(kbn_dialer *dialer, const void *bytes, size_t size);
/* Tells the server that nothing more will come, and goes on reading. */
void kbn_dialer_end_output(kbn_dialer *dialer);
kbn_address kbn_dialer_local_address(const kbn_dialer *dialer);
/* Returns the bytes of both directions so far. Accepts NULL. */
int64_t kbn_dialer_ip_bytes(const kbn_dialer *dialer);
void kbn_dialer_close(kbn_dialer *dialer); /* Accepts NULL. */
