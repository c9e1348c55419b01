#include "link_state.h"

#include <math.h>
#include <string.h>

#include "kbn/base/hash.h"
#include "kbn/router/mesh/batch.h"

enum { MIN_ADVERT_GAP_MS = 20, TWIN_ADVERTS = 5, TWIN_MS = 30000 };

struct kbn_link_state_db {
    kbn_router_context *context;
    kbn_sites *sites;
    kbn_router_links *links;
    uint64_t revision;
    bool bridged;
    /* The rest is for this site's own advert. */
    KBN_ARRAY(uint64_t) bridges;
    bool stale;
    uint64_t version;
    int64_t next_advert_ms;
    int foreign_adverts; /* under this site's name, with less than TWIN_MS between them */
    int64_t foreign_ms;
};

kbn_link_state_db *kbn_link_state_db_new(kbn_router_context *context, kbn_sites *sites,
                                         kbn_router_links *links) {
    kbn_link_state_db *db = kbn_alloc(1, sizeof *db);
    /* Versions start at the wall clock, so that they are usually above those from before a restart. */
    *db = (kbn_link_state_db){.context = context,
                              .sites = sites,
                              .links = links,
                              .version = (uint64_t)KBN_MAX(context->now.wall_ms, 0)};
    return db;
}

void kbn_link_state_db_free(kbn_link_state_db *db) {
    free(db->bridges.items);
    free(db);
}

uint64_t kbn_link_state_db_revision(const kbn_link_state_db *db) {
    return db->revision;
}

bool kbn_link_state_db_is_bridged(const kbn_link_state_db *db) {
    return db->bridged;
}

bool kbn_link_state_db_has_twin(const kbn_link_state_db *db) {
    return db->foreign_adverts >= TWIN_ADVERTS && db->context->now.steady_ms - db->foreign_ms < TWIN_MS;
}

void kbn_link_state_db_configure(kbn_link_state_db *db) {
    db->stale = true;
    /* A site that has gained transit now has adverts to pass on. */
    KBN_EACH (link, *kbn_router_links_all(db->links))
        (*link)->needs_adverts |= (*link)->up;
}

void kbn_link_state_db_invalidate(kbn_link_state_db *db) {
    db->stale = true;
}

void kbn_link_state_db_set_bridges(kbn_link_state_db *db, const kbn_strings *names) {
    db->bridges.count = 0;
    KBN_EACH (name, *names)
        KBN_APPEND(db->bridges, kbn_hash_text(0, *name));
    db->stale = true;
}

static void send_advert(const kbn_link_state_db *db, const kbn_site *site, kbn_router_link *link) {
    kbn_buffer packet = {0};
    kbn_buffer_add(&packet, site->advert_bytes.data, site->advert_bytes.size);
    kbn_link_sender_queue(&link->sender, KBN_LANE_CONTROL, &packet, db->context->now.steady_ms);
}

/* A site without transit speaks only for itself. It may also show a neighbour that neighbour's own advert,
 * which can be from before a restart. */
static bool may_send_advert(const kbn_site *sender, const kbn_site *site, const kbn_site *receiver) {
    return sender->has_transit || site == sender || site == receiver;
}

/* ---- Sparing metered links ---- */

/* Returns a hash of all that the advert tells, but for how well the links work. */
static uint64_t topology_of(const kbn_advert *advert) {
    uint64_t hash = kbn_hash_number(advert->state_id, advert->mesh_hash);
    hash = kbn_hash_number(hash, 2U * advert->watch_only + advert->broker_down);
    KBN_EACH (link, advert->links)
        hash = kbn_hash_number(kbn_hash(hash, &link->id, sizeof link->id), link->held_down);
    KBN_EACH (bridge, advert->bridges)
        hash = kbn_hash_number(hash, *bridge);
    return hash;
}

/* A neighbour with an unmetered route hears all by that. Any other needs the quality of links only once
 * messages flow. */
