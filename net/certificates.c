#include "kbn/net/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/model/mesh.h"

enum { MAX_PEM_BYTES = 4 << 20, SERIAL_BITS = 127 };
/* A host whose clock is behind must not refuse a certificate that has just been made. */
enum { BACKDATE_S = 86400 };

static void free_certificate(X509 **certificate) {
    X509_free(*certificate);
}

static void free_key(EVP_PKEY **key) {
    EVP_PKEY_free(*key);
}

static void free_stream(BIO **stream) {
    BIO_free(*stream);
}

static void free_names(GENERAL_NAMES **names) {
    GENERAL_NAMES_free(*names);
}

#define AUTO_CERTIFICATE KBN_AUTO(free_certificate) X509
#define AUTO_KEY KBN_AUTO(free_key) EVP_PKEY
#define AUTO_STREAM KBN_AUTO(free_stream) BIO
#define AUTO_NAMES KBN_AUTO(free_names) GENERAL_NAMES

/* The calls that pass through here get checked values, so they fail only when memory runs out. */
static void must(bool done) {
    if (done)
        return;
    kbn_log_error("OpenSSL has failed: %s", ERR_error_string(ERR_get_error(), NULL));
    abort();
}

static BIO *open_pem(const char *path, kbn_error *err) {
    KBN_AUTO_BUFFER bytes = {0};
    if (!kbn_file_read(path, MAX_PEM_BYTES, &bytes, err))
        return NULL;
    BIO *stream = BIO_new(BIO_s_mem());
    must(stream && BIO_write(stream, bytes.data, (int)bytes.size) >= 0);
    return stream;
}

/* The empty passphrase keeps OpenSSL from asking for one at the terminal. */
static X509 *next_certificate(BIO *stream) {
    X509 *certificate = stream ? PEM_read_bio_X509_AUX(stream, NULL, NULL, (void *)"") : NULL;
    ERR_clear_error();
    return certificate;
}

static X509 *read_certificate(const char *path, kbn_error *err) {
    AUTO_STREAM *stream = open_pem(path, err);
    X509 *certificate = next_certificate(stream);
    if (stream && !certificate)
        kbn_error_set(err, KBN_FAULT_INVALID, "%s holds no certificate in PEM", path);
    return certificate;
}

static EVP_PKEY *read_key(const char *path, kbn_error *err) {
    AUTO_STREAM *stream = open_pem(path, err);
    EVP_PKEY *key = stream ? PEM_read_bio_PrivateKey(stream, NULL, NULL, (void *)"") : NULL;
    ERR_clear_error();
    if (stream && !key)
        kbn_error_set(err, KBN_FAULT_INVALID,
                      "%s holds no private key in PEM without a passphrase; put it back from a backup", path);
    return key;
}

bool kbn_key_create(const char *path, kbn_error *err) {
    AUTO_KEY *key = EVP_EC_gen("P-256");
    AUTO_STREAM *stream = BIO_new(BIO_s_secmem());
    must(key && stream && PEM_write_bio_PrivateKey(stream, key, NULL, NULL, 0, NULL, NULL));
    char *pem = NULL;
    size_t size = (size_t)BIO_get_mem_data(stream, &pem);
    return kbn_file_create(path, pem, size, 0600, err);
}

static void add_extension(X509 *certificate, X509 *issuer, int nid, const char *value) {
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
    must(extension && X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

static void add_to_subject(X509 *certificate, int nid, const char *text) {
    must(X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, MBSTRING_UTF8,
                                    (const unsigned char *)text, -1, -1, 0));
}

static X509 *start_certificate(EVP_PKEY *key, int64_t now_wall_ms, int64_t lifetime_ms) {
    X509 *certificate = X509_new();
    BIGNUM *serial = BN_new();
    must(certificate && serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
         BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)));
    BN_free(serial);
    must(X509_set_version(certificate, X509_VERSION_3) && X509_set_pubkey(certificate, key) &&
         ASN1_TIME_set(X509_getm_notBefore(certificate), (time_t)(now_wall_ms / 1000 - BACKDATE_S)) &&
         ASN1_TIME_set(X509_getm_notAfter(certificate), (time_t)((now_wall_ms + lifetime_ms) / 1000)));
    add_to_subject(certificate, NID_organizationName, "KBN");
    add_extension(certificate, certificate, NID_subject_key_identifier, "hash");
    return certificate;
}

