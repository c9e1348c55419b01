/* error.h: why something failed, in words for the person who can mend it. */
#pragma once

#include "kbn/base/memory.h"

/* The kind of an error decides its HTTP status, and whether a caller tries again. */
typedef enum {
    KBN_FAULT_INVALID,     /* The input is wrong. */
    KBN_FAULT_DENIED,      /* The caller may not do this. */
    KBN_FAULT_MISSING,     /* There is no such thing. */
    KBN_FAULT_TOO_LARGE,   /* The input is over a documented limit. */
    KBN_FAULT_UNAVAILABLE, /* The same request may work later. */
    KBN_FAULT_SYSTEM,      /* The operating system failed. */
} kbn_fault;

typedef struct {
    kbn_fault fault;
    char text[640]; /* The text is valid UTF-8, even when it was cut short. */
} kbn_error;

/* Fills `err`. Every function here accepts NULL for `err`. */
void kbn_error_set(kbn_error *err, kbn_fault fault, const char *format, ...) KBN_PRINTF(3, 4);
/* Fills `err` with the message, followed by the description of errno. */
void kbn_error_set_errno(kbn_error *err, const char *format, ...) KBN_PRINTF(2, 3);
/* Puts "PREFIX: " before the text. */
void kbn_error_prefix(kbn_error *err, const char *format, ...) KBN_PRINTF(2, 3);

/* Returns an error of KBN_FAULT_UNAVAILABLE with this text. */
kbn_error kbn_unavailable(const char *why);

static inline bool kbn_failed(void) {
    return false;
}

/* Each macro fills `err` and evaluates to false, as in `return kbn_fail(err, "...")`. */
#define kbn_fail(err, ...) (kbn_error_set(err, KBN_FAULT_INVALID, __VA_ARGS__), kbn_failed())
#define kbn_fail_as(err, fault, ...) (kbn_error_set(err, fault, __VA_ARGS__), kbn_failed())
#define kbn_fail_errno(err, ...) (kbn_error_set_errno(err, __VA_ARGS__), kbn_failed())
#define kbn_fail_within(err, ...) (kbn_error_prefix(err, __VA_ARGS__), kbn_failed())

/* A list of all errors in a file, so that one edit can mend them. A zeroed list is empty. */
enum { KBN_MAX_PROBLEMS = 100 };
typedef struct {
    kbn_strings lines; /* Up to KBN_MAX_PROBLEMS are kept, each as "FILE:LINE: cause; fix". */
    size_t count;      /* This also counts those that were not kept. */
} kbn_problems;

/* Adds a problem. A `line` of 0 means the file as a whole. */
void kbn_problems_add(kbn_problems *problems, const char *file, int line, const char *format, ...)
    KBN_PRINTF(4, 5);
/* Prints the problems to standard error. */
void kbn_problems_print(const kbn_problems *problems);
void kbn_problems_free(kbn_problems *problems);
