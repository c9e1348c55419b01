/* options.h: parses command lines. One table of options drives the parser, the help and the suggestions. */
#pragma once

#include "kbn/base/error.h"

enum { KBN_EXIT_OK = 0, KBN_EXIT_FAILURE = 1, KBN_EXIT_USAGE = 2 };

/* Exactly one of `value`, `values` and `flag` is set. */
typedef struct {
    const char *name;        /* The name has no dashes before it. */
    const char *placeholder; /* The help shows this word, such as "FILE". A flag has NULL. */
    const char *help;
    const char **value;  /* The parser makes it point into argv. */
    kbn_strings *values; /* It collects the values of an option that may repeat. */
    bool *flag;
} kbn_option;

typedef struct {
    const char *name;     /* This is what the user types, such as "kbnctl links". */
    const char *synopsis; /* It follows the name in the usage line. */
    const char *about;
    const kbn_option *options;
    size_t option_count;
    size_t least_arguments, most_arguments;
    bool stop_at_argument; /* The first argument and all after it are left to a subcommand. */
} kbn_command_line;

/* Reads argv[1] onward; options and arguments may mix, and "--" ends the options. Appends the
 * arguments to `arguments`, which may be NULL if none are allowed.
 * Returns false when the program should end with `*exit_code`: it has then printed the help, the
 * version or what was wrong. */
bool kbn_options_parse(const kbn_command_line *line, int argc, char *const *argv, kbn_strings *arguments,
                       int *exit_code);

/* Prints "NAME: cause" and where to find help. Returns KBN_EXIT_USAGE. */
int kbn_usage_error(const char *name, const char *format, ...) KBN_PRINTF(2, 3);

const char *kbn_version(void);
