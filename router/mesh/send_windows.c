#include "send_windows.h"

#include <assert.h>

#include "send_window.h"

enum {
    MIN_WINDOW_BYTES = 64 << 10,
    MAX_WINDOW_BYTES = 4 << 20,
    MAX_UNDELIVERED_BYTES = 2 * KBN_MAX_ITEM_BYTES, /* This bounds the parts that have come, too. */
    HORIZON_MS = 1000,
    KEEP_ROUTE_MS = 2000,
    STEP_BYTES = 2 << 20, /* A step reads no more of the log, so that a long backlog delays no heartbeat. */
};

struct kbn_send_windows {
    kbn_send_windows_options use;
    kbn_per_site by_site;
    uint64_t recovered_end; /* the furthest that any window had come before the start */
};

static kbn_send_window *window_of(kbn_send_windows *windows, const kbn_site *site) {
    kbn_send_window *window = kbn_per_site_get(&windows->by_site, site, sizeof *window);
    /* In an ack, a round of 0 means that there was no gap. */
    if (!window->round)
        window->round = 1;
    if (site == windows->use.sites->self)
        window->membership = KBN_MEMBER_JOINED;
    return window;
}

static int64_t now_ms(const kbn_send_windows *windows) {
    return windows->use.context->now.steady_ms;
}

kbn_send_windows *kbn_send_windows_new(kbn_send_windows_options options) {
    kbn_send_windows *windows = kbn_alloc(1, sizeof *windows);
    windows->use = options;
    return windows;
}

static void release_window(void *window) {
    free(((kbn_send_window *)window)->in_flight.items);
}

void kbn_send_windows_free(kbn_send_windows *windows) {
    kbn_per_site_free(&windows->by_site, release_window);
    free(windows);
}

/* ---- The backlog ---- */

void kbn_send_windows_enqueue(kbn_send_windows *windows, const kbn_site *site, uint64_t position,
                              size_t messages) {
    kbn_send_window *window = window_of(windows, site);
    if (!window->queued && !window->in_a_message) {
        window->acked = window->previous_end = window->cursor = position;
        window->heard_ms = window->progress_ms = now_ms(windows);
    }
    assert(window->acked <= position);
    window->queued += (int64_t)messages;
    window->in_a_message = messages == 0;
    if (kbn_site_is_reachable(site))
        kbn_send_window_count_live(window, messages, now_ms(windows));
}

void kbn_send_windows_note_loss(kbn_send_windows *windows, const kbn_site *site) {
    kbn_send_window *window = window_of(windows, site);
    window->repaired = 0;
    window->losses++;
    window->dirty = true;
}

void kbn_send_windows_drop(kbn_send_windows *windows, const kbn_site *site, uint64_t end, size_t messages) {
    kbn_send_window *window = window_of(windows, site);
    kbn_send_window_advance(window, end);
    window->queued -= (int64_t)messages;
    kbn_send_windows_note_loss(windows, site);
}

kbn_send_progress kbn_send_windows_progress(kbn_send_windows *windows, const kbn_site *site) {
    const kbn_send_window *window = window_of(windows, site);
    return (kbn_send_progress){.queued = window->queued,
                               .acked = window->acked,
                               .heard_ms = window->heard_ms,
                               .progress_ms = window->progress_ms,
                               .repaired = window->repaired,
                               .losses = window->losses,
                               .refusals = window->refusals,
                               .membership = window->membership,
                               .promised_from_ms = window->promised_from_ms};
}

void kbn_send_windows_set_joined(kbn_send_windows *windows, const kbn_site *site) {
    kbn_send_window *window = window_of(windows, site);
    window->membership = KBN_MEMBER_JOINED;
    window->dirty = true;
}

void kbn_send_windows_set_repaired(kbn_send_windows *windows, const kbn_site *site, uint64_t tag) {
    kbn_send_window *window = window_of(windows, site);
    window->repaired = tag;
    window->dirty = true;
}

/* ---- Acks ---- */

void kbn_send_windows_rewind(kbn_send_windows *windows, const kbn_site *site) {
    kbn_send_window *window = window_of(windows, site);
    window->cursor = window->previous_end =
        KBN_MAX(window->acked, KBN_MIN(window->received, kbn_send_window_sent_end(window)));
    window->round++;
    window->off_route_end = 0;
    if (window->in_flight.count)
        window->keep_route_until_ms = now_ms(windows) + KEEP_ROUTE_MS;
    kbn_send_window_expect_ack(window, now_ms(windows));
    if (window->epoch_state != KBN_EPOCH_CURRENT)
        window->poll_ms = now_ms(windows);
}

