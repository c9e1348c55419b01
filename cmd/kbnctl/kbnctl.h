/* kbnctl.h: what all commands share: options, the aggregator, and how to fail. */
#pragma once

#include "kbn/base/options.h"
#include "kbn/client/api.h"
#include "profile.h"

typedef enum { KBNCTL_TABLE, KBNCTL_JSON, KBNCTL_CSV, KBNCTL_XML, KBNCTL_FORMAT_COUNT } kbnctl_format;

/* What a command needs. Each brings its options, which may stand before the command or after it. */
enum {
    KBNCTL_AGGREGATOR = 1,
    KBNCTL_FORMATS = 2,
    KBNCTL_NO_PROFILE = 4, /* The command has a mesh file of its own, so kbnctl.conf is not looked for. */
};

typedef struct {
    const char *url, *token_file, *ca_file, *format_name; /* These are the options as they were typed. */

    /* kbnctl_parse() sets these. */
    const char *command;
    kbn_strings arguments;
    kbnctl_format format;
    kbn_api api;
    bool url_was_chosen;  /* --url or KBN_URL has named the aggregator. */
    char *data_folder;    /* This is the aggregator's folder as the profile knows it, or NULL. */
    bool has_given_token; /* --token-file or KBN_TOKEN has given one. */

    int exit_code; /* It is set when a function here returns false. */
} kbnctl;

/* Reads a command's options and arguments. If it returns false, the command must return ctl->exit_code. */
bool kbnctl_parse(kbnctl *ctl, unsigned needs, kbn_command_line line, int argc, char **argv);
/* Returns an argument, or NULL if there are not so many. */
const char *kbnctl_argument(const kbnctl *ctl, size_t index);
void kbnctl_free(kbnctl *ctl);

/* Returns the path of the store that --data names. Without --data, it asks the aggregator if a URL or
 * token was given, and otherwise takes the profile's or the default. The caller frees the path, which is NULL
 * on failure. */
char *kbnctl_find_store(const kbnctl *ctl, const char *given, kbn_error *err);

/* Reads RFC 3339, or a duration, which means so long ago. */
bool kbnctl_read_time(const char *text, int64_t *wall_ms, kbn_error *err);

/* Prints the error, and returns KBN_EXIT_FAILURE. */
int kbnctl_fail(const kbnctl *ctl, const kbn_error *err);
/* Makes a call whose answer is of no interest, and returns the exit code. */
int kbnctl_call(const kbnctl *ctl, const kbn_api_request *request);
/* Sends DELETE PATH?KEY=VALUE, and returns the exit code. */
int kbnctl_delete(const kbnctl *ctl, const char *path, const char *key, const char *value);
