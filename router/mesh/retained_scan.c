#include "retained_scan.h"

#include <string.h>

#include "retained_suspects.h"

enum {
    MAX_NAMES = 500,
    MAX_NAMES_BYTES = 64 << 10,
    NAMES_GAP_MS = 1000,
    MARKER_GAP_MS = 100,
    /* Brokers save at least twice an hour by default, so after this long no save is from before the first
       marker. */
    YOUNG_MS = 3600000,
    RECOVERED_MS = 60000,
    RESCAN_MS = 600000,
    RECHECK_MS = 30000,
    RECHECK_MS_PER_VALUE = 10,
};

struct kbn_retained_scan {
    kbn_retained_scan_options use;
    bool connected;
    /* Until the comparison is settled, this is the oldest marker that the broker has shown. */
    uint64_t broker_marker;
    /* The journal allows markers up to this one, and the next marker waits for the ticket. */
    uint64_t reserved_marker, marker_ticket;
    int64_t first_marker_ms; /* on the age clock */
    int64_t next_marker_ms, next_names_ms, recovered_until_ms, rescan_ms;
    bool needs_full_scan, kept_session;
    bool may_have_restarted; /* Where there is no marker, this is all that tells of a return to a save. */
    bool is_verified; /* Since the last connect and the last new filter, each value has been compared with the
                         broker. */
    bool knows_all; /* No filter is new, and the session has not been lost, since a scan was last complete. */
    kbn_retained_suspects suspects;
    int64_t next_suspects_ms;

    /* The scan under way. */
    enum { IDLE, BY_FILTERS, BY_NAMES } running;
    uint64_t began_at_change;
    kbn_strings names;
    kbn_table shown; /* by topic: the encoded item, or `same` */
    size_t shown_bytes;
    bool overflowed;
    size_t next_slot;
};

/* This stands for a value that equals the store's, so that it need not be copied. */
static kbn_buffer same;

static void free_shown(void *value) {
    if (value == &same)
        return;
    kbn_buffer_free(value);
    free(value);
}

static void end_scan(kbn_retained_scan *scan) {
    scan->running = IDLE;
    scan->shown_bytes = 0;
    scan->overflowed = false;
    kbn_strings_free(&scan->names);
    kbn_retained_suspects_forget_asked(&scan->suspects);
    kbn_table_clear(&scan->shown, free_shown);
}

kbn_retained_scan *kbn_retained_scan_new(kbn_retained_scan_options options) {
    kbn_retained_scan *scan = kbn_alloc(1, sizeof *scan);
    *scan = (kbn_retained_scan){.use = options, .broker_marker = KBN_MARKER_CURRENT, .rescan_ms = KBN_NEVER};
    return scan;
}

void kbn_retained_scan_free(kbn_retained_scan *scan) {
    end_scan(scan);
    kbn_retained_suspects_free(&scan->suspects);
    free(scan);
}

/* ---- The journal ---- */

void kbn_retained_scan_save(const kbn_retained_scan *scan) {
    kbn_buffer *out = kbn_router_journal_begin(scan->use.journal, KBN_JOURNAL_MARKER);
    kbn_put_uint(out, scan->use.store->next_marker);
    kbn_put_uint(out, scan->use.store->acked_marker);
    kbn_put_uint(out, scan->knows_all);
    kbn_put_int(out, scan->first_marker_ms);
    kbn_put_uint(out, scan->reserved_marker);
    kbn_router_journal_end(scan->use.journal);
}

void kbn_retained_scan_load(kbn_retained_scan *scan, kbn_cursor in) {
    scan->use.store->next_marker = kbn_get_uint(&in);
    scan->use.store->acked_marker = kbn_get_uint(&in);
    scan->knows_all = kbn_get_uint(&in);
    scan->first_marker_ms = kbn_get_int(&in);
    scan->reserved_marker = kbn_get_uint(&in);
}

/* ---- Connecting ---- */

