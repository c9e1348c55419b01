#include "channels.h"

#include <string.h>

struct kbn_channel_selector {
    kbn_semantic_env *env;
    kbn_site_tables *tables;
    kbn_channel_plan plan;
    int64_t until_ms;
    kbn_dispatcher *dispatcher; /* It is made when it is needed. */
    bool dispatcher_has_plan;
    KBN_ARRAY(kbn_tree_member) members;
    double routes_cost, saved_cost;
};

kbn_channel_selector *kbn_channel_selector_new(kbn_semantic_env *env, kbn_site_tables *tables) {
    kbn_channel_selector *selector = kbn_alloc(1, sizeof *selector);
    *selector = (kbn_channel_selector){.env = env, .tables = tables};
    return selector;
}

void kbn_channel_selector_free(kbn_channel_selector *selector) {
    kbn_dispatcher_free(selector->dispatcher);
    kbn_channels_free(&selector->plan);
    free(selector->members.items);
    free(selector);
}

void kbn_channel_selector_invalidate(kbn_channel_selector *selector) {
    kbn_dispatcher_free(selector->dispatcher);
    selector->dispatcher = NULL;
}

void kbn_channel_selector_set_plan(kbn_channel_selector *selector, kbn_channel_plan *plan, int64_t until_ms) {
    selector->until_ms = until_ms;
    if (!plan)
        return;
    kbn_channel_selector_invalidate(selector);
    kbn_channels_free(&selector->plan);
    selector->plan = *plan;
    *plan = (kbn_channel_plan){0};
}

/* Without a plan a dispatcher is still of use, since it meets bounds on delay. */
static kbn_dispatcher *dispatcher_of(kbn_channel_selector *selector) {
    static const kbn_channel_plan no_plan = {0};
    const kbn_semantic_env *env = selector->env;
    bool has_plan =
        env->context->mesh->knowledge.channels && env->context->now.steady_ms < selector->until_ms;
    if (has_plan != selector->dispatcher_has_plan)
        kbn_channel_selector_invalidate(selector);
    selector->dispatcher_has_plan = has_plan;
    if (!selector->dispatcher)
        selector->dispatcher = kbn_dispatcher_new(kbn_core_routes(env->core), env->sites->self->index,
                                                  has_plan ? &selector->plan : &no_plan);
    return selector->dispatcher;
}

/* What a site has asked for by topic keeps to the routes. */
static bool is_only_for_subscribers(kbn_cursor batch) {
    kbn_batch_item item;
    for (kbn_batch_entry entry; kbn_batch_next(&batch, &entry);)
        if (!kbn_batch_item_decode(entry.item, &item) || !item.subscribable ||
            kbn_cursor_left(item.subscribers_only) != kbn_cursor_left(entry.mask) ||
            memcmp(item.subscribers_only.at, entry.mask.at, kbn_cursor_left(entry.mask)) != 0)
            return false;
    return true;
}

/* Returns the sum, over the batch's messages, of their bytes times the costs of the links that they cross. */
static double cost_of(const kbn_delivery_tree *tree, kbn_cursor batch) {
    double cost = 0;
    for (kbn_batch_entry entry; kbn_batch_next(&batch, &entry);) {
        /* A node's descendants follow it, so its link is crossed if the next target is among them. */
        size_t next_target = SIZE_MAX;
        for (size_t at = tree->nodes.count - 1; at > 0; at--) {
            const kbn_tree_node *node = &tree->nodes.items[at];
            if (node->target && kbn_mask_has(entry.mask, node->slot))
                next_target = at;
            if (next_target <= at + node->descendants)
                cost +=
                    (double)kbn_cursor_left(entry.item) * (double)tree->edges.items[at]->weight.cost / 1000;
        }
    }
    return cost;
}

/* A site takes an origin's batches in order, so its tightest bound holds for all of them. */
static kbn_tree_member member_for(const kbn_channel_selector *selector, const kbn_site *site) {
    int64_t delay_ms = kbn_site_tables_get(selector->tables, site).tightest_delay_ms;
    return (kbn_tree_member){.node = site->index, .max_delay = delay_ms ? delay_ms * 1000 : KBN_ANY_DELAY};
}

