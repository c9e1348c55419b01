/* Turns the sites' demand into that of the channel planner, and its plan into what routers get. Only filters
 * that some message has matched take part. */
#include "channels/coordination.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kbn/knowledge/filter.h"

enum { MAX_FILTERS = 50000, MAX_COMPARED = 2000, MAX_SAMPLES = 100000 };
#define DEGRADED 1.25

bool kbn_coordination_is_due(const kbn_coordinator *coordinator, const kbn_graph *graph) {
    KBN_EACH (link, coordinator->channels.links) {
        const kbn_edge *edge = kbn_graph_find_edge(graph, kbn_graph_find_node(graph, link->from), link->id);
        if (!edge || edge->weight.avoided > link->weight.avoided ||
            (double)edge->weight.cost > DEGRADED * (double)link->weight.cost + 1000)
            return true;
    }
    return coordinator->demand_moved;
}

/* ---- Gathering, on the loop ---- */

typedef struct {
    const kbn_site_subscription *example; /* NULL until a site is found to have it */
    KBN_ARRAY(kbn_tree_member) sites;
    uint32_t position;
    size_t sample; /* one more than the latest that names it */
} gathered;

static void free_gathered(void *value) {
    free(((gathered *)value)->sites.items);
    free(value);
}

static uint32_t origin_of(const kbn_coordination *work, const kbn_site_demand *demand, kbn_instant now) {
    return now.steady_ms < demand->fresh_until_ms ? kbn_graph_find_node(&work->graph, demand->site)
                                                  : KBN_NO_NODE;
}

/* A site takes an origin's messages in order, so its tightest bound holds for all of its filters. */
static kbn_milli bound_of(const kbn_site_demand *demand) {
    kbn_milli bound = KBN_ANY_DELAY;
    KBN_EACH (subscription, demand->subscriptions)
        if (subscription->max_delay_ms)
            bound = KBN_MIN(bound, subscription->max_delay_ms * 1000);
    return bound;
}

static void gather_sites(kbn_table *by_id, const kbn_site_demand *demand, uint32_t node) {
    kbn_tree_member site = {node, bound_of(demand)};
    KBN_EACH (subscription, demand->subscriptions) {
        gathered *filter = subscription->covered_by || subscription->error
                               ? NULL
                               : kbn_table_get(by_id, &subscription->filter, sizeof(uint64_t));
        if (!filter || (filter->sites.count && filter->sites.items[filter->sites.count - 1].node == node))
            continue;
        filter->example = subscription;
        KBN_APPEND(filter->sites, site);
    }
}

static void add_filter(kbn_coordination *work, gathered *filter) {
    kbn_arena *arena = &work->result.arena;
    kbn_tree_member *sites = kbn_arena_alloc(arena, filter->sites.count, sizeof *sites);
    memcpy(sites, filter->sites.items, filter->sites.count * sizeof *sites);
    filter->position = (uint32_t)work->filters.count;
    KBN_APPEND(work->filters, (kbn_channel_filter){sites, filter->sites.count, filter->position});
    KBN_APPEND(work->result.filters,
               (kbn_planned_filter){filter->example->filter, kbn_arena_strdup(arena, filter->example->topic),
                                    kbn_arena_strdup(arena, filter->example->where)});
}