void kbn_retained_scan_connected(kbn_retained_scan *scan, kbn_broker_caps caps, bool session_lost,
                                 uint64_t marker) {
    kbn_retained_store *store = scan->use.store;
    kbn_router_context *context = scan->use.context;
    scan->connected = store->broker_retains = caps.has_retained;
    store->broker_drops_properties = caps.drops_properties;
    store->connection++;
    store->is_reading_queue = caps.has_retained;
    scan->is_verified = !caps.has_retained;
    if (!caps.has_retained)
        return;
    scan->needs_full_scan = true;
    scan->recovered_until_ms = context->now.steady_ms + RECOVERED_MS;
    scan->knows_all &= !session_lost;
    scan->may_have_restarted |=
        session_lost || (store->connection == 1 ? context->has_rebooted : marker != KBN_MARKER_CURRENT);
    if (marker != KBN_MARKER_CURRENT) {
        /* A marker that is ahead of the journal shows a folder that was lost, or put back. */
        store->may_have_forgotten |= marker > scan->reserved_marker;
        store->next_marker = KBN_MAX(store->next_marker, marker + 1);
        store->shown_marker = marker;
        store->unbroken_since = store->connection;
        scan->kept_session = !session_lost;
    }
    if (!session_lost)
        store->stale_after = KBN_MIN(store->stale_after, marker);
    if (marker > 0 && marker < store->acked_marker)
        kbn_router_report(
            context, KBN_ROUTER_MISSED, 1,
            "the broker has come back from an older save, so what it had taken since is lost, and it may "
            "repeat older messages; its retained values are being put right");
    scan->broker_marker = KBN_MIN(scan->broker_marker, marker);
    /* Values of version 1 of the journal are older than any marker, and an empty broker lacks them too. */
    if (session_lost && marker == 0)
        KBN_TABLE_EACH (kbn_retained_entry, entry, store->by_topic)
            if (!entry->from)
                kbn_retained_store_mark_dirty(store, entry);
}

void kbn_retained_scan_disconnected(kbn_retained_scan *scan) {
    scan->connected = scan->is_verified = false;
    end_scan(scan);
}

void kbn_retained_scan_request(kbn_retained_scan *scan) {
    scan->needs_full_scan = true;
    scan->knows_all = false;
    scan->is_verified &= !scan->connected;
    kbn_retained_scan_save(scan);
}

void kbn_retained_scan_recheck(kbn_retained_scan *scan) {
    int64_t wait_ms =
        RECHECK_MS + RECHECK_MS_PER_VALUE * (int64_t)kbn_table_count(&scan->use.store->by_topic);
    scan->rescan_ms = KBN_MIN(scan->rescan_ms, scan->use.context->now.steady_ms + wait_ms);
}

bool kbn_retained_scan_is_settled(const kbn_retained_scan *scan) {
    return scan->connected && scan->broker_marker == KBN_MARKER_CURRENT;
}

bool kbn_retained_scan_owes_marker(const kbn_retained_scan *scan) {
    return scan->connected && scan->use.store->marker_due && !scan->use.context->mesh->router.watch_only;
}

bool kbn_retained_scan_is_verified(const kbn_retained_scan *scan) {
    return scan->is_verified && kbn_interest_is_confirmed(scan->use.interest);
}

/* ---- Judging what the broker has ---- */

static uint32_t content_now(const kbn_retained_scan *scan, const kbn_retained_entry *entry) {
    kbn_batch_item value = kbn_retained_store_value(scan->use.store, entry);
    return kbn_retained_content(&value.message);
}

/* Whether the broker may lack the entry's value without any client having changed it. */
static bool may_lack_value(const kbn_retained_scan *scan, const kbn_retained_entry *entry) {
    return kbn_retained_entry_is_unconfirmed(entry) ||
           (entry->from > scan->broker_marker && entry->known_on < scan->use.store->unbroken_since);
}

/* The scan says nothing of a topic on which the router has seen or sent a value since it began. */
static bool has_moved_on(const kbn_retained_scan *scan, const kbn_retained_entry *entry, const char *topic) {
    return kbn_announcements_has(&scan->use.store->announced, topic) ||
           (entry && (entry->in_flight || entry->changed > scan->began_at_change));
}

/* Whether a broker that lacks both the marker and the session may have come back from a save that was made
 * before the first one. If not, it has come back empty, and all that it has is new. */