static bool may_hold_adverts(const kbn_link_state_db *db, const kbn_router_link *link) {
    const kbn_site *far = link->to;
    bool has_free_route = far->route.is_metered ? far->unmetered_route.next_hop : far->route.next_hop;
    return link->config->metered && db->context->now.steady_ms >= link->busy_until_ms &&
           (has_free_route || !link->holds_new_topology);
}

static void release_held_adverts(const kbn_link_state_db *db, kbn_router_link *link) {
    if (!link->held_adverts.size || may_hold_adverts(db, link))
        return;
    KBN_EACH (site, db->sites->all)
        if (kbn_mask_has(kbn_cursor_of(&link->held_adverts), (*site)->index) &&
            may_send_advert(db->sites->self, *site, link->to))
            send_advert(db, *site, link);
    kbn_buffer_truncate(&link->held_adverts, 0);
    link->holds_new_topology = false;
}

static void flood_on(const kbn_link_state_db *db, kbn_router_link *link, const kbn_site *site,
                     bool has_new_topology) {
    if (!link->config->metered) {
        send_advert(db, site, link);
        return;
    }
    kbn_mask_set(&link->held_adverts, site->index);
    link->holds_new_topology |= has_new_topology;
    release_held_adverts(db, link);
}

/* ---- Flooding ---- */

/* Stores a valid advert of `site`, and floods it to every neighbour but the one that it came from. */
static void install(kbn_link_state_db *db, kbn_site *site, const kbn_site *neighbour, kbn_cursor packet) {
    uint64_t topology_before = topology_of(&site->advert);
    site->advert_from = neighbour;
    kbn_advert_free(&site->advert);
    kbn_buffer_truncate(&site->advert_bytes, 0);
    kbn_buffer_add(&site->advert_bytes, packet.at, kbn_cursor_left(packet));
    kbn_advert_decode(kbn_cursor_of(&site->advert_bytes), &site->advert);
    bool has_new_topology = topology_of(&site->advert) != topology_before;
    KBN_EACH (link, *kbn_router_links_all(db->links))
        if ((*link)->to != neighbour && may_send_advert(db->sites->self, site, (*link)->to))
            flood_on(db, *link, site, has_new_topology);
    db->bridged = false;
    KBN_EACH (other, db->sites->all)
        db->bridged |= kbn_sites_are_bridged(db->sites->self, *other);
    db->revision++;
}

static bool is_installed(const kbn_site *site, kbn_cursor packet) {
    return kbn_cursor_left(packet) == site->advert_bytes.size &&
           memcmp(packet.at, site->advert_bytes.data, site->advert_bytes.size) == 0;
}

/* The neighbour has a new mesh file, which may let it take adverts from here that it has refused before. */
static void resend_adverts_to(const kbn_link_state_db *db, const kbn_site *neighbour) {
    KBN_EACH (link, *kbn_router_links_all(db->links))
        (*link)->needs_adverts |= (*link)->to == neighbour && (*link)->up;
}

/* A site that has restarted with an earlier clock hears of its old advert, and outnumbers it. But nobody
 * hears of one that only sites without transit still hold, so those follow the neighbour that gave it to
 * them. */
static bool is_news(const kbn_link_state_db *db, const kbn_site *site, const kbn_site *neighbour,
                    const kbn_advert *advert) {
    bool must_follow = !db->sites->self->has_transit && site != neighbour && site->advert_from == neighbour;
    return advert->version > site->advert.version || (must_follow && advert->version < site->advert.version);
}

