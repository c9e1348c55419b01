/* pattern.h: a [pattern]'s query, checked against the ontology and the mesh file. */
#pragma once

#include "kbn/aggregator/rules.h"
#include "patterns/change_event.h"

/* This built-in rule raises an alert for each pattern that has exceeded a limit. */
#define KBN_PATTERN_STOPPED "pattern-stopped"
/* The firing alerts are added to the stream again this often. */
enum { KBN_RESTATE_MS = 5000 };

typedef struct {
    kbn_stream_query *query;
    kbn_change_kinds kinds; /* The pattern reads events of these kinds. */
    KBN_ARRAY(size_t) on;   /* Its alerts are on these columns. ASK has none. */
} kbn_pattern;

/* Returns a pattern that the caller frees, or NULL after adding all that is wrong to `problems`. */
kbn_pattern *kbn_pattern_compile(const kbn_rule_spec *spec, const kbn_mesh *mesh, kbn_problems *problems);
void kbn_pattern_free(kbn_pattern *pattern); /* Accepts NULL. */

/* Finds the column "?NAME". */
bool kbn_pattern_find_column(const kbn_pattern *pattern, const char *name, size_t *column, kbn_error *err);
bool kbn_pattern_reads_alerts(const kbn_pattern *pattern);
/* Returns the metrics that the pattern's events show. */
kbn_metric_set kbn_pattern_metrics(const kbn_pattern *pattern);