static bool is_young(const kbn_retained_scan *scan) {
    return !scan->use.store->acked_marker ||
           kbn_router_age_clock_ms(scan->use.context) - scan->first_marker_ms < YOUNG_MS;
}

/* Whether the broker shows this content because it lacks the entry's value, and not because a client has set
 * it. */
static bool is_old_value(const kbn_retained_scan *scan, const kbn_retained_entry *entry, uint32_t content,
                         bool marker_usable) {
    const kbn_retained_history *history = &entry->history;
    if (!may_lack_value(scan, entry) || (entry->has_late && content == entry->late_content))
        return false;
    if (entry->doubted ||
        (!marker_usable && (kbn_retained_entry_is_unconfirmed(entry) || scan->may_have_restarted)))
        return !content || kbn_retained_history_has(history, content);
    if (!marker_usable)
        return false;
    uint64_t marker = KBN_MIN(scan->broker_marker, scan->use.store->next_marker - 1);
    if (marker || scan->kept_session)
        return (!content && !marker) || history->forgotten_until > marker ||
               kbn_retained_history_held(history, content, marker);
    return !content || (is_young(scan) && kbn_retained_history_held(history, content, 0));
}

/* The broker lacks a value that it has never been seen to have. Only on the connection that gave it the value
 * does that show an ACL, since the router would have seen a deletion. */
static void judge_unshown(kbn_retained_scan *scan, kbn_retained_entry *entry) {
    kbn_retained_store *store = scan->use.store;
    if (entry->known_on == store->connection)
        kbn_retained_store_mark_hidden(store, entry);
    else
        kbn_retained_store_mark_dirty(store, entry);
}

static void take_found(kbn_retained_scan *scan, const kbn_message *value) {
    if (!kbn_retained_suspects_put_off(&scan->suspects, value))
        kbn_ingest_take_found(scan->use.ingest, value);
}

/* A value that a client has just published needs no judging. It is taken at once, since on a busy topic it
 * would be outdated at the end of the scan. */
static void take_if_latest(kbn_retained_scan *scan, const char *topic) {
    kbn_retained_store *store = scan->use.store;
    const kbn_buffer *shown = kbn_table_get_text(&scan->shown, topic);
    const kbn_retained_entry *entry = kbn_retained_store_find(store, topic);
    kbn_batch_item item;
    if (!shown || shown == &same || !kbn_batch_item_decode(kbn_cursor_of(shown), &item) ||
        !kbn_retained_suspects_is_latest(&scan->suspects, &item.message) ||
        kbn_announcements_has(&store->announced, topic))
        return;
    if (!entry || (!entry->in_flight && content_now(scan, entry) != kbn_retained_content(&item.message)))
        kbn_ingest_take_found(scan->use.ingest, &item.message);
}

void kbn_retained_scan_suspect(kbn_retained_scan *scan, const kbn_message *message, bool is_live) {
    if (!kbn_interest_has(scan->use.interest, message->topic))
        return;
    if (!kbn_retained_suspects_add(&scan->suspects, message, is_live))
        kbn_retained_scan_recheck(scan);
    if (!is_live)
        return;
    kbn_retained_entry *entry = kbn_retained_store_find(scan->use.store, message->topic);
    if (entry && may_lack_value(scan, entry))
        kbn_retained_store_mark_challenged(scan->use.store, entry, message);
    take_if_latest(scan, message->topic);
}

