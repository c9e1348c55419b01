/* host_files.h: finds the files of "kbnctl init" in the folder that a service names with --host-files. */
#pragma once

/* Each path is NULL if it does not apply. */
typedef struct {
    char *local, *token_file;
} kbn_host_files;

/* Finds the local file of a site, or of the aggregator if `site` is NULL. A site without one has its token
 * alone. With a NULL folder it finds nothing. */
kbn_host_files kbn_host_files_find(const char *folder, const char *site);
/* Puts what was found into the options, except where the command line has overridden it. They borrow the
 * paths. */
void kbn_host_files_apply(const kbn_host_files *files, const char **local, const char **token_file);
void kbn_host_files_free(kbn_host_files *files);
