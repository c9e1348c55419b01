/* A reroute's cause is found by pricing its old and its new path in both graphs: whichever link or broker
 * has changed most against the old path is named. */
#include "engine/reroute_reason.h"

/* Leaving or entering the map outweighs any change of cost. */
#define DECISIVE 1e12

typedef struct {
    const kbn_engine *engine;
    double weight;
    const char *about;
    kbn_buffer text;
} cause;

static kbn_number_text rounded(kbn_milli cost) {
    return kbn_milli_format(cost < 1000 ? cost : (cost + 50) / 100 * 100);
}

static double badness_of(kbn_weight weight, bool closed) {
    return closed ? 2 * DECISIVE : (double)weight.cost + (weight.avoided ? DECISIVE : 0);
}

/* Returns the emptied text of the cause if `weight` exceeds the best so far, and otherwise NULL. */
static kbn_buffer *propose_cause(cause *c, double weight, const char *about) {
    if (weight <= c->weight)
        return NULL;
    c->weight = weight;
    c->about = about;
    kbn_buffer_truncate(&c->text, 0);
    return &c->text;
}

static bool describe_steering(const kbn_steering *steering, const kbn_alert *alert, kbn_buffer *out) {
    static const char *const words[KBN_ACTION_COUNT] = {"", "penalized", "avoided", "disabled"};
    while (alert && (alert->facts.state != KBN_FIRING || alert->facts.action.kind != steering->strongest))
        alert = alert->next;
    if (steering->drained)
        kbn_buffer_add_text(out, " is drained");
    else if (alert && steering->strongest != KBN_ACTION_NONE)
        kbn_buffer_printf(out, " is %s by the rule %s", words[steering->strongest], alert->facts.rule);
    else
        return false;
    return true;
}

static void describe_cost(const kbn_link *link, const kbn_edge *old_edge, const kbn_edge *edge,
                          kbn_buffer *out) {
    kbn_milli before = old_edge->weight.cost, after = edge->weight.cost;
    bool is_about_room = after > before ? edge->is_full : old_edge->is_full && !edge->is_full;
    if (is_about_room && link && link->load) {
        kbn_buffer_add_char(out, ' ');
        kbn_congestion_describe(&link->load->congestion, out);
        return;
    }
    bool lossy = link && after > before && link->estimate.loss_pct >= 1;
    if (lossy)
        kbn_buffer_printf(out, " loses %.0f%% and", link->estimate.loss_pct);
    kbn_buffer_printf(out, " now costs %s ms, %s from %s ms", rounded(after).text,
                      after > before ? "up" : "down", rounded(before).text);
}

/* `before` or `after` is NULL where the link was off the map. */
static void describe_link(const cause *c, const kbn_link_key *key, const kbn_edge *before,
                          const kbn_edge *after, kbn_buffer *out) {
    const kbn_link *link = kbn_network_find_link(&c->engine->network, key);
    kbn_buffer_printf(out, "link %s", kbn_link_describe(key).text);
    bool worse = before && (!after || badness_of(after->weight, false) > badness_of(before->weight, false));
    if (!after && !link)
        kbn_buffer_add_text(out, " is no longer reported");
    else if (!after && link->out)
        kbn_buffer_add_text(out, " is down");
    else if (worse && link && describe_steering(&link->steering, link->alerts, out))
        return;
    else if (!after)
        kbn_buffer_add_text(out, " left the map");
    else if (!before)
        kbn_buffer_add_text(out, link && link->hold.flaps ? " is back" : " is up");
    else if (before->weight.avoided != after->weight.avoided)
        kbn_buffer_add_text(out, after->weight.avoided ? " is avoided" : " is no longer avoided");
    else
        describe_cost(link, before, after, out);
}

static void describe_transit(const cause *c, const char *name, bool worse, kbn_buffer *out) {
    const kbn_broker *broker = kbn_network_find_broker(&c->engine->network, name);
    kbn_buffer_printf(out, "broker %s", name);
    if (worse && broker && broker->steering.lacks_transit)
        kbn_buffer_add_text(out, " has no transit in the mesh file");
    else if (!worse || !broker || !describe_steering(&broker->steering, broker->alerts, out))
        kbn_buffer_add_text(out, worse ? " is shunned for transit" : " is open for transit again");
}

