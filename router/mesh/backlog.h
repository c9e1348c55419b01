/* backlog.h: keeps the log and the send windows in step, and the log within its size.
 *
 * A record is needed until every site that it is for has acknowledged it. While one site is away, what the
 * others have acknowledged is compacted out of the log, so their traffic takes none of its room. If the log
 * is full even so, the lowest priority loses its oldest messages, at the site with the most bytes of it
 * waiting. A site that joins loses those from before its promise: see membership.h. */
#pragma once

#include "receipts.h"
#include "send_windows.h"

typedef struct kbn_backlog kbn_backlog;

/* All of these are borrowed. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_message_log *log;
    kbn_send_windows *windows;
    kbn_receipts *receipts;
} kbn_backlog_options;

KBN_NONNULL kbn_backlog *kbn_backlog_new(kbn_backlog_options options);
void kbn_backlog_free(kbn_backlog *backlog);

/* Appends a batch for the sites in `slots`, with the receipts of its messages. */
void kbn_backlog_append(kbn_backlog *backlog, const kbn_log_slots *slots, kbn_cursor receipts,
                        kbn_cursor batch);
/* At the start: counts what the log holds for each site, and recovers the receipts. */
void kbn_backlog_recover(kbn_backlog *backlog);
/* After a reload: gives up what waits for sites that the mesh file no longer has. */
void kbn_backlog_drop_removed_sites(kbn_backlog *backlog);
/* Releases or compacts what no site needs any more, and drops what is over the log's size. With
 * `disk_is_full`, it compacts all that it can. */
void kbn_backlog_step(kbn_backlog *backlog, bool disk_is_full);
/* Returns the bytes that the log holds and has not released. */
size_t kbn_backlog_bytes(const kbn_backlog *backlog);
