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
    CLOSING_MS = 1000,
    /* A link comes up within this many times what its connection has taken to make. */
    CONNECT_TIMES = 2,
    MAX_CONNECT_MS = 30000,
    STALLS = 2,
    OTHER_VERSION_LASTS_MS = 10000,
};

/* What is known of the links from one neighbour to this site. */
typedef struct {
    KBN_ARRAY(kbn_link_receiver) receivers;
    char *other_version; /* what is wrong with its frames, if they were of another version lately */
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
        kbn_link_sender_reset(&link->sender, 0);
        kbn_buffer_free(&link->held_adverts);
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

/* Returns a bit for each priority whose lane has no room for this site's own data. */
static unsigned full_lanes(const kbn_router_link *link) {
    unsigned full = 0;
    for (kbn_priority priority = 0; priority < KBN_PRIORITY_COUNT; priority++)
        if (link->sender.queue.lanes[kbn_lane_of(priority)].bytes >= OWN_QUEUE_BYTES)
            full |= 1U << priority;
    return full;
}

bool kbn_router_link_has_room(const kbn_router_link *link, kbn_priority priority) {
    return link && link->sender.up && link->sender.queue.lanes[kbn_lane_of(priority)].bytes < OWN_QUEUE_BYTES;
}

static double displaced_bytes_per_ms(const kbn_router_links *links, const kbn_router_link *link) {
    double sum = 0;
    uint64_t hash = kbn_advert_link_hash(link->id);
    KBN_EACH (site, links->sites->all)
        KBN_EACH (load, (*site)->advert.displaced)
            if (load->link == hash && kbn_site_is_reachable(*site))
                sum += load->bytes_per_s / 1000.0;
    return sum;
}

double kbn_router_links_offered_bytes_per_ms(const kbn_router_links *links, const kbn_router_link *link) {
    return kbn_load_bytes_per_ms(&link->sender.load, links->context->now.steady_ms) +
           displaced_bytes_per_ms(links, link);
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
    kbn_link_sender_reset(&link->sender, context->now.steady_ms);
    link->down_since_ms = link->dialled_ms = context->now.steady_ms;
    link->reconnect_ms = link->down_since_ms + KBN_MAX(MIN_RECONNECT_GAP_MS, patience_ms);
}

/* The time that a connection has taken is the only measure of a far link before its first ack. */
void kbn_router_links_connection_changed(kbn_router_links *links, kbn_router_link *link) {
    int64_t now_ms = links->context->now.steady_ms;
    kbn_link_sender_reset(&link->sender, now_ms);
    if (link->transport.ops->url(link->transport.self))
        link->trusted_until_ms = now_ms + CONNECT_TIMES * KBN_MIN(now_ms - link->dialled_ms, MAX_CONNECT_MS);
    link->dialled_ms = now_ms;
}

static kbn_router_link *new_link(kbn_router_links *links, const kbn_mesh_link *config) {
    kbn_random *random = &links->context->random;
    kbn_router_link *link = kbn_alloc(1, sizeof *link);
    link->id = kbn_link_id(&config->key);
    link->to = kbn_sites_find(links->sites, config->key.to);
    link->transport = links->hooks.new_transport(links->hooks.context);
    link->sender.counters = link->counters;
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
        link->sender.metered = config->metered;
        link->sender.compresses = links->context->mesh->router.compression;
        KBN_APPEND(links->all, link);
        configure_transport(links, link);
    }
    close_all(&former);
}

void kbn_router_links_request_standby(kbn_router_links *links, bool requested) {
    links->standby_requested = requested;
}

/* ---- Reviewing their state ---- */

/* A request holds until a frame withdraws it, or until the neighbour has missed several heartbeats. */
static bool is_requested_by_neighbour(kbn_router_links *links, const kbn_router_link *link) {
    int64_t gap_ms = link->config->metered ? KBN_METERED_HEARTBEAT_MS : link->sender.dead_after_ms;
    KBN_EACH (receiver, neighbour_of(links, link->to)->receivers)
        if (receiver->requests_standby && links->context->now.steady_ms - receiver->received_ms < 2 * gap_ms)
            return true;
    return false;
}

static void review_standby(kbn_router_links *links, kbn_router_link *link) {
    int64_t now_ms = links->context->now.steady_ms;
    bool cut_off = now_ms - links->connected_ms >= CUT_OFF_MS;
    bool requests = link->config->standby && (links->standby_requested || cut_off);
    if (requests != link->sender.requests_standby) {
        link->must_send = true;
        link->close_ms = now_ms + CLOSING_MS;
    }
    link->sender.requests_standby = requests;
    bool enabled = !link->config->standby || requests || is_requested_by_neighbour(links, link) ||
                   !kbn_router_is_due(links->context, link->close_ms);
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
        kbn_link_quality_reset(&link->quality, &link->sender);
        kbn_hold_came_up(&link->hold, now_ms);
        link->hold.until_ms = KBN_MIN(link->hold.until_ms, now_ms + MAX_HOLD_DOWN_MS);
    } else {
        link->down_since_ms = now_ms;
        int64_t period_ms =
            KBN_MAX(link->sender.dead_after_ms, 2 * kbn_round_trip_timeout_ms(&link->sender.trip));
        link->reconnect_ms = now_ms + RECONNECT_AFTER_PERIODS * period_ms;
        /* Only silence counts as a flap. A change of connection does not. */
        if (link->sender.fell_silent)
            kbn_hold_went_down(&link->hold, now_ms);
    }
    links->hooks.link_changed(links->hooks.context, &link->config->key, link->up);
}

