/* backlog.h: keeps the log and the send windows in step. A record stays in the log until every site that it
 * is for has acknowledged it, or until the log is full and it is the oldest. */
#pragma once

#include "send_windows.h"

/* It has no state of its own. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_message_log *log;
    kbn_send_windows *windows;
} kbn_backlog;

/* Appends a batch for the sites in `slots`. If the log is full, the oldest records go and are reported. */
bool kbn_backlog_append(const kbn_backlog *backlog, const kbn_site_list *slots, kbn_cursor batch,
                        kbn_error *err);
/* At the start: counts what the log holds for each site. */
void kbn_backlog_recover(const kbn_backlog *backlog);
/* After a reload: gives up what waits for sites that the mesh file no longer has. */
void kbn_backlog_drop_removed_sites(const kbn_backlog *backlog);
/* Releases the records that no site needs any more. */
void kbn_backlog_release(const kbn_backlog *backlog);
