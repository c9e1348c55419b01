#include "tracer.h"

#include <stdio.h>
#include <string.h>

enum {
    /* An origin has a burst of tracers, and then one in each gap. Others allow it twice that, since queues
     * bunch them up. */
    BURST = KBN_MAX_TRACES,
    GAP_MS = 1000,
    MAX_HELD = 64,
    HOLD_MS = KBN_TRACE_PATIENCE_MS / 2,
    KEEP_MS = 3600 * 1000,
    MAX_TIME_MS = 1000 * 1000, /* An answer with a longer time is damaged. */
};

/* A trace that this site has begun. */
typedef struct {
    uint64_t id;
    char word[KBN_MAX_TRACE_WORD + 1];
    int64_t started_ms;
    bool is_over;
    kbn_trace trace;
    kbn_trace_hop hops[KBN_MAX_TRACE_HOPS]; /* They borrow the sites' names. */
} own_trace;

/* A tracer of any origin that waits in the queue of a link. */
typedef struct {
    const kbn_site *origin, *next;
    uint64_t id;
    char *link; /* A reload may end the link itself. */
    kbn_lane lane;
    uint64_t number; /* among the lane's packets */
    int64_t queued_ms, link_down_ms;
} held_tracer;

struct kbn_mesh_tracer {
    kbn_mesh_tracer_options use;
    kbn_router_context *context;
    kbn_sites *sites;
    KBN_ARRAY(own_trace *) traces; /* the latest first */
    KBN_ARRAY(held_tracer) held;
    kbn_per_site paid_until_ms;
};

kbn_mesh_tracer *kbn_mesh_tracer_new(kbn_mesh_tracer_options options) {
    kbn_mesh_tracer *tracer = kbn_alloc(1, sizeof *tracer);
    *tracer = (kbn_mesh_tracer){
        .use = options, .context = options.forwarder->context, .sites = options.forwarder->sites};
    return tracer;
}

void kbn_mesh_tracer_free(kbn_mesh_tracer *tracer) {
    KBN_EACH (own, tracer->traces)
        free(*own);
    KBN_EACH (held, tracer->held)
        free(held->link);
    free(tracer->traces.items);
    free(tracer->held.items);
    kbn_per_site_free(&tracer->paid_until_ms, NULL);
    free(tracer);
}

static int64_t now_ms(const kbn_mesh_tracer *tracer) {
    return tracer->context->now.steady_ms;
}

/* Returns whether the origin is within its rate, and if so counts one more. */
static bool admit(kbn_mesh_tracer *tracer, const kbn_site *origin) {
    int64_t cost_ms = origin == tracer->sites->self ? GAP_MS : GAP_MS / 2;
    int64_t *paid_ms = kbn_per_site_get(&tracer->paid_until_ms, origin, sizeof *paid_ms);
    int64_t next_ms = KBN_MAX(*paid_ms, now_ms(tracer)) + cost_ms;
    if (next_ms > now_ms(tracer) + (int64_t)BURST * GAP_MS)
        return false;
    *paid_ms = next_ms;
    return true;
}

/* ---- Answers ---- */

static void note_hop(kbn_mesh_tracer *tracer, uint64_t id, kbn_trace_hop told) {
    KBN_EACH (entry, tracer->traces) {
        own_trace *own = *entry;
        for (size_t i = 0; own->id == id && !own->is_over && i < own->trace.hop_count; i++) {
            if (own->hops[i].site != told.site || own->hops[i].outcome != KBN_TRACER_UNHEARD)
                continue;
            own->hops[i] = told;
            if (i + 1 == own->trace.hop_count)
                own->trace.round_trip_ms = now_ms(tracer) - own->started_ms;
        }
    }
}

static void answer(kbn_mesh_tracer *tracer, const kbn_site *origin, uint64_t id, kbn_trace_hop hop) {
    hop.site = tracer->sites->self->name;
    if (origin == tracer->sites->self) {
        note_hop(tracer, id, hop);
        return;
    }
    if (!kbn_site_is_reachable(origin))
        return;
    KBN_AUTO_BUFFER body = {0};
    kbn_put_uint(&body, hop.outcome);
    kbn_put_uint(&body, (uint64_t)hop.wait_ms);
    kbn_put_uint(&body, (uint64_t)hop.delay_ms);
    KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree tree = {0};
    kbn_delivery_tree_add_target(&tree, tracer->sites, origin);
    kbn_packet packet = {.kind = KBN_PACKET_TRACER_ANSWER, .epoch = id, .body = kbn_cursor_of(&body)};
    kbn_forwarder_send(tracer->use.forwarder, &tree, packet, false);
    kbn_router_wake_now(tracer->context);
}

