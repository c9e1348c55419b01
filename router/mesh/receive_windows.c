#include "receive_windows.h"

#include <assert.h>

enum {
    MIN_ACK_GAP_MS = 20,
    ACK_EVERY_BYTES = 32 << 10,
    MAX_REORDER_BYTES = 8 << 20, /* for all origins together */
    MAX_REORDER_MS = 10000,
};

/* A batch that has overtaken the one before it. */
typedef struct {
    kbn_packet packet; /* without its nodes and its body */
    kbn_tree_node here;
    kbn_buffer batch;
    int64_t arrived_ms;
} early_batch;

/* How far one epoch of an origin's log has come. All positions are that log's. */
typedef struct {
    uint64_t epoch, former_epoch;
    uint64_t incarnation; /* It counts the changes of epoch, since an origin can go back to a former one. */
    uint64_t delivered, received;
    size_t batches;     /* Those between the two positions are in the delivery queue. */
    uint64_t gap_round; /* for the next ack */
    bool ack_due;
    size_t unacked_bytes;
    int64_t next_ack_ms;
    bool dirty; /* The journal's copy is out of date. */
} receive_window;

typedef struct {
    receive_window window;
    KBN_ARRAY(early_batch) early; /* by their ends, falling */
} origin_state;

struct kbn_receive_windows {
    kbn_receive_windows_options use;
    kbn_per_site by_site;
    size_t early_bytes;
};

static origin_state *state_of(kbn_receive_windows *windows, const kbn_site *origin) {
    return kbn_per_site_get(&windows->by_site, origin, sizeof(origin_state));
}

static receive_window *window_of(kbn_receive_windows *windows, const kbn_site *origin) {
    return &state_of(windows, origin)->window;
}

kbn_receive_windows *kbn_receive_windows_new(kbn_receive_windows_options options) {
    kbn_receive_windows *windows = kbn_alloc(1, sizeof *windows);
    windows->use = options;
    return windows;
}

static void release_state(void *entry) {
    origin_state *state = entry;
    KBN_EACH (early, state->early)
        kbn_buffer_free(&early->batch);
    free(state->early.items);
}

void kbn_receive_windows_free(kbn_receive_windows *windows) {
    kbn_per_site_free(&windows->by_site, release_state);
    free(windows);
}

/* ---- Taking batches ---- */

/* Returns false for a straggler of the former epoch, unless the origin's advert says that it has gone back.
 */
static bool follow_epoch(receive_window *window, const kbn_site *origin, uint64_t epoch) {
    if (epoch == window->epoch)
        return true;
    if (epoch == window->former_epoch && epoch != origin->advert.epoch)
        return false;
    *window = (receive_window){
        .epoch = epoch, .former_epoch = window->epoch, .incarnation = window->incarnation + 1, .dirty = true};
    return true;
}

static void accept_batch(kbn_receive_windows *windows, const kbn_site *origin, const kbn_packet *packet) {
    receive_window *window = window_of(windows, origin);
    assert(packet->end > window->received && packet->nodes->previous_end <= window->received);
    window->received = packet->end;
    KBN_AUTO_BUFFER mask = {0}, batch = {0};
    kbn_mask_set(&mask, packet->nodes->slot);
    kbn_buffer_reserve(&batch, kbn_cursor_left(packet->body));
    if (!kbn_batch_prune(packet->body, kbn_cursor_of(&mask), &batch))
        return;
    window->batches++;
    kbn_batch_source source = {.origin = origin,
                               .incarnation = window->incarnation,
                               .end = packet->end,
                               .slot = packet->nodes->slot,
                               .age_ms = packet->age_ms};
    kbn_deliveries_add(windows->use.deliveries, source, &batch);
}

static size_t size_of(const early_batch *early) {
    return sizeof *early + early->batch.capacity;
}

/* Returns false if the batch may not wait for the one before it, or if there is no room. */
static bool hold_early(kbn_receive_windows *windows, const kbn_site *origin, const kbn_packet *packet) {
    if (!packet->nodes->may_reorder || windows->early_bytes >= MAX_REORDER_BYTES)
        return false;
    origin_state *state = state_of(windows, origin);
    early_batch early = {
        .packet = *packet, .here = *packet->nodes, .arrived_ms = windows->use.context->now.steady_ms};
    kbn_buffer_add(&early.batch, packet->body.at, kbn_cursor_left(packet->body));
    size_t at = 0;
    while (at < state->early.count && state->early.items[at].packet.end > packet->end)
        at++;
    KBN_INSERT(state->early, at, early);
    windows->early_bytes += size_of(&early);
    return true;
}

