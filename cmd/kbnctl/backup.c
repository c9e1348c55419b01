#include <unistd.h>

#include "commands.h"
#include "kbn/aggregator/archive.h"
#include "kbn/base/file.h"

int kbnctl_backup(kbnctl *ctl, int argc, char **argv) {
    const char *folder = NULL;
    const kbn_option options[] = {
        {"data", "DIR", "the aggregator's folder (default: ask it, or " KBN_DEFAULT_DATA_FOLDER ")",
         .value = &folder}};
    kbn_command_line line = {
        .name = "kbnctl backup",
        .synopsis = "[--data DIR] NEW_FILE",
        .about = "Copies the store into one file. Run it on the aggregator's host; that may go on running.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 1,
        .most_arguments = 1};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR, line, argc, argv))
        return ctl->exit_code;
    kbn_error err;
    KBN_AUTO_FREE char *store = kbnctl_find_store(ctl, folder, &err);
    return store && kbn_archive_backup(store, kbnctl_argument(ctl, 0), &err) ? KBN_EXIT_OK
                                                                             : kbnctl_fail(ctl, &err);
}

int kbnctl_restore(kbnctl *ctl, int argc, char **argv) {
    const char *folder = KBN_DEFAULT_DATA_FOLDER;
    bool replace = false;
    const kbn_option options[] = {
        {"data", "DIR", "the aggregator's folder (default: " KBN_DEFAULT_DATA_FOLDER ")", .value = &folder},
        {"replace", NULL, "move a store that is there aside", .flag = &replace},
    };
    kbn_command_line line = {.name = "kbnctl restore",
                             .synopsis = "[--data DIR] [--replace] FILE",
                             .about = "Makes a backup the store of an aggregator that is not running.",
                             .options = options,
                             .option_count = KBN_COUNT(options),
                             .least_arguments = 1,
                             .most_arguments = 1};
    if (!kbnctl_parse(ctl, 0, line, argc, argv))
        return ctl->exit_code;
    kbn_error err;
    if (!kbn_archive_restore(kbnctl_argument(ctl, 0), folder, replace, &err) ||
        !kbn_folder_hand_over(folder, &err))
        return kbnctl_fail(ctl, &err);
    KBN_AUTO_FREE char *token = kbn_format("%s/admin.token", folder);
    if (access(token, F_OK) != 0)
        fputs("A backup holds no admin.token. The old one works; if it is lost, start once with "
              "--new-admin-token.\n",
              stderr);
    return KBN_EXIT_OK;
}
