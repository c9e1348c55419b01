/* flow_counts.h: what this router has carried for each flow. The counts follow a flow's name through reloads.
 */
#pragma once

#include "kbn/base/table.h"
#include "kbn/model/flow.h"
#include "kbn/model/router_status.h"

typedef struct {
    int64_t counters[KBN_FLOW_COUNTER_COUNT];
    uint64_t last_message; /* It tells whether the present message is counted already. */
} kbn_flow_count;

/* Zeroed means empty. */
typedef struct {
    const kbn_mesh *mesh;
    kbn_table by_name;
    KBN_ARRAY(kbn_flow_count *) by_position;
    uint64_t messages;
} kbn_flow_counts;

void kbn_flow_counts_configure(kbn_flow_counts *counts, const kbn_mesh *mesh);
void kbn_flow_counts_free(kbn_flow_counts *counts);

/* Counts one message for each flow among `matches`, however many sites that has. `counter` is KBN_FLOW_SENT
 * or KBN_FLOW_RECEIVED, whose bytes it counts too, or else KBN_FLOW_TOO_OLD. */
void kbn_flow_counts_add(kbn_flow_counts *counts, const kbn_flow_matches *matches, kbn_flow_counter counter,
                         size_t payload_bytes);
/* Adds the flows that have carried anything. The status borrows their names from the mesh. */
void kbn_flow_counts_describe(const kbn_flow_counts *counts, kbn_router_status *status);