/* The site is in the epoch of an earlier run, or in none. It is told how much of what it has is still good.
 */
static void take_former_epoch(kbn_send_windows *windows, const kbn_site *site, const kbn_packet *ack) {
    kbn_send_window *window = window_of(windows, site);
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
            "%s has had more messages than the log knows of, so the router's folder is an older copy; what "
            "was waiting in the newer one is lost, and retained values are being repaired",
            site->name);
        kbn_log_identity_renew_state(identity);
        kbn_send_windows_note_loss(windows, site);
    }
    window->epoch_state = KBN_EPOCH_FORMER;
    window->former_epoch = ack->epoch;
    window->delivered = KBN_MIN(ack->end, window->shared_end);
    window->received = window->delivered;
    kbn_send_window_count_parts(window);
    kbn_send_windows_rewind(windows, site);
}

static bool is_served(const kbn_send_window *window, const kbn_site *site) {
    return site->gets_from_here || window->queued;
}

void kbn_send_windows_take_ack(kbn_send_windows *windows, const kbn_site *site, const kbn_packet *ack) {
    kbn_send_window *window = window_of(windows, site);
    window->heard_ms = window->answered_ms = now_ms(windows);
    window->refusals = ack->refusals;
    if (ack->has_promise && window->membership == KBN_MEMBER_UNKNOWN && is_served(window, site)) {
        window->membership = KBN_MEMBER_JOINING;
        window->promised_from_ms = kbn_router_age_clock_ms(windows->use.context) - (int64_t)ack->promise_ms;
    }
    if (ack->epoch != kbn_log_identity_epoch(windows->use.identity)) {
        take_former_epoch(windows, site, ack);
        return;
    }
    if (ack->end > ack->received || ack->received > kbn_message_log_end(windows->use.log))
        return;
    window->dirty |= window->known_epoch != ack->epoch;
    window->epoch_state = KBN_EPOCH_CURRENT;
    window->known_epoch = ack->epoch;
    window->delivered = KBN_MAX(window->delivered, ack->end);
    /* After a crash the site has received less than it had, and reports that as a gap. */
    bool has_gap = ack->gap_round == window->round;
    bool has_progress = ack->received > window->received || ack->end > window->acked;
    window->received = has_gap ? ack->received : KBN_MAX(window->received, ack->received);
    size_t bytes_before = window->bytes_in_flight - window->received_part_bytes;
    if (window->in_flight.count && ack->end > window->acked)
        window->queued -=
            (int64_t)kbn_send_window_advance(window, KBN_MIN(ack->end, kbn_send_window_sent_end(window)));
    else
        kbn_send_window_count_parts(window);
    size_t bytes_after = window->bytes_in_flight - window->received_part_bytes;
    if (bytes_after < bytes_before)
        kbn_ack_rate_add(&window->rate, bytes_before - bytes_after, HORIZON_MS, now_ms(windows));
    if (has_progress) {
        window->progress_ms = now_ms(windows);
        kbn_send_window_expect_ack(window, now_ms(windows));
    }
    if (has_gap)
        kbn_send_windows_rewind(windows, site);
}

/* ---- Sending ---- */

static bool can_send(kbn_send_windows *windows, const kbn_site *site) {
    const kbn_send_window *window = window_of(windows, site);
    if (!window->queued || window->cursor >= kbn_message_log_synced_end(windows->use.log) ||
        window->epoch_state == KBN_EPOCH_UNKNOWN || window->membership != KBN_MEMBER_JOINED)
        return false;
    bool has_room = site == windows->use.sites->self ? kbn_arrivals_has_room(windows->use.arrivals, site, 0)
                                                     : kbn_router_link_has_room(site->route.first_link);
    if (!has_room)
        return false;
    /* What is sent again is counted as in flight already. */
    if (window->cursor < kbn_send_window_sent_end(window))
        return true;
    size_t limit = MIN_WINDOW_BYTES + kbn_ack_rate_bytes(&window->rate, HORIZON_MS, now_ms(windows));
    return window->bytes_in_flight - window->received_part_bytes < KBN_MIN(limit, MAX_WINDOW_BYTES) &&
           window->bytes_in_flight < MAX_UNDELIVERED_BYTES;
}