static void add_samples(kbn_coordination *work, const kbn_table *by_id, const kbn_site_demand *demand,
                        uint32_t origin) {
    KBN_EACH (sample, demand->samples) {
        uint32_t *positions = kbn_arena_alloc(&work->result.arena, sample->count + 1, sizeof *positions);
        size_t count = 0;
        for (size_t i = 0; i < sample->count; i++) {
            gathered *filter =
                kbn_table_get(by_id, &demand->sampled.items[sample->first + i], sizeof(uint64_t));
            if (!filter || !filter->example || filter->sample > work->samples.count)
                continue;
            filter->sample = work->samples.count + 1;
            positions[count++] = filter->position;
        }
        if (count)
            KBN_APPEND(work->samples, (kbn_channel_sample){origin, positions, count, sample->rate});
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
                kbn_table_put(&by_id, id, sizeof *id, kbn_alloc(1, sizeof(gathered)));
    KBN_TABLE_EACH (kbn_site_demand, demand, coordinator->demands)
        if (origin_of(work, demand, now) != KBN_NO_NODE)
            gather_sites(&by_id, demand, origin_of(work, demand, now));
    KBN_TABLE_EACH (gathered, filter, by_id)
        if (filter->example)
            add_filter(work, filter);
    KBN_TABLE_EACH (kbn_site_demand, demand, coordinator->demands)
        if (origin_of(work, demand, now) != KBN_NO_NODE && work->samples.count < MAX_SAMPLES)
            add_samples(work, &by_id, demand, origin_of(work, demand, now));
    kbn_table_clear(&by_id, free_gathered);
}

/* ---- Planning, on any thread ---- */

typedef struct {
    const char *topic;
    size_t position;
    kbn_filter *filter;
} parsed;

static int by_topic(const void *left, const void *right) {
    const parsed *a = left, *b = right;
    int order = strcmp(a->topic, b->topic);
    return order ? order : KBN_ORDER(a->position, b->position);
}

static void cover_run(kbn_coordination *work, const parsed *run, size_t count) {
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

/* Among filters of one topic. The samples show the rest. */
static void find_coverers(kbn_coordination *work, const kbn_ontology *ontology) {
    KBN_ARRAY(parsed) all = {0};
    for (size_t i = 0; i < work->filters.count; i++) {
        const kbn_planned_filter *text = &work->result.filters.items[i];
        kbn_filter *filter = kbn_filter_parse(text->where, ontology, NULL);
        if (filter)
            KBN_APPEND(all, (parsed){text->topic, i, filter});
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

/* Channels share most of their links, so they name them by their place in one list. */
static size_t place_of(kbn_coordination *work, const kbn_branch *branch, size_t *places, kbn_buffer *links) {
    const kbn_graph *graph = &work->graph;
    const kbn_edge *edge = kbn_graph_find_edge(graph, kbn_graph_find_node(graph, branch->from), branch->link);
    size_t *place = &places[edge - graph->edges.items];
    if (!*place) {
        *place =
            1 + KBN_APPEND(work->result.links, (kbn_planned_link){branch->from, branch->link, edge->weight});
        kbn_buffer_printf(links, "%s{\"id\":\"%s\",\"from\":", links->size ? "," : "",
                          kbn_uuid_format(branch->link).text);
        kbn_buffer_add_json(links, branch->from);
        kbn_buffer_add_text(links, ",\"to\":");
        kbn_buffer_add_json(links, branch->to);
        kbn_buffer_add_char(links, '}');
    }
    return *place - 1;
}

static void write_json(kbn_coordination *work) {
    kbn_buffer *out = &work->result.json;
    KBN_AUTO_BUFFER links = {0};
    KBN_AUTO_FREE size_t *places = kbn_alloc(work->graph.edges.count + 1, sizeof *places);
    kbn_buffer_add_text(out, ",\"channels\":[");
    KBN_EACH (channel, work->result.plan.channels) {
        kbn_buffer_printf(out, "%s{\"rendezvous\":", channel == work->result.plan.channels.items ? "" : ",");
        kbn_buffer_add_json(out, channel->rendezvous);
        kbn_buffer_add_text(out, ",\"members\":\"");
        KBN_EACH (member, channel->members)
            kbn_buffer_printf(out, "%" PRIu32 " ", kbn_graph_find_node(&work->graph, *member));
        kbn_buffer_add_text(out, "\",\"branches\":\"");
        KBN_EACH (branch, channel->branches)
            kbn_buffer_printf(out, "%zu ", place_of(work, branch, places, &links));
        kbn_buffer_add_text(out, "\"}");
    }
    kbn_buffer_printf(out, "],\"links\":[%s],\"sites\":[", kbn_buffer_text(&links));
    for (size_t node = 0; links.size && node < work->graph.nodes.count; node++) {
        kbn_buffer_add_text(out, node ? "," : "");
        kbn_buffer_add_json(out, work->graph.nodes.items[node].name);
    }
    kbn_buffer_add_char(out, ']');
    work->result.version = kbn_uuid_format(kbn_uuid_of((const char *[]){out->data}, 1));
}

void kbn_coordination_run(kbn_coordination *work, const kbn_ontology *ontology) {
    find_coverers(work, ontology);
    if (work->samples.count)
        work->result.plan = kbn_channels_plan(&(kbn_channel_demand){&work->graph, work->filters.items,
                                                                    work->filters.count, work->samples.items,
                                                                    work->samples.count, KBN_CHANNEL_EFFORT});
    write_json(work);
}

void kbn_coordination_adopt(kbn_coordination *work, kbn_coordinator *coordinator) {
    kbn_planned_channels_free(&coordinator->channels);
    coordinator->channels = work->result;
    kbn_graph_free(&work->graph);
    free(work->filters.items);
    free(work->samples.items);
    *work = (kbn_coordination){0};
}

/* ---- The result ---- */

void kbn_planned_channels_free(kbn_channels *channels) {
    kbn_channels_free(&channels->plan);
    free(channels->filters.items);
    free(channels->links.items);
    kbn_buffer_free(&channels->json);
    kbn_arena_free(&channels->arena);
}

kbn_number_text kbn_channel_name(const kbn_channels *channels, const kbn_channel *channel) {
    kbn_number_text name;
    snprintf(name.text, sizeof name.text, "%08" PRIx64 "%s",
             channels->filters.items[channel->filters.items[0]].id >> 32, channel->noise ? "-noise" : "");
    return name;
}

const kbn_channel *kbn_channel_named(const kbn_channels *channels, const char *name) {
    KBN_EACH (channel, channels->plan.channels)
        if (strcmp(kbn_channel_name(channels, channel).text, name) == 0)
            return channel;
    return NULL;
}
