/* send_windows.h: sends the log to each site reliably, with one go-back-N window for each traffic class.
 *
 * A batch is known by where it ends in the log, and for each target it names the end of the one before. So a
 * target sees every gap and every repeat. After a gap or a change of route, the window starts a new round
 * from the last ack. Silence is met with a poll, not with a resend, which would only lengthen the queue
 * before a slow link. Sites that are at the same position share their packets.
 *
 * An ack has two positions. The log is needed from where the site has delivered, and a new round goes on from
 * where it has received, so a large message is not begun again. After a start, a window first asks which
 * epoch the site is in, and then tells it how far that agrees with the present one: see identity.h.
 *
 * The batches of a redundant flow also go by the site's second route, and the target drops whichever comes
 * later. */
#pragma once

#include "arrivals.h"
#include "displaced.h"
#include "forwarding.h"
#include "identity.h"
#include "kbn/router/mesh/extension.h"
#include "membership.h"
#include "message_log.h"
#include "new_flows.h"

typedef struct kbn_send_windows kbn_send_windows;

/* All of these are borrowed. */
typedef struct {
    kbn_router_context *context;
    kbn_sites *sites;
    kbn_router_journal *journal;
    kbn_message_log *log;
    kbn_log_identity *identity;
    const kbn_forwarder *forwarder;
    kbn_arrivals *arrivals; /* This site's own window waits for room there. */
    kbn_displacement *displacement;
    kbn_new_flows *new_flows;
    const kbn_core_extension *extension;
} kbn_send_windows_options;

KBN_NONNULL kbn_send_windows *kbn_send_windows_new(kbn_send_windows_options options);
/* Makes the windows that the mesh file's flows need, so that they are ready for the first message. */
void kbn_send_windows_configure(kbn_send_windows *windows);
void kbn_send_windows_free(kbn_send_windows *windows);

/* Sends what the windows have room for, unless told to `hold_back`, and polls the sites that are silent. */
void kbn_send_windows_step(kbn_send_windows *windows, bool hold_back);
void kbn_send_windows_take_ack(kbn_send_windows *windows, const kbn_site *site, const kbn_packet *ack);
/* What is in flight to the site may be lost, so all that it has not acknowledged is sent again. */
void kbn_send_windows_rewind(kbn_send_windows *windows, const kbn_site *site);

/* ---- For backlog.c and retained_repair.c ---- */

/* The record, which follows all that were enqueued before, has `amount` in this slot. */
void kbn_send_windows_enqueue(kbn_send_windows *windows, kbn_log_slot slot, const kbn_log_record *record,
                              kbn_log_amount amount);
/* The site may have missed messages, such as by damage to the log, so its retained values need a repair. */
void kbn_send_windows_note_loss(kbn_send_windows *windows, const kbn_site *site);
/* The slot's window will never send its records before `end`, which had `amount` for it. */
void kbn_send_windows_drop(kbn_send_windows *windows, kbn_log_slot slot, uint64_t end, kbn_log_amount amount);

/* What waits in one window. */
typedef struct {
    int64_t messages, bytes;
    uint64_t acked; /* It needs no record before this position. */
} kbn_send_queue;

kbn_send_queue kbn_send_windows_queue(kbn_send_windows *windows, kbn_log_slot slot);
/* Returns how long the window's oldest message has waited, or 0. It may read the log. */
int64_t kbn_send_windows_age_ms(kbn_send_windows *windows, kbn_log_slot slot);
/* Returns the first position that any window needs, or UINT64_MAX. */
uint64_t kbn_send_windows_first_needed(const kbn_send_windows *windows);
/* Whether messages wait for any site that has no route. */
bool kbn_send_windows_any_cut_off(const kbn_send_windows *windows);
/* Returns the shortest queue of those that have messages and a route, or 0 if there is none. */
int64_t kbn_send_windows_least_queued(const kbn_send_windows *windows);

/* How all the windows to one site are doing. */
typedef struct {
    int64_t queued; /* messages that the site has yet to acknowledge */
    int64_t held;   /* those of them that wait only because every path is metered, or for `obstacle` */
    /* Messages of a new flow have waited for this site's mesh file since this time; or it is NULL. */
    const kbn_site *obstacle;
    int64_t obstacle_ms;
    int64_t heard_ms;    /* when it last sent an ack, or else when messages began to wait */
    int64_t progress_ms; /* when it last got further, or else when messages began to wait */
    uint64_t repaired;   /* the tag of kbn_send_windows_set_repaired(), or 0 if the site has missed a message
                            since */
    uint64_t losses;     /* how often it has missed messages in this run */
    uint64_t refusals;   /* as in its latest ack */
    kbn_membership membership;
    int64_t promised_from_ms; /* on the age clock, while it is joining */
} kbn_send_progress;

kbn_send_progress kbn_send_windows_progress(kbn_send_windows *windows, const kbn_site *site);
/* All that is older than the site's promise is dropped, so the rest can go. */
void kbn_send_windows_set_joined(kbn_send_windows *windows, const kbn_site *site);
/* Notes that all retained values are in the log for the site. `tag` is a hash of the site's flows
 * and state id, so that a change of either shows that it needs them again. */
void kbn_send_windows_set_repaired(kbn_send_windows *windows, const kbn_site *site, uint64_t tag);

/* ---- The journal ---- */

/* Appends all windows with `always`, and else those that have changed. */
void kbn_send_windows_save(kbn_send_windows *windows, bool always);
void kbn_send_windows_load(kbn_send_windows *windows, kbn_cursor record);
/* After loading: returns false if the log ends before what was acknowledged, and so is not the one that the
 * journal speaks of. The windows then start at its end. */
bool kbn_send_windows_check_log(kbn_send_windows *windows);
