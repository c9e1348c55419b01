#include "kbn/net/site_tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/net/certificates.h"
#include "kbn/net/tls.h"

/* A site's certificate and its issuers fit many times. A stranger can make a router hold this much. */
enum { MAX_CERTIFICATE_LIST_BYTES = 32 << 10 };

static char *site_of_uri(const ASN1_IA5STRING *uri) {
    size_t length = (size_t)ASN1_STRING_length(uri);
    KBN_AUTO_FREE char *text = kbn_strndup((const char *)ASN1_STRING_get0_data(uri), length);
    if (strlen(text) != length || !kbn_text_starts_with(text, KBN_SITE_URI))
        return NULL;
    char *name = text + strlen(KBN_SITE_URI);
    length = kbn_percent_decode(name, strlen(name));
    return length == strlen(name) && kbn_name_check(name, NULL) ? kbn_strdup(name) : NULL;
}

char *kbn_site_of_certificate(const X509 *certificate) {
    GENERAL_NAMES *names =
        certificate ? X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL) : NULL;
    KBN_AUTO(kbn_strings_free) kbn_strings sites = {0};
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        char *site = name->type == GEN_URI ? site_of_uri(name->d.uniformResourceIdentifier) : NULL;
        if (site)
            KBN_APPEND(sites, site);
    }
    GENERAL_NAMES_free(names);
    return sites.count == 1 ? kbn_strdup(sites.items[0]) : NULL;
}

static bool check_holder(const SSL_CTX *context, const char *path, const char *site, kbn_error *err) {
    KBN_AUTO_FREE char *holder = kbn_site_of_certificate(SSL_CTX_get0_certificate(context));
    if (kbn_text_equal(holder, site))
        return true;
    return kbn_fail(
        err,
        "%s is the certificate of %s, and not of %s; copy the keys that \"kbnctl init\" made for this site",
        path, holder ? holder : "no site", site);
}

static bool is_about_dates(long verdict) {
    return verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID;
}

/* OpenSSL keeps no certificate that it refuses. It checks the dates last, so the authority has signed one
 * that fails only by those. */
static int note_outdated_site(int is_good, X509_STORE_CTX *check) {
    char **site = SSL_get_app_data(X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx()));
    if (!is_good && site && !*site && X509_STORE_CTX_get_error_depth(check) == 0 &&
        is_about_dates(X509_STORE_CTX_get_error(check)))
        *site = kbn_site_of_certificate(X509_STORE_CTX_get_current_cert(check));
    return is_good;
}

void kbn_site_tls_note_outdated(SSL *tls, char **site) {
    SSL_set_app_data(tls, site);
}

SSL_CTX *kbn_site_tls_context_new(const kbn_identity_settings *identity, const char *site, kbn_error *err) {
    /* Without ca_file the system's authorities would be trusted, and any of them could make a site. */
    if (!identity->tls_certificate || !identity->ca_file) {
        kbn_error_set(
            err, KBN_FAULT_MISSING,
            "direct links need tls_certificate, tls_key and ca_file in [identity]; run \"kbnctl init\", "
            "and give this site's local file as --local");
        return NULL;
    }
    kbn_login files = {.ca_file = identity->ca_file,
                       .tls_certificate = identity->tls_certificate,
                       .tls_key = identity->tls_key};
    SSL_CTX *context = kbn_tls_context_new(&files, err);
    if (!context || !check_holder(context, identity->tls_certificate, site, err)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, note_outdated_site);
    SSL_CTX_set_max_cert_list(context, MAX_CERTIFICATE_LIST_BYTES);
    /* No session is resumed, so each connection is checked against the present authority. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    /* The other end has the authority already, and a hub has many idle connections. */
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN | SSL_MODE_RELEASE_BUFFERS);
    return context;
}

bool kbn_site_tls_trusts_alike(const SSL_CTX *a, const SSL_CTX *b) {
    STACK_OF(X509) *some = X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(a));
    STACK_OF(X509) *others = X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(b));
    bool alike = sk_X509_num(some) == sk_X509_num(others);
    /* A renewed authority has a new certificate for the same key. */
    for (int i = 0; alike && i < sk_X509_num(some); i++)
        alike = EVP_PKEY_eq(X509_get0_pubkey(sk_X509_value(some, i)),
                            X509_get0_pubkey(sk_X509_value(others, i))) == 1;
    sk_X509_pop_free(some, X509_free);
    sk_X509_pop_free(others, X509_free);
    return alike;
}

static const char *cure(bool is_out_of_date) {
    return is_out_of_date ? "run \"kbnctl renew\" and copy the keys, or set the clock"
                          : "give both sites their keys from the same \"kbnctl init\"";
}

bool kbn_site_tls_check_dates(const SSL_CTX *context, kbn_error *err) {
    const X509 *own = SSL_CTX_get0_certificate(context);
    bool has_expired = X509_cmp_current_time(X509_get0_notAfter(own)) < 0;
    if (!has_expired && X509_cmp_current_time(X509_get0_notBefore(own)) <= 0)
        return true;
    return kbn_fail_as(err, KBN_FAULT_DENIED, "this site's certificate %s; %s",
                       has_expired ? "has expired" : "is not yet valid", cure(true));
}

bool kbn_site_tls_fail(const SSL *tls, kbn_error *err) {
    long verdict = SSL_get_verify_result(tls);
    unsigned long code = ERR_peek_error();
    int reason = ERR_GET_REASON(code);
    const char *text = ERR_reason_error_string(code);
    ERR_clear_error();
    if (verdict != X509_V_OK)
        return kbn_fail_as(err, KBN_FAULT_DENIED, "its certificate is refused: %s; %s",
                           X509_verify_cert_error_string(verdict), cure(is_about_dates(verdict)));
    if (!text)
        text = "for no known reason";
    if (!SSL_is_server(tls) &&
        (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_TLSV1_ALERT_PROTOCOL_VERSION))
        return kbn_fail_as(err, KBN_FAULT_DENIED, "what answers there is no router; check its router_port");
    /* The reasons from this offset on are the alerts that the other side sends. */
    if (reason >= SSL_AD_REASON_OFFSET && !kbn_site_tls_check_dates(SSL_get_SSL_CTX(tls), err))
        return false;
    if (reason >= SSL_AD_REASON_OFFSET)
        return kbn_fail_as(err, KBN_FAULT_DENIED, "it refuses this site's certificate: %s; %s", text,
                           cure(reason == SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED ||
                                reason == SSL_R_SSLV3_ALERT_BAD_CERTIFICATE));
    return kbn_fail(err, "TLS has failed: %s", text);
}
