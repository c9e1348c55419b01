#include "links.h"

#include <string.h>

#include "kbn/base/text.h"

enum {
    /* A site adds its own data to a link's queue only below this, which leaves the rest for transit. */
    OWN_QUEUE_BYTES = 256 << 10,
    /* A link that has been down for this many times dead_after tries another connection. */
    RECONNECT_AFTER_PERIODS = 2,
    MIN_RECONNECT_GAP_MS = 5000,
    MAX_RECONNECT_GAP_MS = 300000,
    CUT_OFF_MS = 5000, /* A site that has had no working link for this long opens its standby links. */
    MAX_HOLD_DOWN_MS = 30000,
    MIN_RTT_CHANGE_MS = 10,
    STALLS = 2,
    OTHER_VERSION_LASTS_MS = 10000,
};

/* What is known of the links from one neighbour to this site. */
typedef struct {
    KBN_ARRAY(kbn_link_receiver) receivers;
    int64_t standby_until_ms; /* Until then, the neighbour wants the standby links that lead to it open. */
    char *other_version;      /* what is wrong with its frames, if they were of another version lately */
    int64_t other_version_ms;
} neighbour_state;

struct kbn_router_links {
    kbn_router_context *context;
    kbn_sites *sites;
    kbn_core_hooks hooks;
    kbn_router_link_list all;
    kbn_per_site neighbours;
    bool standby_requested;
    int64_t connected_ms; /* when a link that is no standby was last up */
};

static neighbour_state *neighbour_of(kbn_router_links *links, const kbn_site *site) {
    return kbn_per_site_get(&links->neighbours, site, sizeof(neighbour_state));
}

kbn_router_links *kbn_router_links_new(kbn_router_context *context, kbn_sites *sites, kbn_core_hooks hooks) {
    kbn_router_links *links = kbn_alloc(1, sizeof *links);
    *links = (kbn_router_links){
        .context = context, .sites = sites, .hooks = hooks, .connected_ms = context->now.steady_ms};
    return links;
}

static void close_all(kbn_router_link_list *list) {
    KBN_EACH (entry, *list) {
        kbn_router_link *link = *entry;
        link->transport.ops->close(link->transport.self);
        kbn_link_sender_reset(&link->sender);
        free(link);
    }
    free(list->items);
}

static void release_neighbour(void *entry) {
    neighbour_state *neighbour = entry;
    KBN_EACH (receiver, neighbour->receivers)
        kbn_link_receiver_free(receiver);
    free(neighbour->receivers.items);
    free(neighbour->other_version);
}

void kbn_router_links_free(kbn_router_links *links) {
    close_all(&links->all);
    kbn_per_site_free(&links->neighbours, release_neighbour);
    free(links);
}

const kbn_router_link_list *kbn_router_links_all(const kbn_router_links *links) {
    return &links->all;
}

kbn_router_link *kbn_router_links_find(const kbn_router_links *links, const char *to, const char *name) {
    KBN_EACH (link, links->all)
        if (strcmp((*link)->to->name, to) == 0 && kbn_text_equal((*link)->sender.link, name))
            return *link;
    return NULL;
}

static bool is_queue_full(const kbn_router_link *link) {
    return link->sender.lanes[KBN_LANE_DATA].bytes >= OWN_QUEUE_BYTES;
}

bool kbn_router_link_has_room(const kbn_router_link *link) {
    return link && link->sender.up && !is_queue_full(link);
}

bool kbn_router_links_explain(kbn_router_links *links, const kbn_router_link *link, kbn_buffer *out) {
    const neighbour_state *neighbour = neighbour_of(links, link->to);
    const kbn_error *failure = link->transport.ops->failure(link->transport.self);
    const char *cause = NULL;
    if (neighbour->other_version &&
        links->context->now.steady_ms - neighbour->other_version_ms < OTHER_VERSION_LASTS_MS)
        cause = neighbour->other_version;
    else if (!link->up && failure && link->sender.stalls < STALLS)
        cause = failure->text;
    else if (link->sender.stalls >= STALLS)
        cause = "it carries heartbeats but stalls on data, as when a path drops large packets; check its MTU";
    else if (!link->up && link->enabled)
        cause = "the router there does not answer; check that it runs, and that both may use kbn/in/";
    if (cause)
        kbn_buffer_printf(out, "the link %s is %s: %s", kbn_link_describe(&link->config->key).text,
                          link->up ? "unsteady" : "down", cause);
    return cause;
}

/* ---- Configuration ---- */

/* Starts the link afresh, and gives its first connection time to work before another is tried. */
static void restart(const kbn_router_context *context, kbn_router_link *link) {
    int64_t patience_ms = RECONNECT_AFTER_PERIODS * context->mesh->router.dead_after_ms;
    kbn_link_sender_reset(&link->sender);
    link->down_since_ms = context->now.steady_ms;
    link->reconnect_ms = link->down_since_ms + KBN_MAX(MIN_RECONNECT_GAP_MS, patience_ms);
}

