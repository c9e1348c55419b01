#include "send_windows.h"

#include "send_window.h"

enum {
    STEP_BYTES = 2 << 20
}; /* A step reads no more of the log, so that a long backlog delays no heartbeat. */

/* What the windows to one site have in common. */
typedef struct {
    kbn_send_window *by_class[KBN_CLASS_COUNT]; /* Each is made when it is first needed. */
    uint64_t repaired, losses, refusals;
    kbn_membership membership;
    int64_t promised_from_ms;
    /* Messages that are enqueued while the site answers are live. */
    int64_t answered_ms;
    uint32_t live_counts[KBN_PRIORITY_COUNT];
    bool dirty; /* The journal's copy is out of date. */
} site_windows;

struct kbn_send_windows {
    kbn_send_windows_options use;
    kbn_per_site by_site;
    KBN_ARRAY(kbn_send_window *) all;
    kbn_priority_turns turns;
    uint64_t recovered_end; /* the furthest that any window had come before the start */
};

static site_windows *windows_to(kbn_send_windows *windows, const kbn_site *site) {
    site_windows *to = kbn_per_site_get(&windows->by_site, site, sizeof *to);
    if (site == windows->use.sites->self)
        to->membership = KBN_MEMBER_JOINED;
    return to;
}

static kbn_send_window *window_of(kbn_send_windows *windows, const kbn_site *site,
                                  kbn_traffic_class traffic) {
    kbn_send_window **window = &windows_to(windows, site)->by_class[traffic];
    if (!*window) {
        *window = kbn_send_window_new(site, traffic);
        KBN_APPEND(windows->all, *window);
    }
    return *window;
}

static int64_t now_ms(const kbn_send_windows *windows) {
    return windows->use.context->now.steady_ms;
}

kbn_send_windows *kbn_send_windows_new(kbn_send_windows_options options) {
    kbn_send_windows *windows = kbn_alloc(1, sizeof *windows);
    windows->use = options;
    return windows;
}

void kbn_send_windows_configure(kbn_send_windows *windows) {
    KBN_EACH (site, windows->use.sites->all)
        for (kbn_traffic_class traffic = 0; traffic < KBN_CLASS_COUNT; traffic++)
            if (traffic == KBN_CLASS_NORMAL || (*site)->classes >> traffic & 1U)
                window_of(windows, *site, traffic);
}

void kbn_send_windows_free(kbn_send_windows *windows) {
    KBN_EACH (window, windows->all)
        kbn_send_window_free(*window);
    free(windows->all.items);
    kbn_per_site_free(&windows->by_site, NULL);
    free(windows);
}

/* ---- The backlog ---- */

void kbn_send_windows_enqueue(kbn_send_windows *windows, kbn_log_slot slot, const kbn_log_record *record,
                              kbn_log_amount amount) {
    kbn_send_window *window = window_of(windows, slot.site, slot.traffic);
    kbn_send_window_enqueue(window, record, amount, now_ms(windows));
    site_windows *to = windows_to(windows, slot.site);
    if (to->answered_ms && kbn_send_window_is_live(window, now_ms(windows) - to->answered_ms))
        to->live_counts[kbn_class_priority(slot.traffic)] += (uint32_t)amount.messages;
}

void kbn_send_windows_note_loss(kbn_send_windows *windows, const kbn_site *site) {
    site_windows *to = windows_to(windows, site);
    to->repaired = 0;
    to->losses++;
    to->dirty = true;
}

void kbn_send_windows_drop(kbn_send_windows *windows, kbn_log_slot slot, uint64_t end,
                           kbn_log_amount amount) {
    kbn_send_window *window = window_of(windows, slot.site, slot.traffic);
    kbn_send_window_advance(window, end);
    kbn_send_window_dequeue(window, amount);
    kbn_send_windows_note_loss(windows, slot.site);
}

kbn_send_queue kbn_send_windows_queue(kbn_send_windows *windows, kbn_log_slot slot) {
    const kbn_send_window *window = windows_to(windows, slot.site)->by_class[slot.traffic];
    if (!window)
        return (kbn_send_queue){0};
    return (kbn_send_queue){
        .messages = window->queued, .bytes = window->queued_bytes, .acked = window->acked};
}

