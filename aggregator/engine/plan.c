#include "engine/plan.h"

#include "engine/emit.h"
#include "engine/journal_buffer.h"
#include "engine/reroute_reason.h"
#include "engine/schedule.h"
#include "engine/steering.h"

static kbn_weight weight_of(kbn_milli cost, const kbn_steering *steering) {
    return (kbn_weight){
        .cost = cost, .avoided = steering->drained || steering->standby || steering->strongest == KBN_AVOID};
}

static kbn_edge edge_of(const kbn_link *link, kbn_milli cost) {
    return (kbn_edge){.from = link->from->node,
                      .to = link->to->node,
                      .weight = weight_of(cost, &link->steering),
                      .id = link->id,
                      .name = link->key.name,
                      .uncertainty = kbn_milli_from_double(kbn_estimate_uncertainty(&link->estimate)),
                      .is_full = kbn_link_is_full(link)};
}

static void add_pins(const kbn_overrides *overrides, kbn_graph *graph) {
    KBN_EACH (override, overrides->active) {
        if (override->kind != KBN_PIN)
            continue;
        kbn_pin pin = {.from = kbn_graph_find_node(graph, override->from),
                       .to = kbn_graph_find_node(graph, override->to),
                       .next = kbn_graph_find_node(graph, override->next)};
        if (pin.from != KBN_NO_NODE && pin.to != KBN_NO_NODE && pin.next != KBN_NO_NODE)
            KBN_APPEND(graph->pins, pin);
    }
}

void kbn_plan_build_graph(kbn_engine *engine, bool all_links, kbn_graph *graph) {
    kbn_network *network = &engine->network;
    KBN_ARRAY(const kbn_estimate *) measured = {0};
    KBN_EACH (entry, network->brokers) {
        kbn_broker *broker = *entry;
        broker->node = kbn_graph_add_node(graph, broker->name);
        kbn_node *node = &graph->nodes.items[broker->node];
        node->transit = weight_of(broker->steering.penalty_ms * 1000, &broker->steering);
        node->cost_jumped = broker->cost_jumped;
        node->no_transit =
            broker->steering.strongest == KBN_DISABLE || kbn_steering_lacks_transit(engine, broker);
        KBN_EACH (link, broker->links)
            if (!(*link)->out && (*link)->estimate.samples)
                KBN_APPEND(measured, &(*link)->estimate);
    }
    kbn_route_damping caution = kbn_route_damping_for(measured.items, measured.count);
    free(measured.items);
    network->hop_penalty = kbn_milli_from_double(caution.hop_penalty_ms);
    graph->margin = caution.margin;
    graph->least_gain = kbn_milli_from_double(caution.least_gain_ms);
    KBN_RESERVE(graph->edges, network->link_count);
    KBN_EACH (broker, network->brokers) {
        KBN_EACH (entry, (*broker)->links) {
            const kbn_link *link = *entry;
            kbn_milli cost = 0;
            if (link->to && (kbn_link_cost(network, link, &cost) || all_links))
                kbn_graph_add_edge(graph, edge_of(link, cost));
        }
    }
    add_pins(&engine->overrides, graph);
    kbn_graph_seal(graph);
}

void kbn_plan_begin(kbn_engine *engine, kbn_plan *plan) {
    *plan = (kbn_plan){.previous = engine->routes};
    kbn_plan_build_graph(engine, false, &plan->graph);
    KBN_EACH (broker, engine->network.brokers)
        (*broker)->cost_jumped = false;
    engine->schedule->route_need = KBN_ROUTES_CURRENT;
}

static void collect_changes(const kbn_route_change *changes, size_t count, void *context) {
    kbn_plan *plan = context;
    size_t listed =
        plan->changes.count + count <= KBN_MAX_LISTED_CHANGES ? count : KBN_MIN(count, KBN_FEW_CHANGES);
    KBN_APPEND(plan->tables,
               (kbn_table_change){.first = plan->changes.count, .listed = listed, .omitted = count - listed});
    for (size_t i = 0; i < listed; i++)
        KBN_APPEND(plan->changes, changes[i]);
}

void kbn_plan_run(kbn_plan *plan) {
    plan->routes = kbn_routes_carry(plan->previous, &plan->graph);
    plan->complete = kbn_routes_update(plan->routes, plan->previous, plan->urgent, &plan->enough);
    kbn_routes_compare(plan->previous, plan->routes, collect_changes, plan);
}

static const char *far_end(const kbn_routes *routes, const kbn_edge *edge) {
    return edge ? kbn_routes_graph(routes)->nodes.items[edge->to].name : NULL;
}

static void put_change(const kbn_plan *plan, const kbn_route_change *change, kbn_buffer *out) {
    kbn_next_hop_change hop = {.to = change->to,
                               .old_next = far_end(plan->previous, change->before),
                               .next = far_end(plan->routes, change->after)};
    if (change->after) {
        uint32_t to = kbn_graph_find_node(kbn_routes_graph(plan->routes), change->to);
        hop.link_name = change->after->name;
        hop.cost = kbn_routes_weight(plan->routes, change->after->from, to).cost;
    }
    kbn_next_hop_change_encode(&hop, out);
}

static void emit_reroute(kbn_engine *engine, const kbn_plan *plan, const kbn_table_change *table,
                         kbn_instant now) {
    const kbn_route_change *changes = plan->changes.items + table->first, *example = changes;
    KBN_AUTO_BUFFER listed = {0};
    for (size_t i = 0; i < table->listed; i++) {
        put_change(plan, &changes[i], &listed);
        /* A route that has moved says more about the cause than one that is new. */
        if (changes[i].before && !example->before)
            example = &changes[i];
    }
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_event event = {.kind = KBN_EVENT_REROUTE};
    event.reroute = (kbn_reroute){.version = engine->routes_version,
                                  .from = example->from,
                                  .reads = engine->network.cost_reads,
                                  .change_count = table->listed,
                                  .omitted = table->omitted,
                                  .changes = kbn_cursor_of(&listed)};
    kbn_reroute_explain(engine, plan, example, &event.reroute, &arena);
    kbn_engine_emit(engine, &event, now);
    /* After a restart, routes are rebuilt from the last checkpoint and the changes listed since. */
    engine->journal->wants_checkpoint |= table->omitted > 0;
}

void kbn_plan_adopt(kbn_engine *engine, kbn_plan *plan, kbn_instant now) {
    engine->routes_version += plan->tables.count > 0;
    KBN_EACH (table, plan->tables)
        emit_reroute(engine, plan, table, now);
    kbn_routes_free(engine->routes);
    engine->routes = plan->routes;
    if (plan->tables.count && kbn_table_count(&engine->alerts))
        kbn_schedule_incidents(engine->schedule, now.steady_ms);
    if (!plan->complete)
        kbn_schedule_routes(engine->schedule, KBN_ROUTES_DRIFTED);
    free(plan->changes.items);
    free(plan->tables.items);
    *plan = (kbn_plan){0};
}

void kbn_plan_run_now(kbn_engine *engine, kbn_instant now) {
    kbn_plan plan;
    kbn_plan_begin(engine, &plan);
    kbn_plan_run(&plan);
    kbn_plan_adopt(engine, &plan, now);
}
