/* Turns the sites' demand into that of the channel planner, and its plan into what routers get. Only filters
 * that some message has matched take part. */
#include "channels/coordination.h"

#include <string.h>

#include "channels/plan_json.h"
#include "kbn/knowledge/filter.h"

enum { MAX_FILTERS = 50000, MAX_COMPARED = 2000, MAX_SAMPLES = 100000 };
#define DEGRADED_COST_FACTOR 1.25

bool kbn_coordination_is_due(const kbn_coordinator *coordinator, const kbn_graph *graph) {
    KBN_EACH (link, coordinator->channels.links) {
        const kbn_edge *edge = kbn_graph_find_edge(graph, kbn_graph_find_node(graph, link->from), link->id);
        if (!edge || edge->weight.avoided > link->weight.avoided ||
            (double)edge->weight.cost > DEGRADED_COST_FACTOR * (double)link->weight.cost + 1000)
            return true;
    }
    return coordinator->demand_moved;
}

/* ---- Gathering, on the loop ---- */

typedef struct {
    const kbn_site_subscription *example; /* This is NULL until a site is found to have the filter. */
    KBN_ARRAY(kbn_tree_member) sites;
    uint32_t position;
    size_t sample; /* This is the index of the latest sample that names the filter, plus 1. */
} filter_demand;

static void free_filter_demand(void *value) {
    free(((filter_demand *)value)->sites.items);
    free(value);
}

static uint32_t origin_of(const kbn_coordination *work, const kbn_site_demand *demand, kbn_instant now) {
    return now.steady_ms < demand->fresh_until_ms ? kbn_graph_find_node(&work->graph, demand->site)
                                                  : KBN_NO_NODE;
}

/* A site takes an origin's messages in order, so its tightest bound holds for all of its filters. */
static kbn_milli delay_bound_of(const kbn_site_demand *demand) {
    kbn_milli bound = KBN_ANY_DELAY;
    KBN_EACH (subscription, demand->subscriptions)
        if (subscription->max_delay_ms)
            bound = KBN_MIN(bound, subscription->max_delay_ms * 1000);
    return bound;
}

static void gather_sites(kbn_table *by_id, const kbn_site_demand *demand, uint32_t node) {
    kbn_tree_member site = {.node = node, .max_delay = delay_bound_of(demand)};
    KBN_EACH (subscription, demand->subscriptions) {
        if (subscription->covered_by || subscription->error)
            continue;
        filter_demand *filter = kbn_table_get(by_id, &subscription->filter, sizeof(uint64_t));
        if (!filter || (filter->sites.count && filter->sites.items[filter->sites.count - 1].node == node))
            continue;
        filter->example = subscription;
        KBN_APPEND(filter->sites, site);
    }
}

static void add_filter(kbn_coordination *work, filter_demand *filter) {
    kbn_arena *arena = &work->result.arena;
    kbn_tree_member *sites = kbn_arena_alloc(arena, filter->sites.count, sizeof *sites);
    memcpy(sites, filter->sites.items, filter->sites.count * sizeof *sites);
    filter->position = (uint32_t)work->filters.count;
    KBN_APPEND(
        work->filters,
        (kbn_channel_filter){.sites = sites, .site_count = filter->sites.count, .coverer = filter->position});
    KBN_APPEND(work->result.filters,
               (kbn_planned_filter){.id = filter->example->filter,
                                    .topic = kbn_arena_strdup(arena, filter->example->topic),
                                    .where = kbn_arena_strdup(arena, filter->example->where)});
}

static void add_samples(kbn_coordination *work, const kbn_table *by_id, const kbn_site_demand *demand,
                        uint32_t origin) {
    KBN_EACH (sample, demand->samples) {
        uint32_t *positions = kbn_arena_alloc(&work->result.arena, sample->count + 1, sizeof *positions);
        size_t count = 0;
        for (size_t i = 0; i < sample->count; i++) {
            filter_demand *filter =
                kbn_table_get(by_id, &demand->sampled.items[sample->first + i], sizeof(uint64_t));
            if (!filter || !filter->example || filter->sample > work->samples.count)
                continue;
            filter->sample = work->samples.count + 1;
            positions[count++] = filter->position;
        }
        if (count)
            KBN_APPEND(work->samples, (kbn_channel_sample){.origin = origin,
                                                           .filters = positions,
                                                           .filter_count = count,
                                                           .rate = sample->rate});
    }
}

