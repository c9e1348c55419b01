/* Filters are placed one by one, the busiest first. A group costs its rate times its tree. A filter that
 * joins one saves its own tree for the messages that they share, and makes all of the group's messages travel
 * to its sites. It joins where that pays most, and then tries again with the messages that are left. What is
 * left in the end makes a group of its own: a noise group, if the filter has joined others. */
#include "channel/groups.h"

#include <math.h>
#include <string.h>

#include "kbn/topology/paths.h"

enum { MOST_JOINS = 3, MOST_ORIGINS_WEIGHED = 64, MOST_SITES_WEIGHED = 64 };

typedef struct {
    uint32_t position;
    bool covered;
    kbn_positions samples;
    double rate;
    uint32_t headed; /* It is one more than the group that carries all its messages, or 0. */
} filter_state;

typedef struct {
    const kbn_channel_demand *demand;
    kbn_groups groups;
    filter_state *filter_states; /* There is one for each filter. */
    kbn_positions *carriers;     /* The groups that carry each sample. */
    double *shared;              /* The rate that each group shares with the filter that is being placed. */
    kbn_positions candidates;
    kbn_milli *weights, *distances;
    uint32_t *inbound;
    float **rows; /* The distances from each node, once they are needed. */
    kbn_arena arena;
} grouping;

static const float *distances_from(grouping *g, uint32_t node) {
    const kbn_graph *graph = g->demand->graph;
    if (!g->rows[node]) {
        kbn_paths_find(graph, g->weights, node, g->distances, g->inbound);
        g->rows[node] = kbn_arena_alloc(&g->arena, graph->nodes.count, sizeof(float));
        for (size_t to = 0; to < graph->nodes.count; to++)
            g->rows[node][to] = g->distances[to] == KBN_FAR ? INFINITY : (float)g->distances[to];
    }
    return g->rows[node];
}

static bool has(const kbn_positions *positions, uint32_t wanted) {
    KBN_EACH (position, *positions)
        if (*position == wanted)
            return true;
    return false;
}

/* Returns what the filter's sites add to a tree through `members`, each joining the nearest that is there
 * already. A few sites stand for many. */
static double joining_cost(grouping *g, const kbn_positions *members, const kbn_channel_filter *filter) {
    size_t count = KBN_MIN(filter->site_count, MOST_SITES_WEIGHED);
    double cost = 0;
    for (size_t i = 0; i < count; i++) {
        const float *row = distances_from(g, filter->sites[i].node);
        float nearest = INFINITY;
        KBN_EACH (member, *members)
            nearest = fminf(nearest, row[*member]);
        for (size_t earlier = 0; earlier < i; earlier++)
            nearest = fminf(nearest, row[filter->sites[earlier].node]);
        cost += isinf(nearest) ? 0 : nearest;
    }
    return cost * sqrt((double)filter->site_count / (double)count);
}

/* Estimates the mean cost of the filter's own tree, from its origins to its sites. */
static double cost_alone(grouping *g, const filter_state *a) {
    const kbn_channel_filter *filter = &g->demand->filters[a->position];
    double sum = 0, rate = 0;
    for (size_t i = 0; i < a->samples.count; i += 1 + a->samples.count / MOST_ORIGINS_WEIGHED) {
        const kbn_channel_sample *sample = &g->demand->samples[a->samples.items[i]];
        const float *row = distances_from(g, sample->origin);
        float nearest = INFINITY;
        for (size_t site = 0; site < filter->site_count; site++)
            nearest = fminf(nearest, row[filter->sites[site].node]);
        sum += isinf(nearest) ? 0 : nearest * sample->rate;
        rate += sample->rate;
    }
    return (rate > 0 ? sum / rate : 0) + joining_cost(g, &(kbn_positions){0}, filter);
}

static void find_candidates(grouping *g, const filter_state *a) {
    KBN_EACH (group, g->candidates)
        g->shared[*group] = 0;
    g->candidates.count = 0;
    KBN_EACH (sample, a->samples) {
        KBN_EACH (group, g->carriers[*sample]) {
            if (g->shared[*group] == 0)
                KBN_APPEND(g->candidates, *group);
            g->shared[*group] += g->demand->samples[*sample].rate;
        }
    }
}

static uint32_t best_group(grouping *g, const filter_state *a, double alone) {
    uint32_t best = KBN_NO_CHANNEL;
    double best_gain = 0;
    find_candidates(g, a);
    KBN_EACH (candidate, g->candidates) {
        const kbn_group *group = &g->groups.items[*candidate];
        double saved = g->shared[*candidate] * alone;
        if (saved <= best_gain)
            continue;
        double gain = saved - group->rate * joining_cost(g, &group->sites, &g->demand->filters[a->position]);
        if (gain > best_gain) {
            best_gain = gain;
            best = *candidate;
        }
    }
    return best;
}

static void add_to_group(kbn_group *group, const kbn_channel_filter *filter, uint32_t position) {
    KBN_APPEND(group->filters, position);
    for (size_t i = 0; i < filter->site_count; i++)
        if (!has(&group->sites, filter->sites[i].node))
            KBN_APPEND(group->sites, filter->sites[i].node);
}