int64_t kbn_send_windows_age_ms(kbn_send_windows *windows, kbn_log_slot slot) {
    kbn_send_window *window = windows_to(windows, slot.site)->by_class[slot.traffic];
    if (!window || !window->queued)
        return 0;
    int64_t taken_ms = kbn_send_window_oldest_ms(window, windows->use.log);
    return KBN_MAX(kbn_router_age_clock_ms(windows->use.context) - taken_ms, 0);
}

uint64_t kbn_send_windows_first_needed(const kbn_send_windows *windows) {
    uint64_t first = UINT64_MAX;
    KBN_EACH (window, windows->all)
        if ((*window)->queued)
            first = KBN_MIN(first, (*window)->acked);
    return first;
}

static const kbn_site *obstacle_on(const kbn_send_windows *windows, const kbn_send_window *window,
                                   const kbn_site_route *route) {
    return kbn_class_is_new(window->traffic) ? kbn_new_flows_find_obstacle(windows->use.new_flows, route)
                                             : NULL;
}

kbn_send_progress kbn_send_windows_progress(kbn_send_windows *windows, const kbn_site *site) {
    const site_windows *to = windows_to(windows, site);
    kbn_send_progress progress = {.repaired = to->repaired,
                                  .losses = to->losses,
                                  .refusals = to->refusals,
                                  .membership = to->membership,
                                  .promised_from_ms = to->promised_from_ms};
    for (kbn_traffic_class traffic = 0; traffic < KBN_CLASS_COUNT; traffic++) {
        const kbn_send_window *window = to->by_class[traffic];
        if (!window || !window->queued)
            continue;
        progress.queued += window->queued;
        const kbn_site *obstacle = obstacle_on(windows, window, kbn_send_window_route(window));
        if (obstacle) {
            progress.obstacle = obstacle;
            progress.obstacle_ms = window->progress_ms;
        }
        if (obstacle || (kbn_site_is_reachable(site) && !kbn_send_window_has_route(window))) {
            progress.held += window->queued;
            continue;
        }
        progress.heard_ms = KBN_MAX(progress.heard_ms, window->heard_ms);
        progress.progress_ms = KBN_MAX(progress.progress_ms, window->progress_ms);
    }
    return progress;
}

bool kbn_send_windows_any_cut_off(const kbn_send_windows *windows) {
    KBN_EACH (window, windows->all)
        if ((*window)->queued && !kbn_site_is_reachable((*window)->site))
            return true;
    return false;
}

int64_t kbn_send_windows_least_queued(const kbn_send_windows *windows) {
    int64_t least = 0;
    KBN_EACH (entry, windows->all) {
        const kbn_send_window *window = *entry;
        if (window->queued && kbn_send_window_has_route(window) && (!least || window->queued < least))
            least = window->queued;
    }
    return least;
}

void kbn_send_windows_set_joined(kbn_send_windows *windows, const kbn_site *site) {
    site_windows *to = windows_to(windows, site);
    to->membership = KBN_MEMBER_JOINED;
    to->dirty = true;
}

void kbn_send_windows_set_repaired(kbn_send_windows *windows, const kbn_site *site, uint64_t tag) {
    site_windows *to = windows_to(windows, site);
    to->repaired = tag;
    to->dirty = true;
}

/* ---- Acks ---- */

void kbn_send_windows_rewind(kbn_send_windows *windows, const kbn_site *site) {
    const site_windows *to = windows_to(windows, site);
    for (kbn_traffic_class traffic = 0; traffic < KBN_CLASS_COUNT; traffic++)
        if (to->by_class[traffic])
            kbn_send_window_rewind(to->by_class[traffic], now_ms(windows));
}

/* The site is in the epoch of an earlier run, or in none. It is told how much of what it has is still good.
 */
