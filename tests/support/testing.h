/* testing.h: cmocka with the headers that it needs first, and what many tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kbn/base/memory.h"
#include "kbn/base/random.h"

#define TEST(name) static void name(__attribute__((unused)) void **unused)

/* Like fail_msg(), but the compiler and the analyzer know that it does not return. */
_Noreturn void fail_with(const char *format, ...) KBN_PRINTF(1, 2);

#define require(condition) ((condition) ? (void)0 : fail_with("%s:%d: %s", __FILE__, __LINE__, #condition))

/* One of the texts, chosen by a kbn_random. */
#define PICK(random, ...)                                                                                    \
    ((const char *[]){__VA_ARGS__})[kbn_random_below(random, KBN_COUNT(((const char *[]){__VA_ARGS__})))]

void assert_contains(const char *text, const char *part);

/* A new empty folder, removed with its content when the test program ends. */
const char *scratch_folder(void);
/* Writes `text` to a file in a new scratch folder, and returns its path. */
const char *scratch_file(const char *name, const char *text);