/* Leaves the filter with the messages that the group does not carry. */
static void join(grouping *g, filter_state *a, uint32_t index) {
    kbn_group *group = &g->groups.items[index];
    const kbn_channel_filter *filter = &g->demand->filters[a->position];
    group->cost += joining_cost(g, &group->sites, filter);
    add_to_group(group, filter, a->position);
    size_t kept = 0;
    a->rate = 0;
    KBN_EACH (sample, a->samples) {
        if (!has(&g->carriers[*sample], index)) {
            a->rate += g->demand->samples[*sample].rate;
            a->samples.items[kept++] = *sample;
        }
    }
    a->samples.count = kept;
}

static void start_group(grouping *g, filter_state *a, bool noise, double cost) {
    kbn_group group = {.samples = a->samples, .noise = noise, .rate = a->rate, .cost = cost};
    a->samples = (kbn_positions){0};
    add_to_group(&group, &g->demand->filters[a->position], a->position);
    KBN_EACH (sample, group.samples)
        KBN_APPEND(g->carriers[*sample], (uint32_t)g->groups.count);
    a->headed = noise ? 0 : (uint32_t)g->groups.count + 1;
    KBN_APPEND(g->groups, group);
}

static void place(grouping *g, filter_state *a) {
    /* Where no message has been seen, the filters' text still shows which way one would come. */
    if (!a->samples.count) {
        uint32_t above = g->filter_states[g->demand->filters[a->position].coverer].headed;
        if (above)
            KBN_APPEND(g->groups.items[above - 1].filters, a->position);
        return;
    }
    double alone = cost_alone(g, a);
    size_t joins = 0;
    for (uint32_t group;
         a->samples.count && joins < MOST_JOINS && (group = best_group(g, a, alone)) != KBN_NO_CHANNEL;
         joins++) {
        join(g, a, group);
        a->headed = joins || a->samples.count ? 0 : group + 1;
    }
    if (a->samples.count)
        start_group(g, a, joins > 0, alone);
}

/* A filter also matches whatever the filters that it covers were seen to, though origins may not say so. */
static void hand_out_samples(grouping *g) {
    const kbn_channel_demand *demand = g->demand;
    for (uint32_t i = 0; i < demand->sample_count; i++) {
        const kbn_channel_sample *sample = &demand->samples[i];
        for (size_t k = 0; sample->rate > 0 && k < 2 * sample->filter_count; k++) {
            uint32_t matched = sample->filters[k / 2];
            filter_state *a = &g->filter_states[k % 2 ? demand->filters[matched].coverer : matched];
            if (a->samples.count && a->samples.items[a->samples.count - 1] == i)
                continue;
            KBN_APPEND(a->samples, i);
            a->rate += sample->rate;
        }
    }
}

static int busiest_first(const void *left, const void *right) {
    const filter_state *a = *(filter_state *const *)left, *b = *(filter_state *const *)right;
    if (a->rate != b->rate)
        return KBN_ORDER(b->rate, a->rate);
    if (a->covered != b->covered)
        return KBN_ORDER(a->covered, b->covered);
    return KBN_ORDER(a->position, b->position);
}

static void open_grouping(grouping *g) {
    const kbn_channel_demand *demand = g->demand;
    const kbn_graph *graph = demand->graph;
    g->filter_states = kbn_arena_alloc(&g->arena, demand->filter_count, sizeof *g->filter_states);
    g->shared = kbn_arena_alloc(&g->arena, demand->filter_count, sizeof *g->shared);
    g->carriers = kbn_arena_alloc(&g->arena, demand->sample_count, sizeof *g->carriers);
    g->weights = kbn_arena_alloc(&g->arena, graph->edges.count, sizeof *g->weights);
    g->distances = kbn_arena_alloc(&g->arena, graph->nodes.count, sizeof *g->distances);
    g->inbound = kbn_arena_alloc(&g->arena, graph->nodes.count, sizeof *g->inbound);
    g->rows = kbn_arena_alloc(&g->arena, graph->nodes.count, sizeof *g->rows);
    for (size_t i = 0; i < graph->edges.count; i++) {
        kbn_weight weight = graph->edges.items[i].weight;
        g->weights[i] = weight.avoided ? KBN_FAR : KBN_MIN(weight.cost, KBN_MAX_TREE_COST);
    }
    for (uint32_t i = 0; i < demand->filter_count; i++)
        g->filter_states[i] = (filter_state){.position = i, .covered = demand->filters[i].coverer != i};
}

kbn_groups kbn_groups_form(const kbn_channel_demand *demand) {
    grouping g = {.demand = demand};
    open_grouping(&g);
    hand_out_samples(&g);
    KBN_ARRAY(filter_state *) queue = {0};
    for (size_t i = 0; i < demand->filter_count; i++)
        if (demand->filters[i].site_count)
            KBN_APPEND(queue, &g.filter_states[i]);
    KBN_SORT(queue, busiest_first);
    KBN_EACH (a, queue)
        place(&g, *a);
    free(queue.items);
    for (size_t i = 0; i < demand->filter_count; i++)
        free(g.filter_states[i].samples.items);
    for (size_t i = 0; i < demand->sample_count; i++)
        free(g.carriers[i].items);
    free(g.candidates.items);
    kbn_arena_free(&g.arena);
    return g.groups;
}

void kbn_groups_free(kbn_groups *groups) {
    KBN_EACH (group, *groups) {
        free(group->filters.items);
        free(group->samples.items);
        free(group->sites.items);
    }
    free(groups->items);
    *groups = (kbn_groups){0};
}
