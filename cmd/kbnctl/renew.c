#include <stdio.h>

#include "commands.h"
#include "keys.h"

static int renew(const kbnctl *ctl, const kbn_mesh *mesh, const char *path, int64_t days) {
    KBN_AUTO(kbnctl_hosts_free) kbnctl_hosts hosts = kbnctl_hosts_of(mesh, path);
    kbn_error err;
    if (!kbnctl_keys_renew(&hosts, days, &err))
        return kbnctl_fail(ctl, &err);
    puts("\nCopy each keys folder to its host, and reload the daemons there: systemctl reload 'kbn-*', or "
         "SIGHUP.\n"
         "The order is free, as the old certificates hold until they end.");
    return KBN_EXIT_OK;
}

int kbnctl_renew(kbnctl *ctl, int argc, char **argv) {
    const char *path = "mesh.conf", *days_text = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file, beside which the keys lie (default: mesh.conf)", .value = &path},
        {"days", "N", "how long the certificates last (default: 730)", .value = &days_text},
    };
    kbn_command_line line = {.name = "kbnctl renew",
                             .synopsis = "[OPTIONS]",
                             .about =
                                 "Issues each certificate of \"kbnctl init\" again, and keeps the keys.\n"
                                 "The authority's own is renewed too if it would end before them.",
                             .options = options,
                             .option_count = KBN_COUNT(options)};
    if (!kbnctl_parse(ctl, 0, line, argc, argv))
        return ctl->exit_code;
    int64_t days = KBNCTL_CERTIFICATE_DAYS;
    kbn_error err;
    if (days_text && !kbn_parse_integer(days_text, 1, KBNCTL_AUTHORITY_DAYS, &days, &err))
        return kbn_usage_error(line.name, "--days: %s", err.text);
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(path, NULL, &problems);
    kbn_problems_print(&problems);
    int exit_code = problems.count ? KBN_EXIT_USAGE : renew(ctl, mesh, path, days);
    kbn_mesh_free(mesh);
    return exit_code;
}
