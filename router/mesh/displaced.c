#include "displaced.h"

#include <math.h>

enum {
    REVIEW_GAP_MS = 1000,
    /* Routes may leave a link that is late some time before it is known to be full. */
    REMEMBER_MS = 15000,
    MAX_LINKS = 32,          /* for each site */
    LEAST_BYTES_PER_S = 500, /* Less than this fills no link. */
    PACKET_HEADER_BYTES = 40,
};

typedef struct {
    kbn_uuid id;
    uint32_t from;   /* the index of its site */
    int64_t used_ms; /* when the route last crossed it, or it was last full */
} former_link;

typedef struct {
    kbn_ack_rate sent;
    KBN_ARRAY(former_link) links;
} site_traffic;

static site_traffic *traffic_of(kbn_displacement *displacement, const kbn_site *site) {
    return kbn_per_site_get(&displacement->by_site, site, sizeof(site_traffic));
}

static void release_traffic(void *entry) {
    free(((site_traffic *)entry)->links.items);
}

void kbn_displacement_free(kbn_displacement *displacement) {
    kbn_per_site_free(&displacement->by_site, release_traffic);
    free(displacement->loads.items);
}

void kbn_displacement_note_sent_to(kbn_displacement *displacement, const kbn_site *site, size_t bytes) {
    kbn_ack_rate_add(&traffic_of(displacement, site)->sent, PACKET_HEADER_BYTES + bytes, KBN_LOAD_HORIZON_MS,
                     displacement->context->now.steady_ms);
}

void kbn_displacement_note_sent(kbn_displacement *displacement, size_t bytes) {
    kbn_ack_rate_add(&displacement->total, PACKET_HEADER_BYTES + bytes, KBN_LOAD_HORIZON_MS,
                     displacement->context->now.steady_ms);
}

static uint32_t bytes_per_s(const kbn_ack_rate *rate, int64_t now_ms) {
    return (uint32_t)KBN_MIN(1000 * kbn_load_bytes_per_ms(rate, now_ms), INT32_MAX);
}

static void remember(site_traffic *traffic, const kbn_edge *edge, int64_t now_ms) {
    KBN_EACH (link, traffic->links) {
        if (kbn_uuid_equal(link->id, edge->id)) {
            link->used_ms = now_ms;
            return;
        }
    }
    if (traffic->links.count < MAX_LINKS)
        KBN_APPEND(traffic->links, (former_link){.id = edge->id, .from = edge->from, .used_ms = now_ms});
}

void kbn_displacement_note_routes(kbn_displacement *displacement) {
    int64_t now_ms = displacement->context->now.steady_ms;
    KBN_EACH (site, displacement->sites->all) {
        site_traffic *traffic = traffic_of(displacement, *site);
        if (bytes_per_s(&traffic->sent, now_ms) >= LEAST_BYTES_PER_S)
            KBN_EACH (edge, (*site)->route.edges)
                remember(traffic, *edge, now_ms);
    }
}

static bool is_full(const kbn_sites *sites, const former_link *link) {
    const kbn_advert_link *advertised = kbn_advert_find_link(&sites->all.items[link->from]->advert, link->id);
    return advertised && advertised->full_bytes_per_s;
}

static bool crosses(const kbn_site_route *route, kbn_uuid id) {
    KBN_EACH (edge, route->edges)
        if (kbn_uuid_equal((*edge)->id, id))
            return true;
    return false;
}

static void add_load(kbn_displaced_loads *loads, kbn_uuid id, uint32_t added, uint32_t most) {
    uint64_t link = kbn_advert_link_hash(id);
    KBN_EACH (load, *loads) {
        if (load->link == link) {
            load->bytes_per_s = KBN_MIN(load->bytes_per_s + added, most);
            return;
        }
    }
    if (loads->count < KBN_MAX_DISPLACED_LOADS)
        KBN_APPEND(*loads, (kbn_displaced_load){.link = link, .bytes_per_s = KBN_MIN(added, most)});
}

static void add_loads_of(kbn_displacement *displacement, const kbn_site *site, kbn_displaced_loads *loads) {
    int64_t now_ms = displacement->context->now.steady_ms;
    site_traffic *traffic = traffic_of(displacement, site);
    uint32_t rate = bytes_per_s(&traffic->sent, now_ms);
    for (size_t i = traffic->links.count; i--;) {
        former_link *link = &traffic->links.items[i];
        if (is_full(displacement->sites, link)) {
            link->used_ms = now_ms;
            if (rate >= LEAST_BYTES_PER_S && !crosses(&site->route, link->id))
                add_load(loads, link->id, rate, bytes_per_s(&displacement->total, now_ms));
        } else if (now_ms - link->used_ms > REMEMBER_MS) {
            KBN_REMOVE(traffic->links, i);
        }
    }
}

static bool are_alike(const kbn_displaced_loads *a, const kbn_displaced_loads *b) {
    for (size_t i = 0; a->count == b->count && i < a->count; i++) {
        double before = a->items[i].bytes_per_s, now = b->items[i].bytes_per_s;
        if (a->items[i].link != b->items[i].link || fabs(now - before) > KBN_MAX(now, before) / 5)
            return false;
    }
    return a->count == b->count;
}

bool kbn_displacement_review(kbn_displacement *displacement) {
    if (!kbn_router_is_due(displacement->context, displacement->next_review_ms))
        return false;
    displacement->next_review_ms = displacement->context->now.steady_ms + REVIEW_GAP_MS;
    kbn_displaced_loads loads = {0};
    KBN_EACH (site, displacement->sites->all)
        add_loads_of(displacement, *site, &loads);
    if (are_alike(&displacement->loads, &loads)) {
        free(loads.items);
        return false;
    }
    free(displacement->loads.items);
    displacement->loads = loads;
    return true;
}
