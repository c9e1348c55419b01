#include "receive_windows.h"

#include <assert.h>

#include "rate.h"

enum {
    MIN_SAVE_GAP_MS = 19,
    MIN_ACK_GAP_MS = 38, /* This is just soon enough to take the link ack along. */
    SAVE_EVERY_BYTES = 32 << 10,
    ACK_EVERY_BYTES = 32 << 10,
    /* The origin's window grows by what was acknowledged in at least this time, so it then needs fewer acks.
     */
    HORIZON_MS = 1000,
    ACKS_IN_HORIZON = 8,
    MAX_UNACKED_BYTES = 512 << 10,
    MAX_REORDER_BYTES = 8 << 20, /* for all origins together */
    MAX_REORDER_MS = 10000,
    /* A large message that has made no progress for this long gives up its memory to another. */
    STALLED_MS = 10000,
};

/* A batch that has overtaken the one before it. */
typedef struct {
    kbn_packet packet; /* without its nodes and its body */
    kbn_tree_node here;
    kbn_buffer batch;
    int64_t arrived_ms;
} early_batch;

/* A large message whose parts are coming. Zeroed means none. */
typedef struct {
    kbn_buffer batch; /* It becomes a batch of one entry. */
    size_t total, offset;
    uint64_t start; /* what the window had received before the first part */
    int64_t progress_ms;
} assembly;

/* How far one class of an origin's log has come. All positions are that log's. */
typedef struct {
    const kbn_site *origin;
    kbn_traffic_class traffic;
    uint64_t epoch;
    uint64_t incarnation; /* It rises whenever positions come to stand for other batches. */
    uint64_t ticket;      /* for the journal's record of that */
    uint64_t delivered, received;
    size_t batches; /* Those between the two positions wait for delivery, or are being assembled. */
    assembly large;
    KBN_ARRAY(early_batch) early; /* by their ends, falling */
    uint64_t gap_round;           /* for the next ack */
    bool ack_due, is_polled;
    size_t unacked_bytes, unsaved_bytes;
    kbn_ack_rate rate; /* of the bytes that it has acknowledged */
    int64_t next_save_ms, next_ack_ms;
    bool dirty; /* The journal's copy is out of date. */
} receive_window;

typedef struct {
    receive_window *by_class[KBN_CLASS_COUNT]; /* Each is made when it is first needed. */
    uint64_t refusals;
} origin_windows;

struct kbn_receive_windows {
    kbn_receive_windows_options use;
    kbn_per_site by_site;
    KBN_ARRAY(receive_window *) all;
    size_t early_bytes, assembly_bytes;
};

static origin_windows *windows_from(kbn_receive_windows *windows, const kbn_site *origin) {
    return kbn_per_site_get(&windows->by_site, origin, sizeof(origin_windows));
}

static receive_window *window_of(kbn_receive_windows *windows, const kbn_site *origin,
                                 kbn_traffic_class traffic) {
    receive_window **window = &windows_from(windows, origin)->by_class[traffic];
    if (!*window) {
        *window = kbn_alloc(1, sizeof **window);
        **window = (receive_window){.origin = origin, .traffic = traffic};
        KBN_APPEND(windows->all, *window);
    }
    return *window;
}

static bool has_room(kbn_receive_windows *windows, const receive_window *window, size_t reserved_bytes) {
    return kbn_arrivals_has_room(windows->use.arrivals, window->origin, kbn_class_priority(window->traffic),
                                 reserved_bytes);
}

static void save(kbn_receive_windows *windows, receive_window *window) {
    kbn_buffer *out = kbn_router_journal_begin(windows->use.journal, KBN_JOURNAL_RECEIVE_WINDOW);
    kbn_put_string(out, window->origin->name);
    kbn_put_uint(out, window->epoch);
    kbn_put_uint(out, window->delivered);
    kbn_put_uint(out, window->incarnation);
    kbn_put_uint(out, window->traffic);
    kbn_router_journal_end(windows->use.journal);
    window->dirty = false;
    window->unsaved_bytes = 0;
}

static int64_t now_ms(const kbn_receive_windows *windows) {
    return windows->use.context->now.steady_ms;
}

kbn_receive_windows *kbn_receive_windows_new(kbn_receive_windows_options options) {
    kbn_receive_windows *windows = kbn_alloc(1, sizeof *windows);
    windows->use = options;
    return windows;
}

static void free_window(receive_window *window) {
    KBN_EACH (early, window->early)
        kbn_buffer_free(&early->batch);
    free(window->early.items);
    kbn_buffer_free(&window->large.batch);
    free(window);
}