static bool sign_and_write(X509 *certificate, X509 *issuer, EVP_PKEY *issuer_key, const char *path,
                           kbn_error *err) {
    must(X509_set_issuer_name(certificate, X509_get_subject_name(issuer)));
    if (!X509_sign(certificate, issuer_key, EVP_sha256())) {
        ERR_clear_error();
        return kbn_fail(err, "cannot sign %s; the authority needs an ECDSA or RSA key", path);
    }
    AUTO_STREAM *stream = BIO_new(BIO_s_mem());
    must(stream && PEM_write_bio_X509(stream, certificate));
    char *pem = NULL;
    size_t size = (size_t)BIO_get_mem_data(stream, &pem);
    return kbn_file_replace(path, pem, size, 0644, err);
}

static bool is_for_key(const X509 *certificate, const EVP_PKEY *key) {
    bool matches = X509_check_private_key(certificate, key) == 1;
    ERR_clear_error();
    return matches;
}

static bool refuse_other_key(kbn_key_files authority, kbn_error *err) {
    return kbn_fail(err, "%s is not the key of %s; put the right one back", authority.key,
                    authority.certificate);
}

bool kbn_authority_certify(kbn_key_files authority, int64_t now_wall_ms, int64_t lifetime_ms,
                           kbn_error *err) {
    AUTO_KEY *key = read_key(authority.key, err);
    if (!key)
        return false;
    AUTO_CERTIFICATE *earlier = read_certificate(authority.certificate, NULL);
    if (earlier && !is_for_key(earlier, key))
        return refuse_other_key(authority, err);
    AUTO_CERTIFICATE *certificate = start_certificate(key, now_wall_ms, lifetime_ms);
    unsigned char digest[EVP_MAX_MD_SIZE];
    must(X509_pubkey_digest(certificate, EVP_sha256(), digest, NULL));
    KBN_AUTO_FREE char *name =
        kbn_format("KBN authority %02x%02x%02x%02x", digest[0], digest[1], digest[2], digest[3]);
    add_to_subject(certificate, NID_commonName, name);
    /* An authority that someone has made by other means keeps its name. */
    if (earlier)
        must(X509_set_subject_name(certificate, X509_get_subject_name(earlier)));
    add_extension(certificate, certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    add_extension(certificate, certificate, NID_key_usage, "critical,keyCertSign,cRLSign");
    return sign_and_write(certificate, certificate, key, authority.certificate, err);
}

static void add_name(GENERAL_NAMES *names, int type, const char *text) {
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, text, 0);
    must(name && sk_GENERAL_NAME_push(names, name));
}

/* Clients compare an address without its zone, and a name without its final dot. */
static void add_host(GENERAL_NAMES *names, const char *host) {
    size_t length = strcspn(host, "%");
    KBN_AUTO_FREE char *bare = kbn_strndup(host, length - (host[length - 1] == '.'));
    add_name(names, kbn_host_is_address(bare) ? GEN_IPADD : GEN_DNS, bare);
}

static GENERAL_NAMES *names_of(const kbn_holder *holder) {
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    must(names);
    if (holder->site) {
        KBN_AUTO_BUFFER uri = {0};
        kbn_buffer_add_text(&uri, KBN_SITE_URI);
        kbn_buffer_add_url(&uri, holder->site);
        add_name(names, GEN_URI, uri.data);
    }
    KBN_EACH (host, holder->hosts)
        add_host(names, *host);
    return names;
}

