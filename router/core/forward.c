/* A parcel carries its whole delivery tree, and each hop passes on only the branches below itself. So routers
 * whose tables differ cannot make a loop, and one in transit keeps no state. */
#include <string.h>

#include "core/parts.h"

static void add_stop(kbn_itinerary *tree, size_t parent, const kbn_edge *edge, kbn_stop stop) {
    for (size_t i = 0; i <= parent; i++)
        if (i + tree->stops.items[i].behind >= parent)
            tree->stops.items[i].behind++;
    KBN_INSERT(tree->stops, parent + 1, stop);
    KBN_INSERT(tree->edges, parent + 1, edge);
}

static size_t find_edge(const kbn_itinerary *tree, const kbn_edge *edge) {
    size_t at = tree->edges.count - 1;
    while (at && tree->edges.items[at] != edge)
        at--;
    return at;
}

kbn_stop *kbn_itinerary_reach(kbn_itinerary *tree, const kbn_core *core, const kbn_site *site) {
    if (!tree->stops.count) {
        KBN_APPEND(tree->stops, (kbn_stop){.site = core->self->name});
        KBN_APPEND(tree->edges, NULL);
    }
    /* It joins behind the last of its links that the tree has, so no link comes twice. */
    size_t at = 0, known = site->way.edges.count;
    while (known && !(at = find_edge(tree, site->way.edges.items[known - 1])))
        known--;
    for (; known < site->way.edges.count; known++) {
        const kbn_edge *edge = site->way.edges.items[known];
        add_stop(tree, at++, edge, (kbn_stop){core->sites.items[edge->to]->name, .link = edge->name});
    }
    tree->stops.items[at].target = true;
    return &tree->stops.items[at];
}

size_t kbn_itinerary_find(const kbn_itinerary *tree, uint32_t node) {
    size_t at = tree->edges.count - 1;
    while (at && tree->edges.items[at]->to != node)
        at--;
    return at;
}

void kbn_itinerary_extend(kbn_itinerary *tree, const kbn_core *core, const kbn_edge *edge) {
    add_stop(tree, kbn_itinerary_find(tree, edge->from), edge,
             (kbn_stop){core->sites.items[edge->to]->name, .link = edge->name});
}

void kbn_itinerary_free(kbn_itinerary *tree) {
    free(tree->stops.items);
    free(tree->edges.items);
}

/* Returns the number of messages. */
static size_t write_branch(const kbn_parcel *branch, kbn_buffer *out) {
    kbn_parcel_encode_head(branch, out);
    if (branch->kind == KBN_PARCEL_TABLE)
        kbn_buffer_add(out, branch->batch.at, kbn_cursor_left(branch->batch));
    if (branch->kind != KBN_PARCEL_DATA || !kbn_cursor_more(&branch->batch))
        return 0;
    KBN_AUTO_BUFFER mask = {0};
    for (size_t i = 0; i < branch->stop_count; i++)
        if (branch->stops[i].target)
            kbn_mask_set(&mask, branch->stops[i].slot);
    kbn_buffer_reserve(out, kbn_cursor_left(branch->batch));
    return kbn_batch_prune(branch->batch, kbn_cursor_of(&mask), out);
}

static bool is_bulk(kbn_parcel_kind kind) {
    return kind == KBN_PARCEL_DATA || kind == KBN_PARCEL_TABLE;
}

static void hand_on(kbn_core *core, const kbn_parcel *parcel, bool again) {
    kbn_parcel branch = *parcel;
    for (size_t at = 1; at < parcel->stop_count; at += branch.stop_count) {
        branch.stops = &parcel->stops[at];
        branch.stop_count = 1 + (size_t)branch.stops->behind;
        kbn_outlink *link = kbn_links_find(core, branch.stops->site, branch.stops->link);
        if (!link)
            continue;
        kbn_buffer bytes = {0};
        int64_t messages = (int64_t)write_branch(&branch, &bytes);
        kbn_lane lane = is_bulk(parcel->kind) ? KBN_LANE_DATA : KBN_LANE_CONTROL;
        bool queued = kbn_hop_sender_queue(&link->sender, lane, &bytes);
        link->counters[queued ? KBN_HOP_FORWARDED : KBN_HOP_DROPPED] += messages;
        link->counters[KBN_HOP_RESENT] += queued && again ? messages : 0;
    }
}

static void arrive(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel) {
    static void (*const takers[KBN_PARCEL_KIND_COUNT])(kbn_core *, kbn_site *, const kbn_parcel *) = {
        [KBN_PARCEL_DATA] = kbn_inflow_take,
        [KBN_PARCEL_RECEIPT] = kbn_outflow_receipt,
        [KBN_PARCEL_TABLE] = kbn_tables_take,
        [KBN_PARCEL_TABLE_RECEIPT] = kbn_tables_receipt,
    };
    takers[parcel->kind](core, origin, parcel);
}

void kbn_forward(kbn_core *core, const kbn_parcel *parcel, bool again) {
    hand_on(core, parcel, again);
    if (parcel->stop_count && parcel->stops->target) {
        arrive(core, core->self, parcel);
        kbn_core_wake(core, core->now.steady_ms);
    }
}

static bool take_routed(kbn_core *core, kbn_parcel_kind kind, kbn_cursor in, kbn_stops *stops) {
    kbn_parcel parcel;
    if (!kbn_parcel_decode(in, kind, stops, &parcel) || strcmp(parcel.stops->site, core->self->name) != 0)
        return false;
    if (is_bulk(kind) && core->mesh->router.watch_only)
        return true;
    hand_on(core, &parcel, false);
    if (!parcel.stops->target)
        return true;
    kbn_site *origin = kbn_site_add(core, parcel.origin);
    if (!origin || origin == core->self)
        return false;
    arrive(core, origin, &parcel);
    return true;
}

void kbn_forward_take(kbn_core *core, const kbn_site *from, kbn_cursor parcel) {
    kbn_cursor in = parcel;
    uint64_t kind = kbn_get_uint(&in);
    kbn_stops stops = {0};
    if (kind == KBN_PARCEL_ADVERT)
        kbn_adverts_take(core, from, parcel);
    else if (kind < KBN_PARCEL_KIND_COUNT && !take_routed(core, (kbn_parcel_kind)kind, in, &stops))
        kbn_core_trouble(core, KBN_ROUTER_MALFORMED, 1, "dropped a damaged parcel from %s", from->name);
    free(stops.items);
}