static void take_former_epoch(kbn_send_windows *windows, kbn_send_window *window, const kbn_packet *ack) {
    kbn_log_identity *identity = windows->use.identity;
    if (window->epoch_state == KBN_EPOCH_FORMER && window->former_epoch == ack->epoch)
        return;
    /* A run that this folder does not know came after the copy that it was restored from. */
    if (!kbn_log_identity_shared_end(identity, ack->epoch, &window->shared_end) &&
        !kbn_log_identity_shared_end(identity, window->known_epoch, &window->shared_end))
        window->shared_end = KBN_MIN(window->acked, identity->runs.items[identity->runs.count - 1].start);
    if (ack->received > window->shared_end && identity->runs.count > 1 &&
        window->epoch_state == KBN_EPOCH_UNKNOWN) {
        kbn_router_report(
            windows->use.context, KBN_ROUTER_DAMAGED, 1,
            "another site has had more messages than the log knows of, so the router's folder is an older "
            "copy; "
            "what was waiting in the newer one is lost, and retained values are being repaired");
        kbn_log_identity_renew_state(identity);
        kbn_send_windows_note_loss(windows, window->site);
    }
    window->epoch_state = KBN_EPOCH_FORMER;
    window->former_epoch = ack->epoch;
    window->delivered = KBN_MIN(ack->end, window->shared_end);
    window->received = window->delivered;
    kbn_send_window_count_parts(window);
    kbn_send_window_rewind(window, now_ms(windows));
}

static bool is_served(kbn_send_windows *windows, const kbn_site *site) {
    return site->gets_from_here || kbn_send_windows_progress(windows, site).queued;
}

void kbn_send_windows_take_ack(kbn_send_windows *windows, const kbn_site *site, const kbn_packet *ack) {
    kbn_send_window *window = window_of(windows, site, ack->traffic);
    site_windows *to = windows_to(windows, site);
    window->heard_ms = to->answered_ms = now_ms(windows);
    to->refusals = ack->refusals;
    if (ack->has_promise && to->membership == KBN_MEMBER_UNKNOWN && is_served(windows, site)) {
        to->membership = KBN_MEMBER_JOINING;
        to->promised_from_ms = kbn_router_age_clock_ms(windows->use.context) - (int64_t)ack->promise_ms;
    }
    if (ack->epoch != kbn_log_identity_epoch(windows->use.identity))
        take_former_epoch(windows, window, ack);
    else if (ack->end <= ack->received && ack->received <= kbn_message_log_end(windows->use.log))
        kbn_send_window_take_ack(window, ack, now_ms(windows));
}

/* ---- Sending ---- */

/* While a site on the route has other flows, a new flow's batches go one at a time. That site thus learns of
 * them, and the first that it defers holds the others here. They go before the messages that follow them. */
static bool waits_for_new_flow(kbn_send_windows *windows, const kbn_send_window *window) {
    if (kbn_class_is_new(window->traffic))
        return window->previous_end > KBN_MAX(window->acked, window->received) &&
               obstacle_on(windows, window, kbn_send_window_route(window));
    const kbn_send_window *earlier =
        windows_to(windows, window->site)->by_class[window->traffic + KBN_CLASS_NEW];
    if (!earlier || !earlier->queued)
        return false;
    /* Those of a later change may wait for long, and come after the agreement. */
    uint64_t first_needed = earlier->in_flight.count ? earlier->in_flight.items->position : earlier->cursor;
    return first_needed < kbn_new_flows_agreed_end(windows->use.new_flows, window->site);
}

static bool can_send(kbn_send_windows *windows, const kbn_send_window *window) {
    const kbn_site *site = window->site;
    if (!kbn_send_window_has_unsent(window, kbn_message_log_synced_end(windows->use.log)) ||
        windows_to(windows, site)->membership != KBN_MEMBER_JOINED || waits_for_new_flow(windows, window))
        return false;
    kbn_priority priority = kbn_class_priority(window->traffic);
    bool has_room = site == windows->use.sites->self
                        ? kbn_arrivals_has_room(windows->use.arrivals, site, priority, 0)
                        : kbn_router_link_has_room(kbn_send_window_route(window)->first_link, priority);
    return has_room && kbn_send_window_has_room(window, now_ms(windows));
}

static kbn_tree_node *add_target(kbn_send_windows *windows, kbn_delivery_tree *tree,
                                 const kbn_send_window *window, const kbn_site_route *route, uint32_t slot) {
    kbn_tree_node *node = kbn_delivery_tree_add_route(tree, windows->use.sites, route);
    node->slot = slot;
    node->previous_end = window->previous_end;
    node->acked = window->acked;
    node->round = window->round;
    node->live_count = windows_to(windows, window->site)->live_counts[kbn_class_priority(window->traffic)];
    node->changes_epoch = window->epoch_state == KBN_EPOCH_FORMER;
    node->former_epoch = window->former_epoch;
    node->shared_end = window->shared_end;
    return node;
}