void kbn_coordination_begin(kbn_coordination *work, kbn_coordinator *coordinator, const kbn_graph *graph,
                            kbn_instant now) {
    *work = (kbn_coordination){0};
    if (graph)
        work->graph = kbn_graph_copy(graph);
    else
        kbn_graph_seal(&work->graph);
    coordinator->demand_moved = false;
    kbn_table by_id = {0};
    KBN_TABLE_EACH (kbn_site_demand, demand, coordinator->demands)
        KBN_EACH (id, demand->sampled)
            if (kbn_table_count(&by_id) < MAX_FILTERS && !kbn_table_get(&by_id, id, sizeof *id))
                kbn_table_put(&by_id, id, sizeof *id, kbn_alloc(1, sizeof(filter_demand)));
    KBN_TABLE_EACH (kbn_site_demand, demand, coordinator->demands)
        if (origin_of(work, demand, now) != KBN_NO_NODE)
            gather_sites(&by_id, demand, origin_of(work, demand, now));
    KBN_TABLE_EACH (filter_demand, filter, by_id)
        if (filter->example)
            add_filter(work, filter);
    KBN_TABLE_EACH (kbn_site_demand, demand, coordinator->demands)
        if (origin_of(work, demand, now) != KBN_NO_NODE && work->samples.count < MAX_SAMPLES)
            add_samples(work, &by_id, demand, origin_of(work, demand, now));
    kbn_table_clear(&by_id, free_filter_demand);
}

/* ---- Planning, on any thread ---- */

typedef struct {
    const char *topic;
    size_t position;
    kbn_filter *filter;
} parsed_filter;

static int by_topic(const void *left, const void *right) {
    const parsed_filter *a = left, *b = right;
    int order = strcmp(a->topic, b->topic);
    return order ? order : KBN_ORDER(a->position, b->position);
}

static void cover_run(kbn_coordination *work, const parsed_filter *run, size_t count) {
    const kbn_filter *filters[MAX_COMPARED] = {0};
    size_t coverers[MAX_COMPARED];
    for (size_t i = 0; i < count; i++)
        filters[i] = run[i].filter;
    kbn_filters_cover(filters, count, true, coverers);
    for (size_t i = 0; i < count; i++) {
        work->filters.items[run[i].position].coverer = run[coverers[i]].position;
        kbn_filter_free(run[i].filter);
    }
}

/* Finds which filters cover which, among those of one topic. The samples show the other overlaps. */
static void find_coverers(kbn_coordination *work, const kbn_ontology *ontology) {
    KBN_ARRAY(parsed_filter) all = {0};
    for (size_t i = 0; i < work->filters.count; i++) {
        const kbn_planned_filter *text = &work->result.filters.items[i];
        kbn_filter *filter = kbn_filter_parse(text->where, ontology, NULL);
        if (filter)
            KBN_APPEND(all, (parsed_filter){.topic = text->topic, .position = i, .filter = filter});
    }
    KBN_SORT(all, by_topic);
    for (size_t first = 0, end = 1; first < all.count; end++) {
        if (end < all.count && end - first < MAX_COMPARED &&
            strcmp(all.items[first].topic, all.items[end].topic) == 0)
            continue;
        cover_run(work, &all.items[first], end - first);
        first = end;
    }
    free(all.items);
}

void kbn_coordination_run(kbn_coordination *work, const kbn_ontology *ontology) {
    find_coverers(work, ontology);
    if (work->samples.count)
        work->result.plan = kbn_channels_plan(&(kbn_channel_demand){.graph = &work->graph,
                                                                    .filters = work->filters.items,
                                                                    .filter_count = work->filters.count,
                                                                    .samples = work->samples.items,
                                                                    .sample_count = work->samples.count,
                                                                    .effort = KBN_CHANNEL_EFFORT});
    kbn_channels_write_json(&work->result, &work->graph);
}

void kbn_coordination_adopt(kbn_coordination *work, kbn_coordinator *coordinator) {
    kbn_planned_channels_free(&coordinator->channels);
    coordinator->channels = work->result;
    kbn_graph_free(&work->graph);
    free(work->filters.items);
    free(work->samples.items);
    *work = (kbn_coordination){0};
}
