#include "kbn/net/socket.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "kbn/net/site_tls.h"
#include "kbn/net/tcp.h"
#include "kbn/net/tls.h"

struct kbn_socket {
    int descriptor;
    bool connected;
    bool is_between_routers;
    SSL *tls;
    char *outdated_site;
};

/* An `error` of 0 is the end of the input. */
static kbn_socket_status fail(const kbn_socket *self, int error, kbn_error *err) {
    bool closed = !error || error == ECONNRESET || error == EPIPE;
    if (closed)
        kbn_error_set(err, KBN_FAULT_UNAVAILABLE, "%s has closed the connection",
                      self->is_between_routers ? "the other end" : "the broker");
    else
        kbn_error_set(err, KBN_FAULT_UNAVAILABLE, "%s", strerror(error));
    return KBN_SOCKET_FAILED;
}

bool kbn_socket_start_tls(kbn_socket *self, const kbn_login *login, const char *host, kbn_error *err) {
    SSL_CTX *context = kbn_tls_context_new(login, err);
    self->tls = context ? kbn_tls_new(context, host, self->descriptor, err) : NULL;
    SSL_CTX_free(context);
    return self->tls;
}

bool kbn_socket_has_heard_tls(const kbn_socket *self) {
    return self->tls && SSL_get_pending_cipher(self->tls);
}

kbn_socket *kbn_socket_dial(const kbn_address *address, const char *source, const kbn_login *login,
                            const char *tls_host, kbn_error *err) {
    int descriptor = kbn_tcp_dial(address, source, err);
    if (descriptor < 0)
        return NULL;
    kbn_socket *self = kbn_alloc(1, sizeof *self);
    self->descriptor = descriptor;
    if (!tls_host || kbn_socket_start_tls(self, login, tls_host, err))
        return self;
    kbn_socket_close(self);
    return NULL;
}

kbn_socket *kbn_socket_between_routers(int descriptor, SSL_CTX *context, bool is_server, kbn_error *err) {
    kbn_socket *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_socket){.descriptor = descriptor,
                         .is_between_routers = true,
                         .tls = kbn_tls_new(context, NULL, descriptor, err)};
    if (!self->tls) {
        kbn_socket_close(self);
        return NULL;
    }
    kbn_site_tls_note_outdated(self->tls, &self->outdated_site);
    if (is_server)
        SSL_set_accept_state(self->tls);
    return self;
}

char *kbn_socket_peer_site(const kbn_socket *self) {
    return kbn_site_of_certificate(SSL_get0_peer_certificate(self->tls));
}

const char *kbn_socket_outdated_site(const kbn_socket *self) {
    return self->outdated_site;
}

void kbn_socket_close(kbn_socket *self) {
    if (!self)
        return;
    SSL_free(self->tls);
    close(self->descriptor);
    free(self->outdated_site);
    free(self);
}

int kbn_socket_descriptor(const kbn_socket *self) {
    return self->descriptor;
}

/* OpenSSL tells the cause of a failure through these two, and clears neither. */
static void forget_errors(void) {
    ERR_clear_error();
    errno = 0;
}

static kbn_socket_status tls_status(const kbn_socket *self, int result, kbn_error *err) {
    int error = errno;
    switch (SSL_get_error(self->tls, result)) {
    case SSL_ERROR_NONE:
        return KBN_SOCKET_DONE;
    case SSL_ERROR_WANT_READ:
        return KBN_SOCKET_WANTS_READ;
    case SSL_ERROR_WANT_WRITE:
        return KBN_SOCKET_WANTS_WRITE;
    case SSL_ERROR_SSL:
        if (self->is_between_routers)
            kbn_site_tls_fail(self->tls, err);
        else
            kbn_tls_fail(self->tls, err);
        return KBN_SOCKET_FAILED;
    default:
        fail(self, error, err);
        if (!SSL_is_init_finished(self->tls) && !SSL_is_server(self->tls))
            kbn_error_prefix(err, "the TLS handshake has failed, so check that this port has TLS");
        return KBN_SOCKET_FAILED;
    }
}

kbn_socket_status kbn_socket_establish(kbn_socket *self, kbn_error *err) {
    int error = 0;
    if (!self->connected)
        getsockopt(self->descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error)
        return fail(self, error, err);
    self->connected = true;
    if (!self->tls)
        return KBN_SOCKET_DONE;
    forget_errors();
    return tls_status(self, SSL_do_handshake(self->tls), err);
}

kbn_socket_status kbn_socket_read(kbn_socket *self, void *room, size_t size, size_t *moved, kbn_error *err) {
    *moved = 0;
    if (!self->tls) {
        ssize_t got = recv(self->descriptor, room, size, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            return fail(self, got ? errno : 0, err);
        *moved = got < 0 ? 0 : (size_t)got;
        return *moved == size ? KBN_SOCKET_DONE : KBN_SOCKET_WANTS_READ;
    }
    forget_errors();
    for (size_t got = 0; *moved < size; *moved += got)
        if (!SSL_read_ex(self->tls, (char *)room + *moved, size - *moved, &got))
            return tls_status(self, 0, err);
    return KBN_SOCKET_DONE;
}

static void set_cork(const kbn_socket *self, bool is_on) {
    setsockopt(self->descriptor, IPPROTO_TCP, TCP_CORK, &(int){is_on}, sizeof(int));
}

static kbn_socket_status write_records(kbn_socket *self, kbn_cursor bytes, size_t *moved, kbn_error *err) {
    size_t size = kbn_cursor_left(bytes);
    forget_errors();
    for (size_t sent = 0; *moved < size; *moved += sent)
        if (!SSL_write_ex(self->tls, bytes.at + *moved, size - *moved, &sent))
            return tls_status(self, 0, err);
    return KBN_SOCKET_DONE;
}

kbn_socket_status kbn_socket_write(kbn_socket *self, kbn_cursor bytes, size_t *moved, kbn_error *err) {
    size_t size = kbn_cursor_left(bytes);
    *moved = 0;
    if (!self->tls) {
        ssize_t sent = send(self->descriptor, bytes.at, size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return fail(self, errno, err);
        *moved = sent < 0 ? 0 : (size_t)sent;
        return *moved == size ? KBN_SOCKET_DONE : KBN_SOCKET_WANTS_WRITE;
    }
    if (size <= SSL3_RT_MAX_PLAIN_LENGTH)
        return write_records(self, bytes, moved, err);
    /* OpenSSL sends each record by itself, and each would wake the other end. */
    set_cork(self, true);
    kbn_socket_status status = write_records(self, bytes, moved, err);
    set_cork(self, false);
    return status;
}

size_t kbn_socket_in_transit(const kbn_socket *self) {
    int size = 0;
    return ioctl(self->descriptor, SIOCOUTQ, &size) == 0 ? (size_t)size : 0;
}

void kbn_socket_quick_ack(const kbn_socket *self) {
    setsockopt(self->descriptor, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
}

void kbn_socket_delay_acks(const kbn_socket *self) {
    setsockopt(self->descriptor, IPPROTO_TCP, TCP_QUICKACK, &(int){0}, sizeof(int));
}