void kbn_receive_windows_free(kbn_receive_windows *windows) {
    KBN_EACH (window, windows->all)
        free_window(*window);
    free(windows->all.items);
    kbn_per_site_free(&windows->by_site, NULL);
    free(windows);
}

/* ---- Large messages ---- */

static void end_assembly(kbn_receive_windows *windows, receive_window *window) {
    if (!window->large.total)
        return;
    assert(window->batches > 0 && window->large.total <= windows->assembly_bytes);
    window->batches--;
    windows->assembly_bytes -= window->large.total;
    kbn_buffer_free(&window->large.batch);
    window->large = (assembly){0};
}

/* A stalled message is taken back to its start, and its origin sends it again when it returns. */
static bool make_room_for(kbn_receive_windows *windows, const receive_window *window, size_t total) {
    KBN_EACH (entry, windows->all) {
        receive_window *other = *entry;
        if (has_room(windows, window, windows->assembly_bytes + total))
            break;
        if (other->large.total && now_ms(windows) - other->large.progress_ms > STALLED_MS) {
            other->received = KBN_MAX(other->large.start, other->delivered);
            end_assembly(windows, other);
        }
    }
    return has_room(windows, window, windows->assembly_bytes + total);
}

static void begin_assembly(kbn_receive_windows *windows, receive_window *window, const kbn_buffer *mask,
                           size_t total) {
    window->large = (assembly){.total = total, .start = window->received};
    kbn_put_bytes(&window->large.batch, mask->data, mask->size);
    kbn_put_uint(&window->large.batch, total);
    kbn_buffer_reserve(&window->large.batch, total);
    window->batches++;
    windows->assembly_bytes += total;
}

/* Moves the whole message to `batch` once its last part has come. Parts whose beginning is missing are
 * skipped: their origin has dropped that, and has reported it. */
static void take_part(kbn_receive_windows *windows, receive_window *window, const kbn_batch_part *part,
                      const kbn_buffer *mask, kbn_buffer *batch) {
    assembly *large = &window->large;
    if (part->offset != large->offset || part->total != large->total)
        end_assembly(windows, window);
    if (part->offset == 0)
        begin_assembly(windows, window, mask, part->total);
    if (!large->total)
        return;
    kbn_buffer_add(&large->batch, part->bytes.at, kbn_cursor_left(part->bytes));
    large->offset += kbn_cursor_left(part->bytes);
    large->progress_ms = now_ms(windows);
    if (large->offset < large->total)
        return;
    *batch = large->batch;
    large->batch = (kbn_buffer){0};
    end_assembly(windows, window);
}

/* ---- Taking batches ---- */

/* Returns whether the packet is of the window's epoch now. */
static bool follow_epoch(kbn_receive_windows *windows, receive_window *window, const kbn_packet *packet) {
    const kbn_tree_node *here = packet->nodes;
    if (packet->epoch == window->epoch)
        return true;
    window->ack_due = true;
    /* A straggler of an earlier run names another epoch than ours, so it changes nothing. */
    if (!here->changes_epoch || here->former_epoch != window->epoch)
        return false;
    window->epoch = packet->epoch;
    window->gap_round = 0;
    window->dirty = true;
    if (window->received > here->shared_end) {
        /* What waits here is still delivered, but its positions now stand for other batches. */
        end_assembly(windows, window);
        window->incarnation++;
        window->batches = 0;
        window->delivered = window->received = here->shared_end;
        save(windows, window);
        window->ticket = kbn_router_journal_request_sync(windows->use.journal);
    }
    return true;
}

static bool has_room_for(kbn_receive_windows *windows, const receive_window *window,
                         const kbn_packet *packet) {
    kbn_batch_part part;
    if (!kbn_batch_is_part_for(packet->body, packet->nodes->slot, &part))
        return has_room(windows, window, 0);
    return part.offset > 0 || make_room_for(windows, window, part.total);
}

static void accept_batch(kbn_receive_windows *windows, receive_window *window, const kbn_packet *packet) {
    assert(packet->end > window->received && packet->nodes->previous_end <= window->received);
    KBN_AUTO_BUFFER mask = {0}, batch = {0};
    kbn_mask_set(&mask, packet->nodes->slot);
    kbn_batch_part part;
    if (kbn_batch_is_part_for(packet->body, packet->nodes->slot, &part)) {
        take_part(windows, window, &part, &mask, &batch);
        window->unacked_bytes += kbn_cursor_left(packet->body);
    } else {
        end_assembly(windows, window);
        kbn_buffer_reserve(&batch, kbn_cursor_left(packet->body));
        kbn_batch_prune(packet->body, kbn_cursor_of(&mask), &batch);
    }
    window->received = packet->end;
    if (!batch.size) {
        window->ack_due = true;
        return;
    }
    window->batches++;
    kbn_batch_source source = {.origin = window->origin,
                               .traffic = window->traffic,
                               .incarnation = window->incarnation,
                               .end = packet->end,
                               .slot = packet->nodes->slot,
                               .born_ms = now_ms(windows) - (int64_t)packet->age_ms};
    kbn_arrivals_add(windows->use.arrivals, source, &batch);
}

