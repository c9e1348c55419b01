#include "kbn/router/mesh/advert.h"

#include "kbn/base/hash.h"
#include "kbn/router/mesh/packet.h"

enum { WATCH_ONLY = 1, BROKER_DOWN = 2, CHECKS_TRANSIT = 4 };
enum { HELD_DOWN = 1, STANDBY = 2, LATE = 4, FULL = 8 };

void kbn_advert_encode(const kbn_advert *advert, kbn_buffer *out) {
    kbn_put_uint(out, KBN_PACKET_ADVERT);
    kbn_put_string(out, advert->site);
    kbn_put_uint(out, advert->version);
    kbn_put_uint(out, advert->state_id);
    kbn_put_uint(out, advert->mesh_hash);
    kbn_put_uint(out, advert->rights_hash);
    kbn_put_uint(out, (advert->watch_only ? WATCH_ONLY : 0U) | (advert->broker_down ? BROKER_DOWN : 0U) |
                          (advert->checks_transit ? CHECKS_TRANSIT : 0U));
    kbn_put_uint(out, advert->links.count);
    KBN_EACH (link, advert->links) {
        kbn_put_string(out, link->to);
        kbn_put_string(out, link->name);
        kbn_put_uint(out, link->rtt_ms);
        kbn_put_uint(out, link->generation);
        kbn_put_uint(out, (link->held_down ? HELD_DOWN : 0U) | (link->standby ? STANDBY : 0U) |
                              (link->late_ms ? LATE : 0U) | (link->full_bytes_per_s ? FULL : 0U));
        if (link->late_ms)
            kbn_put_uint(out, link->late_ms);
        if (link->full_bytes_per_s)
            kbn_put_uint(out, link->full_bytes_per_s);
    }
    kbn_put_uint(out, advert->bridges.count);
    KBN_EACH (bridge, advert->bridges)
        kbn_put_uint(out, *bridge);
    kbn_put_uint(out, advert->displaced.count);
    KBN_EACH (load, advert->displaced) {
        kbn_put_uint(out, load->link);
        kbn_put_uint(out, load->bytes_per_s);
    }
}

static const char *get_name(kbn_cursor *in) {
    const char *name = kbn_get_text(in);
    in->failed |= !kbn_name_check(name, NULL);
    return name;
}

static kbn_advert_link get_link(kbn_cursor *in, const char *from) {
    kbn_advert_link link = {.to = get_name(in)};
    link.name = kbn_get_string(in);
    in->failed |= link.name && !kbn_name_check(link.name, NULL);
    link.rtt_ms = kbn_get_below(in, INT32_MAX);
    link.generation = kbn_get_uint(in);
    uint64_t flags = kbn_get_uint(in);
    link.held_down = flags & HELD_DOWN;
    link.standby = flags & STANDBY;
    if (flags & LATE)
        link.late_ms = kbn_get_below(in, INT32_MAX);
    if (flags & FULL)
        link.full_bytes_per_s = kbn_get_below(in, UINT32_MAX);
    link.id =
        kbn_link_id(&(kbn_link_key){.from = from, .to = link.to, .name = link.name, .kind = KBN_KIND_BROKER});
    return link;
}

bool kbn_advert_decode(kbn_cursor in, kbn_advert *advert) {
    in.failed |= kbn_cursor_left(in) > KBN_MAX_ADVERT_BYTES || kbn_get_uint(&in) != KBN_PACKET_ADVERT;
    *advert = (kbn_advert){.site = get_name(&in)};
    advert->version = kbn_get_uint(&in);
    advert->state_id = kbn_get_uint(&in);
    advert->mesh_hash = kbn_get_uint(&in);
    advert->rights_hash = kbn_get_uint(&in);
    uint64_t flags = kbn_get_uint(&in);
    advert->watch_only = flags & WATCH_ONLY;
    advert->broker_down = flags & BROKER_DOWN;
    advert->checks_transit = flags & CHECKS_TRANSIT;
    for (size_t left = kbn_get_count(&in); left && !in.failed; left--)
        KBN_APPEND(advert->links, get_link(&in, advert->site));
    for (size_t left = kbn_get_count(&in); left && !in.failed; left--)
        KBN_APPEND(advert->bridges, kbn_get_uint(&in));
    for (size_t left = kbn_get_below(&in, KBN_MAX_DISPLACED_LOADS + 1); left && !in.failed; left--) {
        kbn_displaced_load load = {.link = kbn_get_uint(&in)};
        load.bytes_per_s = kbn_get_below(&in, UINT32_MAX);
        KBN_APPEND(advert->displaced, load);
    }
    return !in.failed && advert->version <= INT64_MAX;
}

const kbn_advert_link *kbn_advert_find_link(const kbn_advert *advert, kbn_uuid id) {
    KBN_EACH (link, advert->links)
        if (kbn_uuid_equal(link->id, id))
            return link;
    return NULL;
}

uint64_t kbn_advert_link_hash(kbn_uuid id) {
    return kbn_hash(0, &id, sizeof id);
}

void kbn_advert_free(kbn_advert *advert) {
    free(advert->displaced.items);
    free(advert->links.items);
    free(advert->bridges.items);
    *advert = (kbn_advert){0};
}
