#include "kbn/net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "kbn/base/file.h"
#include "kbn/net/mqtt.h"

enum { READ_AHEAD_BYTES = 64 << 10 };

static bool explain(const char *setting, const char *path, kbn_error *err) {
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return kbn_fail_as(err, KBN_FAULT_SYSTEM, "cannot use the %s %s: %s", setting, path,
                       reason ? reason : "it is not PEM");
}

static bool load_files(SSL_CTX *context, const kbn_login *login, kbn_error *err) {
    /* Without this, OpenSSL would ask at the terminal for a key's passphrase. */
    SSL_CTX_set_default_passwd_cb_userdata(context, (void *)"");
    if (login->ca_file ? !SSL_CTX_load_verify_locations(context, login->ca_file, NULL)
                       : !SSL_CTX_set_default_verify_paths(context))
        return explain("ca_file", login->ca_file ? login->ca_file : "of the system", err);
    if (!login->tls_certificate || !login->tls_key)
        return true;
    if (!SSL_CTX_use_certificate_chain_file(context, login->tls_certificate))
        return explain("tls_certificate", login->tls_certificate, err);
    return (SSL_CTX_use_PrivateKey_file(context, login->tls_key, SSL_FILETYPE_PEM) &&
            SSL_CTX_check_private_key(context)) ||
           explain("tls_key", login->tls_key, err);
}

SSL_CTX *kbn_tls_context_new(const kbn_login *login, kbn_error *err) {
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (context ? !load_files(context, login, err) : !explain("library", "OpenSSL", err)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* Packets have lengths, so MQTT itself notices one that is cut short. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD_BYTES);
    return context;
}

static int send_without_signal(BIO *bio, const char *bytes, int size) {
    ssize_t sent = send((int)BIO_get_fd(bio, NULL), bytes, (size_t)size, MSG_NOSIGNAL);
    BIO_clear_retry_flags(bio);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR))
        BIO_set_retry_write(bio);
    return (int)sent;
}

/* It is OpenSSL's own way to use a socket, except that this would write with SIGPIPE. */
static BIO_METHOD *quiet_socket;

static void make_quiet_socket(void) {
    const BIO_METHOD *plain = BIO_s_socket();
    quiet_socket = BIO_meth_new(BIO_TYPE_SOCKET, "socket without SIGPIPE");
    if (!quiet_socket)
        abort();
    BIO_meth_set_create(quiet_socket, BIO_meth_get_create(plain));
    BIO_meth_set_destroy(quiet_socket, BIO_meth_get_destroy(plain));
    BIO_meth_set_ctrl(quiet_socket, BIO_meth_get_ctrl(plain));
    BIO_meth_set_read(quiet_socket, BIO_meth_get_read(plain));
    BIO_meth_set_write(quiet_socket, send_without_signal);
}

static bool expect_host(SSL *tls, const char *host) {
    X509_VERIFY_PARAM *wanted = SSL_get0_param(tls);
    return X509_VERIFY_PARAM_set1_ip_asc(wanted, host) ||
           (X509_VERIFY_PARAM_set1_host(wanted, host, 0) && SSL_set_tlsext_host_name(tls, host));
}

SSL *kbn_tls_new(SSL_CTX *context, const char *host, int socket, kbn_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_quiet_socket);
    SSL *tls = SSL_new(context);
    BIO *bio = tls && (!host || expect_host(tls, host)) ? BIO_new(quiet_socket) : NULL;
    if (!bio) {
        explain(host ? "host" : "library", host ? host : "OpenSSL", err);
        SSL_free(tls);
        return NULL;
    }
    BIO_set_fd(bio, socket, BIO_NOCLOSE);
    SSL_set_bio(tls, bio, bio);
    SSL_set_connect_state(tls);
    return tls;
}

static const char *cure_for_certificate(long verdict) {
    switch (verdict) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return "renew it, or set this host's clock";
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return "use a name that it was issued for";
    default:
        return "set ca_file to the authority that has signed it";
    }
}

bool kbn_tls_fail(const SSL *tls, kbn_error *err) {
    long verdict = SSL_get_verify_result(tls);
    unsigned long code = ERR_peek_error();
    const char *reason = ERR_reason_error_string(code);
    ERR_clear_error();
    if (verdict != X509_V_OK)
        return kbn_fail_as(err, KBN_FAULT_DENIED, "the broker's certificate is refused: %s; %s",
                           X509_verify_cert_error_string(verdict), cure_for_certificate(verdict));
    if (!reason)
        reason = "for no known reason";
    if (ERR_GET_REASON(code) == SSL_R_WRONG_VERSION_NUMBER && !SSL_is_init_finished(tls))
        return kbn_fail_as(err, KBN_FAULT_DENIED,
                           "what answers there does not speak TLS; check the port, or use mqtt://");
    /* The reasons from this offset on are the alerts that the other side sends. */
    if (ERR_GET_REASON(code) >= SSL_AD_REASON_OFFSET)
        return kbn_fail_as(err, KBN_FAULT_DENIED,
                           "the broker ends the TLS session: %s; check tls_certificate", reason);
    return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "TLS has failed: %s", reason);
}

bool kbn_login_check(const kbn_login *login, kbn_error *err) {
    KBN_AUTO_FREE char *password =
        login->password_file ? kbn_file_read_secret(login->password_file, err) : NULL;
    if (login->password_file && !password)
        return false;
    if (!login->ca_file && !login->tls_key)
        return true;
    SSL_CTX *context = kbn_tls_context_new(login, err);
    SSL_CTX_free(context);
    return context != NULL;
}
