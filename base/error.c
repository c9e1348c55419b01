#include "kbn/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/text.h"

/* Errors quote bad input, and end up in XML, logs and terminals. */
KBN_PRINTF(2, 0) static void write_text(kbn_error *err, const char *format, va_list arguments) {
    char text[sizeof err->text]; /* An argument may be err->text itself, so this is a copy. */
    vsnprintf(text, sizeof text, format, arguments);
    kbn_text_make_plain(text);
    memcpy(err->text, text, strlen(text) + 1);
}

void kbn_error_set(kbn_error *err, kbn_fault fault, const char *format, ...) {
    if (!err)
        return;
    va_list arguments;
    va_start(arguments, format);
    write_text(err, format, arguments);
    va_end(arguments);
    err->fault = fault;
}

kbn_error kbn_unavailable(const char *why) {
    kbn_error err;
    kbn_error_set(&err, KBN_FAULT_UNAVAILABLE, "%s", why);
    return err;
}

void kbn_error_set_errno(kbn_error *err, const char *format, ...) {
    if (!err)
        return;
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    write_text(err, format, arguments);
    va_end(arguments);
    kbn_error_set(err, KBN_FAULT_SYSTEM, "%s: %s", err->text, strerror(cause));
    errno = cause;
}

void kbn_error_prefix(kbn_error *err, const char *format, ...) {
    if (!err)
        return;
    kbn_error prefix;
    va_list arguments;
    va_start(arguments, format);
    write_text(&prefix, format, arguments);
    va_end(arguments);
    kbn_error_set(err, err->fault, "%s: %s", prefix.text, err->text);
}

void kbn_problems_add(kbn_problems *problems, const char *file, int line, const char *format, ...) {
    if (problems->count++ >= KBN_MAX_PROBLEMS)
        return;
    kbn_error problem;
    va_list arguments;
    va_start(arguments, format);
    write_text(&problem, format, arguments);
    va_end(arguments);
    KBN_APPEND(problems->lines, line ? kbn_format("%s:%d: %s", file, line, problem.text)
                                     : kbn_format("%s: %s", file, problem.text));
}

/* Orders by file and line, whichever check found the problem. */
static int by_place(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

void kbn_problems_print(const kbn_problems *problems) {
    size_t count = problems->lines.count;
    KBN_AUTO_FREE char **lines = kbn_memdup(problems->lines.items, count * sizeof *lines);
    kbn_sort(lines, count, sizeof *lines, by_place);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "%s\n", lines[i]);
    if (problems->count > count)
        fprintf(stderr, "and %zu more\n", problems->count - count);
}

void kbn_problems_free(kbn_problems *problems) {
    kbn_strings_free(&problems->lines);
    problems->count = 0;
}
