/* socket.h: a TCP connection, with or without TLS, that never blocks and never raises SIGPIPE. */
#pragma once

#include <openssl/types.h>

#include "kbn/base/binary.h"
#include "kbn/net/address.h"

typedef struct kbn_socket kbn_socket;

/* Starts connecting, from `source` and with TLS to `tls_host`, each unless it is NULL. It returns NULL on
 * failure. */
kbn_socket *kbn_socket_dial(const kbn_address *address, const char *source, const kbn_login *login,
                            const char *tls_host, kbn_error *err);
/* Takes over a descriptor that is connecting or was accepted, with a context from site_tls.h. It returns NULL
 * on failure. */
kbn_socket *kbn_socket_between_routers(int descriptor, SSL_CTX *context, bool is_server, kbn_error *err);
/* Once that is established, returns the site that the other end's certificate is for, or NULL. Free it. */
char *kbn_socket_peer_site(const kbn_socket *socket);
/* Returns the site whose certificate it has refused only for its dates, or NULL. */
const char *kbn_socket_outdated_site(const kbn_socket *socket);
void kbn_socket_close(kbn_socket *socket); /* Accepts NULL. */
int kbn_socket_descriptor(const kbn_socket *socket);

typedef enum {
    KBN_SOCKET_DONE,
    KBN_SOCKET_WANTS_READ, /* Call again when the descriptor is readable. */
    KBN_SOCKET_WANTS_WRITE,
    KBN_SOCKET_FAILED,
} kbn_socket_status;

/* Goes on connecting. The first call must wait until the descriptor is writable. */
kbn_socket_status kbn_socket_establish(kbn_socket *socket, kbn_error *err);
/* Begins TLS to `host` on a connection that has none yet. It must then be established again. */
bool kbn_socket_start_tls(kbn_socket *socket, const kbn_login *login, const char *host, kbn_error *err);
/* Whether the other end has answered in TLS, even if the handshake has then failed. */
bool kbn_socket_has_heard_tls(const kbn_socket *socket);
/* These two set `*moved` whatever they return. They are done when they have filled or written all. TLS may
 * then hold more to read, which polling does not show. The end of the input is a failure. A write that was
 * not done must be repeated with the bytes that it has left. */
kbn_socket_status kbn_socket_read(kbn_socket *socket, void *room, size_t size, size_t *moved, kbn_error *err);
kbn_socket_status kbn_socket_write(kbn_socket *socket, kbn_cursor bytes, size_t *moved, kbn_error *err);

/* Returns how many written bytes the other host has not acknowledged. */
size_t kbn_socket_in_transit(const kbn_socket *socket);
/* Acknowledges what has come at once. */
void kbn_socket_quick_ack(const kbn_socket *socket);
/* Lets small segments share a TCP ack, until the kernel's timer for delayed acks next runs out. */
void kbn_socket_delay_acks(const kbn_socket *socket);