void kbn_mesh_tracer_take_answer(kbn_mesh_tracer *tracer, const kbn_site *site, const kbn_packet *packet) {
    kbn_cursor in = packet->body;
    kbn_trace_hop hop = {.site = site->name, .outcome = kbn_get_below(&in, KBN_TRACER_OUTCOME_COUNT)};
    hop.wait_ms = kbn_get_below(&in, MAX_TIME_MS);
    hop.delay_ms = kbn_get_below(&in, (size_t)MAX_TIME_MS * 1000);
    if (!in.failed)
        note_hop(tracer, packet->epoch, hop);
}

/* ---- Passing a tracer on ---- */

/* Returns KBN_TRACER_PASSED if it now waits for the next link. */
static kbn_tracer_outcome enqueue(kbn_mesh_tracer *tracer, const kbn_site *origin, kbn_packet packet) {
    kbn_traffic_class traffic = (kbn_traffic_class)packet.end;
    packet.nodes++;
    packet.node_count--;
    if (kbn_find_forbidden_hop(tracer->context->mesh, &packet))
        return KBN_TRACER_NO_TRANSIT;
    kbn_router_link *link =
        kbn_router_links_find(tracer->use.forwarder->links, packet.nodes->site, packet.nodes->link);
    if (!link || !link->sender.up)
        return KBN_TRACER_LINK_DOWN;
    if (link->config->metered && kbn_class_avoids_metered(traffic))
        return KBN_TRACER_METERED;
    kbn_lane lane = kbn_lane_of(kbn_class_priority(traffic));
    KBN_AUTO_BUFFER bytes = {0};
    kbn_packet_encode_header(&packet, &bytes);
    if (tracer->held.count == MAX_HELD || !kbn_link_sender_queue(&link->sender, lane, &bytes, now_ms(tracer)))
        return KBN_TRACER_LINK_FULL;
    KBN_APPEND(tracer->held, (held_tracer){.origin = origin,
                                           .next = link->to,
                                           .id = packet.epoch,
                                           .link = kbn_strdup(packet.nodes->link),
                                           .lane = lane,
                                           .number = link->sender.queue.lanes[lane].added,
                                           .queued_ms = now_ms(tracer),
                                           .link_down_ms = link->sender.down_ms});
    return KBN_TRACER_PASSED;
}

/* Returns what has become of it, which is KBN_TRACER_UNHEARD while it still waits. */
static kbn_trace_hop review_held(kbn_mesh_tracer *tracer, const held_tracer *held) {
    const kbn_router_link *link =
        kbn_router_links_find(tracer->use.forwarder->links, held->next->name, held->link);
    /* A link that goes down empties its queue. */
    if (!link || !link->sender.up || link->sender.down_ms != held->link_down_ms)
        return (kbn_trace_hop){.outcome = KBN_TRACER_LINK_DOWN};
    if (link->sender.queue.lanes[held->lane].removed >= held->number)
        return (kbn_trace_hop){.outcome = KBN_TRACER_PASSED,
                               .wait_ms = now_ms(tracer) - held->queued_ms,
                               .delay_ms = kbn_milli_from_double(link->sender.trip.smoothed_ms / 2)};
    bool is_stuck = kbn_router_is_due(tracer->context, held->queued_ms + HOLD_MS);
    return (kbn_trace_hop){.outcome = is_stuck ? KBN_TRACER_LINK_FULL : KBN_TRACER_UNHEARD};
}

static bool has_flow(const kbn_mesh *mesh, const char *from, const char *to) {
    KBN_EACH (flow, mesh->flows)
        if (kbn_flow_joins(flow, from, to))
            return true;
    return mesh->knowledge.subscribable.count > 0;
}

/* These are the checks that messages meet in forwarding.c, flow_guard.c and admission.c. */
static kbn_tracer_outcome judge(kbn_mesh_tracer *tracer, const kbn_site *origin, const kbn_packet *packet,
                                bool has_broker) {
    const kbn_mesh *mesh = tracer->context->mesh;
    if (mesh->router.watch_only)
        return KBN_TRACER_WATCH_ONLY;
    if (packet->node_count == 1 && !origin->sends_to_here)
        return KBN_TRACER_NO_FLOW;
    if (packet->node_count == 1)
        return has_broker ? KBN_TRACER_ARRIVED : KBN_TRACER_BROKER_DOWN;
    if (!tracer->sites->self->has_transit)
        return KBN_TRACER_NO_TRANSIT;
    const char *to = packet->nodes[packet->node_count - 1].site;
    if (!mesh->router.transit.is_all && !has_flow(mesh, origin->name, to))
        return KBN_TRACER_NO_FLOW;
    return enqueue(tracer, origin, *packet);
}