void kbn_link_state_db_take(kbn_link_state_db *db, const kbn_site *neighbour, kbn_cursor packet) {
    KBN_AUTO(kbn_advert_free) kbn_advert advert;
    bool is_valid = kbn_advert_decode(packet, &advert);
    if (is_valid && !may_send_advert(neighbour, kbn_sites_find(db->sites, advert.site), db->sites->self)) {
        kbn_router_report(
            db->context, KBN_ROUTER_DENIED, 1,
            "%s has passed on the state of %s, but has no transit in this site's mesh file; give "
            "both sites the same file",
            neighbour->name, advert.site);
        return;
    }
    kbn_site *site = is_valid ? kbn_sites_add(db->sites, advert.site) : NULL;
    if (!site) {
        kbn_router_report(db->context, KBN_ROUTER_MALFORMED, 1, "dropped a damaged advert from %s",
                          neighbour->name);
    } else if (site != db->sites->self) {
        if (site == neighbour && advert.version > site->advert.version &&
            advert.mesh_hash != site->advert.mesh_hash)
            resend_adverts_to(db, neighbour);
        if (is_news(db, site, neighbour, &advert))
            install(db, site, neighbour, packet);
    } else if (advert.version >= db->version && !is_installed(site, packet)) {
        /* This is our own advert from before a restart, when the clock was ahead. Ours must outnumber it. */
        int64_t now_ms = db->context->now.steady_ms;
        db->foreign_adverts = now_ms - db->foreign_ms < TWIN_MS ? db->foreign_adverts + 1 : 1;
        db->foreign_ms = now_ms;
        db->version = advert.version;
        db->stale = true;
    }
}

static void synchronise_neighbours(const kbn_link_state_db *db) {
    KBN_EACH (link, *kbn_router_links_all(db->links)) {
        release_held_adverts(db, *link);
        if (!(*link)->needs_adverts)
            continue;
        (*link)->needs_adverts = false;
        KBN_EACH (site, db->sites->all)
            if ((*site)->advert.site && may_send_advert(db->sites->self, *site, (*link)->to))
                send_advert(db, *site, *link);
    }
}

static void originate(kbn_link_state_db *db, kbn_own_state state) {
    KBN_AUTO(kbn_advert_free)
    kbn_advert advert = {.site = db->sites->self->name,
                         .version = ++db->version,
                         .state_id = state.state_id,
                         .mesh_hash = db->sites->mesh_hash,
                         .rights_hash = db->sites->rights_hash,
                         .watch_only = db->context->mesh->router.watch_only,
                         .checks_transit =
                             db->sites->self->has_transit && !db->context->mesh->router.transit.is_all,
                         .broker_down = state.broker_down};
    KBN_EACH (entry, *kbn_router_links_all(db->links)) {
        const kbn_router_link *link = *entry;
        if (link->up)
            KBN_APPEND(advert.links,
                       (kbn_advert_link){.to = link->to->name,
                                         .name = link->config->key.name,
                                         .rtt_ms = (uint32_t)link->quality.rtt_ms,
                                         .late_ms = (uint32_t)link->quality.late_ms,
                                         .full_bytes_per_s = (uint32_t)KBN_MIN(
                                             ceil(1000 * link->quality.full_bytes_per_ms), INT32_MAX),
                                         .generation = link->generation,
                                         .held_down = link->held_down,
                                         .standby = link->config->standby});
    }
    KBN_EACH (bridge, db->bridges)
        KBN_APPEND(advert.bridges, *bridge);
    KBN_EACH (load, *state.displaced)
        KBN_APPEND(advert.displaced, *load);
    KBN_AUTO_BUFFER packet = {0};
    kbn_advert_encode(&advert, &packet);
    install(db, db->sites->self, NULL, kbn_cursor_of(&packet));
}

void kbn_link_state_db_step(kbn_link_state_db *db, kbn_own_state state) {
    synchronise_neighbours(db);
    const kbn_advert *own = &db->sites->self->advert;
    db->stale |= state.state_id != own->state_id || state.broker_down != own->broker_down;
    if (!db->stale || !kbn_router_is_due(db->context, db->next_advert_ms))
        return;
    db->stale = false;
    db->next_advert_ms = db->context->now.steady_ms + MIN_ADVERT_GAP_MS;
    originate(db, state);
}