static kbn_router_link *new_link(kbn_router_links *links, const kbn_mesh_link *config) {
    kbn_random *random = &links->context->random;
    kbn_router_link *link = kbn_alloc(1, sizeof *link);
    link->id = kbn_link_id(&config->key);
    link->to = kbn_sites_find(links->sites, config->key.to);
    link->transport = links->hooks.new_transport(links->hooks.context);
    link->sender.session = 1 + kbn_random_below(random, UINT32_MAX);
    link->sender.generation = link->generation = kbn_random_below(random, UINT32_MAX);
    restart(links->context, link);
    return link;
}

/* Takes the link with this id out of the list. Returns NULL if it is not there. */
static kbn_router_link *take_out(kbn_router_link_list *list, kbn_uuid id) {
    for (size_t i = 0; i < list->count; i++) {
        kbn_router_link *link = list->items[i];
        if (kbn_uuid_equal(link->id, id)) {
            KBN_REMOVE(*list, i);
            return link;
        }
    }
    return NULL;
}

static void configure_transport(const kbn_router_links *links, kbn_router_link *link) {
    kbn_link_transport transport = link->transport;
    transport.ops->configure(transport.self, links->context->mesh, link->config, link->enabled);
    size_t max_in_flight = transport.ops->max_in_flight(transport.self);
    link->sender.max_in_flight = KBN_MIN(max_in_flight, KBN_MAX_FRAMES_IN_FLIGHT);
}

void kbn_router_links_configure(kbn_router_links *links) {
    kbn_router_link_list former = links->all;
    links->all = (kbn_router_link_list){0};
    KBN_EACH (config, links->sites->self->config->links) {
        kbn_router_link *link = take_out(&former, kbn_link_id(&config->key));
        if (!link)
            link = new_link(links, config);
        link->config = config;
        link->enabled |= !config->standby;
        link->sender.link = config->key.name;
        link->sender.dead_after_ms = links->context->mesh->router.dead_after_ms;
        KBN_APPEND(links->all, link);
        configure_transport(links, link);
    }
    close_all(&former);
}

void kbn_router_links_request_standby(kbn_router_links *links, bool requested) {
    links->standby_requested = requested;
}

/* ---- Reviewing their state ---- */

static void review_standby(kbn_router_links *links, kbn_router_link *link) {
    int64_t now_ms = links->context->now.steady_ms;
    bool cut_off = now_ms - links->connected_ms >= CUT_OFF_MS;
    link->sender.requests_standby = link->config->standby && (links->standby_requested || cut_off);
    bool enabled = !link->config->standby || link->sender.requests_standby ||
                   now_ms < neighbour_of(links, link->to)->standby_until_ms;
    if (enabled == link->enabled)
        return;
    link->enabled = enabled;
    restart(links->context, link);
    configure_transport(links, link);
}

static void note_up_or_down(kbn_router_links *links, kbn_router_link *link) {
    int64_t now_ms = links->context->now.steady_ms;
    link->up = link->sender.up;
    if (link->up) {
        kbn_hold_came_up(&link->hold, now_ms);
        link->hold.until_ms = KBN_MIN(link->hold.until_ms, now_ms + MAX_HOLD_DOWN_MS);
    } else {
        link->down_since_ms = now_ms;
        link->reconnect_ms = now_ms + RECONNECT_AFTER_PERIODS * link->sender.dead_after_ms;
        /* Only silence counts as a flap. A change of connection does not. */
        if (now_ms - link->sender.acked_ms >= link->sender.dead_after_ms)
            kbn_hold_went_down(&link->hold, now_ms);
    }
    links->hooks.link_changed(links->hooks.context, &link->config->key, link->up);
}

static void reconnect_if_due(kbn_router_context *context, kbn_router_link *link) {
    if (!kbn_router_is_due(context, link->reconnect_ms))
        return;
    /* The gaps grow, since it is mostly the far router that is away, and not the connection. */
    int64_t down_ms = context->now.steady_ms - link->down_since_ms;
    link->reconnect_ms =
        context->now.steady_ms + KBN_MIN(KBN_MAX(down_ms, MIN_RECONNECT_GAP_MS), MAX_RECONNECT_GAP_MS);
    link->transport.ops->reconnect(link->transport.self, "the router there does not answer");
}

/* A change of less than a quarter is not worth an advert. */
static bool has_rtt_changed(const kbn_router_link *link) {
    int64_t change_ms = llabs(link->sender.rtt_ms - link->rtt_ms);
    return change_ms >= MIN_RTT_CHANGE_MS && 4 * change_ms >= KBN_MAX(link->sender.rtt_ms, link->rtt_ms);
}