static kbn_packet packet_of(const kbn_send_windows *windows, const kbn_log_record *record,
                            kbn_traffic_class traffic) {
    int64_t age_ms = kbn_router_age_clock_ms(windows->use.context) - record->taken_ms;
    return (kbn_packet){.kind = KBN_PACKET_DATA,
                        .traffic = traffic,
                        .epoch = kbn_log_identity_epoch(windows->use.identity),
                        .end = record->end,
                        .age_ms = (uint64_t)KBN_MAX(age_ms, 0),
                        .body = record->batch};
}

/* Moves on the cursors of the priority's windows that can send, and that have no record before `end` left. */
static void skip_to(kbn_send_windows *windows, kbn_priority priority, uint64_t end) {
    KBN_EACH (entry, windows->all) {
        kbn_send_window *window = *entry;
        if (kbn_class_priority(window->traffic) == priority && window->cursor < end &&
            can_send(windows, window))
            window->cursor = end;
    }
}

static kbn_send_window *window_at(kbn_send_windows *windows, const kbn_delivery_tree *tree, size_t node,
                                  kbn_traffic_class traffic) {
    return window_of(windows, windows->use.sites->all.items[tree->edges.items[node]->to], traffic);
}

/* Lets the extension replace the tree of a new batch. Returns whether it has. */
static bool use_other_tree(kbn_send_windows *windows, kbn_delivery_tree *tree, kbn_cursor batch) {
    const kbn_core_extension *extension = windows->use.extension;
    bool keep_routes = false;
    for (size_t node = 1; node < tree->nodes.count; node++)
        if (tree->nodes.items[node].target)
            keep_routes |=
                now_ms(windows) < window_at(windows, tree, node, KBN_CLASS_NORMAL)->keep_route_until_ms;
    return extension->choose_tree && extension->choose_tree(extension->context, tree, batch, keep_routes);
}

/* While one of its batches is off the route, a target must expect them in any order. A loss then shows only
 * at the next poll. */
static void allow_reordering(kbn_send_windows *windows, kbn_delivery_tree *tree, bool is_off_route,
                             uint64_t end) {
    for (size_t node = 1; node < tree->nodes.count; node++) {
        if (!tree->nodes.items[node].target)
            continue;
        kbn_send_window *window = window_at(windows, tree, node, KBN_CLASS_NORMAL);
        if (is_off_route)
            window->off_route_end = end;
        tree->nodes.items[node].may_reorder = window->off_route_end > window->acked;
    }
}

/* Sends one packet to all sites that have the record in this class, and whose turn it is. */
static void send_record(kbn_send_windows *windows, const kbn_log_record *record, kbn_traffic_class traffic) {
    KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree tree = {0};
    size_t new_bytes = 0;
    for (uint32_t slot = 0; slot < record->slots.count; slot++) {
        const kbn_site *site = record->slots.items[slot].site;
        if (!site || record->slots.items[slot].traffic != traffic)
            continue;
        kbn_send_window *window = window_of(windows, site, traffic);
        if (window->cursor > record->position || !can_send(windows, window))
            continue;
        window->cursor = record->end;
        if (record->end <= window->delivered) {
            /* The site got this one before a restart. */
            kbn_send_window_dequeue(window, (kbn_log_amount){.messages = kbn_batch_count(record->batch, slot),
                                                             .bytes = kbn_batch_bytes(record->batch, slot)});
            kbn_send_window_advance(window, record->end);
            continue;
        }
        if (record->end > window->received)
            add_target(windows, &tree, window, kbn_send_window_route(window), slot);
        size_t bytes = kbn_send_window_note_sent(window, record, slot, now_ms(windows));
        if (bytes)
            kbn_displacement_note_sent_to(windows->use.displacement, site, bytes);
        new_bytes = KBN_MIN(new_bytes + bytes, kbn_cursor_left(record->batch));
    }
    if (new_bytes)
        kbn_displacement_note_sent(windows->use.displacement, new_bytes);
    if (traffic == KBN_CLASS_NORMAL)
        allow_reordering(windows, &tree, new_bytes && use_other_tree(windows, &tree, record->batch),
                         record->end);
    if (tree.nodes.count)
        kbn_forwarder_send(windows->use.forwarder, &tree, packet_of(windows, record, traffic), !new_bytes);
}

