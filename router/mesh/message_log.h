/* message_log.h: the log of the messages that this site has taken from its broker.
 *
 * Each record is one batch, with the names of the sites that it is for. Other routers know a batch by its
 * position in this log, so positions only ever rise. A log that replaces another has a new epoch, which tells
 * its positions from the old ones. The log drops nothing by itself: see backlog.h. */
#pragma once

#include "journal.h"
#include "kbn/router/mesh/sites.h"

typedef struct kbn_message_log kbn_message_log;

/* Borrows all of its arguments. */
KBN_NONNULL kbn_message_log *kbn_message_log_new(kbn_router_context *context, const kbn_sites *sites,
                                                 kbn_router_journal *journal, kbn_spool *spool);
void kbn_message_log_free(kbn_message_log *log);
/* Fails if a later release has written to it. */
bool kbn_message_log_check_version(kbn_message_log *log, kbn_error *err);
void kbn_message_log_configure(kbn_message_log *log);

/* ---- Records ---- */

/* Start with a zeroed one, and free it after the last read. */
typedef struct {
    uint64_t position, end;
    int64_t wall_ms;
    kbn_site_list slots; /* A site that has left the mesh file is NULL. */
    kbn_cursor batch;    /* It is good until the next call on the log. */
} kbn_log_record;

void kbn_log_record_encode(int64_t wall_ms, const kbn_site_list *slots, kbn_cursor batch, kbn_buffer *out);
void kbn_log_record_free(kbn_log_record *record);

/* Appends an encoded record, whose position is what kbn_message_log_end() returned before. */
bool kbn_message_log_append(kbn_message_log *log, const kbn_buffer *record, kbn_error *err);
/* Reads the first record at or after `position`. It reports any damage that it has to skip. */
bool kbn_message_log_read(kbn_message_log *log, uint64_t position, kbn_log_record *record);
/* Gives up the records before `position`. */
void kbn_message_log_release(kbn_message_log *log, uint64_t position);

/* ---- Positions ---- */

uint64_t kbn_message_log_end(const kbn_message_log *log);
size_t kbn_message_log_used_bytes(const kbn_message_log *log);
/* Only what lies before this position is on disk, and may be sent. */
uint64_t kbn_message_log_synced_end(const kbn_message_log *log);
void kbn_message_log_set_synced_end(kbn_message_log *log, uint64_t end);

/* ---- The epoch ---- */

/* It is 0 until one is loaded or made. */
uint64_t kbn_message_log_epoch(const kbn_message_log *log);
/* Positions mean nothing to other routers until their epoch is sure to outlast a crash. */
bool kbn_message_log_is_epoch_synced(const kbn_message_log *log);
void kbn_message_log_renew_epoch(kbn_message_log *log);
/* The journal's identity record holds the site's name and the epoch. Loading fails if it is another site's,
 * or a later release's. */
void kbn_message_log_save_identity(kbn_message_log *log);
bool kbn_message_log_load_identity(kbn_message_log *log, kbn_cursor record, kbn_error *err);
