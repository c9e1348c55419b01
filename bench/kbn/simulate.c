/* Every method carries every message. Channels are planned from the period before, as a coordinator's are. */
#include <stdio.h>
#include <string.h>

#include "kbn/base/clock.h"
#include "methods.h"
#include "network.h"
#include "runs.h"

enum { VERIFIED_EVERY = 50, LATENCY_STEPS = 20000, LATENCY_STEP = 100 };

typedef struct {
    double crossings, cost, delay_sum;
    int64_t spent_ns;
    size_t deliveries, latencies[LATENCY_STEPS];
} tally;

typedef struct {
    kbn_carrier carrier;
    KBN_ARRAY(kbn_channel_sample) samples;
    kbn_arena sampled;
    size_t messages, plans;
    double matches, sites, plan_ms;
    tally tallies[KBN_METHODS];
} simulation;

static void replan(simulation *s) {
    const kbn_bench_tables *tables = s->carrier.tables;
    size_t count = tables->traffic->subscribers.count;
    KBN_AUTO_FREE kbn_channel_filter *filters = kbn_alloc(count, sizeof *filters);
    KBN_AUTO_FREE kbn_tree_member *sites = kbn_alloc(count, sizeof *sites);
    KBN_AUTO_FREE size_t *coverers = kbn_alloc(count, sizeof *coverers);
    kbn_filter_numbers announced = {0};
    for (uint32_t i = 0; i < count; i++) {
        sites[i] = (kbn_tree_member){tables->traffic->subscribers.items[i].site, KBN_ANY_DELAY};
        filters[i] = (kbn_channel_filter){&sites[i], tables->numbers[i] > 0, i};
        if (tables->numbers[i])
            KBN_APPEND(announced, i);
    }
    int64_t began_ns = kbn_steady_ns();
    kbn_bench_tables_cover(tables, &announced, coverers);
    KBN_EACH (position, announced)
        filters[*position].coverer = coverers[position - announced.items];
    free(announced.items);
    kbn_channel_demand demand = {kbn_routes_graph(s->carrier.forwarding[KBN_BY_ROUTES].routes),
                                 filters,
                                 count,
                                 s->samples.items,
                                 s->samples.count,
                                 KBN_CHANNEL_EFFORT};
    kbn_forwarding_replan(&s->carrier.forwarding[KBN_BY_CENTRAL], tables, kbn_channels_plan(&demand));
    s->plan_ms += (double)(kbn_steady_ns() - began_ns) / 1e6;
    demand.effort = 0;
    kbn_forwarding_replan(&s->carrier.forwarding[KBN_BY_INCREMENTAL], tables, kbn_channels_plan(&demand));
    s->plans++;
    s->samples.count = 0;
    kbn_arena_free(&s->sampled);
}

static void keep_sample(simulation *s, uint32_t origin) {
    const kbn_filter_numbers *matched = &s->carrier.tables->matched;
    uint32_t *copy = kbn_arena_alloc(&s->sampled, matched->count, sizeof *copy);
    for (size_t i = 0; i < matched->count; i++)
        copy[i] = matched->items[i];
    KBN_APPEND(s->samples, (kbn_channel_sample){origin, copy, matched->count, 1});
}

static bool carry(kbn_carrier *c, const kbn_method *method, tally *t, kbn_error *err) {
    memset(c->arrivals, -1, c->tables->sites * sizeof *c->arrivals);
    c->crossings = 0, c->cost = 0;
    int64_t began_ns = kbn_steady_ns();
    method->carry(c, &c->forwarding[method->forwarding]);
    t->spent_ns += kbn_steady_ns() - began_ns;
    t->crossings += (double)c->crossings;
    t->cost += (double)c->cost / 1000;
    KBN_EACH (site, c->tables->wanting) {
        kbn_milli delay = c->arrivals[site->node];
        if (!kbn_routes_next(c->forwarding[KBN_BY_ROUTES].routes, c->origin, site->node))
            continue;
        if (delay < 0)
            return kbn_fail(err, "%s: a site that wants a message did not get it", method->name);
        t->deliveries++;
        t->delay_sum += (double)delay / 1000;
        t->latencies[KBN_MIN(delay / LATENCY_STEP, LATENCY_STEPS - 1)]++;
    }
    return true;
}

static bool publish(simulation *s, kbn_bench_traffic_event event, kbn_error *err) {
    kbn_carrier *c = &s->carrier;
    c->origin = event.origin, c->payload = event.payload;
    kbn_bench_tables_match(c->tables, event.payload);
    keep_sample(s, event.origin);
    if (!s->plans)
        return true;
    if (s->messages++ % VERIFIED_EVERY == 0 && !kbn_bench_tables_verify(c->tables))
        return kbn_fail(err, "the tables and the plain evaluator disagree on %s", event.payload->data);
    s->matches += (double)c->tables->matched.count;
    s->sites += (double)c->tables->wanting.count;
    for (size_t i = 0; i < KBN_METHODS; i++)
        if (!carry(c, &kbn_methods[i], &s->tallies[i], err))
            return false;
    return true;
}