/* Sets, for each priority, the lowest cursor of a window that can send. Returns a bit for each that has one.
 * The site that lags goes first, so that it catches up and then shares its packets with the others. */
static unsigned find_cursors(kbn_send_windows *windows, uint64_t cursors[KBN_PRIORITY_COUNT]) {
    unsigned waiting = 0;
    KBN_EACH (entry, windows->all) {
        const kbn_send_window *window = *entry;
        kbn_priority priority = kbn_class_priority(window->traffic);
        if ((waiting >> priority & 1U && window->cursor >= cursors[priority]) || !can_send(windows, window))
            continue;
        cursors[priority] = window->cursor;
        waiting |= 1U << priority;
    }
    return waiting;
}

static void send_records(kbn_send_windows *windows) {
    uint64_t synced_end = kbn_message_log_synced_end(windows->use.log), cursors[KBN_PRIORITY_COUNT] = {0};
    KBN_AUTO(kbn_log_record_free) kbn_log_record record = {0};
    size_t bytes = 0;
    for (unsigned waiting; (waiting = find_cursors(windows, cursors));) {
        if (bytes > STEP_BYTES) {
            kbn_router_wake_now(windows->use.context);
            return;
        }
        kbn_priority priority = kbn_priority_turns_next(&windows->turns, waiting);
        if (!kbn_message_log_read(windows->use.log, cursors[priority], &record) || record.end > synced_end) {
            if (kbn_message_log_status(windows->use.log).read_error)
                return;
            skip_to(windows, priority, synced_end);
            continue;
        }
        for (kbn_traffic_class traffic = 0; traffic < KBN_CLASS_COUNT; traffic++)
            if (kbn_class_priority(traffic) == priority)
                send_record(windows, &record, traffic);
        skip_to(windows, priority, record.end);
        kbn_priority_turns_note(&windows->turns, waiting, priority, record.stored_bytes);
        bytes += record.stored_bytes;
    }
}

/* A target takes batches only in order. So a copy is of use only with copies of those before it that are
 * still under way, whatever flows they belong to. */
static void send_copies(kbn_send_windows *windows, kbn_send_window *window) {
    const kbn_site_route *route = kbn_class_avoids_metered(window->traffic)
                                      ? &window->site->second_unmetered_route
                                      : &window->site->second_route;
    KBN_AUTO(kbn_log_record_free) kbn_log_record record = {0};
    if (obstacle_on(windows, window, route))
        return;
    uint64_t previous_end;
    for (const kbn_sent_batch *sent; (sent = kbn_send_window_next_copy(window, &previous_end));) {
        if (!kbn_router_link_has_room(route->first_link, kbn_class_priority(window->traffic)))
            return;
        window->copied_end = sent->end;
        if (!kbn_message_log_read(windows->use.log, sent->position, &record) || record.end != sent->end)
            continue;
        KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree tree = {0};
        kbn_tree_node *node = add_target(windows, &tree, window, route, sent->slot);
        node->previous_end = previous_end;
        node->may_reorder = true;
        kbn_forwarder_send(windows->use.forwarder, &tree, packet_of(windows, &record, window->traffic),
                           false);
    }
}

/* A data packet without a batch makes the site answer with an ack, which tells of any gap. */
static void send_poll(kbn_send_windows *windows, kbn_send_window *window) {
    KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree tree = {0};
    add_target(windows, &tree, window, kbn_send_window_route(window), 0);
    kbn_packet poll = {.kind = KBN_PACKET_DATA,
                       .traffic = window->traffic,
                       .epoch = kbn_log_identity_epoch(windows->use.identity)};
    kbn_forwarder_send(windows->use.forwarder, &tree, poll, false);
    kbn_send_window_note_poll(window, now_ms(windows));
}

/* The epoch and the promise are settled before there is anything to send, so that the first message need not
 * wait for that. */
static bool needs_answer(kbn_send_windows *windows, const kbn_send_window *window) {
    const kbn_site *site = window->site;
    if (window->in_flight.count)
        return true;
    if (!site->config || site->advert.watch_only || windows->use.context->mesh->router.watch_only)
        return false;
    return window->epoch_state != KBN_EPOCH_CURRENT ||
           (windows_to(windows, site)->membership == KBN_MEMBER_UNKNOWN && is_served(windows, site));
}