/* A link's cost is a round trip, so its delay is half of that. */
static kbn_milli delay_of(const kbn_site_route *route) {
    kbn_milli delay = 0;
    KBN_EACH (edge, route->edges)
        delay += (*edge)->weight.cost / 2;
    return delay;
}

static int by_node(const void *a, const void *b) {
    return KBN_ORDER(((const kbn_tree_member *)a)->node, ((const kbn_tree_member *)b)->node);
}

/* Returns NULL if the routes are best. It sets `routes_are_late` if they miss a site's bound on delay. */
static const kbn_dispatch *dispatch_for(kbn_channel_selector *selector, const kbn_delivery_tree *routes,
                                        bool *routes_are_late) {
    selector->members.count = 0;
    for (size_t at = 1; at < routes->nodes.count; at++) {
        if (!routes->nodes.items[at].target)
            continue;
        const kbn_site *site = selector->env->sites->all.items[routes->edges.items[at]->to];
        kbn_tree_member member = member_for(selector, site);
        KBN_APPEND(selector->members, member);
        *routes_are_late |= delay_of(&site->route) > member.max_delay;
    }
    KBN_SORT(selector->members, by_node);
    const kbn_dispatch *dispatch =
        kbn_dispatcher_choose(dispatcher_of(selector), selector->members.items, selector->members.count);
    return dispatch->channel != KBN_NO_CHANNEL || dispatch->moved_for_delay ? dispatch : NULL;
}

/* Builds the dispatch's tree, with the targets of `routes`. Returns false if it cannot be used now. */
static bool build_tree(const kbn_semantic_env *env, const kbn_dispatch *dispatch,
                       const kbn_delivery_tree *routes, kbn_delivery_tree *tree) {
    KBN_EACH (edge, dispatch->edges) {
        if ((*edge)->from == env->sites->self->index && !kbn_core_link_has_room(env->core, *edge))
            return false;
        kbn_delivery_tree_add_edge(tree, env->sites, *edge);
    }
    for (size_t at = 0; at < routes->nodes.count; at++) {
        kbn_tree_node target = routes->nodes.items[at];
        if (!target.target)
            continue;
        size_t place = at ? kbn_delivery_tree_find(tree, routes->edges.items[at]->to) : 0;
        if (!tree->nodes.count || (at && !place))
            return false;
        target.link = tree->nodes.items[place].link;
        target.descendants = tree->nodes.items[place].descendants;
        tree->nodes.items[place] = target;
    }
    return true;
}

bool kbn_channel_selector_choose(kbn_channel_selector *selector, kbn_delivery_tree *tree, kbn_cursor batch,
                                 bool keep_routes) {
    if (tree->nodes.count < 2 || !is_only_for_subscribers(batch))
        return false;
    double cost = cost_of(tree, batch);
    selector->routes_cost += cost;
    bool routes_are_late = false;
    const kbn_dispatch *dispatch = keep_routes ? NULL : dispatch_for(selector, tree, &routes_are_late);
    KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree other = {0};
    if (!dispatch || !build_tree(selector->env, dispatch, tree, &other))
        return false;
    /* The tree is for all of the batch's sites, and each message may be for only a few, so it may save
     * nothing. */
    double saved = cost - cost_of(&other, batch);
    if (saved <= 0 && !routes_are_late)
        return false;
    selector->saved_cost += saved;
    if (dispatch->channel != KBN_NO_CHANNEL)
        for (kbn_batch_entry entry; kbn_batch_next(&batch, &entry);)
            selector->env->context->counters[KBN_ROUTER_CHANNELLED]++;
    kbn_delivery_tree_free(tree);
    *tree = other;
    other = (kbn_delivery_tree){0};
    return true;
}

static int64_t as_counter(double cost) {
    return (int64_t)KBN_MIN(KBN_MAX(cost / 1000, 0), 1e14);
}

void kbn_channel_selector_add_status(const kbn_channel_selector *selector, kbn_router_status *status) {
    status->counters[KBN_ROUTER_ROUTES_COST] = as_counter(selector->routes_cost);
    status->counters[KBN_ROUTER_TREES_COST] = as_counter(selector->routes_cost - selector->saved_cost);
}
