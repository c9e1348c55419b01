#include "keys.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kbn/aggregator/secrets.h"
#include "kbn/base/clock.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"

#define DAY_MS INT64_C(86400000)
enum { MAX_CERTIFICATE_BYTES = 1 << 20 };

/* A file that is out of reach must not be taken for missing, and made anew. */
static bool exists(const char *path) {
    return access(path, F_OK) == 0 || errno != ENOENT;
}

/* Returns the path of the first host's file of this name, or NULL. The caller frees it. */
static char *find_at_any_host(const kbnctl_hosts *hosts, const char *name) {
    KBN_EACH (host, hosts->all) {
        char *path = kbnctl_host_file(host, name);
        if (exists(path))
            return path;
        free(path);
    }
    return NULL;
}

/* Each secret in it has a mode of its own. A monitor that has given up root must still reach ca.crt. */
static bool make_keys_folder(const kbnctl_host *host, kbn_error *err) {
    if (exists(host->keys))
        return true;
    return kbn_folder_make(host->keys, err) &&
           (chmod(host->keys, 0755) == 0 || kbn_fail_errno(err, "cannot open up %s", host->keys));
}

static bool write_secret(const char *path, const char *secret, kbn_error *err) {
    KBN_AUTO_FREE char *line = kbn_format("%s\n", secret);
    return kbn_file_create(path, line, strlen(line), 0600, err);
}

static bool provide_random_secret(const char *path, kbn_error *err) {
    return exists(path) || (kbn_secrets_init(err) && write_secret(path, kbn_secret_new().text, err));
}

static bool copy_secret(const char *original, const char *copy, kbn_error *err) {
    KBN_AUTO_FREE char *secret = kbn_file_read_secret(original, err);
    if (!secret)
        return false;
    if (!exists(copy))
        return write_secret(copy, secret, err);
    KBN_AUTO_FREE char *found = kbn_file_read_secret(copy, NULL);
    if (!kbn_text_equal(found, secret))
        fprintf(stderr, "%s differs from %s, and both are kept; remove the one that is out of date\n", copy,
                original);
    return true;
}

bool kbnctl_keys_add_copy(const kbnctl_host *host, const char *name, const char *original, kbn_error *err) {
    KBN_AUTO_FREE char *copy = kbnctl_host_file(host, name);
    return make_keys_folder(host, err) && copy_secret(original, copy, err);
}

static bool refuse_without_authority(const kbnctl_hosts *hosts, kbn_error *err) {
    return kbn_fail_as(
        err, KBN_FAULT_MISSING,
        "%s is missing, and only it can sign certificates that this mesh trusts; put it back, or "
        "run this in the folder where the mesh's keys were made",
        hosts->authority.key);
}

static bool certify_authority(const kbnctl_hosts *hosts, int64_t days, kbn_error *err) {
    return kbn_authority_certify(hosts->authority, kbn_wall_ms(), days * DAY_MS, err);
}

/* A second authority would split the mesh. Its key alone may be kept elsewhere until there is something to
 * sign. */
static bool provide_authority(const kbnctl_hosts *hosts, kbn_error *err) {
    if (exists(hosts->authority.certificate))
        return true;
    if (!exists(hosts->authority.key)) {
        KBN_AUTO_FREE char *trusted = find_at_any_host(hosts, KBNCTL_CA);
        if (trusted)
            return refuse_without_authority(hosts, err);
        if (!kbn_key_create(hosts->authority.key, err))
            return false;
        printf("wrote %s; it stays on this host, and belongs in your backups\n", hosts->authority.key);
    }
    return certify_authority(hosts, KBNCTL_AUTHORITY_DAYS, err);
}

static bool copy_authority(const kbnctl_hosts *hosts, const kbnctl_host *host, kbn_error *err) {
    KBN_AUTO_FREE char *path = kbnctl_host_file(host, KBNCTL_CA);
    KBN_AUTO_BUFFER wanted = {0};
    KBN_AUTO_BUFFER found = {0};
    if (!kbn_file_read(hosts->authority.certificate, MAX_CERTIFICATE_BYTES, &wanted, err))
        return false;
    if (kbn_file_read(path, MAX_CERTIFICATE_BYTES, &found, NULL) && strcmp(found.data, wanted.data) == 0)
        return true;
    return kbn_file_replace(path, wanted.data, wanted.size, 0644, err);
}

static bool issue(const kbnctl_hosts *hosts, const kbnctl_host *host, int64_t days, kbn_error *err) {
    if (!exists(hosts->authority.key))
        return refuse_without_authority(hosts, err);
    return make_keys_folder(host, err) && (exists(host->files.key) || kbn_key_create(host->files.key, err)) &&
           kbn_certificate_issue(hosts->authority, &host->holder, host->files, kbn_wall_ms(), days * DAY_MS,
                                 err);
}

