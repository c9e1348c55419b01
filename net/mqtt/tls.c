/* libmosquitto is given an address, since its own look-up would block the loop. So the name is checked here.
 */
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "kbn/base/file.h"
#include "mqtt/parts.h"

static void name_the_server(const SSL *connection, int where, int result) {
    (void)result;
    char *host = SSL_CTX_get_app_data(SSL_get_SSL_CTX(connection));
    if (where & SSL_CB_HANDSHAKE_START)
        SSL_set_tlsext_host_name((SSL *)connection, kbn_host_is_address(host) ? NULL : host);
}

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

SSL_CTX *kbn_tls_context(const kbn_login *login, const char *host, kbn_error *err) {
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (context ? !load_files(context, login, err) : !explain("library", "OpenSSL", err)) {
        SSL_CTX_free(context);
        return NULL;
    }
    X509_VERIFY_PARAM *wanted = SSL_CTX_get0_param(context);
    if (!X509_VERIFY_PARAM_set1_ip_asc(wanted, host))
        X509_VERIFY_PARAM_set1_host(wanted, host, 0);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_app_data(context, (void *)host);
    SSL_CTX_set_info_callback(context, name_the_server);
    return context;
}

bool kbn_login_check(const kbn_login *login, kbn_error *err) {
    KBN_AUTO_FREE char *password =
        login->password_file ? kbn_file_read_secret(login->password_file, err) : NULL;
    if (login->password_file && !password)
        return false;
    if (!login->ca_file && !login->tls_key)
        return true;
    SSL_CTX *context = kbn_tls_context(login, "localhost", err);
    SSL_CTX_free(context);
    return context != NULL;
}