/* Walks the path in `routes`, and proposes each link or broker that is worse in `other`. On the old path that
 * is what got worse, and on the new path what got better. */
static void examine_path(cause *c, const kbn_routes *routes, const kbn_edge *first, const char *to_name,
                         const kbn_graph *other, bool is_old) {
    const kbn_graph *graph = kbn_routes_graph(routes);
    uint32_t to = kbn_graph_find_node(graph, to_name);
    size_t hops_left = graph->nodes.count;
    for (const kbn_edge *edge = first; edge && hops_left--; edge = kbn_routes_next(routes, edge->to, to)) {
        kbn_link_key key = kbn_graph_edge_key(graph, edge);
        const kbn_edge *counterpart =
            kbn_graph_find_edge(other, kbn_graph_find_node(other, key.from), edge->id);
        kbn_buffer *out =
            propose_cause(c,
                          badness_of(counterpart ? counterpart->weight : edge->weight, !counterpart) -
                              badness_of(edge->weight, false),
                          key.from);
        if (out)
            describe_link(c, &key, is_old ? edge : counterpart, is_old ? counterpart : edge, out);
        uint32_t far = kbn_graph_find_node(other, key.to);
        if (edge->to == to || far == KBN_NO_NODE)
            continue;
        const kbn_node *here = &graph->nodes.items[edge->to], *there = &other->nodes.items[far];
        out = propose_cause(
            c, badness_of(there->transit, there->no_transit) - badness_of(here->transit, false), key.to);
        if (out)
            describe_transit(c, key.to, is_old, out);
    }
}

static void examine_pins(cause *c, const kbn_routes *routes, const kbn_route_change *change,
                         const char *what) {
    const kbn_graph *graph = kbn_routes_graph(routes);
    KBN_EACH (pin, graph->pins) {
        if (pin->from != kbn_graph_find_node(graph, change->from) ||
            pin->to != kbn_graph_find_node(graph, change->to))
            continue;
        kbn_buffer *out = propose_cause(c, DECISIVE / 2, change->from);
        if (out)
            kbn_buffer_add_text(out, what);
    }
}

static void describe_effect(const kbn_plan *plan, const kbn_route_change *change, kbn_buffer *out) {
    const kbn_graph *graph = kbn_routes_graph(plan->routes);
    if (!change->after) {
        kbn_buffer_printf(out, "%s can no longer be reached", change->to);
        return;
    }
    uint32_t to = kbn_graph_find_node(graph, change->to);
    bool direct = change->after->to == to;
    kbn_buffer_printf(out, "%s is now reached %s%s, at %s ms", change->to, direct ? "directly" : "through ",
                      direct ? "" : graph->nodes.items[change->after->to].name,
                      rounded(kbn_routes_weight(plan->routes, change->after->from, to).cost).text);
}

void kbn_reroute_explain(const kbn_engine *engine, const kbn_plan *plan, const kbn_route_change *change,
                         kbn_reroute *reroute, kbn_arena *arena) {
    cause c = {.engine = engine, .about = change->from};
    examine_path(&c, plan->previous, change->before, change->to, kbn_routes_graph(plan->routes), true);
    examine_path(&c, plan->routes, change->after, change->to, kbn_routes_graph(plan->previous), false);
    examine_pins(&c, plan->routes, change, "an operator has pinned the route");
    examine_pins(&c, plan->previous, change, "a pin has ended");
    kbn_buffer_add_text(&c.text, c.text.size ? "; " : "");
    size_t effect = c.text.size;
    describe_effect(plan, change, &c.text);
    reroute->reason = kbn_arena_strdup(arena, c.text.data);
    reroute->own_reason = reroute->reason + effect;
    reroute->reason_about = c.about;
    kbn_buffer_free(&c.text);
}