static void add_target(kbn_send_windows *windows, kbn_delivery_tree *tree, const kbn_site *site,
                       uint32_t slot) {
    kbn_send_window *window = window_of(windows, site);
    kbn_tree_node *node = kbn_delivery_tree_add_target(tree, windows->use.sites, site);
    node->slot = slot;
    node->previous_end = window->previous_end;
    node->acked = window->acked;
    node->round = window->round;
    node->live_count = window->live_count;
    node->changes_epoch = window->epoch_state == KBN_EPOCH_FORMER;
    node->former_epoch = window->former_epoch;
    node->shared_end = window->shared_end;
}

/* Moves on the cursors of the sites that can send, and that have no record before `end` left. */
static void skip_to(kbn_send_windows *windows, uint64_t end) {
    KBN_EACH (site, windows->use.sites->all) {
        kbn_send_window *window = window_of(windows, *site);
        if (window->cursor < end && can_send(windows, *site))
            window->cursor = end;
    }
}

static kbn_send_window *window_at(kbn_send_windows *windows, const kbn_delivery_tree *tree, size_t node) {
    return window_of(windows, windows->use.sites->all.items[tree->edges.items[node]->to]);
}

/* Lets the extension replace the tree of a new batch. Returns whether it has. */
static bool use_other_tree(kbn_send_windows *windows, kbn_delivery_tree *tree, kbn_cursor batch) {
    const kbn_core_extension *extension = windows->use.extension;
    bool keep_routes = false;
    for (size_t node = 1; node < tree->nodes.count; node++)
        if (tree->nodes.items[node].target)
            keep_routes |= now_ms(windows) < window_at(windows, tree, node)->keep_route_until_ms;
    return extension->choose_tree && extension->choose_tree(extension->context, tree, batch, keep_routes);
}

/* While one of its batches is off the route, a target must expect them in any order. A loss then shows only
 * at the next poll. */
static void allow_reordering(kbn_send_windows *windows, kbn_delivery_tree *tree, bool is_off_route,
                             uint64_t end) {
    for (size_t node = 1; node < tree->nodes.count; node++) {
        kbn_send_window *window = window_at(windows, tree, node);
        if (is_off_route && tree->nodes.items[node].target)
            window->off_route_end = end;
        tree->nodes.items[node].may_reorder = window->off_route_end > window->acked;
    }
}

static void send_record(kbn_send_windows *windows, const kbn_log_record *record) {
    KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree tree = {0};
    bool is_new = false;
    for (uint32_t slot = 0; slot < record->slots.count; slot++) {
        const kbn_site *site = record->slots.items[slot];
        if (!site)
            continue;
        kbn_send_window *window = window_of(windows, site);
        if (window->cursor > record->position || !can_send(windows, site))
            continue;
        window->cursor = record->end;
        if (record->end <= window->delivered) {
            /* The site got this one before a restart. */
            window->queued -= (int64_t)kbn_batch_count(record->batch, slot);
            kbn_send_window_advance(window, record->end);
            continue;
        }
        if (record->end > window->received)
            add_target(windows, &tree, site, slot);
        is_new |= kbn_send_window_note_sent(window, record, slot, now_ms(windows));
    }
    skip_to(windows, record->end);
    bool is_off_route = is_new && use_other_tree(windows, &tree, record->batch);
    allow_reordering(windows, &tree, is_off_route, record->end);
    kbn_packet packet = {
        .kind = KBN_PACKET_DATA,
        .epoch = kbn_log_identity_epoch(windows->use.identity),
        .end = record->end,
        .age_ms = (uint64_t)KBN_MAX(kbn_router_age_clock_ms(windows->use.context) - record->taken_ms, 0),
        .body = record->batch};
    kbn_forwarder_send(windows->use.forwarder, &tree, packet, !is_new);
}

/* The site that lags goes first, so that it catches up and then shares its packets with the others. */
static uint64_t lowest_cursor(kbn_send_windows *windows) {
    uint64_t lowest = kbn_message_log_synced_end(windows->use.log);
    KBN_EACH (site, windows->use.sites->all) {
        const kbn_send_window *window = window_of(windows, *site);
        if (window->cursor < lowest && can_send(windows, *site))
            lowest = window->cursor;
    }
    return lowest;
}

static void send_records(kbn_send_windows *windows) {
    uint64_t synced_end = kbn_message_log_synced_end(windows->use.log);
    KBN_AUTO(kbn_log_record_free) kbn_log_record record = {0};
    size_t bytes = 0;
    for (uint64_t cursor; (cursor = lowest_cursor(windows)) < synced_end;) {
        if (bytes > STEP_BYTES) {
            kbn_router_wake_now(windows->use.context);
            return;
        }
        if (kbn_message_log_read(windows->use.log, cursor, &record) && record.end <= synced_end)
            send_record(windows, &record);
        else if (kbn_message_log_status(windows->use.log).read_error)
            return;
        else
            skip_to(windows, synced_end);
        bytes += record.end - record.position;
    }
}

