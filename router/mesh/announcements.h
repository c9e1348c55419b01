/* announcements.h: the versions of retained values that are on their way to the broker.
 *
 * A version is journalled before the broker gets it. After a crash its origin sends that batch and the ones
 * before it again, and the earlier versions in those must then not replace it. */
#pragma once

#include "journal.h"
#include "kbn/router/mesh/batch.h"

/* Set `journal`, and zero the rest. */
typedef struct {
    kbn_router_journal *journal;
    kbn_table current, recovered; /* by topic: the latest version of this run, and of the runs before it */
    uint64_t ticket;              /* for the latest record */
} kbn_announcements;

void kbn_announcements_free(kbn_announcements *all);

/* Journals the version, unless that or a later one is announced already. Returns whether it has. */
bool kbn_announcements_add(kbn_announcements *all, const char *topic, kbn_retained_version version);
/* The store has come to `version` on this topic, so an announcement up to that has done its work. */
void kbn_announcements_end(kbn_announcements *all, const char *topic, kbn_retained_version version);
/* Whether a version is on its way to the broker, or was when the router crashed. */
bool kbn_announcements_has(const kbn_announcements *all, const char *topic);
/* Whether a later version than this is on its way in this run. */
bool kbn_announcements_has_later(const kbn_announcements *all, const char *topic,
                                 kbn_retained_version version);

/* Returns the clock of the version that the broker may have had before a crash, or 0, and forgets that
 * version. */
uint64_t kbn_announcements_remove_recovered(kbn_announcements *all, const char *topic);
/* Whether the broker may have had a later version than this before a crash. */
bool kbn_announcements_is_overtaken(const kbn_announcements *all, const char *topic,
                                    kbn_retained_version version);
/* Gives up the versions of earlier runs that have not come again. */
void kbn_announcements_expire(kbn_announcements *all);

void kbn_announcements_save_all(const kbn_announcements *all);
void kbn_announcements_load(kbn_announcements *all, kbn_cursor record);
/* What is loaded and not ended by then counts as recovered. */
void kbn_announcements_finish_loading(kbn_announcements *all);