static void reconnect_if_due(kbn_router_context *context, kbn_router_link *link) {
    if (!kbn_router_is_due(context, KBN_MAX(link->reconnect_ms, link->trusted_until_ms)))
        return;
    /* The gaps grow, since it is mostly the far router that is away, and not the connection. */
    int64_t down_ms = context->now.steady_ms - link->down_since_ms;
    link->reconnect_ms =
        context->now.steady_ms + KBN_MIN(KBN_MAX(down_ms, MIN_RECONNECT_GAP_MS), MAX_RECONNECT_GAP_MS);
    link->transport.ops->reconnect(link->transport.self, "the router there does not answer");
}

static bool is_only_way(const kbn_router_links *links, const kbn_router_link *link) {
    return links->sites->self->advert.links.count < 2 || link->to->advert.links.count < 2;
}

/* For a link that is up. Returns whether its advertised state has changed. */
static bool update_advertised_state(kbn_router_links *links, kbn_router_link *link) {
    kbn_link_facts facts = {.sender = &link->sender,
                            .is_only_way = is_only_way(links, link),
                            .now_ms = links->context->now.steady_ms};
    bool was_full = link->quality.full_bytes_per_ms > 0;
    if (was_full)
        facts.displaced_bytes_per_ms = displaced_bytes_per_ms(links, link);
    bool has_news = kbn_link_quality_review(&link->quality, facts);
    if (was_full != (link->quality.full_bytes_per_ms > 0))
        links->hooks.link_filled(links->hooks.context, &link->config->key,
                                 kbn_kbps(link->quality.full_bytes_per_ms));
    if (link->quality.late_ms)
        kbn_router_wake_at(links->context, link->quality.late_until_ms);
    bool held_down = !kbn_router_is_due(links->context, link->hold.until_ms);
    bool new_generation = link->generation != link->sender.generation;
    has_news |= new_generation || held_down != link->held_down;
    link->generation = link->sender.generation;
    link->held_down = held_down;
    link->needs_adverts |= new_generation;
    return has_news;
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
            changed |= update_advertised_state(links, link);
        } else if (link->enabled) {
            reconnect_if_due(links->context, link);
        }
    }
    return changed;
}

/* ---- Frames ---- */

/* An ack takes the link of its own name if that works. Otherwise it takes the others, and a metered one last.
 */
static bool carries_ack(const kbn_router_links *links, const kbn_router_link *link,
                        const kbn_link_receiver *receiver) {
    if (kbn_text_equal(link->sender.link, receiver->link))
        return true;
    KBN_EACH (entry, links->all) {
        const kbn_router_link *other = *entry;
        bool is_better = kbn_text_equal(other->sender.link, receiver->link) ||
                         (link->config->metered && !other->config->metered);
        if (other->to == link->to && other->sender.up && is_better)
            return false;
    }
    return true;
}

/* Each of several parallel links has the acks of all that come from that neighbour in its frames. Returns a
 * bit for each receiver whose ack has gone. */
static unsigned send_on(kbn_router_links *links, kbn_router_link *link) {
    kbn_router_context *context = links->context;
    neighbour_state *neighbour = neighbour_of(links, link->to);
    kbn_link_acks acks;
    acks.count = 0;
    unsigned carried = 0;
    KBN_EACH (receiver, neighbour->receivers) {
        kbn_link_receiver_add_ack(receiver, context->now.steady_ms, &acks);
        if (!carries_ack(links, link, receiver))
            continue;
        carried |= 1U << (receiver - neighbour->receivers.items) % KBN_MAX_PARALLEL_LINKS;
        link->must_send |= receiver->is_asked && kbn_router_is_due(context, receiver->ack_ms);
    }
    kbn_link_sender *sender = &link->sender;
    unsigned full_before = full_lanes(link);
    uint64_t number_before = sender->number;
    int64_t overdue_before_ms = sender->overdue_ms;
    kbn_router_wake_at(context, kbn_link_sender_step(sender, &acks, link->must_send, context->now.steady_ms,
                                                     link->transport));
    link->must_send = false;
    if (link->up != sender->up || full_before & ~full_lanes(link) || sender->overdue_ms > overdue_before_ms)
        kbn_router_wake_now(context);
    return sender->number > number_before ? carried : 0;
}

void kbn_router_links_send(kbn_router_links *links, bool messages_wait) {
    unsigned acked = 0;
    for (size_t i = 0; i < links->all.count; i++) {
        kbn_router_link *link = links->all.items[i];
        link->sender.is_needed = messages_wait;
        if (link->enabled)
            acked |= send_on(links, link);
        if (i + 1 < links->all.count && links->all.items[i + 1]->to == link->to)
            continue;
        neighbour_state *neighbour = neighbour_of(links, link->to);
        for (size_t k = 0; k < neighbour->receivers.count; k++)
            if (acked >> k % KBN_MAX_PARALLEL_LINKS & 1U)
                kbn_link_receiver_note_acked(&neighbour->receivers.items[k]);
        acked = 0;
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
    KBN_EACH (link, links->all)
        if ((*link)->to == from)
            kbn_link_sender_take_acks(&(*link)->sender, &frame, now_ms);
    packet_source source = {.handler = handler, .context = context, .neighbour = from};
    if (!kbn_link_receiver_take(receiver_for(neighbour_of(links, from), frame.link), &frame, now_ms,
                                (kbn_packet_sink){.take = pass_packet, .context = &source}))
        kbn_router_report(links->context, KBN_ROUTER_MALFORMED, 1,
                          "cannot read a frame from %s: its compressed bytes are damaged, or expand too far",
                          from->name);
}