static double percentile_99_ms(const tally *t) {
    size_t step = 0;
    for (size_t seen = 0; (seen += t->latencies[step]) * 100 < t->deliveries * 99;)
        step++;
    return (double)(step + 1) * LATENCY_STEP / 1000;
}

static void print(const simulation *s, const kbn_vocabulary *vocabulary) {
    const kbn_carrier *c = &s->carrier;
    double messages = (double)s->messages;
    size_t active = 0;
    KBN_EACH (subscriber, c->tables->traffic->subscribers)
        active += subscriber->active;
    printf("%zu brokers, %zu links, %zu filters, %zu messages. A message matches %.1f announced filters at "
           "%.1f sites.\n"
           "The ontology's %zu terms load in %.0f ms. A plan of %zu channels takes %.0f ms.\n\n",
           c->tables->sites, kbn_routes_graph(c->forwarding[KBN_BY_ROUTES].routes)->edges.count / 2, active,
           s->messages, s->matches / messages, s->sites / messages, kbn_ontology_size(vocabulary->ontology),
           vocabulary->load_ms, c->forwarding[KBN_BY_CENTRAL].plan.channels.count,
           s->plan_ms / (double)s->plans);
    puts("| Method | Link cost, ms | Ratio | Links crossed | Delay, ms | p99 | Table | Messages a second |\n"
         "|---|---|---|---|---|---|---|---|");
    for (size_t i = 0; i < KBN_METHODS; i++) {
        const kbn_method *method = &kbn_methods[i];
        const tally *t = &s->tallies[i];
        printf("| %s | %.1f | %.2f | %.1f | %.1f | %.1f | %.0f | %.0f |\n", method->name, t->cost / messages,
               t->cost / KBN_MAX(s->tallies[KBN_BASELINE_METHOD].cost, 1e-3), t->crossings / messages,
               t->delay_sum / (double)KBN_MAX(t->deliveries, 1), percentile_99_ms(t),
               method->table_size(c, &c->forwarding[method->forwarding]),
               messages * 1e9 / (double)t->spent_ns);
    }
}

static bool play(simulation *s, kbn_bench_traffic *traffic, kbn_error *err) {
    const kbn_scenario *scenario = traffic->scenario;
    for (kbn_bench_traffic_event event;
         (event = kbn_bench_traffic_next(traffic)).time_s < scenario->replan_s + scenario->seconds;) {
        if (event.time_s >= (double)(s->plans + 1) * scenario->replan_s)
            replan(s);
        if (event.switched)
            kbn_bench_tables_refresh(s->carrier.tables, event.switched->site);
        else if (!publish(s, event, err))
            return false;
    }
    return s->messages || kbn_fail(err, "no message was sent in that time");
}

bool kbn_run_simulated(const kbn_scenario *scenario, const kbn_vocabulary *vocabulary, kbn_error *err) {
    KBN_AUTO(kbn_graph_free) kbn_graph graph = {0};
    if (!kbn_network_make(scenario, &graph, err))
        return false;
    size_t sites = graph.nodes.count;
    KBN_AUTO(kbn_bench_traffic_free)
    kbn_bench_traffic traffic = kbn_bench_traffic_make(scenario, vocabulary, sites);
    KBN_AUTO(kbn_bench_tables_free) kbn_bench_tables tables = kbn_bench_tables_make(&traffic, sites);
    KBN_AUTO_FREE kbn_milli *arrivals = kbn_alloc(sites, sizeof *arrivals),
                            *delays = kbn_alloc(sites, sizeof *delays);
    KBN_AUTO_FREE simulation *s = kbn_alloc(1, sizeof *s);
    s->carrier = (kbn_carrier){.tables = &tables, .arrivals = arrivals, .delays = delays};
    for (size_t i = 0; i < KBN_FORWARDING_KINDS; i++) {
        kbn_graph own = i == KBN_BY_SPANNING_TREE ? kbn_network_span(&graph) : kbn_graph_copy(&graph);
        s->carrier.forwarding[i].routes = kbn_routes_plan(NULL, &own);
        kbn_forwarding_replan(&s->carrier.forwarding[i], &tables, (kbn_channel_plan){0});
    }
    bool played = play(s, &traffic, err);
    if (played)
        print(s, vocabulary);
    for (size_t i = 0; i < KBN_FORWARDING_KINDS; i++)
        kbn_forwarding_free(&s->carrier.forwarding[i], &tables);
    free(s->samples.items);
    kbn_arena_free(&s->sampled);
    return played;
}
