/* tls.h: TLS on a socket that does not block. */
#pragma once

#include <openssl/ssl.h>

#include "kbn/model/mesh.h"

/* Reads the login's certificates and key. Returns NULL on failure. Free it with SSL_CTX_free(), which may
 * come before the end of its sessions. */
SSL_CTX *kbn_tls_context_new(const kbn_login *login, kbn_error *err);
/* Returns a session that accepts only a certificate for `host`, if one is given; or NULL. It borrows the
 * socket, and writes to it without SIGPIPE. Free it with SSL_free(). */
SSL *kbn_tls_new(SSL_CTX *context, const char *host, int socket, kbn_error *err);
/* Says why a call has failed, for which SSL_get_error() gives SSL_ERROR_SSL. It returns false. */
bool kbn_tls_fail(const SSL *tls, kbn_error *err);
