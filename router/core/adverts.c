/* Each router floods a list of its working links, so that an origin learns of a dead hop anywhere on its way
 * without an aggregator. A link that comes up, or may have lost something, gets all adverts anew. */
#include <string.h>

#include "core/parts.h"

enum { ADVERT_GAP_MS = 20, MOST_BRIDGES = 100 };

static void send_advert(const kbn_site *site, kbn_outlink *link) {
    kbn_buffer parcel = {0};
    kbn_buffer_add(&parcel, site->advert_bytes.data, site->advert_bytes.size);
    kbn_hop_sender_queue(&link->sender, KBN_LANE_CONTROL, &parcel);
}

void kbn_adverts_send_all(kbn_core *core, kbn_outlink *link) {
    KBN_EACH (site, core->sites)
        if ((*site)->advert.site)
            send_advert(*site, link);
}

static bool shares_a_bridge(const kbn_advert *a, const kbn_advert *b) {
    KBN_EACH (one, a->bridges)
        KBN_EACH (other, b->bridges)
            if (*one == *other)
                return true;
    return false;
}

bool kbn_sites_are_bridged(const kbn_site *a, const kbn_site *b) {
    return a != b && shares_a_bridge(&a->advert, &b->advert);
}

/* A bridge shows under one name at both of its ends. */
static void find_bridges(kbn_core *core) {
    core->bridged = false;
    KBN_EACH (site, core->sites)
        core->bridged |= kbn_sites_are_bridged(core->self, *site);
}

static void adopt(kbn_core *core, kbn_site *site, const kbn_site *from, kbn_cursor parcel) {
    kbn_advert_free(&site->advert);
    kbn_buffer_truncate(&site->advert_bytes, 0);
    kbn_buffer_add(&site->advert_bytes, parcel.at, kbn_cursor_left(parcel));
    kbn_advert_decode(kbn_cursor_of(&site->advert_bytes), &site->advert);
    KBN_EACH (link, core->links)
        if ((*link)->to != from)
            send_advert(site, *link);
    find_bridges(core);
    core->plan_due = true;
}

static bool is_current(const kbn_site *site, kbn_cursor parcel) {
    return kbn_cursor_left(parcel) == site->advert_bytes.size &&
           memcmp(parcel.at, site->advert_bytes.data, site->advert_bytes.size) == 0;
}

void kbn_adverts_take(kbn_core *core, const kbn_site *from, kbn_cursor parcel) {
    KBN_AUTO(kbn_advert_free) kbn_advert advert;
    kbn_site *site = kbn_advert_decode(parcel, &advert) ? kbn_site_add(core, advert.site) : NULL;
    if (!site) {
        kbn_core_trouble(core, KBN_ROUTER_MALFORMED, 1, "dropped a damaged advert from %s", from->name);
    } else if (site != core->self) {
        if (advert.version > site->advert.version)
            adopt(core, site, from, parcel);
    } else if (advert.version >= core->advert_version && !is_current(site, parcel)) {
        /* It is from before a restart, by a clock that was ahead. */
        core->advert_version = advert.version;
        core->advert_due = true;
    }
}

void kbn_core_bridge(kbn_core *core, const char *name, bool connected) {
    if (!name) {
        kbn_strings_free(&core->bridges);
        core->advert_due = true;
        return;
    }
    size_t at = 0;
    while (at < core->bridges.count && strcmp(core->bridges.items[at], name) != 0)
        at++;
    if (connected && at == core->bridges.count && at < MOST_BRIDGES) {
        kbn_strings_add(&core->bridges, name);
        core->advert_due = true;
    } else if (!connected && at < core->bridges.count) {
        free(core->bridges.items[at]);
        KBN_REMOVE(core->bridges, at);
        core->advert_due = true;
    }
}

void kbn_adverts_step(kbn_core *core) {
    if (!core->advert_due || !kbn_core_due(core, core->advert_ms))
        return;
    core->advert_due = false;
    core->advert_ms = core->now.steady_ms + ADVERT_GAP_MS;
    KBN_AUTO(kbn_advert_free)
    kbn_advert advert = {core->self->name, ++core->advert_version, core->epoch,
                         .watch_only = core->mesh->router.watch_only};
    KBN_EACH (entry, core->links) {
        const kbn_outlink *link = *entry;
        if (link->up)
            KBN_APPEND(advert.links, (kbn_advert_link){link->to->name, link->spec->key.name, link->id,
                                                       (uint32_t)link->rtt_ms, link->generation, link->shaky,
                                                       link->spec->standby});
    }
    KBN_EACH (name, core->bridges)
        KBN_APPEND(advert.bridges, kbn_hash_text(0, *name));
    KBN_AUTO_BUFFER parcel = {0};
    kbn_advert_encode(&advert, &parcel);
    adopt(core, core->self, NULL, kbn_cursor_of(&parcel));
}