bool kbn_certificate_issue(kbn_key_files authority, const kbn_holder *holder, kbn_key_files files,
                           int64_t now_wall_ms, int64_t lifetime_ms, kbn_error *err) {
    AUTO_CERTIFICATE *issuer = read_certificate(authority.certificate, err);
    AUTO_KEY *issuer_key = issuer ? read_key(authority.key, err) : NULL;
    AUTO_KEY *key = issuer_key ? read_key(files.key, err) : NULL;
    if (!key)
        return false;
    if (!is_for_key(issuer, issuer_key))
        return refuse_other_key(authority, err);
    AUTO_CERTIFICATE *certificate = start_certificate(key, now_wall_ms, lifetime_ms);
    add_to_subject(certificate, NID_commonName, holder->common_name);
    add_extension(certificate, issuer, NID_authority_key_identifier, "keyid,issuer");
    add_extension(certificate, issuer, NID_basic_constraints, "critical,CA:FALSE");
    add_extension(certificate, issuer, NID_key_usage, "critical,digitalSignature");
    add_extension(certificate, issuer, NID_ext_key_usage,
                  holder->site ? "serverAuth,clientAuth" : "serverAuth");
    AUTO_NAMES *names = names_of(holder);
    must(X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1);
    return sign_and_write(certificate, issuer, issuer_key, files.certificate, err);
}

static bool is_signed_by(X509 *certificate, X509 *issuer) {
    bool is_signed = X509_check_issued(issuer, certificate) == X509_V_OK &&
                     X509_verify(certificate, X509_get0_pubkey(issuer)) == 1;
    ERR_clear_error();
    return is_signed;
}

static bool has_names_of(const X509 *certificate, const kbn_holder *holder) {
    AUTO_NAMES *wanted = names_of(holder);
    AUTO_NAMES *found = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool same = sk_GENERAL_NAME_num(found) == sk_GENERAL_NAME_num(wanted);
    for (int i = 0; same && i < sk_GENERAL_NAME_num(wanted); i++)
        same = GENERAL_NAME_cmp(sk_GENERAL_NAME_value(found, i), sk_GENERAL_NAME_value(wanted, i)) == 0;
    return same;
}

kbn_certificate_fit kbn_certificate_compare(const char *ca_file, const kbn_holder *holder,
                                            kbn_key_files files) {
    AUTO_CERTIFICATE *certificate = read_certificate(files.certificate, NULL);
    AUTO_CERTIFICATE *issuer = read_certificate(ca_file, NULL);
    if (!certificate)
        return KBN_CERTIFICATE_OUTDATED;
    if (!issuer || !is_signed_by(certificate, issuer))
        return KBN_CERTIFICATE_FOREIGN;
    AUTO_KEY *key = read_key(files.key, NULL);
    return key && is_for_key(certificate, key) && has_names_of(certificate, holder)
               ? KBN_CERTIFICATE_FITS
               : KBN_CERTIFICATE_OUTDATED;
}

static int64_t end_of(const X509 *certificate) {
    struct tm end;
    if (!ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end))
        return 0;
    int64_t end_wall_ms = (int64_t)timegm(&end) * 1000;
    return KBN_MAX(end_wall_ms, 1);
}

bool kbn_certificate_read_ends(const char *path, const char *ca_file, kbn_certificate_ends *ends,
                               kbn_error *err) {
    AUTO_CERTIFICATE *certificate = read_certificate(path, err);
    if (!certificate)
        return false;
    *ends = (kbn_certificate_ends){.own_wall_ms = end_of(certificate)};
    AUTO_STREAM *trusted = ca_file ? open_pem(ca_file, err) : NULL;
    /* A file may hold an authority's old certificate beside its new one. */
    for (X509 *each; (each = next_certificate(trusted)); X509_free(each))
        if (X509_cmp(each, certificate) != 0 && is_signed_by(certificate, each) &&
            end_of(each) > ends->authority_wall_ms)
            ends->authority_wall_ms = end_of(each);
    return trusted || !ca_file;
}

int64_t kbn_certificate_first_end(kbn_certificate_ends ends) {
    return ends.authority_wall_ms ? KBN_MIN(ends.own_wall_ms, ends.authority_wall_ms) : ends.own_wall_ms;
}

char *kbn_certificate_fingerprint(const char *path, kbn_error *err) {
    AUTO_CERTIFICATE *certificate = read_certificate(path, err);
    if (!certificate)
        return NULL;
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    must(X509_digest(certificate, EVP_sha256(), digest, &size));
    KBN_AUTO_BUFFER text = {0};
    for (unsigned i = 0; i < size; i++)
        kbn_buffer_printf(&text, "%s%02X", i ? ":" : "", digest[i]);
    return kbn_buffer_take(&text);
}