/* `value` is a deletion if the broker has none. */
static void judge(kbn_retained_scan *scan, const kbn_message *value, bool marker_usable) {
    kbn_retained_store *store = scan->use.store;
    kbn_retained_entry *entry = kbn_retained_store_find(store, value->topic);
    uint32_t content = kbn_retained_content(value);
    if (has_moved_on(scan, entry, value->topic)) {
        /* The version that is on its way may turn out not to be published, and then this one must be. */
        if (entry && !entry->in_flight && entry->changed <= scan->began_at_change &&
            may_lack_value(scan, entry))
            kbn_retained_store_mark_dirty(store, entry);
        else if (entry && (entry->doubted || entry->crossed || entry->changed <= scan->began_at_change))
            entry->unsure = store->any_unsure = true;
        return;
    }
    if (!entry) {
        if (content)
            take_found(scan, value);
        return;
    }
    kbn_message expected = kbn_retained_store_value(store, entry).message;
    bool is_expiring = entry->item.message.expires && expected.expiry_s <= KBN_EXPIRY_SLACK_S;
    bool is_same_at_its_end = content == kbn_retained_content(&entry->item.message) && value->expires &&
                              value->expiry_s <= 2 * KBN_EXPIRY_SLACK_S;
    if (kbn_retained_is_same(value, &expected) || (is_expiring && (!content || is_same_at_its_end)))
        kbn_retained_store_confirm(store, entry, content != 0);
    else if (is_old_value(scan, entry, content, marker_usable))
        kbn_retained_store_mark_dirty(store, entry);
    else if (content || entry->readable)
        take_found(scan, value);
    else if (!entry->hidden)
        judge_unshown(scan, entry);
}

/* Whether the value is the entry's, as a broker without properties keeps that. */
static bool is_bare_copy(const kbn_retained_scan *scan, const kbn_retained_entry *entry,
                         const kbn_message *value) {
    return scan->use.store->broker_drops_properties && entry &&
           entry->item.message.payload_size == value->payload_size &&
           memcmp(entry->item.message.payload, value->payload, value->payload_size) == 0;
}

void kbn_retained_scan_take_value(kbn_retained_scan *scan, const kbn_message *value) {
    kbn_retained_entry *entry = kbn_retained_store_find(scan->use.store, value->topic);
    if (scan->running == IDLE || !value->payload_size)
        return;
    kbn_batch_item expected = entry ? kbn_retained_store_value(scan->use.store, entry) : (kbn_batch_item){0};
    if (is_bare_copy(scan, entry, value)) {
        value = &expected.message;
        /* The value has expired, which such a broker cannot know. */
        if (!value->payload_size) {
            kbn_retained_store_mark_dirty(scan->use.store, entry);
            return;
        }
    }
    /* A value can be shown again, and only the first showing is sure to have its QoS. */
    const kbn_buffer *shown = kbn_table_get_text(&scan->shown, value->topic);
    kbn_batch_item first;
    if (shown && shown != &same && kbn_batch_item_decode(kbn_cursor_of(shown), &first) &&
        kbn_retained_is_same(&first.message, value))
        return;
    kbn_buffer *copy = &same;
    if (!kbn_retained_is_same(value, &expected.message)) {
        if (scan->shown_bytes > (size_t)scan->use.context->mesh->router.retained_bytes) {
            scan->overflowed = true;
            return;
        }
        copy = kbn_alloc(1, sizeof *copy);
        kbn_batch_item_encode(&(kbn_batch_item){.message = *value, .version.author = ""}, copy);
        scan->shown_bytes += copy->size;
    }
    kbn_buffer *former = kbn_table_put_text(&scan->shown, value->topic, copy);
    if (former) {
        scan->shown_bytes -= former->size;
        free_shown(former);
    }
    take_if_latest(scan, value->topic);
}

/* Returns whether the broker has shown the store's own value. */
static bool confirm_if_same(kbn_retained_scan *scan, kbn_retained_entry *entry) {
    const char *topic = entry->item.message.topic;
    if (kbn_table_get_text(&scan->shown, topic) != &same)
        return false;
    if (!has_moved_on(scan, entry, topic))
        kbn_retained_store_confirm(scan->use.store, entry, true);
    else if (entry->doubted || entry->crossed)
        entry->unsure = scan->use.store->any_unsure = true;
    entry->readable = true;
    return true;
}

static void judge_differences(kbn_retained_scan *scan, bool marker_usable) {
    KBN_TABLE_EACH (kbn_buffer, encoded, scan->shown) {
        kbn_batch_item item;
        if (encoded != &same && kbn_batch_item_decode(kbn_cursor_of(encoded), &item))
            judge(scan, &item.message, marker_usable);
    }
}

