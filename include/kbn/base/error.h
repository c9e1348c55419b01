/* error.h: why something failed, in words for the person who can mend it. */
#pragma once

#include "kbn/base/memory.h"

typedef enum {
    KBN_FAULT_INVALID,     /* the input is wrong */
    KBN_FAULT_DENIED,      /* the caller may not do this */
    KBN_FAULT_MISSING,     /* there is no such thing */
    KBN_FAULT_TOO_LARGE,   /* over a documented size */
    KBN_FAULT_UNAVAILABLE, /* it may work later */
    KBN_FAULT_SYSTEM,      /* the host failed us */
} kbn_fault;

typedef struct {
    kbn_fault fault;
    char text[640]; /* always valid UTF-8, even when cut */
} kbn_error;

void kbn_error_set(kbn_error *err, kbn_fault fault, const char *format, ...) KBN_PRINTF(3, 4);
void kbn_error_set_errno(kbn_error *err, const char *format, ...) KBN_PRINTF(2, 3);
/* Puts "PREFIX: " before the text. */
void kbn_error_prefix(kbn_error *err, const char *format, ...) KBN_PRINTF(2, 3);

static inline bool kbn_failed(void) {
    return false;
}

/* Each fills `err`, which may be NULL, and is false: `return kbn_fail(err, "...")`. */
#define kbn_fail(err, ...) (kbn_error_set(err, KBN_FAULT_INVALID, __VA_ARGS__), kbn_failed())
#define kbn_fail_as(err, fault, ...) (kbn_error_set(err, fault, __VA_ARGS__), kbn_failed())
#define kbn_fail_errno(err, ...) (kbn_error_set_errno(err, __VA_ARGS__), kbn_failed())
#define kbn_fail_within(err, ...) (kbn_error_prefix(err, __VA_ARGS__), kbn_failed())

/* All that is wrong with a file, so that one edit can mend it. Zeroed means none. */
enum { KBN_MAX_PROBLEMS = 100 };
typedef struct {
    kbn_strings lines; /* "FILE:LINE: cause; fix", the first KBN_MAX_PROBLEMS */
    size_t count;      /* including those not kept */
} kbn_problems;

/* A `line` of 0 speaks of the whole file. */
void kbn_problems_add(kbn_problems *problems, const char *file, int line, const char *format, ...)
    KBN_PRINTF(4, 5);
void kbn_problems_print(const kbn_problems *problems); /* To standard error. */
void kbn_problems_free(kbn_problems *problems);
