/* retained.h: the latest version of each retained value that has passed this router, deletions included.
 *
 * Only a later version replaces a value, so all sites converge on the same one. A value enters in one of two
 * ways:
 *
 *   from this site's broker:  take, which gives it a new version
 *   from another site:        announce, when it enters the delivery queue; admit, when it is about to be
 *                             published; and settle, when the broker has answered
 *
 * Each entry also knows what the broker has. retained_scan.h compares that with the broker, and
 * retained_repair.h acts on the flags. */
#pragma once

#include "announcements.h"
#include "kbn/router/mesh/sites.h"
#include "retained_history.h"

typedef struct {
    kbn_batch_item item; /* It points into `bytes`. */
    void *bytes;
    size_t size, slot;
    int64_t stored_ms; /* on the age clock */

    /* The broker got this value at the marker `since` or later, and before `from` was set. It had those of
     * the history before. */
    uint64_t since, from;
    kbn_retained_history history;
    size_t in_flight; /* publishes on this topic that the broker has not answered */
    int64_t answered_ms;
    uint64_t published_before; /* the first marker after the router last published here */
    uint64_t changed; /* the store's count of changes, when this value or the broker's last changed */
    /* These are the connections on which the broker was last known to have the value, and last sent one as
     * news. */
    uint64_t known_on, taken_on;

    kbn_value_source source;
    /* A message with this content has come late, so it is the latest only if the broker shows it. */
    bool has_late;
    uint32_t late_content;
    bool crossed;  /* An earlier value of the router's may have reached the broker after this one. */
    bool dirty;    /* The broker may hold another value, so this one must be published again. */
    bool readable; /* The broker has shown the router a value on this topic, so its ACL does not hide it. */
    bool hidden;   /* The broker does not show the value that it has been given, or has refused that. */
    bool
        doubted; /* The broker may have lost the value on its way. If it has an earlier one, this is dirty. */
    bool unsure; /* The broker must be asked for this topic by name. */
    bool is_past_expiry; /* Its expiry has been noticed. */
    bool unshared;       /* Other sites may lack it, and nobody else would send it to them. */
} kbn_retained_entry;

static inline bool kbn_retained_entry_is_unconfirmed(const kbn_retained_entry *entry) {
    return entry->dirty || entry->doubted || entry->crossed;
}

/* See kbn_retained_store_mark_challenged(). */
static inline bool kbn_retained_entry_is_challenged(const kbn_retained_entry *entry) {
    return entry->doubted && entry->has_late && !entry->dirty;
}

/* Only retained.c writes these fields, but for the flags of entries and where a comment says otherwise. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_router_journal *journal;
    kbn_table by_topic;
    KBN_ARRAY(kbn_retained_entry *) slots; /* An entry keeps its slot, and a free one is NULL. */
    KBN_ARRAY(size_t) free_slots;
    size_t bytes;
    uint64_t changes;
    /* These ask for work on entries with the flag of that name. Whoever does the work clears them. */
    bool any_dirty, any_unsure, any_unshared;
    int64_t next_expiry_ms;    /* on the age clock; no value whose expiry is unnoticed ends sooner */
    kbn_topic_index delivered; /* It has the topics on which flows may publish here. */
    kbn_announcements announced;
    kbn_strings taken; /* While loading, these topics were taken since the log's last known end. */

    /* retained_scan.c sets these. */
    bool broker_retains, broker_drops_properties;
    bool
        may_have_forgotten; /* The broker may have values from other sites that the store has no record of. */
    bool needs_scan; /* Anyone sets this when the broker may have a value that the router has not seen. */
    bool is_reading_queue;   /* What the broker sends may have waited since before this connection. */
    uint64_t connection;     /* It counts the connections to the broker, from 1. */
    uint64_t unbroken_since; /* The broker has not restarted since this one. */
    uint64_t next_marker, acked_marker;
    uint64_t shown_marker; /* the latest that the broker has shown or acknowledged */
    bool marker_due;       /* The broker's values have changed since the last marker; this file sets it. */
    uint64_t stale_after;  /* Messages that the broker has had since this marker may come again, or none. */
} kbn_retained_store;

void kbn_retained_store_init(kbn_retained_store *store, kbn_router_context *context, const kbn_sites *sites,
                             kbn_router_journal *journal);