static bool is_path(const kbn_packet *packet) {
    for (size_t i = 0; i < packet->node_count; i++)
        if (packet->nodes[i].descendants != packet->node_count - 1 - i)
            return false;
    return packet->node_count < KBN_MAX_TRACE_HOPS;
}

void kbn_mesh_tracer_take(kbn_mesh_tracer *tracer, const kbn_site *neighbour, kbn_cursor in,
                          bool has_broker) {
    kbn_tree_nodes nodes = {0};
    kbn_packet packet;
    const kbn_site *self = tracer->sites->self;
    bool is_sound = kbn_packet_decode(in, KBN_PACKET_TRACER, &nodes, &packet) && is_path(&packet) &&
                    packet.end < KBN_CLASS_COUNT && strcmp(packet.nodes->site, self->name) == 0;
    const kbn_site *origin = is_sound ? kbn_sites_find(tracer->sites, packet.origin) : NULL;
    if (!is_sound)
        kbn_router_report(tracer->context, KBN_ROUTER_MALFORMED, 1, "dropped a damaged packet from %s",
                          neighbour->name);
    /* A site without transit must not have answers sent to others, nor use up their rate. */
    if (origin && origin != self && (origin == neighbour || neighbour->has_transit) &&
        admit(tracer, origin)) {
        kbn_tracer_outcome outcome = judge(tracer, origin, &packet, has_broker);
        if (outcome != KBN_TRACER_PASSED)
            answer(tracer, origin, packet.epoch, (kbn_trace_hop){.outcome = outcome});
    }
    free(nodes.items);
}

/* ---- This site's own traces ---- */

/* It is the class whose messages have waited longest, or else the first that the flows use. */
static kbn_traffic_class choose_class(kbn_mesh_tracer *tracer, const kbn_site *to) {
    kbn_traffic_class chosen = to->classes ? (kbn_traffic_class)__builtin_ctz(to->classes) : KBN_CLASS_NORMAL;
    int64_t longest_ms = 0;
    for (kbn_log_slot slot = {.site = to}; slot.traffic < KBN_CLASS_COUNT; slot.traffic++) {
        int64_t age_ms = kbn_send_windows_age_ms(tracer->use.windows, slot);
        if (age_ms > longest_ms) {
            longest_ms = age_ms;
            chosen = slot.traffic;
        }
    }
    return chosen;
}

/* Appends a hop. Of parallel links it takes one that the site's advert lists as working. */
static void add_unrouted_hop(const kbn_mesh_tracer *tracer, kbn_tree_nodes *path, const char *name) {
    const kbn_site *from = kbn_sites_find(tracer->sites, path->items[path->count - 1].site);
    kbn_tree_node node = {.site = kbn_sites_find(tracer->sites, name)->name};
    KBN_EACH (link, from->advert.links)
        if (strcmp(link->to, name) == 0)
            node.link = link->name;
    KBN_APPEND(*path, node);
}

/* Without a route, the mesh file's shortest path shows where the way is broken. Returns whether there is a
 * route, and leaves only this site in `path` if there is neither. */
static bool find_path(const kbn_mesh_tracer *tracer, const kbn_site *to, kbn_traffic_class traffic,
                      kbn_tree_nodes *path) {
    const kbn_site_route *route =
        kbn_class_avoids_metered(traffic) ? kbn_site_unmetered_route(to) : &to->route;
    /* If every path is metered, the tracer stops at the first such link. */
    if (!route->next_hop)
        route = &to->route;
    KBN_APPEND(*path, (kbn_tree_node){.site = tracer->sites->self->name});
    KBN_AUTO(kbn_strings_free) kbn_strings via = {0};
    if (route->next_hop) {
        KBN_EACH (edge, route->edges)
            KBN_APPEND(*path, (kbn_tree_node){.site = tracer->sites->all.items[(*edge)->to]->name,
                                              .link = (*edge)->name});
    } else if (kbn_mesh_find_path(tracer->context->mesh, tracer->sites->self->config, to->config, &via)) {
        KBN_EACH (name, via)
            add_unrouted_hop(tracer, path, *name);
        add_unrouted_hop(tracer, path, to->name);
    }
    for (size_t i = 0; i < path->count; i++)
        path->items[i].descendants = (uint32_t)(path->count - 1 - i);
    path->items[path->count - 1].target = true;
    return route->next_hop;
}

