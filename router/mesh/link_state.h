/* link_state.h: floods adverts, so that every router knows which links work anywhere in the mesh.
 * An origin then learns of a dead hop far away, without an aggregator. Each site's latest advert is kept in
 * its kbn_site. A link that comes up, or may have lost a frame, gets all adverts anew. */
#pragma once

#include "links.h"

typedef struct kbn_link_state_db kbn_link_state_db;

KBN_NONNULL kbn_link_state_db *kbn_link_state_db_new(kbn_router_context *context, kbn_sites *sites,
                                                     kbn_router_links *links);
void kbn_link_state_db_free(kbn_link_state_db *db);

/* Takes an advert from a neighbour, and floods it if it is newer than the one that is held. */
void kbn_link_state_db_take(kbn_link_state_db *db, const kbn_site *neighbour, kbn_cursor packet);
/* Sets the bridges of this site's broker, which its advert names. */
void kbn_link_state_db_set_bridges(kbn_link_state_db *db, const kbn_strings *names);
/* Call it after each change of the mesh file. */
void kbn_link_state_db_configure(kbn_link_state_db *db);
/* This site's links have changed, so it must advertise anew. */
void kbn_link_state_db_invalidate(kbn_link_state_db *db);

/* What this site's advert has beside its links. */
typedef struct {
    uint64_t state_id;
    bool broker_down;
    const kbn_displaced_loads *displaced; /* A change of these must be followed by invalidate(). */
} kbn_own_state;

/* Sends what is due. */
void kbn_link_state_db_step(kbn_link_state_db *db, kbn_own_state state);

/* Rises whenever any site's advert is replaced. */
uint64_t kbn_link_state_db_revision(const kbn_link_state_db *db);
/* Whether adverts under this site's name keep coming from elsewhere, so that another router must have it too.
 */
bool kbn_link_state_db_has_twin(const kbn_link_state_db *db);
/* Whether a bridge of the broker's own joins this site to another. */
bool kbn_link_state_db_is_bridged(const kbn_link_state_db *db);
