#include "dialer.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

#include "kbn/net/handle.h"
#include "kbn/net/tcp.h"

struct kbn_dialer {
    int descriptor;
    uv_poll_t *poll;
    SSL *tls;
    bool open;
    kbn_dialer_hooks hooks;
};

enum { READ_BYTES = 16384 }; /* This is a whole TLS record, so that none of it waits inside OpenSSL. */

static void on_ready(uv_poll_t *poll, int status, int events);

static void end(kbn_dialer *dialer, const char *why, bool spoke_tls) {
    uv_poll_stop(dialer->poll);
    dialer->hooks.on_end(dialer->hooks.context, why, spoke_tls);
}

static void wait_or_end(kbn_dialer *dialer, int result) {
    int error = SSL_get_error(dialer->tls, result);
    unsigned long cause = ERR_peek_error();
    ERR_clear_error();
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        uv_poll_start(dialer->poll, error == SSL_ERROR_WANT_READ ? UV_READABLE : UV_WRITABLE, on_ready);
    else
        end(dialer, "the TLS handshake failed",
            dialer->open ||
                (ERR_GET_LIB(cause) == ERR_LIB_SSL && ERR_GET_REASON(cause) >= SSL_AD_REASON_OFFSET));
}

static void receive(kbn_dialer *dialer) {
    char bytes[READ_BYTES];
    ssize_t size = dialer->tls ? SSL_read(dialer->tls, bytes, sizeof bytes)
                               : read(dialer->descriptor, bytes, sizeof bytes);
    if (size > 0)
        dialer->hooks.on_data(dialer->hooks.context, bytes, (size_t)size);
    else if (dialer->tls)
        wait_or_end(dialer, (int)size);
    else if (size == 0 || errno != EAGAIN)
        end(dialer, size ? strerror(errno) : "it closed the connection", false);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)events;
    kbn_dialer *dialer = poll->data;
    if (status < 0) {
        int error = 0;
        getsockopt(dialer->descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
        end(dialer, strerror(error ? error : ECONNRESET), dialer->open && dialer->tls);
        return;
    }
    if (dialer->open) {
        receive(dialer);
        return;
    }
    int result = dialer->tls ? SSL_connect(dialer->tls) : 1;
    if (result != 1) {
        wait_or_end(dialer, result);
        return;
    }
    dialer->open = true;
    uv_poll_start(poll, UV_READABLE, on_ready);
    dialer->hooks.on_open(dialer->hooks.context);
}

static SSL *start_tls(int descriptor, const char *host) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = context ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (!tls)
        return NULL;
    SSL_set_fd(tls, descriptor);
    if (!kbn_host_is_address(host))
        SSL_set_tlsext_host_name(tls, host);
    return tls;
}

kbn_dialer *kbn_dialer_open(uv_loop_t *loop, const kbn_address *address, const char *source,
                            const char *tls_host, kbn_dialer_hooks hooks, kbn_error *err) {
    int descriptor = kbn_tcp_dial(address, source, err);
    if (descriptor < 0)
        return NULL;
    SSL *tls = tls_host ? start_tls(descriptor, tls_host) : NULL;
    if (tls_host && !tls) {
        kbn_error_set(err, KBN_FAULT_UNAVAILABLE, "TLS cannot start");
        close(descriptor);
        return NULL;
    }
    kbn_dialer *dialer = kbn_alloc(1, sizeof *dialer);
    *dialer = (kbn_dialer){
        .descriptor = descriptor, .poll = kbn_poll_new(loop, descriptor, dialer), .tls = tls, .hooks = hooks};
    uv_poll_start(dialer->poll, UV_WRITABLE, on_ready);
    return dialer;
}

void kbn_dialer_send(kbn_dialer *dialer, const void *bytes, size_t size) {
    if (!dialer->tls)
        send(dialer->descriptor, bytes, size, MSG_NOSIGNAL);
    else if (SSL_write(dialer->tls, bytes, (int)size) <= 0)
        ERR_clear_error();
}

int64_t kbn_dialer_ip_bytes(const kbn_dialer *dialer) {
    return dialer ? kbn_tcp_facts_of(dialer->descriptor).ip_bytes : 0;
}

void kbn_dialer_close(kbn_dialer *dialer) {
    if (!dialer)
        return;
    SSL_free(dialer->tls);
    kbn_handle_free(dialer->poll);
    close(dialer->descriptor);
    free(dialer);
}