/* Gives up the oldest trace that is over, if that is needed. Returns false if all are under way. */
static bool make_room(kbn_mesh_tracer *tracer) {
    for (size_t i = tracer->traces.count; i-- && tracer->traces.count == KBN_MAX_TRACES;) {
        if (tracer->traces.items[i]->is_over) {
            free(tracer->traces.items[i]);
            KBN_REMOVE(tracer->traces, i);
        }
    }
    return tracer->traces.count < KBN_MAX_TRACES;
}

/* Returns NULL, or why it cannot. */
static const char *begin(kbn_mesh_tracer *tracer, const char *word, const kbn_site *to,
                         kbn_tree_nodes *path) {
    const kbn_site *self = tracer->sites->self;
    if (tracer->context->mesh->router.watch_only)
        return "this router only watches, and sends no messages";
    /* A site that does not exist gets the same answer, so a request reveals no names. */
    if (!to || to == self || !to->config || !to->gets_from_here)
        return "no flow leads there from this site, in its router's mesh file; see kbnctl flows";
    if (!admit(tracer, self) || !make_room(tracer))
        return "this router has too many traces under way; try again in a few seconds";
    kbn_traffic_class traffic = choose_class(tracer, to);
    bool is_routed = find_path(tracer, to, traffic, path);
    if (path->count < 2)
        return "the mesh file has no path there through sites with transit; see kbnctl check";
    if (path->count > KBN_MAX_TRACE_HOPS)
        return "the path has more than 64 sites";
    own_trace *own = kbn_alloc(1, sizeof *own);
    *own = (own_trace){.id = kbn_random_next(&tracer->context->random),
                       .started_ms = now_ms(tracer),
                       .trace = {.wall_ms = tracer->context->now.wall_ms,
                                 .priority = kbn_class_priority(traffic),
                                 .is_routed = is_routed,
                                 .hops = own->hops,
                                 .hop_count = path->count}};
    (void)snprintf(own->word, sizeof own->word, "%s", word);
    for (size_t i = 0; i < path->count; i++)
        own->hops[i].site = path->items[i].site;
    KBN_INSERT(tracer->traces, 0, own);
    kbn_tracer_outcome outcome = enqueue(tracer, self,
                                         (kbn_packet){.kind = KBN_PACKET_TRACER,
                                                      .origin = self->name,
                                                      .epoch = own->id,
                                                      .end = traffic,
                                                      .nodes = path->items,
                                                      .node_count = path->count});
    if (outcome != KBN_TRACER_PASSED)
        own->hops->outcome = outcome;
    return NULL;
}

void kbn_mesh_tracer_start(kbn_mesh_tracer *tracer, const char *word, const char *to) {
    /* A request is repeated until it is answered. */
    KBN_EACH (own, tracer->traces)
        if (strcmp((*own)->word, word) == 0)
            return;
    kbn_tree_nodes path = {0};
    const char *refusal = begin(tracer, word, kbn_sites_find(tracer->sites, to), &path);
    free(path.items);
    if (refusal)
        tracer->use.hooks->traced(tracer->use.hooks->context, word, NULL, refusal);
}

/* Whether every router up to the one that has kept the tracer has answered. */
static bool is_complete(const own_trace *own) {
    size_t at = 0;
    while (at + 1 < own->trace.hop_count && own->hops[at].outcome == KBN_TRACER_PASSED)
        at++;
    return own->hops[at].outcome != KBN_TRACER_UNHEARD;
}

void kbn_mesh_tracer_step(kbn_mesh_tracer *tracer) {
    for (size_t i = tracer->held.count; i--;) {
        held_tracer *held = &tracer->held.items[i];
        kbn_trace_hop hop = review_held(tracer, held);
        if (hop.outcome == KBN_TRACER_UNHEARD)
            continue;
        answer(tracer, held->origin, held->id, hop);
        free(held->link);
        KBN_REMOVE(tracer->held, i);
    }
    KBN_EACH (entry, tracer->traces) {
        own_trace *own = *entry;
        if (own->is_over)
            continue;
        own->is_over =
            is_complete(own) || kbn_router_is_due(tracer->context, own->started_ms + KBN_TRACE_PATIENCE_MS);
        if (own->is_over)
            tracer->use.hooks->traced(tracer->use.hooks->context, own->word, &own->trace, NULL);
    }
}

void kbn_mesh_tracer_list(const kbn_mesh_tracer *tracer, kbn_whereabouts *all) {
    KBN_EACH (own, tracer->traces)
        if ((*own)->is_over && now_ms(tracer) - (*own)->started_ms < KEEP_MS)
            KBN_APPEND(all->traces, (*own)->trace);
}