static void take_batch(kbn_receive_windows *windows, const kbn_site *origin, const kbn_packet *packet) {
    receive_window *window = window_of(windows, origin);
    const kbn_tree_node *here = packet->nodes;
    window->received = KBN_MAX(window->received, here->acked);
    bool is_new = packet->end > window->received;
    bool in_order = here->previous_end <= window->received;
    if (is_new && !in_order && hold_early(windows, origin, packet))
        return;
    /* While the delivery queue is full, new batches are dropped. They are asked for only once there is room.
     */
    bool has_room = !kbn_deliveries_is_full(windows->use.deliveries);
    if (!is_new) {
        windows->use.context->counters[KBN_ROUTER_DUPLICATES] +=
            (int64_t)kbn_batch_count(packet->body, here->slot);
        window->ack_due = true;
    } else if (has_room && in_order) {
        accept_batch(windows, origin, packet);
    }
    if (has_room && !in_order) {
        window->gap_round = KBN_MAX(window->gap_round, here->round);
        window->ack_due = true;
    }
    if (!window->batches)
        window->delivered = window->received;
    assert(window->delivered <= window->received);
}

/* Takes the early batches whose turn has come. One that has waited too long is dropped, and will come again.
 */
static void take_early(kbn_receive_windows *windows, const kbn_site *origin) {
    origin_state *state = state_of(windows, origin);
    while (state->early.count) {
        early_batch early = state->early.items[state->early.count - 1];
        int64_t waited_ms = windows->use.context->now.steady_ms - early.arrived_ms;
        bool is_current = early.packet.epoch == state->window.epoch;
        bool in_order = is_current && early.here.previous_end <= state->window.received;
        if (is_current && !in_order && waited_ms < MAX_REORDER_MS)
            return;
        state->early.count--;
        assert(size_of(&early) <= windows->early_bytes);
        windows->early_bytes -= size_of(&early);
        early.packet.nodes = &early.here;
        early.packet.body = kbn_cursor_of(&early.batch);
        early.packet.age_ms += (uint64_t)waited_ms;
        if (in_order)
            take_batch(windows, origin, &early.packet);
        kbn_buffer_free(&early.batch);
    }
}

void kbn_receive_windows_take(kbn_receive_windows *windows, const kbn_site *origin,
                              const kbn_packet *packet) {
    if (follow_epoch(window_of(windows, origin), origin, packet->epoch))
        take_batch(windows, origin, packet);
    take_early(windows, origin);
}

/* ---- Acks ---- */

void kbn_receive_windows_delivered(kbn_receive_windows *windows, const kbn_batch_source *source,
                                   size_t bytes) {
    receive_window *window = window_of(windows, source->origin);
    if (source->incarnation != window->incarnation)
        return;
    assert(window->batches > 0 && window->delivered < source->end && source->end <= window->received);
    window->batches--;
    window->delivered = window->batches ? source->end : window->received;
    window->unacked_bytes += bytes;
    window->ack_due = window->dirty = true;
}

static void send_ack(kbn_receive_windows *windows, const kbn_site *origin) {
    receive_window *window = window_of(windows, origin);
    KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree tree = {0};
    kbn_delivery_tree_add_target(&tree, windows->use.sites, origin);
    kbn_packet ack = {.kind = KBN_PACKET_ACK,
                      .epoch = window->epoch,
                      .end = window->delivered,
                      .gap_round = window->gap_round};
    kbn_forwarder_send(windows->use.forwarder, &tree, ack, false);
    window->ack_due = false;
    window->gap_round = 0;
}

void kbn_receive_windows_step(kbn_receive_windows *windows) {
    kbn_router_context *context = windows->use.context;
    KBN_EACH (origin, windows->use.sites->all) {
        take_early(windows, *origin);
        receive_window *window = window_of(windows, *origin);
        bool can_ack = window->ack_due && kbn_site_is_reachable(*origin);
        if (!can_ack && !window->dirty)
            continue;
        if (window->unacked_bytes < ACK_EVERY_BYTES && !kbn_router_is_due(context, window->next_ack_ms))
            continue;
        window->next_ack_ms = context->now.steady_ms + MIN_ACK_GAP_MS;
        window->unacked_bytes = 0;
        /* With the position in the kernel's hands, a crash of the router repeats little. If the write fails,
         * the next commit reports it. */
        kbn_receive_windows_save(windows, *origin, false);
        kbn_router_journal_flush(windows->use.journal, NULL);
        if (can_ack)
            send_ack(windows, *origin);
    }
}

/* ---- The journal ---- */

void kbn_receive_windows_save(kbn_receive_windows *windows, const kbn_site *origin, bool always) {
    receive_window *window = window_of(windows, origin);
    if (!always && !window->dirty)
        return;
    kbn_buffer *out = kbn_router_journal_begin(windows->use.journal, KBN_JOURNAL_RECEIVE_WINDOW);
    kbn_put_string(out, origin->name);
    kbn_put_uint(out, window->epoch);
    kbn_put_uint(out, window->delivered);
    kbn_router_journal_end(windows->use.journal);
    window->dirty = false;
}

void kbn_receive_windows_load(kbn_receive_windows *windows, kbn_cursor in) {
    const kbn_site *origin = kbn_sites_add(windows->use.sites, kbn_get_text(&in));
    uint64_t epoch = kbn_get_uint(&in);
    uint64_t delivered = kbn_get_uint(&in);
    if (origin)
        *window_of(windows, origin) =
            (receive_window){.epoch = epoch, .delivered = delivered, .received = delivered};
}