static kbn_certificate_fit fit_of(const kbnctl_hosts *hosts, const kbnctl_host *host) {
    return kbn_certificate_compare(hosts->authority.certificate, &host->holder, host->files);
}

static bool check_issuers(const kbnctl_hosts *hosts, kbn_error *err) {
    if (!kbn_certificate_read_ends(hosts->authority.certificate, NULL, &(kbn_certificate_ends){0}, err))
        return false;
    KBN_EACH (host, hosts->all)
        if (fit_of(hosts, host) == KBN_CERTIFICATE_FOREIGN)
            return kbn_fail(err,
                            "%s is not signed by %s; put the right authority back, or move that certificate "
                            "out of the folder to get a new one",
                            host->files.certificate, hosts->authority.certificate);
    return true;
}

static bool provide_certificate(const kbnctl_hosts *hosts, const kbnctl_host *host, kbn_error *err) {
    if (fit_of(hosts, host) == KBN_CERTIFICATE_FITS)
        return true;
    bool is_new = !exists(host->keys);
    if (!issue(hosts, host, KBNCTL_CERTIFICATE_DAYS, err))
        return false;
    if (is_new)
        printf("%s: wrote %s\n", host->title, host->keys);
    else
        printf("%s: issued %s again, as its hosts or key have changed; copy %s to that host, and reload\n",
               host->title, host->files.certificate, host->keys);
    return true;
}

static bool provide_probe_key(const kbnctl_hosts *hosts, const char *path, kbn_error *err) {
    KBN_AUTO_FREE char *in_use = exists(path) ? NULL : find_at_any_host(hosts, KBNCTL_PROBE_KEY);
    return in_use ? copy_secret(in_use, path, err) : provide_random_secret(path, err);
}

static bool provide_shared_keys(const kbnctl_host *host, const char *probe_key, kbn_error *err) {
    if (host->site)
        return kbnctl_keys_add_copy(host, KBNCTL_PROBE_KEY, probe_key, err);
    KBN_AUTO_FREE char *peer_key = kbnctl_host_file(host, KBNCTL_PEER_KEY);
    return host->urls->count < 2 || provide_random_secret(peer_key, err);
}

bool kbnctl_keys_provide(const kbnctl_hosts *hosts, kbn_error *err) {
    KBN_AUTO_FREE char *probe_key = kbn_path_beside(hosts->mesh_path, "kbn-probe.key");
    if (!provide_authority(hosts, err) || !check_issuers(hosts, err) ||
        !provide_probe_key(hosts, probe_key, err))
        return false;
    KBN_EACH (host, hosts->all)
        if (!provide_certificate(hosts, host, err) || !copy_authority(hosts, host, err) ||
            !provide_shared_keys(host, probe_key, err))
            return false;
    return true;
}

static void print_renewal(const char *title, const char *path, int64_t days) {
    printf("%s: renewed %s until %.10s\n", title, path, kbn_time_format(kbn_wall_ms() + days * DAY_MS).text);
}

static bool renew_authority(const kbnctl_hosts *hosts, int64_t days, kbn_error *err) {
    kbn_certificate_ends ends;
    if (!kbn_certificate_read_ends(hosts->authority.certificate, NULL, &ends, err))
        return false;
    if (kbn_days_until(ends.own_wall_ms, kbn_wall_ms()) >= days)
        return true;
    if (!certify_authority(hosts, KBNCTL_AUTHORITY_DAYS, err))
        return false;
    print_renewal("the authority", hosts->authority.certificate, KBNCTL_AUTHORITY_DAYS);
    return true;
}

bool kbnctl_keys_renew(const kbnctl_hosts *hosts, int64_t days, kbn_error *err) {
    if (!exists(hosts->authority.key))
        return refuse_without_authority(hosts, err);
    if (!provide_authority(hosts, err) || !check_issuers(hosts, err) || !renew_authority(hosts, days, err))
        return false;
    bool complete = true;
    KBN_EACH (host, hosts->all) {
        if (!exists(host->files.key)) {
            complete = kbn_fail_as(err, KBN_FAULT_MISSING,
                                   "%s is missing, so that host has no new certificate; run \"kbnctl init\"",
                                   host->files.key);
            continue;
        }
        if (!issue(hosts, host, days, err) || !copy_authority(hosts, host, err))
            return false;
        print_renewal(host->title, host->files.certificate, days);
    }
    return complete;
}
