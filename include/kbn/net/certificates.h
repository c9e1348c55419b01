/* certificates.h: makes and reads the X.509 certificates of a mesh. Keys are ECDSA on P-256, and all files
 * are PEM. */
#pragma once

#include "kbn/base/error.h"

/* From so many days before a certificate ends, the stock rules and "kbnctl doctor" warn of it. */
enum { KBN_CERTIFICATE_WARNING_DAYS = 30 };
enum { KBN_MAX_COMMON_NAME = 64 };

/* A site's certificate holds this URI, followed by the site's percent-encoded name. */
#define KBN_SITE_URI "urn:kbn:site:"

/* These are the files of a key and of its certificate. */
typedef struct {
    const char *certificate, *key;
} kbn_key_files;

/* Who holds a certificate. */
typedef struct {
    const char *common_name;
    const char *site;  /* A site's certificate serves a client too. It is NULL for an aggregator. */
    kbn_strings hosts; /* These are the names and addresses under which it is a server. */
} kbn_holder;

/* Writes a new private key that only its owner can read. It fails rather than replace a file. */
bool kbn_key_create(const char *path, kbn_error *err);

/* Writes the self-signed certificate of an authority whose key exists. Its name derives from the key, so each
 * certificate for that key verifies all that the key has ever signed. */
bool kbn_authority_certify(kbn_key_files authority, int64_t now_wall_ms, int64_t lifetime_ms, kbn_error *err);
/* Writes a certificate for a key that exists, in place of any earlier one. */
bool kbn_certificate_issue(kbn_key_files authority, const kbn_holder *holder, kbn_key_files files,
                           int64_t now_wall_ms, int64_t lifetime_ms, kbn_error *err);

typedef enum {
    KBN_CERTIFICATE_FITS,
    KBN_CERTIFICATE_OUTDATED, /* It is missing or unreadable, or is for another key or other hosts. */
    KBN_CERTIFICATE_FOREIGN,  /* Another authority has signed it. */
} kbn_certificate_fit;

/* Compares a certificate with the one that would be issued now, apart from its dates. */
kbn_certificate_fit kbn_certificate_compare(const char *ca_file, const kbn_holder *holder,
                                            kbn_key_files files);

/* When a certificate ends, and when its issuer does. 0 means that this is not known. */
typedef struct {
    int64_t own_wall_ms, authority_wall_ms;
} kbn_certificate_ends;

/* Reads the first certificate of a file, and looks for its issuer in `ca_file`, which may be NULL. */
bool kbn_certificate_read_ends(const char *path, const char *ca_file, kbn_certificate_ends *ends,
                               kbn_error *err);
/* Returns the earlier of the ends that are known, or 0. */
int64_t kbn_certificate_first_end(kbn_certificate_ends ends);

/* Returns the SHA-256 fingerprint as browsers show it, or NULL. The caller frees it. */
char *kbn_certificate_fingerprint(const char *path, kbn_error *err);