static void report_completeness(kbn_retained_scan *scan, const char *cause) {
    bool complete = !cause;
    kbn_router_context *context = scan->use.context;
    /* If the router knew them all before, it can only have missed topics that are new since. */
    if (!complete && scan->knows_all && !scan->is_verified)
        kbn_router_report(context, KBN_ROUTER_MISSED, 1, "%s", cause);
    kbn_router_set_condition(context, KBN_ROUTER_RETAINED_INCOMPLETE,
                             complete || scan->knows_all ? NULL : cause);
    scan->knows_all |= complete && !scan->needs_full_scan;
    if (!scan->knows_all)
        scan->rescan_ms = KBN_MIN(scan->rescan_ms, context->now.steady_ms + RESCAN_MS);
    kbn_retained_scan_save(scan);
}

static void finish_by_filters(kbn_retained_scan *scan, kbn_scan_result result) {
    kbn_retained_store *store = scan->use.store;
    KBN_TABLE_EACH (kbn_retained_entry, entry, store->by_topic) {
        const char *topic = entry->item.message.topic;
        if (kbn_table_get_text(&scan->shown, topic)) {
            entry->unsure = false;
            confirm_if_same(scan, entry);
        } else if (may_lack_value(scan, entry) ||
                   (content_now(scan, entry) && kbn_interest_has(scan->use.interest, topic))) {
            entry->unsure = store->any_unsure = true;
        }
    }
    judge_differences(scan, result.marker_usable);
    report_completeness(scan, scan->overflowed ? NULL : result.flaw);
    scan->next_slot = 0;
    scan->next_names_ms = 0;
}

static void finish_by_names(kbn_retained_scan *scan, kbn_scan_result result) {
    kbn_retained_store *store = scan->use.store;
    KBN_EACH (topic, scan->names) {
        kbn_retained_entry *entry = kbn_retained_store_find(store, *topic);
        if (!entry)
            continue;
        entry->unsure = false;
        if (!confirm_if_same(scan, entry) && !kbn_table_get_text(&scan->shown, *topic) && !result.flaw &&
            !scan->overflowed)
            judge(scan, &(kbn_message){.topic = *topic, .qos = 1, .retain = true}, result.marker_usable);
    }
    judge_differences(scan, result.marker_usable);
}

void kbn_retained_scan_take_result(kbn_retained_scan *scan, kbn_scan_result result) {
    /* The broker has sent its old queue by now. */
    scan->use.store->stale_after = KBN_MARKER_CURRENT;
    scan->use.store->is_reading_queue = false;
    if (scan->running == BY_FILTERS)
        finish_by_filters(scan, result);
    else if (scan->running == BY_NAMES)
        finish_by_names(scan, result);
    end_scan(scan);
}

/* ---- Beginning scans ---- */

static void begin(kbn_retained_scan *scan, const kbn_strings *names) {
    scan->running = names ? BY_NAMES : BY_FILTERS;
    scan->began_at_change = scan->use.store->changes;
    scan->use.broker.ops->scan(scan->use.broker.self, names);
}

/* Goes on through the slots. Returns false when it has reached their end without finding a name. */
static bool ask_by_name(kbn_retained_scan *scan) {
    kbn_retained_store *store = scan->use.store;
    if (!scan->next_slot)
        store->any_unsure = false;
    size_t bytes = 0;
    while (scan->next_slot < store->slots.count && scan->names.count < MAX_NAMES && bytes < MAX_NAMES_BYTES) {
        const kbn_retained_entry *entry = store->slots.items[scan->next_slot++];
        if (entry && entry->unsure) {
            kbn_strings_add(&scan->names, entry->item.message.topic);
            bytes += strlen(entry->item.message.topic);
        }
    }
    if (!scan->names.count)
        return false;
    begin(scan, &scan->names);
    return true;
}

static void ask_for_suspects(kbn_retained_scan *scan) {
    kbn_retained_suspects_ask(&scan->suspects, MAX_NAMES, MAX_NAMES_BYTES, &scan->names);
    scan->next_suspects_ms = scan->use.context->now.steady_ms + NAMES_GAP_MS;
    begin(scan, &scan->names);
}

