#include "host_files.h"

#include <errno.h>
#include <unistd.h>

#include "kbn/model/host_files.h"

kbn_host_files kbn_host_files_find(const char *folder, const char *site) {
    if (!folder)
        return (kbn_host_files){0};
    KBN_AUTO_FREE char *stem = site ? kbn_site_stem(site) : kbn_strdup(KBN_AGGREGATOR_STEM);
    char *local = kbn_format("%s/%s" KBN_LOCAL_SUFFIX, folder, stem);
    /* A file that is out of reach must stop the daemon, which would otherwise run without its keys. */
    if (access(local, F_OK) == 0 || errno != ENOENT)
        return (kbn_host_files){.local = local};
    free(local);
    if (!site)
        return (kbn_host_files){0};
    KBN_AUTO_FREE char *token = kbn_token_file_name(site, KBN_TOKEN_SUFFIX);
    return (kbn_host_files){.token_file = kbn_format("%s/%s", folder, token)};
}

void kbn_host_files_apply(const kbn_host_files *files, const char **local, const char **token_file) {
    if (*local)
        return;
    *local = files->local;
    if (!*token_file)
        *token_file = files->token_file;
}

void kbn_host_files_free(kbn_host_files *files) {
    free(files->local);
    free(files->token_file);
}
