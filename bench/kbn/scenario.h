/* scenario.h: all that a run of `kbn-bench kbn` depends on. The same scenario gives the same workload. */
#pragma once

#include "kbn/base/options.h"

typedef enum {
    KBN_FIELD_NUMBER,
    KBN_FIELD_TEXT,
    KBN_FIELD_FLAG,
    KBN_FIELD_CLASS,
    KBN_FIELD_PROPERTY,
    KBN_FIELD_INSTANCE,
    KBN_FIELD_TYPES,
} kbn_field_type;

/* What each means for a type of field is in events.c. */
typedef enum { KBN_TEST_EQUAL, KBN_TEST_RANGE, KBN_TEST_SET, KBN_TEST_LOOSE, KBN_TEST_KINDS } kbn_test_kind;

typedef struct {
    const char *topology, *ontology_path, *live_urls, *ontology_out;
    double seed, brokers, publishers, filters, rate, seconds, replan_s, active_s, idle_s;
    double classes, depth, bushiness, zipf, overlap_pct;
    double attributes, fields, predicates, values;
    double type_mix[KBN_FIELD_TYPES], test_mix[KBN_TEST_KINDS];
} kbn_scenario;

/* Reads the command line. It returns false and sets `exit_code` as kbn_options_parse() does. */
bool kbn_scenario_parse(int argc, char **argv, kbn_scenario *scenario, int *exit_code);