/* From now on the broker counts as current. The next marker says so, and a restart must then still know which
 * values it lacks. */
static void settle(kbn_retained_scan *scan) {
    kbn_retained_store *store = scan->use.store;
    KBN_TABLE_EACH (kbn_retained_entry, entry, store->by_topic)
        if (entry->dirty || kbn_retained_entry_is_challenged(entry))
            kbn_retained_store_save_dirty(store, entry, scan->broker_marker);
    scan->broker_marker = KBN_MARKER_CURRENT;
    scan->may_have_restarted = false;
    scan->marker_ticket = kbn_router_journal_request_sync(scan->use.journal);
    store->marker_due = true;
    kbn_router_wake_now(scan->use.context);
}

/* So a crash never leaves the broker with a marker that is ahead of the journal. While the disk fails, the
 * markers must go on without it. */
static void reserve_marker(kbn_retained_scan *scan) {
    scan->reserved_marker = scan->use.store->next_marker;
    kbn_retained_scan_save(scan);
    if (kbn_router_journal_is_failing(scan->use.journal))
        return;
    scan->marker_ticket = kbn_router_journal_request_sync(scan->use.journal);
    kbn_router_wake_now(scan->use.context);
}

static void set_marker(kbn_retained_scan *scan, bool at_once) {
    kbn_retained_store *store = scan->use.store;
    kbn_router_journal *journal = scan->use.journal;
    if (store->marker_due && scan->reserved_marker < store->next_marker)
        reserve_marker(scan);
    if (!store->marker_due || !kbn_router_journal_is_synced(journal, scan->marker_ticket) ||
        (!at_once && !kbn_router_is_due(scan->use.context, scan->next_marker_ms)))
        return;
    store->marker_due = false;
    scan->next_marker_ms = scan->use.context->now.steady_ms + MARKER_GAP_MS;
    scan->use.broker.ops->set_marker(scan->use.broker.self, store->next_marker++);
    kbn_retained_scan_save(scan);
}

void kbn_retained_scan_take_marker(kbn_retained_scan *scan, uint64_t marker) {
    if (!scan->use.store->acked_marker)
        scan->first_marker_ms = kbn_router_age_clock_ms(scan->use.context);
    scan->use.store->acked_marker = scan->use.store->shown_marker = marker;
    kbn_retained_scan_save(scan);
}

void kbn_retained_scan_step(kbn_retained_scan *scan, bool at_once) {
    kbn_router_context *context = scan->use.context;
    kbn_retained_store *store = scan->use.store;
    if (!scan->connected || context->mesh->router.watch_only)
        return;
    if (kbn_retained_scan_is_settled(scan))
        set_marker(scan, at_once);
    if (kbn_table_count(&store->announced.recovered) &&
        kbn_router_is_due(context, scan->recovered_until_ms)) {
        kbn_announcements_expire(&store->announced);
        /* Earlier versions were turned away for their sake, and must come again. */
        kbn_log_identity_renew_state(scan->use.identity);
        scan->needs_full_scan = true;
    }
    if (scan->running != IDLE)
        return;
    if (store->broker_drops_properties)
        kbn_retained_store_notice_expiries(store);
    scan->needs_full_scan |= store->needs_scan;
    store->needs_scan = false;
    if (scan->needs_full_scan || kbn_router_is_due(context, scan->rescan_ms)) {
        scan->needs_full_scan = false;
        scan->rescan_ms = KBN_NEVER;
        begin(scan, NULL);
        return;
    }
    bool is_due = scan->next_slot || (store->any_unsure && kbn_router_is_due(context, scan->next_names_ms));
    if (is_due && ask_by_name(scan))
        return;
    if (is_due) {
        scan->next_slot = 0;
        scan->next_names_ms = context->now.steady_ms + NAMES_GAP_MS;
    }
    scan->is_verified = true;
    store->may_have_forgotten &= !scan->knows_all;
    if (!kbn_retained_scan_is_settled(scan))
        settle(scan);
    if (kbn_table_count(&scan->suspects.waiting) && kbn_router_is_due(context, scan->next_suspects_ms))
        ask_for_suspects(scan);
}