static size_t size_of(const early_batch *early) {
    return sizeof *early + early->batch.capacity;
}

/* Returns false if the batch may not wait for the one before it, or if there is no room. */
static bool hold_early(kbn_receive_windows *windows, receive_window *window, const kbn_packet *packet) {
    if (!packet->nodes->may_reorder || windows->early_bytes >= MAX_REORDER_BYTES)
        return false;
    early_batch early = {
        .packet = *packet, .here = *packet->nodes, .arrived_ms = windows->use.context->now.steady_ms};
    kbn_buffer_add(&early.batch, packet->body.at, kbn_cursor_left(packet->body));
    size_t at = 0;
    while (at < window->early.count && window->early.items[at].packet.end > packet->end)
        at++;
    KBN_INSERT(window->early, at, early);
    windows->early_bytes += size_of(&early);
    return true;
}

static void take_batch(kbn_receive_windows *windows, receive_window *window, const kbn_packet *packet) {
    const kbn_tree_node *here = packet->nodes;
    kbn_arrivals_set_live_count(windows->use.arrivals, window->origin, kbn_class_priority(window->traffic),
                                here->live_count);
    /* The origin has dropped the message that is being assembled, or its later parts. */
    if (window->large.total && here->acked > window->received)
        end_assembly(windows, window);
    window->received = KBN_MAX(window->received, here->acked);
    bool is_new = packet->end > window->received;
    bool in_order = here->previous_end <= window->received;
    if (is_new && !in_order && hold_early(windows, window, packet))
        return;
    /* While there is no room, new batches are dropped. They are asked for only once there is room.
     */
    bool fits = has_room_for(windows, window, packet);
    if (!is_new) {
        windows->use.context->counters[KBN_ROUTER_DUPLICATES] +=
            (int64_t)kbn_batch_count(packet->body, here->slot);
        window->ack_due = true;
    } else if (fits && in_order) {
        accept_batch(windows, window, packet);
    }
    if (fits && !in_order) {
        window->gap_round = KBN_MAX(window->gap_round, here->round);
        window->ack_due = true;
    }
    if (!window->batches && window->delivered != window->received) {
        window->delivered = window->received;
        window->dirty = true;
    }
    assert(window->delivered <= window->received);
}

/* Takes the early batches whose turn has come. One that has waited too long is dropped, and will come again.
 */
static void take_early(kbn_receive_windows *windows, receive_window *window) {
    while (window->early.count) {
        early_batch early = window->early.items[window->early.count - 1];
        int64_t waited_ms = windows->use.context->now.steady_ms - early.arrived_ms;
        bool is_current = early.packet.epoch == window->epoch;
        bool in_order = is_current && early.here.previous_end <= window->received;
        if (is_current && !in_order && waited_ms < MAX_REORDER_MS)
            return;
        window->early.count--;
        assert(size_of(&early) <= windows->early_bytes);
        windows->early_bytes -= size_of(&early);
        early.packet.nodes = &early.here;
        early.packet.body = kbn_cursor_of(&early.batch);
        early.packet.age_ms += (uint64_t)waited_ms;
        if (in_order)
            take_batch(windows, window, &early.packet);
        kbn_buffer_free(&early.batch);
    }
}

void kbn_receive_windows_take(kbn_receive_windows *windows, const kbn_site *origin,
                              const kbn_packet *packet) {
    receive_window *window = window_of(windows, origin, packet->traffic);
    window->is_polled |= packet->end == 0;
    if (follow_epoch(windows, window, packet))
        take_batch(windows, window, packet);
    take_early(windows, window);
}

/* ---- Acks ---- */

void kbn_receive_windows_delivered(kbn_receive_windows *windows, const kbn_batch_source *source,
                                   size_t bytes) {
    receive_window *window = window_of(windows, source->origin, source->traffic);
    if (source->incarnation != window->incarnation)
        return;
    assert(window->batches > 0 && window->delivered < source->end && source->end <= window->received);
    window->batches--;
    window->delivered = window->batches ? source->end : window->received;
    window->unacked_bytes += bytes;
    window->unsaved_bytes += bytes;
    window->ack_due = window->dirty = true;
}