/* A data packet without a batch makes the site answer with an ack, which tells of any gap. */
static void send_poll(kbn_send_windows *windows, const kbn_site *site) {
    KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree tree = {0};
    add_target(windows, &tree, site, 0);
    kbn_packet poll = {.kind = KBN_PACKET_DATA, .epoch = kbn_log_identity_epoch(windows->use.identity)};
    kbn_forwarder_send(windows->use.forwarder, &tree, poll, false);
    kbn_send_window_note_poll(window_of(windows, site), now_ms(windows));
}

/* The epoch and the promise are settled before there is anything to send, so that the first message need not
 * wait for that. */
static bool needs_answer(kbn_send_windows *windows, const kbn_site *site) {
    const kbn_send_window *window = window_of(windows, site);
    bool takes_data =
        site->config && !site->advert.watch_only && !windows->use.context->mesh->router.watch_only;
    bool is_unsettled = window->epoch_state != KBN_EPOCH_CURRENT ||
                        (window->membership == KBN_MEMBER_UNKNOWN && is_served(window, site));
    return window->in_flight.count || (is_unsettled && takes_data);
}

void kbn_send_windows_step(kbn_send_windows *windows, bool hold_back) {
    if (!kbn_log_identity_is_synced(windows->use.identity))
        return;
    if (!hold_back)
        send_records(windows);
    KBN_EACH (site, windows->use.sites->all) {
        kbn_send_window *window = window_of(windows, *site);
        if (needs_answer(windows, *site) && kbn_site_is_reachable(*site) &&
            kbn_router_is_due(windows->use.context, window->poll_ms))
            send_poll(windows, *site);
        /* A site that no flow leads to may go back to a bridge, and later join anew. */
        if (window->membership != KBN_MEMBER_UNKNOWN && !is_served(window, *site) &&
            *site != windows->use.sites->self) {
            window->membership = KBN_MEMBER_UNKNOWN;
            window->dirty = true;
        }
        /* Only damage to the log leaves messages that were counted, and that a whole round has not read. */
        if (window->queued && window->acked >= window->previous_end &&
            window->cursor >= kbn_message_log_end(windows->use.log))
            kbn_send_windows_drop(windows, *site, window->cursor, (size_t)window->queued);
    }
}

/* ---- The journal ---- */

void kbn_send_windows_save(kbn_send_windows *windows, const kbn_site *site, bool always) {
    kbn_send_window *window = window_of(windows, site);
    if (!always && !window->dirty)
        return;
    kbn_buffer *out = kbn_router_journal_begin(windows->use.journal, KBN_JOURNAL_SEND_WINDOW);
    kbn_put_string(out, site->name);
    /* A window may start at a record that is not on disk yet, and that a power cut would take back. */
    uint64_t synced_end = kbn_message_log_synced_end(windows->use.log);
    kbn_put_uint(out, KBN_MIN(window->acked, KBN_MAX(synced_end, windows->recovered_end)));
    kbn_put_uint(out, window->repaired);
    kbn_put_uint(out, window->known_epoch);
    kbn_put_uint(out, window->membership != KBN_MEMBER_JOINED);
    kbn_router_journal_end(windows->use.journal);
    window->dirty = false;
}

void kbn_send_windows_load(kbn_send_windows *windows, kbn_cursor in) {
    const kbn_site *site = kbn_sites_add(windows->use.sites, kbn_get_text(&in));
    if (!site)
        return;
    kbn_send_window *window = window_of(windows, site);
    window->acked = window->previous_end = window->cursor = kbn_get_uint(&in);
    window->repaired = kbn_get_uint(&in);
    window->known_epoch = kbn_get_uint(&in);
    /* Version 1 ends before this flag, and its sites count as joined. */
    window->membership = kbn_get_uint(&in) ? KBN_MEMBER_UNKNOWN : KBN_MEMBER_JOINED;
}

bool kbn_send_windows_check_log(kbn_send_windows *windows) {
    uint64_t end = kbn_message_log_end(windows->use.log);
    bool matches = true;
    KBN_EACH (site, windows->use.sites->all) {
        kbn_send_window *window = window_of(windows, *site);
        if (window->acked > end) {
            window->acked = window->previous_end = window->cursor = end;
            kbn_send_windows_note_loss(windows, *site);
            matches = false;
        }
        windows->recovered_end = KBN_MAX(windows->recovered_end, window->acked);
    }
    return matches;
}
