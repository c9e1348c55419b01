/* dialer.h: one outgoing TCP connection on the event loop, for a few short messages.
 * With TLS it trusts any certificate: it only asks whether a server is alive, so never send it a secret. */
#pragma once

#include <uv.h>

#include "kbn/net/address.h"

typedef struct kbn_dialer kbn_dialer;

/* Each hook is called from the loop, and may close the dialer. */
typedef struct {
    void (*on_open)(void *context);
    void (*on_data)(void *context, const char *bytes, size_t size);
    /* This is the last call. `spoke_tls` says that the server finished the handshake, or refused it with a
     * TLS alert. */
    void (*on_end)(void *context, const char *why, bool spoke_tls);
    void *context;
} kbn_dialer_hooks;

/* Starts to connect, or returns NULL. `tls_host` is NULL for plain TCP, and `source` for any local address.
 */
kbn_dialer *kbn_dialer_open(uv_loop_t *loop, const kbn_address *address, const char *source,
                            const char *tls_host, kbn_dialer_hooks hooks, kbn_error *err);
/* A failure shows as the connection's end, or as silence. */
void kbn_dialer_send(kbn_dialer *dialer, const void *bytes, size_t size);
/* Returns the bytes of both directions so far. Accepts NULL. */
int64_t kbn_dialer_ip_bytes(const kbn_dialer *dialer);
void kbn_dialer_close(kbn_dialer *dialer); /* Accepts NULL. */
