/* retained_repair.h: brings this site's broker, and the other sites, back into line with the retained store.
 * A site that may have missed values, by an overflow, a loss of its state or new topics, gets them all. */
#pragma once

#include "ingest.h"

/* Its owner sets all but the last field, and they are borrowed. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_retained_store *store;
    const kbn_interest *interest;
    kbn_ingest *ingest;
    kbn_deliveries *deliveries;
    const kbn_message_log *log;
    kbn_send_windows *windows;
    int64_t next_check_ms;
} kbn_retained_repair;

void kbn_retained_repair_step(kbn_retained_repair *repair);