void kbn_receive_windows_note_refusal(kbn_receive_windows *windows, const kbn_site *origin) {
    windows_from(windows, origin)->refusals++;
}

uint64_t kbn_receive_windows_incarnation(kbn_receive_windows *windows, const kbn_site *origin) {
    uint64_t sum = 0;
    const origin_windows *from = windows_from(windows, origin);
    for (kbn_traffic_class traffic = 0; traffic < KBN_CLASS_COUNT; traffic++)
        sum += from->by_class[traffic] ? from->by_class[traffic]->incarnation : 0;
    return sum;
}

bool kbn_receive_windows_is_past(kbn_receive_windows *windows, const kbn_batch_source *source) {
    const receive_window *window = window_of(windows, source->origin, source->traffic);
    return source->incarnation != window->incarnation || source->end <= window->delivered;
}

static void send_ack(kbn_receive_windows *windows, receive_window *window) {
    KBN_AUTO(kbn_delivery_tree_free) kbn_delivery_tree tree = {0};
    kbn_delivery_tree_add_target(&tree, windows->use.sites, window->origin);
    const kbn_log_identity *identity = windows->use.identity;
    int64_t promise_ms = kbn_router_age_clock_ms(windows->use.context) - identity->promised_from_ms;
    kbn_packet ack = {.kind = KBN_PACKET_ACK,
                      .traffic = window->traffic,
                      .epoch = window->epoch,
                      .end = window->delivered,
                      .received = window->received,
                      .gap_round = window->gap_round,
                      .refusals = windows_from(windows, window->origin)->refusals,
                      .has_promise = window->is_polled && identity->has_joined,
                      .promise_ms = (uint64_t)KBN_MAX(promise_ms, 0)};
    kbn_forwarder_send(windows->use.forwarder, &tree, ack, false);
    window->ack_due = window->is_polled = false;
    window->gap_round = 0;
    kbn_ack_rate_add(&window->rate, window->unacked_bytes, HORIZON_MS, now_ms(windows));
    window->unacked_bytes = 0;
    window->next_ack_ms = now_ms(windows) + MIN_ACK_GAP_MS;
}

static bool is_ack_due(kbn_receive_windows *windows, const receive_window *window) {
    if (!window->ack_due || !kbn_site_is_reachable(window->origin) ||
        !kbn_router_journal_is_synced(windows->use.journal, window->ticket))
        return false;
    size_t share = kbn_ack_rate_bytes(&window->rate, HORIZON_MS, now_ms(windows)) / ACKS_IN_HORIZON;
    return window->unacked_bytes >= KBN_MIN(KBN_MAX(share, ACK_EVERY_BYTES), MAX_UNACKED_BYTES) ||
           kbn_router_is_due(windows->use.context, window->next_ack_ms);
}

static bool is_save_due(kbn_receive_windows *windows, const receive_window *window) {
    return window->dirty && (window->unsaved_bytes >= SAVE_EVERY_BYTES ||
                             kbn_router_is_due(windows->use.context, window->next_save_ms));
}

void kbn_receive_windows_step(kbn_receive_windows *windows) {
    kbn_router_context *context = windows->use.context;
    KBN_EACH (entry, windows->all) {
        receive_window *window = *entry;
        take_early(windows, window);
        bool acks = is_ack_due(windows, window);
        if (!acks && !is_save_due(windows, window))
            continue;
        window->next_save_ms = context->now.steady_ms + MIN_SAVE_GAP_MS;
        /* With the position in the kernel's hands, a crash of the router repeats little. */
        if (window->dirty)
            save(windows, window);
        kbn_router_journal_flush(windows->use.journal);
        if (acks)
            send_ack(windows, window);
    }
}

/* ---- The journal ---- */

void kbn_receive_windows_save(kbn_receive_windows *windows, bool always) {
    KBN_EACH (window, windows->all)
        if (always || (*window)->dirty)
            save(windows, *window);
}

/* Version 1 ends before the incarnation, and its windows are of the normal class. */
void kbn_receive_windows_load(kbn_receive_windows *windows, kbn_cursor in) {
    const kbn_site *origin = kbn_sites_add(windows->use.sites, kbn_get_text(&in));
    if (!origin)
        return;
    uint64_t epoch = kbn_get_uint(&in);
    uint64_t delivered = kbn_get_uint(&in);
    uint64_t incarnation = kbn_get_uint(&in);
    receive_window *window = window_of(windows, origin, kbn_get_below(&in, KBN_CLASS_COUNT));
    window->epoch = epoch;
    window->delivered = window->received = delivered;
    window->incarnation = incarnation;
}
