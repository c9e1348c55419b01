/* Gives a batch for subscribers a cheaper tree than the routes make. The sites are chosen already, and the
 * tree lies on links that work, so no plan can cost a message. A new plan only changes the next batch. */
#include <string.h>

#include "core/parts.h"

void kbn_channels_reset(kbn_core *core) {
    kbn_dispatcher_free(core->channels.dispatcher);
    core->channels.dispatcher = NULL;
}

void kbn_core_set_channels(kbn_core *core, kbn_channel_plan *plan, int64_t until_ms) {
    core->channels.until_ms = until_ms;
    if (!plan)
        return;
    kbn_channels_reset(core);
    kbn_channels_free(&core->channels.plan);
    core->channels.plan = *plan;
    *plan = (kbn_channel_plan){0};
}

static kbn_dispatcher *dispatcher_of(kbn_core *core) {
    static const kbn_channel_plan none = {0};
    kbn_dispatching *channels = &core->channels;
    bool in_force = core->mesh->knowledge.channels && core->now.steady_ms < channels->until_ms;
    if (in_force != channels->in_force)
        kbn_channels_reset(core);
    channels->in_force = in_force;
    if (!channels->dispatcher)
        channels->dispatcher = kbn_dispatcher_new(core->plan, 0, in_force ? &channels->plan : &none);
    return channels->dispatcher;
}

/* What a site has asked for by topic keeps to the routes. */
static bool is_only_for_subscribers(kbn_cursor batch) {
    kbn_item item;
    for (kbn_entry entry; kbn_batch_next(&batch, &entry);)
        if (!kbn_item_decode(entry.item, &item) || !item.subscribable ||
            kbn_cursor_left(item.filtered) != kbn_cursor_left(entry.mask) ||
            memcmp(item.filtered.at, entry.mask.at, kbn_cursor_left(entry.mask)) != 0)
            return false;
    return true;
}

/* The sum, over its messages, of their bytes times the costs of the links that they cross. */
static double cost_of(const kbn_itinerary *tree, kbn_cursor batch) {
    double cost = 0;
    for (kbn_entry entry; kbn_batch_next(&batch, &entry);) {
        /* The stops behind one follow it, so it is crossed if the next target is among them. */
        size_t next_target = SIZE_MAX;
        for (size_t at = tree->stops.count - 1; at > 0; at--) {
            const kbn_stop *stop = &tree->stops.items[at];
            next_target = stop->target && kbn_mask_has(entry.mask, stop->slot) ? at : next_target;
            if (next_target <= at + stop->behind)
                cost +=
                    (double)kbn_cursor_left(entry.item) * (double)tree->edges.items[at]->weight.cost / 1000;
        }
    }
    return cost;
}

/* A site takes an origin's batches in order, so its tightest bound holds for all of them. */
static kbn_tree_member member_for(const kbn_site *site) {
    return (kbn_tree_member){site->node,
                             site->table.tightest_ms ? site->table.tightest_ms * 1000 : KBN_ANY_DELAY};
}

static bool is_route_late(const kbn_site *site) {
    kbn_milli delay = 0;
    KBN_EACH (edge, site->way.edges)
        delay += (*edge)->weight.cost / 2;
    return delay > member_for(site).max_delay;
}

static int by_node(const void *a, const void *b) {
    return KBN_ORDER(((const kbn_tree_member *)a)->node, ((const kbn_tree_member *)b)->node);
}

static bool has_room(const kbn_core *core, const kbn_edge *first) {
    return kbn_link_has_room(kbn_links_find(core, core->sites.items[first->to]->name, first->name));
}

/* False if it cannot be used now. */
static bool lay_out(const kbn_core *core, const kbn_dispatch *dispatch, const kbn_itinerary *routes,
                    kbn_itinerary *tree) {
    KBN_APPEND(tree->stops, routes->stops.items[0]);
    KBN_APPEND(tree->edges, NULL);
    tree->stops.items[0].behind = 0;
    KBN_EACH (edge, dispatch->edges) {
        if ((*edge)->from == core->self->node && !has_room(core, *edge))
            return false;
        kbn_itinerary_extend(tree, core, *edge);
    }
    for (size_t at = 1; at < routes->stops.count; at++) {
        kbn_stop target = routes->stops.items[at];
        if (!target.target)
            continue;
        size_t place = kbn_itinerary_find(tree, routes->edges.items[at]->to);
        if (!place)
            return false;
        target.link = tree->stops.items[place].link;
        target.behind = tree->stops.items[place].behind;
        tree->stops.items[place] = target;
    }
    return true;
}

/* NULL if the routes are to be used. */
static const kbn_dispatch *dispatch_for(kbn_core *core, const kbn_itinerary *routes, bool *late) {
    kbn_dispatching *channels = &core->channels;
    channels->members.count = 0;
    for (size_t at = 1; at < routes->stops.count; at++) {
        const kbn_site *site = core->sites.items[routes->edges.items[at]->to];
        if (!routes->stops.items[at].target)
            continue;
        if (core->now.steady_ms < site->out.on_route_until_ms)
            return NULL;
        KBN_APPEND(channels->members, member_for(site));
        *late |= is_route_late(site);
    }
    KBN_SORT(channels->members, by_node);
    const kbn_dispatch *dispatch =
        kbn_dispatcher_choose(dispatcher_of(core), channels->members.items, channels->members.count);
    return dispatch->channel != KBN_NO_CHANNEL || dispatch->hastened ? dispatch : NULL;
}

bool kbn_channels_improve(kbn_core *core, kbn_itinerary *tree, kbn_cursor batch) {
    if (tree->stops.count < 2 || !is_only_for_subscribers(batch))
        return false;
    bool late = false;
    const kbn_dispatch *dispatch = dispatch_for(core, tree, &late);
    KBN_AUTO(kbn_itinerary_free) kbn_itinerary other = {0};
    double cost = cost_of(tree, batch);
    core->channels.routes_cost += cost;
    if (!dispatch || !lay_out(core, dispatch, tree, &other))
        return false;
    /* The tree is for all of the batch's sites, and each message may be for only a few. */
    double saved = cost - cost_of(&other, batch);
    if (saved <= 0 && !late)
        return false;
    core->channels.saved_cost += saved;
    for (kbn_entry entry; dispatch->channel != KBN_NO_CHANNEL && kbn_batch_next(&batch, &entry);)
        core->counters[KBN_ROUTER_CHANNELLED]++;
    kbn_itinerary routes = *tree;
    *tree = other;
    other = routes;
    return true;
}
