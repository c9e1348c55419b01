/* tls.h: TLS on a socket that does not block. */
#pragma once

#include <openssl/ssl.h>

#include "kbn/model/mesh.h"

/* Returns a session that accepts only a certificate for `host`, or NULL. It borrows the socket, and writes to
 * it without SIGPIPE. Free it with SSL_free(). */
SSL *kbn_tls_new(const kbn_login *login, const char *host, int socket, kbn_error *err);
/* Says why a call has failed, for which SSL_get_error() gives SSL_ERROR_SSL. It returns false. */
bool kbn_tls_fail(const SSL *tls, kbn_error *err);
