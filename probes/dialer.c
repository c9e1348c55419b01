#include "dialer.h"

#include <assert.h>
#include <openssl/err.h>
#include <string.h>
#include <unistd.h>

#include "kbn/net/handle.h"
#include "kbn/net/tcp.h"

struct kbn_dialer {
    int descriptor;
    uv_poll_t *poll;
    SSL *tls;
    enum { CONNECTING, IN_HANDSHAKE, OPEN } phase;
    kbn_dialer_hooks hooks;
};

enum { READ_BYTES = 16384 }; /* This is a whole TLS record, so that none of it waits inside OpenSSL. */

static void on_ready(uv_poll_t *poll, int status, int events);

static void end(kbn_dialer *dialer, kbn_dialer_end how, const char *why) {
    uv_poll_stop(dialer->poll);
    bool after_handshake = dialer->tls && dialer->phase == OPEN;
    dialer->hooks.on_end(dialer->hooks.context, after_handshake ? KBN_DIALER_TLS_REFUSED : how, why);
}

static void wait_or_end(kbn_dialer *dialer, int result) {
    int error = SSL_get_error(dialer->tls, result);
    unsigned long cause = ERR_peek_error();
    int reason = ERR_GET_LIB(cause) == ERR_LIB_SSL ? ERR_GET_REASON(cause) : 0;
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
        uv_poll_start(dialer->poll, error == SSL_ERROR_WANT_READ ? UV_READABLE : UV_WRITABLE, on_ready);
    } else if (reason >= SSL_AD_REASON_OFFSET || reason == SSL_R_CERTIFICATE_VERIFY_FAILED) {
        /* A certificate that nobody has asked to be checked is not the cause. */
        if (reason != SSL_R_CERTIFICATE_VERIFY_FAILED)
            SSL_set_verify_result(dialer->tls, X509_V_OK);
        kbn_error err;
        kbn_tls_fail(dialer->tls, &err);
        end(dialer, KBN_DIALER_TLS_REFUSED, err.text);
    } else {
        ERR_clear_error();
        end(dialer, KBN_DIALER_CLOSED,
            dialer->phase == OPEN ? "it closed the connection" : "the TLS handshake failed");
    }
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
        end(dialer, KBN_DIALER_CLOSED, size ? strerror(errno) : "it closed the connection");
}

static void fail_to_connect(kbn_dialer *dialer) {
    int error = 0;
    getsockopt(dialer->descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    error = error ? error : ECONNRESET;
    end(dialer, error == ECONNREFUSED || error == ECONNRESET ? KBN_DIALER_REFUSED : KBN_DIALER_UNREACHED,
        strerror(error));
}

/* After an error on an open connection, the server's last words are read first. The read then fails. */
static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)events;
    kbn_dialer *dialer = poll->data;
    if (status < 0 && dialer->phase == CONNECTING) {
        fail_to_connect(dialer);
        return;
    }
    if (status < 0 || dialer->phase != OPEN)
        uv_poll_start(poll, UV_READABLE, on_ready);
    ERR_clear_error();
    int result = dialer->phase == IN_HANDSHAKE ? SSL_connect(dialer->tls) : 1;
    if (result != 1) {
        wait_or_end(dialer, result);
    } else if (dialer->phase == OPEN) {
        receive(dialer);
    } else {
        dialer->phase = OPEN;
        (dialer->tls ? dialer->hooks.on_secure : dialer->hooks.on_open)(dialer->hooks.context);
    }
}

static SSL *trust_anyone(int descriptor, const char *host, kbn_error *err) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = context ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (!tls) {
        kbn_error_set(err, KBN_FAULT_UNAVAILABLE, "TLS cannot start");
        return NULL;
    }
    SSL_set_fd(tls, descriptor);
    if (!kbn_host_is_address(host))
        SSL_set_tlsext_host_name(tls, host);
    return tls;
}

bool kbn_dialer_start_tls(kbn_dialer *dialer, SSL_CTX *context, const char *host, kbn_error *err) {
    assert(dialer->phase == OPEN && !dialer->tls);
    dialer->tls = context ? kbn_tls_new(context, host, dialer->descriptor, err)
                          : trust_anyone(dialer->descriptor, host, err);
    if (!dialer->tls)
        return false;
    SSL_set_read_ahead(dialer->tls, 0); /* Polling would not show what was read ahead. */
    dialer->phase = IN_HANDSHAKE;
    uv_poll_start(dialer->poll, UV_WRITABLE, on_ready);
    return true;
}

kbn_dialer *kbn_dialer_open(uv_loop_t *loop, const kbn_address *address, const char *source,
                            kbn_dialer_hooks hooks, kbn_error *err) {
    int descriptor = kbn_tcp_dial(address, source, err);
    if (descriptor < 0)
        return NULL;
    kbn_dialer *dialer = kbn_alloc(1, sizeof *dialer);
    *dialer = (kbn_dialer){
        .descriptor = descriptor, .poll = kbn_poll_new(loop, descriptor, dialer), .hooks = hooks};
    uv_poll_start(dialer->poll, UV_WRITABLE, on_ready);
    return dialer;
}

void kbn_dialer_end_output(kbn_dialer *dialer) {
    shutdown(dialer->descriptor, SHUT_WR);
}

kbn_address kbn_dialer_local_address(const kbn_dialer *dialer) {
    kbn_socket_address local = {.any.sa_family = AF_INET};
    getsockname(dialer->descriptor, &local.any, &(socklen_t){sizeof local});
    return kbn_address_of_socket(&local);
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
