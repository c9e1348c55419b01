/* rule_tests.h: unit tests of a mesh file's rules, run by the real engine on a virtual clock. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

enum { KBN_MAX_RULE_TEST_BYTES = 4 << 20, KBN_MAX_RULE_TEST_STEPS = 1000000 };

typedef struct {
    size_t passed, failed;
    kbn_buffer log; /* This has a line for each test, and says what failed. */
} kbn_rule_test_results;

/* Runs the tests of one file, and adds to `results`. What keeps a test from running goes to `problems`. */
void kbn_rule_tests_run(const char *mesh_path, const char *path, kbn_rule_test_results *results,
                        kbn_problems *problems);
