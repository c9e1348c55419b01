/* workload.h: a made-up network, whose reports depend on nothing but its size and the round. */
#pragma once

#include "kbn/model/report.h"

typedef struct {
    int64_t brokers, links; /* links of each broker; fewer than the brokers */
} kbn_workload;

/* The report lives in `arena`. */
kbn_report kbn_workload_report(const kbn_workload *workload, int64_t broker, int64_t round, kbn_arena *arena);

/* The same samples as other programs take them. */
void kbn_write_influx(const kbn_report *report, kbn_buffer *out);
void kbn_write_remote_write(const kbn_report *report, kbn_buffer *out);
