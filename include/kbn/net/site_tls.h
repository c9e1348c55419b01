/* site_tls.h: TLS 1.3 between routers. Each end shows a certificate of the mesh's authority, and is the site
 * that this names. Host names do not count, so a site may have any address. */
#pragma once

#include <openssl/ssl.h>

#include "kbn/model/mesh.h"

/* Reads the files of `site`, for both dialling and accepting. Returns NULL on failure. Free it with
 * SSL_CTX_free(), which may come before the end of its sessions. */
SSL_CTX *kbn_site_tls_context_new(const kbn_identity_settings *identity, const char *site, kbn_error *err);
/* Returns whether both contexts trust just the same authorities. */
bool kbn_site_tls_trusts_alike(const SSL_CTX *a, const SSL_CTX *b);

/* Fails, with the cure, if the site's own certificate has expired or is not yet valid. */
bool kbn_site_tls_check_dates(const SSL_CTX *context, kbn_error *err);
/* If the session refuses a site's certificate only for its dates, `*site` gets that site's name, which the
 * caller frees. The other end has not proven it, so it serves only to explain the failure. */
void kbn_site_tls_note_outdated(SSL *tls, char **site);

/* Returns the site that a certificate is for, which the caller frees. It returns NULL if the certificate is
 * NULL, or names no site or several. */
char *kbn_site_of_certificate(const X509 *certificate);
/* Says why a call has failed, for which SSL_get_error() gives SSL_ERROR_SSL. It returns false. */
bool kbn_site_tls_fail(const SSL *tls, kbn_error *err);