/* A site that no flow leads to may go back to a bridge, and later join anew. */
static void forget_unserved(kbn_send_windows *windows, const kbn_site *site) {
    site_windows *to = windows_to(windows, site);
    if (to->membership == KBN_MEMBER_UNKNOWN || site == windows->use.sites->self || is_served(windows, site))
        return;
    to->membership = KBN_MEMBER_UNKNOWN;
    to->dirty = true;
}

void kbn_send_windows_step(kbn_send_windows *windows, bool hold_back) {
    if (!kbn_log_identity_is_synced(windows->use.identity))
        return;
    if (!hold_back)
        send_records(windows);
    /* A packet for this site itself can add a window. */
    for (size_t i = 0; i < windows->all.count; i++) {
        kbn_send_window *window = windows->all.items[i];
        if (window->redundant_end > window->copied_end)
            send_copies(windows, window);
        if (kbn_send_window_has_route(window) && needs_answer(windows, window) &&
            kbn_router_is_due(windows->use.context, window->poll_ms))
            send_poll(windows, window);
        /* Only damage to the log leaves messages that were counted, and that a whole round has not read. */
        if (window->queued && window->acked >= window->previous_end && window->cursor >= window->last_end)
            kbn_send_windows_drop(
                windows, (kbn_log_slot){.site = window->site, .traffic = window->traffic}, window->cursor,
                (kbn_log_amount){.messages = (size_t)window->queued, .bytes = (size_t)window->queued_bytes});
        if (window->traffic == KBN_CLASS_NORMAL)
            forget_unserved(windows, window->site);
    }
}

/* ---- The journal ---- */

static void save(kbn_send_windows *windows, kbn_send_window *window) {
    site_windows *to = windows_to(windows, window->site);
    kbn_buffer *out = kbn_router_journal_begin(windows->use.journal, KBN_JOURNAL_SEND_WINDOW);
    kbn_put_string(out, window->site->name);
    /* A window may start at a record that is not on disk yet, and that a power cut would take back. */
    uint64_t synced_end = kbn_message_log_synced_end(windows->use.log);
    kbn_put_uint(out, KBN_MIN(window->acked, KBN_MAX(synced_end, windows->recovered_end)));
    kbn_put_uint(out, to->repaired);
    kbn_put_uint(out, window->known_epoch);
    kbn_put_uint(out, to->membership != KBN_MEMBER_JOINED);
    kbn_put_uint(out, window->traffic);
    kbn_router_journal_end(windows->use.journal);
    window->dirty = to->dirty = false;
}

void kbn_send_windows_save(kbn_send_windows *windows, bool always) {
    KBN_EACH (window, windows->all)
        if (always || (*window)->dirty || windows_to(windows, (*window)->site)->dirty)
            save(windows, *window);
}

/* Version 1 ends after `repaired`. Its sites count as joined, and its windows are of the normal class. */
void kbn_send_windows_load(kbn_send_windows *windows, kbn_cursor in) {
    const kbn_site *site = kbn_sites_add(windows->use.sites, kbn_get_text(&in));
    if (!site)
        return;
    site_windows *to = windows_to(windows, site);
    uint64_t acked = kbn_get_uint(&in);
    to->repaired = kbn_get_uint(&in);
    uint64_t known_epoch = kbn_get_uint(&in);
    to->membership = kbn_get_uint(&in) ? KBN_MEMBER_UNKNOWN : KBN_MEMBER_JOINED;
    kbn_send_window *window = window_of(windows, site, kbn_get_below(&in, KBN_CLASS_COUNT));
    window->acked = window->previous_end = window->cursor = acked;
    window->known_epoch = known_epoch;
}

bool kbn_send_windows_check_log(kbn_send_windows *windows) {
    uint64_t end = kbn_message_log_end(windows->use.log);
    bool matches = true;
    KBN_EACH (entry, windows->all) {
        kbn_send_window *window = *entry;
        if (window->acked > end) {
            window->acked = window->previous_end = window->cursor = end;
            window->dirty = true;
            kbn_send_windows_note_loss(windows, window->site);
            matches = false;
        }
        windows->recovered_end = KBN_MAX(windows->recovered_end, window->acked);
    }
    return matches;
}