/* For a link that is up. Returns whether its advertised state has changed. */
static bool update_advertised_state(kbn_router_context *context, kbn_router_link *link) {
    bool held_down = !kbn_router_is_due(context, link->hold.until_ms);
    bool new_generation = link->generation != link->sender.generation;
    if (!new_generation && held_down == link->held_down && !has_rtt_changed(link))
        return false;
    link->generation = link->sender.generation;
    link->held_down = held_down;
    link->rtt_ms = link->sender.rtt_ms;
    link->needs_adverts |= new_generation;
    return true;
}

bool kbn_router_links_review(kbn_router_links *links) {
    bool changed = false;
    KBN_EACH (entry, links->all) {
        kbn_router_link *link = *entry;
        review_standby(links, link);
        if (link->up != link->sender.up) {
            note_up_or_down(links, link);
            changed = true;
        }
        if (link->up) {
            if (!link->config->standby)
                links->connected_ms = links->context->now.steady_ms;
            changed |= update_advertised_state(links->context, link);
        } else if (link->enabled) {
            reconnect_if_due(links->context, link);
        }
    }
    return changed;
}

/* ---- Frames ---- */

void kbn_router_links_send(kbn_router_links *links) {
    kbn_router_context *context = links->context;
    int64_t now_ms = context->now.steady_ms;
    const kbn_site *neighbour = NULL;
    kbn_link_acks acks;
    bool ack_now = false;
    KBN_EACH (entry, links->all) {
        kbn_router_link *link = *entry;
        /* Each of several parallel links carries the acks of all that come from that neighbour. */
        if (link->to != neighbour) {
            neighbour = link->to;
            acks.count = 0;
            ack_now = false;
            neighbour_state *state = neighbour_of(links, neighbour);
            KBN_EACH (receiver, state->receivers)
                ack_now |= kbn_link_receiver_add_ack(receiver, now_ms, &acks);
        }
        if (!link->enabled)
            continue;
        bool was_full = is_queue_full(link);
        kbn_router_wake_at(context,
                           kbn_link_sender_step(&link->sender, &acks, ack_now, now_ms, link->transport));
        if (link->up != link->sender.up || (was_full && !is_queue_full(link)))
            kbn_router_wake_now(context);
    }
}

static bool check_link_to_here(const kbn_router_links *links, const kbn_site *from, const char *name,
                               kbn_error *err) {
    if (from && from->config)
        KBN_EACH (link, from->config->links)
            if (strcmp(link->key.to, links->sites->self->name) == 0 && kbn_text_equal(link->key.name, name))
                return true;
    return kbn_fail(err, "this site's mesh file has no such link");
}

static kbn_link_receiver *receiver_for(neighbour_state *neighbour, const char *name) {
    KBN_EACH (receiver, neighbour->receivers)
        if (kbn_text_equal(receiver->link, name))
            return receiver;
    size_t added = KBN_APPEND(neighbour->receivers, (kbn_link_receiver){.link = kbn_strdup(name)});
    return &neighbour->receivers.items[added];
}

typedef struct {
    kbn_packet_handler *handler;
    void *context;
    const kbn_site *neighbour;
} packet_source;

static void pass_packet(void *context, kbn_cursor packet) {
    const packet_source *source = context;
    source->handler(source->context, source->neighbour, packet);
}

void kbn_router_links_receive(kbn_router_links *links, const char *neighbour, kbn_cursor bytes,
                              kbn_packet_handler *handler, void *context) {
    /* `kbnctl doctor` tries a broker's ACL with empty messages. */
    if (!kbn_cursor_more(&bytes))
        return;
    int64_t now_ms = links->context->now.steady_ms;
    const kbn_site *from = kbn_sites_find(links->sites, neighbour);
    kbn_link_frame frame;
    kbn_error err;
    if (!kbn_link_frame_decode(bytes, &frame, &err) || !check_link_to_here(links, from, frame.link, &err)) {
        if (from && err.fault == KBN_FAULT_UNAVAILABLE) {
            kbn_string_set(&neighbour_of(links, from)->other_version, err.text);
            neighbour_of(links, from)->other_version_ms = now_ms;
        }
        kbn_router_report(links->context, KBN_ROUTER_MALFORMED, 1, "cannot read a frame from %.128s: %s",
                          neighbour, err.text);
        return;
    }
    neighbour_state *state = neighbour_of(links, from);
    if (frame.requests_standby)
        state->standby_until_ms = now_ms + 2 * links->context->mesh->router.dead_after_ms;
    KBN_EACH (link, links->all)
        if ((*link)->to == from)
            kbn_link_sender_take_acks(&(*link)->sender, &frame, now_ms);
    packet_source source = {.handler = handler, .context = context, .neighbour = from};
    kbn_link_receiver_take(receiver_for(state, frame.link), &frame, now_ms,
                           (kbn_packet_sink){.take = pass_packet, .context = &source});
}
