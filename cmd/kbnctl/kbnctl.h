/* kbnctl.h: what all commands share: options, the aggregator, and how to fail. */
#pragma once

#include "kbn/base/options.h"
#include "kbn/client/api.h"

typedef enum { KBNCTL_TABLE, KBNCTL_JSON, KBNCTL_CSV, KBNCTL_XML, KBNCTL_FORMAT_COUNT } kbnctl_format;

/* What a command needs. Each brings its options, which may stand before the command or after it. */
enum { KBNCTL_AGGREGATOR = 1, KBNCTL_FORMATS = 2 };

typedef struct {
    const char *url, *token_file, *ca_file, *format_name; /* as given */

    /* kbnctl_parse() sets these. */
    const char *command;
    kbn_strings arguments;
    kbnctl_format format;
    kbn_api api;

    int exit_code; /* once a function here has returned false */
} kbnctl;

/* Reads a command's line. On false the command returns ctl->exit_code. */
bool kbnctl_parse(kbnctl *ctl, unsigned needs, kbn_command_line line, int argc, char **argv);
const char *kbnctl_argument(const kbnctl *ctl, size_t index); /* NULL if there are fewer. */
void kbnctl_free(kbnctl *ctl);

/* The store that --data names; or else that of the aggregator, if a URL or token was given for one; or else
 * the default. The caller frees the path. NULL on failure. */
char *kbnctl_find_store(const kbnctl *ctl, const char *given, kbn_error *err);

/* Reads RFC 3339, or a duration, which means so long ago. */
bool kbnctl_read_time(const char *text, int64_t *wall_ms, kbn_error *err);

/* Prints the error, and returns KBN_EXIT_FAILURE. */
int kbnctl_fail(const kbnctl *ctl, const kbn_error *err);
/* Makes a call whose answer is of no interest, and returns the exit code. */
int kbnctl_call(const kbnctl *ctl, const kbn_api_request *request);
/* DELETE PATH?KEY=VALUE. Returns the exit code. */
int kbnctl_delete(const kbnctl *ctl, const char *path, const char *key, const char *value);
