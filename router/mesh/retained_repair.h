/* retained_repair.h: brings this site's broker, and the other sites, back into line with the retained store.
 *
 * Dirty values are published again. A site that may have missed values, by an overflow, a loss of its state
 * or new flows, gets them all. Both go a few at a time, so that live messages never wait long behind them.
 */
#pragma once

#include "deliveries.h"
#include "retained_scan.h"
#include "retained_sharing.h"

/* Its owner sets the first eleven fields, which are borrowed, and zeroes the rest. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_retained_store *store;
    const kbn_retained_scan *scan;
    kbn_interest *interest;
    kbn_ingest *ingest;
    kbn_deliveries *deliveries;
    const kbn_backlog *backlog;
    kbn_send_windows *windows;
    kbn_receive_windows *received;
    kbn_retained_sharing *sharing;
    kbn_per_site progress;
    size_t next_dirty_slot;
    int64_t next_dirty_ms, next_share_ms, next_check_ms;
} kbn_retained_repair;

/* Goes on with whatever of these is due. */
void kbn_retained_repair_step(kbn_retained_repair *repair);
/* Whether every site that wants the topic is there and has missed nothing. `repair` is a kbn_retained_repair.
 */
bool kbn_retained_repair_is_everywhere(void *repair, const char *topic);
/* Has the site sent all values that it wants, whoever their author is. */
void kbn_retained_repair_send_all(kbn_retained_repair *repair, const kbn_site *site);
void kbn_retained_repair_free(kbn_retained_repair *repair);
