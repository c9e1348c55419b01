/* pattern.h: a [pattern]'s query, checked against the ontology and the mesh file. */
#pragma once

#include "kbn/aggregator/rules.h"
#include "patterns/change_event.h"

/* The rule whose alerts tell of patterns that have passed a bound. */
#define KBN_PATTERN_STOPPED "pattern-stopped"
/* How often the stream states the alerts that fire. */
enum { KBN_RESTATE_MS = 5000 };

typedef struct {
    kbn_stream_query *query;
    kbn_change_kinds kinds; /* all that it is fed */
    KBN_ARRAY(size_t) on;   /* the columns that its alerts are on; none for ASK */
} kbn_pattern;

/* Returns NULL after adding all that is wrong. */
kbn_pattern *kbn_pattern_compile(const kbn_rule_spec *spec, const kbn_mesh *mesh, kbn_problems *problems);
void kbn_pattern_free(kbn_pattern *pattern); /* Accepts NULL. */

/* Finds the column "?NAME". */
bool kbn_pattern_find_column(const kbn_pattern *pattern, const char *name, size_t *column, kbn_error *err);
bool kbn_pattern_reads_alerts(const kbn_pattern *pattern);
kbn_metric_set kbn_pattern_metrics(const kbn_pattern *pattern);
