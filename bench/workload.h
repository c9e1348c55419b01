/* workload.h: a made-up network, whose reports depend on nothing but its size and the round. */
#pragma once

#include "kbn/model/report.h"

typedef struct {
    int64_t brokers, links; /* Each broker has `links` links, which must be fewer than `brokers`. */
} kbn_workload;

/* Returns one broker's report of one round. The report lives in `arena`. */
kbn_report kbn_workload_report(const kbn_workload *workload, int64_t broker, int64_t round, kbn_arena *arena);

/* These two append a report's samples in the formats that other databases ingest. */
void kbn_write_influx(const kbn_report *report, kbn_buffer *out);
void kbn_write_remote_write(const kbn_report *report, kbn_buffer *out);
