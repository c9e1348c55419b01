/* Gives the costliest groups their trees. */
#include <string.h>

#include "channel/groups.h"

#define REGULAR_ORIGIN 0.1 /* An origin with this share of a channel's messages is part of its tree. */

static int costliest_first(const void *left, const void *right) {
    const kbn_group *a = left, *b = right;
    int order = KBN_ORDER(b->rate * b->cost, a->rate * a->cost);
    return order ? order : KBN_ORDER(a->filters.items[0], b->filters.items[0]);
}

typedef KBN_ARRAY(kbn_tree_member) member_list;

/* Returns the rendezvous point: the busiest origin through which messages may pass, or KBN_NO_NODE. */
static uint32_t add_origins(const kbn_channel_demand *demand, const kbn_group *group, member_list *members) {
    const kbn_graph *graph = demand->graph;
    KBN_AUTO_FREE double *rates = kbn_alloc(graph->nodes.count, sizeof *rates);
    KBN_EACH (sample, group->samples)
        rates[demand->samples[*sample].origin] += demand->samples[*sample].rate;
    uint32_t busiest = KBN_NO_NODE;
    for (uint32_t node = 0; node < graph->nodes.count; node++) {
        if (rates[node] >= REGULAR_ORIGIN * group->rate)
            KBN_APPEND(*members, (kbn_tree_member){.node = node, .max_delay = KBN_ANY_DELAY});
        bool open = !graph->nodes.items[node].no_transit && !graph->nodes.items[node].transit.avoided;
        if (open && (busiest == KBN_NO_NODE || rates[node] > rates[busiest]))
            busiest = node;
    }
    return busiest;
}

static void add_channel(kbn_channel_plan *plan, const kbn_channel_demand *demand, const char *const *names,
                        const kbn_group *group) {
    member_list members = {0};
    KBN_EACH (position, group->filters) {
        const kbn_channel_filter *filter = &demand->filters[*position];
        for (size_t i = 0; i < filter->site_count; i++)
            KBN_APPEND(members, filter->sites[i]);
    }
    KBN_AUTO_FREE bool *is_member = kbn_alloc(demand->graph->nodes.count, sizeof *is_member);
    KBN_EACH (member, members)
        is_member[member->node] = true;
    uint32_t rendezvous = add_origins(demand, group, &members);
    if (rendezvous == KBN_NO_NODE) {
        free(members.items);
        return;
    }
    KBN_AUTO(kbn_tree_free)
    kbn_tree tree = kbn_tree_plan(&(kbn_tree_request){.graph = demand->graph,
                                                      .delays = NULL,
                                                      .root = rendezvous,
                                                      .members = members.items,
                                                      .member_count = members.count,
                                                      .effort = demand->effort});
    free(members.items);
    kbn_channel channel = {
        .rendezvous = names[rendezvous], .noise = group->noise, .rate = group->rate, .cost = tree.cost};
    KBN_EACH (position, group->filters)
        KBN_APPEND(channel.filters, *position);
    for (size_t node = 0; node < demand->graph->nodes.count; node++) {
        const kbn_edge *edge = tree.inbound[node];
        if (is_member[node])
            KBN_APPEND(channel.members, names[node]);
        if (edge)
            KBN_APPEND(channel.branches,
                       (kbn_channel_branch){.from = names[edge->from], .to = names[node], .link = edge->id});
    }
    KBN_APPEND(plan->channels, channel);
}

kbn_channel_plan kbn_channels_plan(const kbn_channel_demand *demand) {
    kbn_channel_plan plan = {0};
    const kbn_graph *graph = demand->graph;
    if (graph->nodes.count > KBN_MAX_CHANNEL_SITES)
        return plan;
    KBN_AUTO_FREE const char **names = kbn_alloc(graph->nodes.count, sizeof *names);
    for (size_t node = 0; node < graph->nodes.count; node++)
        names[node] = kbn_arena_strdup(&plan.arena, graph->nodes.items[node].name);
    KBN_AUTO(kbn_groups_free) kbn_groups groups = kbn_groups_form(demand);
    KBN_SORT(groups, costliest_first);
    /* No tree to a single site beats its route. */
    KBN_EACH (group, groups)
        if (group->sites.count > 1 && plan.channels.count < KBN_MAX_CHANNELS)
            add_channel(&plan, demand, names, group);
    return plan;
}

void kbn_channels_free(kbn_channel_plan *plan) {
    KBN_EACH (channel, plan->channels) {
        free(channel->members.items);
        free(channel->branches.items);
        free(channel->filters.items);
    }
    free(plan->channels.items);
    kbn_arena_free(&plan->arena);
    *plan = (kbn_channel_plan){0};
}
