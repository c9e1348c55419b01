#include "kbn/base/options.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/text.h"

const char *kbn_version(void) {
    return KBN_VERSION;
}

int kbn_usage_error(const char *name, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    kbn_text_make_plain(cause);
    fprintf(stderr, "%s: %s\nSee \"%s --help\".\n", name, cause, name);
    return KBN_EXIT_USAGE;
}

static void print_option(const char *name, const char *placeholder, const char *help) {
    KBN_AUTO_FREE char *usage = kbn_format("--%s %s", name, placeholder ? placeholder : "");
    printf("  %-24s %s\n", usage, help);
}

static void print_help(const kbn_command_line *line) {
    printf("usage: %s %s\n\n%s\n\n", line->name, line->synopsis, line->about);
    for (size_t i = 0; i < line->option_count; i++)
        print_option(line->options[i].name, line->options[i].placeholder, line->options[i].help);
    print_option("help", NULL, "print this help");
    print_option("version", NULL, "print the version");
}

static const kbn_option *find_option(const kbn_command_line *line, const char *word, kbn_error *err) {
    const char *start = word + strspn(word, "-");
    KBN_AUTO_FREE char *name = kbn_strndup(start, strcspn(start, "="));
    kbn_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < line->option_count; i++) {
        if (start == word + 2 && strcmp(line->options[i].name, name) == 0)
            return &line->options[i];
        kbn_suggestion_offer(&suggestion, line->options[i].name);
    }
    int length = (int)strcspn(word, "=");
    if (suggestion.best)
        kbn_error_set(err, KBN_FAULT_INVALID, "unknown option %.*s; did you mean --%s?", length, word,
                      suggestion.best);
    else
        kbn_error_set(err, KBN_FAULT_INVALID, "unknown option %.*s", length, word);
    return NULL;
}

/* Reads the option at argv[*index], and moves `*index` on to its value if that is the next word. */
static bool take_option(const kbn_command_line *line, int argc, char *const *argv, int *index,
                        kbn_error *err) {
    const kbn_option *option = find_option(line, argv[*index], err);
    if (!option)
        return false;
    const char *equals = strchr(argv[*index], '=');
    if (option->flag) {
        *option->flag = true;
        return !equals || kbn_fail(err, "--%s takes no value", option->name);
    }
    if (!equals && *index + 1 == argc)
        return kbn_fail(err, "--%s needs a value: --%s %s", option->name, option->name, option->placeholder);
    const char *value = equals ? equals + 1 : argv[++*index];
    if (option->values)
        kbn_strings_add(option->values, value);
    else
        *option->value = value;
    return true;
}

bool kbn_options_parse(const kbn_command_line *line, int argc, char *const *argv, kbn_strings *arguments,
                       int *exit_code) {
    kbn_error err;
    bool options_ended = false, good = true;
    size_t count = 0;
    *exit_code = KBN_EXIT_OK;
    for (int i = 1; good && i < argc; i++) {
        const char *word = argv[i];
        if (options_ended || word[0] != '-' || !word[1]) {
            good = count++ < line->most_arguments || kbn_fail(&err, "unexpected argument \"%s\"", word);
            if (good)
                kbn_strings_add(arguments, word);
            options_ended |= line->stop_at_argument;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(line);
            return false;
        } else if (strcmp(word, "--version") == 0) {
            printf("%.*s %s\n", (int)strcspn(line->name, " "), line->name, kbn_version());
            return false;
        } else {
            good = take_option(line, argc, argv, &i, &err);
        }
    }
    if (good && count < line->least_arguments)
        good = kbn_fail(&err, "too few arguments; usage: %s %s", line->name, line->synopsis);
    if (!good)
        *exit_code = kbn_usage_error(line->name, "%s", err.text);
    return good;
}
