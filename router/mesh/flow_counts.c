#include "flow_counts.h"

#include <string.h>

void kbn_flow_counts_configure(kbn_flow_counts *counts, const kbn_mesh *mesh) {
    kbn_table former = counts->by_name;
    counts->mesh = mesh;
    counts->by_name = (kbn_table){0};
    counts->by_position.count = 0;
    KBN_EACH (flow, mesh->flows) {
        kbn_flow_count *count = kbn_table_remove_text(&former, flow->name);
        if (!count)
            count = kbn_alloc(1, sizeof *count);
        kbn_table_put_text(&counts->by_name, flow->name, count);
        KBN_APPEND(counts->by_position, count);
    }
    kbn_table_clear(&former, free);
}

void kbn_flow_counts_free(kbn_flow_counts *counts) {
    kbn_table_clear(&counts->by_name, free);
    free(counts->by_position.items);
}

void kbn_flow_counts_add(kbn_flow_counts *counts, const kbn_flow_matches *matches, kbn_flow_counter counter,
                         size_t payload_bytes) {
    counts->messages++;
    KBN_EACH (match, *matches) {
        kbn_flow_count *count = counts->by_position.items[match->flow - counts->mesh->flows.items];
        if (count->last_message == counts->messages)
            continue;
        count->last_message = counts->messages;
        count->counters[counter]++;
        if (counter == KBN_FLOW_SENT)
            count->counters[KBN_FLOW_SENT_BYTES] += (int64_t)payload_bytes;
        else if (counter == KBN_FLOW_RECEIVED)
            count->counters[KBN_FLOW_RECEIVED_BYTES] += (int64_t)payload_bytes;
    }
}

void kbn_flow_counts_describe(const kbn_flow_counts *counts, kbn_router_status *status) {
    for (size_t i = 0; i < counts->by_position.count && status->flows.count < KBN_MAX_ROUTER_FLOWS; i++) {
        const kbn_flow_count *count = counts->by_position.items[i];
        if (!count->last_message)
            continue;
        kbn_flow_status flow = {.name = counts->mesh->flows.items[i].name};
        memcpy(flow.counters, count->counters, sizeof flow.counters);
        KBN_APPEND(status->flows, flow);
    }
}