/* Adopts the mesh file. */
void kbn_retained_store_configure(kbn_retained_store *store);
void kbn_retained_store_free(kbn_retained_store *store);
kbn_retained_entry *kbn_retained_store_find(const kbn_retained_store *store,
                                            const char *topic); /* Or NULL. */
/* Returns the value as it stands now, marked as a repair. One that has expired is a deletion. */
kbn_batch_item kbn_retained_store_value(const kbn_retained_store *store, const kbn_retained_entry *entry);

/* ---- Values from this site's broker ---- */

/* Returns whether a retained message may be older than the present value, which it must then not replace.
 * That can be so if it is sent again, and while a broker that has gone back sends its old queue. A scan then
 * finds which is the latest. */
bool kbn_retained_store_doubt_message(kbn_retained_store *store, const kbn_message *message,
                                      kbn_broker_arrival arrival);
/* Whether a value that is found on this topic must stay here, because it may have been delivered, and would
 * then go where its author cannot send it. */
bool kbn_retained_store_must_keep(const kbn_retained_store *store, const char *topic);
/* Stores the value, and sets its version. With `item->repair`, it was found at the broker, and its age is
 * unknown. */
void kbn_retained_store_take(kbn_retained_store *store, kbn_batch_item *item);

/* ---- Values for this site's broker ---- */

/* Journals the version, and returns the ticket for that. Once the broker may have it, no
 * earlier version is published again, even after a crash. */
uint64_t kbn_retained_store_announce(kbn_retained_store *store, const kbn_batch_item *item);
/* Whether a later version of the item's topic is stored, or on its way to the broker. */
bool kbn_retained_store_has_later(const kbn_retained_store *store, const kbn_batch_item *item);
/* Has the topic's value sent to all sites that want it, if there is one. */
void kbn_retained_store_share(kbn_retained_store *store, const char *topic);
/* Returns false if the message need not be published. It loses its retain flag if a later value stands.
 * If this sets `*entry`, settle must follow. */
bool kbn_retained_store_admit(kbn_retained_store *store, kbn_batch_item *item, kbn_retained_entry **entry);
/* The broker has answered that message; or else the connection has ended first, and the value is dirty. */
void kbn_retained_store_settle(kbn_retained_store *store, kbn_retained_entry *entry, bool answered);

/* ---- What the broker is known to have ---- */

/* The broker has shown the entry's present value. */
void kbn_retained_store_confirm(kbn_retained_store *store, kbn_retained_entry *entry, bool is_readable);
/* The broker has, or may have, another value. */
void kbn_retained_store_mark_dirty(kbn_retained_store *store, kbn_retained_entry *entry);

/* The broker may or may not have the value. It is asked before the value is published again. */
void kbn_retained_store_mark_doubted(kbn_retained_store *store, kbn_retained_entry *entry);
/* A client has published this message, and may have retained it. So the entry's value is not published again
 * before the broker has been asked, and the message wins if the broker shows it. */
void kbn_retained_store_mark_challenged(kbn_retained_store *store, kbn_retained_entry *entry,
                                        const kbn_message *message);
/* That the broker shows no value on this topic means nothing. */
void kbn_retained_store_mark_hidden(kbn_retained_store *store, kbn_retained_entry *entry);
/* Journals a dirty entry. Whatever the broker may have had since `marker`, it counts as having still. */
void kbn_retained_store_save_dirty(kbn_retained_store *store, kbn_retained_entry *entry, uint64_t marker);

/* ---- The journal ---- */

/* Returns whether a deletion may be forgotten, because every site that wants its topic has it. */
typedef bool kbn_deletion_check(void *context, const char *topic);
/* It forgets the old deletions that `may_forget` allows. */
void kbn_retained_store_save_all(kbn_retained_store *store, kbn_deletion_check *may_forget, void *context);
void kbn_retained_store_load(kbn_retained_store *store, kbn_cursor record);
/* While loading: the log is known to have all values that were taken so far. */
void kbn_retained_store_load_log_end(kbn_retained_store *store);
/* After loading: flags the values that were taken since then as unshared, since the log may lack them. */
void kbn_retained_store_finish_loading(kbn_retained_store *store);

/* Marks the values that have expired as unsure, for a broker that cannot end them by itself. */
void kbn_retained_store_notice_expiries(kbn_retained_store *store);
