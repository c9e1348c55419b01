#include "reader.h"

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/router/broker/nats.h"

/* A consumer that is caught up has brought what was published this long before. */
enum { SETTLE_MS = 2000 };

/* A consumer of nats-server 2.9 has one filter, which must lie within one of the stream's subjects. */
bool kbn_nats_reader_choose_filter(const kbn_nats_stream *stream, const kbn_strings *interest,
                                   char **filter) {
    *filter = NULL;
    KBN_EACH (subject, stream->subjects) {
        KBN_EACH (pattern, *interest) {
            KBN_AUTO_FREE char *met = kbn_nats_intersect(*subject, *pattern);
            if (!met)
                continue;
            char *joined = kbn_nats_join(*filter ? *filter : met, met);
            free(*filter);
            *filter = joined;
        }
    }
    bool is_wanted = *filter;
    if (is_wanted && !kbn_nats_any_covers(&stream->subjects, *filter))
        kbn_string_set(filter, NULL);
    return is_wanted;
}

bool kbn_nats_find_read_streams(kbn_cursor list, const char *pattern, kbn_strings *names) {
    json_auto_t *page = json_loadb((const char *)list.at, kbn_cursor_left(list), 0, NULL);
    const json_t *entries = json_object_get(page, "streams");
    KBN_AUTO(kbn_strings_free) kbn_strings interest = {0};
    kbn_strings_add(&interest, pattern);
    bool is_whole = false;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        kbn_nats_stream *stream = kbn_nats_stream_read(json_array_get(entries, i));
        KBN_AUTO_FREE char *filter = NULL;
        if (stream && stream->is_readable && kbn_nats_reader_choose_filter(stream, &interest, &filter)) {
            kbn_strings_add(names, stream->name);
            is_whole |= kbn_nats_any_covers(&stream->subjects, pattern);
        }
        kbn_nats_stream_free(stream);
    }
    return is_whole;
}

kbn_nats_reader *kbn_nats_reader_new(kbn_nats_intake *intake, const kbn_nats_stream *stream, uint64_t start,
                                     bool expects_consumer) {
    kbn_nats_reader *reader = kbn_alloc(1, sizeof *reader);
    reader->intake = intake;
    reader->stream = stream;
    reader->stream_id = stream->id;
    reader->expects_consumer = expects_consumer;
    reader->repeats_through = stream->live_after;
    kbn_nats_consumer_init(&reader->consumer, intake->env, stream->name);
    reader->consumer.start = start;
    return reader;
}

void kbn_nats_reader_free(kbn_nats_reader *reader) {
    kbn_nats_consumer_free(&reader->consumer);
    kbn_nats_handover_free(&reader->handover);
    kbn_nats_copies_free(&reader->copies);
    free(reader);
}

static void report_missed(const kbn_nats_reader *reader, const char *what) {
    const kbn_broker_events *events = &reader->intake->env->events;
    KBN_AUTO_FREE char *cause = kbn_format("the stream %s %s", reader->consumer.stream, what);
    events->missed(events->context, cause);
}

static void report_dropped(kbn_nats_reader *reader) {
    reader->reported_seq = KBN_MAX(reader->stream->first_seq, 1) - 1;
    reader->has_gap = false;
    report_missed(reader, "has dropped messages before the router could read them; raise its limits, unless "
                          "somebody has purged it");
}

static void take_copy(void *intake, const kbn_nats_message *copy) {
    kbn_nats_intake_take(intake, copy, 0);
}

/* ---- Listings ---- */

/* A stray was refused by the stream, unless the stream has dropped the place where it would be. */
static void look_for_dropped(kbn_nats_reader *reader, int64_t asked_ms) {
    const kbn_nats_stream *stream = reader->stream;
    if (reader->consumer.is_caught_up)
        kbn_nats_copies_sweep(&reader->copies, asked_ms - SETTLE_MS);
    uint64_t stray_seq = reader->copies.stray_seq;
    bool is_passed = stream->first_seq > KBN_MAX(stray_seq, reader->reported_seq + 1);
    bool may_be_in_hole = stream->has_holes && stream->drops_old && !reader->gets_all;
    if (reader->has_gap || (stray_seq && (is_passed || may_be_in_hole)))
        report_dropped(reader);
    reader->copies.stray_seq = 0;
}

static bool covers_stream(const char *filter, const kbn_nats_stream *stream) {
    KBN_EACH (subject, stream->subjects)
        if (!kbn_nats_covers(filter, *subject))
            return false;
    return !stream->has_others;
}

void kbn_nats_reader_review(kbn_nats_reader *reader, kbn_nats_listing listing, const kbn_strings *interest) {
    kbn_nats_consumer *consumer = &reader->consumer;
    const kbn_nats_stream *stream = reader->stream = listing.stream;
    kbn_nats_copies_release(&reader->copies, &stream->subjects, take_copy, reader->intake);
    /* The copies from an earlier connection are now part of the stream's backlog. */
    if (!listing.is_subscribed)
        kbn_nats_copies_free(&reader->copies);
    KBN_AUTO_FREE char *filter = NULL;
    bool is_wanted = kbn_nats_reader_choose_filter(stream, interest, &filter) && stream->is_readable;
    consumer->holds_messages = !stream->drops_old;
    reader->live_after = stream->live_after;
    reader->gets_all = !filter || covers_stream(filter, stream);
    if (consumer->is_leaving)
        return;
    look_for_dropped(reader, listing.asked_ms);
    if (!is_wanted || !kbn_text_equal(filter, consumer->filter)) {
        consumer->is_leaving = !is_wanted;
        kbn_string_set(&consumer->filter, filter);
        kbn_nats_consumer_restart(consumer);
    }
    if (!is_wanted) {
        kbn_nats_handover_free(&reader->handover);
        return;
    }
    bool was_open = kbn_nats_handover_is_open(&reader->handover);
    listing.consumer_is_ready = consumer->state == KBN_CONSUMER_READING;
    listing.consumer_is_caught_up = consumer->is_caught_up;
    kbn_nats_handover_review(&reader->handover, listing);
    if (!kbn_nats_handover_is_open(&reader->handover))
        return;
    /* A pull that is under way would bring messages before the handover can judge them. */
    if (!was_open && consumer->has_existed)
        kbn_nats_consumer_restart(consumer);
    if (!consumer->has_existed)
        consumer->start = stream->last_seq + 1;
}

void kbn_nats_reader_lose_stream(kbn_nats_reader *reader, bool was_connected) {
    kbn_log_info("own broker: the stream %s is gone", reader->consumer.stream);
    kbn_nats_copies_release(&reader->copies, &(kbn_strings){0}, take_copy, reader->intake);
    /* There are no copies of what was published before the subscriptions began. */
    bool has_backlog = reader->consumer.seen_seq < reader->live_after && !reader->consumer.is_caught_up;
    if (!reader->consumer.is_leaving &&
        (!was_connected || has_backlog || reader->has_dropped_copies || reader->has_gap))
        report_missed(reader, "is gone, and with it any messages that the router had not read");
}

/* ---- Each flush ---- */

static bool is_refused(const kbn_nats_reader *reader) {
    const kbn_nats_consumer *consumer = &reader->consumer;
    return *consumer->failure.text && consumer->failure.fault == KBN_FAULT_DENIED && !consumer->has_existed &&
           !reader->expects_consumer;
}

bool kbn_nats_reader_is_settled(const kbn_nats_reader *reader) {
    return reader->consumer.is_leaving || is_refused(reader) ||
           (reader->consumer.state == KBN_CONSUMER_READING && !kbn_nats_handover_is_open(&reader->handover));
}

static void look_for_losses(kbn_nats_reader *reader) {
    const kbn_nats_consumer *consumer = &reader->consumer;
    if (reader->expects_consumer && consumer->was_absent && !consumer->is_leaving) {
        reader->expects_consumer = false;
        report_missed(reader,
                      "has lost the router's consumer, so what was published meanwhile is not forwarded");
    }
    const kbn_nats_stream *stream = reader->stream;
    if (consumer->state != KBN_CONSUMER_READING || consumer->is_caught_up || !stream->drops_old ||
        stream->first_seq <= KBN_MAX(consumer->seen_seq, reader->reported_seq) + 1 ||
        reader->handover.phase != KBN_HANDOVER_NONE)
        return;
    report_dropped(reader);
}

void kbn_nats_reader_step(kbn_nats_reader *reader) {
    kbn_nats_consumer *consumer = &reader->consumer;
    kbn_nats_consumer_step(consumer,
                           !reader->intake->is_closed && !kbn_nats_handover_is_open(&reader->handover));
    kbn_nats_handover_step(&reader->handover);
    look_for_losses(reader);
    bool is_idle = consumer->is_caught_up && !kbn_nats_consumer_owes_acks(consumer);
    reader->has_dropped_copies &= !is_idle;
    if (is_idle || consumer->was_absent || consumer->confirmed_seq >= reader->repeats_through)
        reader->repeats_through = 0;
    /* Without a consumer, the subscriptions are all that there is. */
    if (is_refused(reader) && reader->handover.held.count) {
        kbn_nats_handover_free(&reader->handover);
        kbn_nats_copies_release(&reader->copies, &(kbn_strings){0}, take_copy, reader->intake);
    }
}

void kbn_nats_reader_end(kbn_nats_reader *reader) {
    kbn_nats_consumer_restart(&reader->consumer);
    kbn_nats_handover_interrupt(&reader->handover);
}

/* ---- Messages ---- */

bool kbn_nats_reader_takes_subscribed(kbn_nats_reader *reader, const kbn_nats_message *message,
                                      kbn_nats_moment moment) {
    if (kbn_nats_handover_takes_subscribed(&reader->handover, message, moment))
        return true;
    if (!message->skipped_bytes)
        kbn_nats_copies_add(&reader->copies, message,
                            KBN_MAX(reader->consumer.seen_seq, reader->stream->last_seq) + 1,
                            reader->intake->env->now_ms);
    return false;
}

/* The router's own deliveries have no copies, and it loses nothing if the stream drops those. */
static bool has_skipped(const kbn_nats_reader *reader, uint64_t former_seq, const kbn_nats_message *message) {
    if (!reader->gets_all || reader->handover.phase != KBN_HANDOVER_NONE ||
        reader->consumer.seen_seq <= KBN_MAX(former_seq, reader->reported_seq) + 1)
        return false;
    return former_seq < reader->live_after || reader->has_dropped_copies ||
           reader->copies.count > !kbn_nats_is_delivery(message);
}

uint32_t kbn_nats_reader_take_consumed(kbn_nats_reader *reader, const kbn_nats_message *message,
                                       const kbn_nats_place *place) {
    if (reader->intake->is_closed)
        kbn_nats_consumer_drop(&reader->consumer);
    uint64_t former_seq = KBN_MAX(reader->consumer.seen_seq, reader->consumer.taken_seq);
    bool is_next = kbn_nats_consumer_take(&reader->consumer, message->reply, place);
    reader->has_gap |= is_next && has_skipped(reader, former_seq, message);
    kbn_cursor source;
    /* A stream may also copy from others. Such a message was published where the other stream took it. */
    if (!is_next || kbn_nats_is_delivery(message) || kbn_nats_subject_is_reserved(message->subject) ||
        kbn_nats_header_find(message->headers, "Nats-Stream-Source", &source) ||
        !kbn_nats_handover_takes_consumed(&reader->handover, reader->stream, message, place->seq))
        return 0;
    if (place->seq > reader->live_after)
        kbn_nats_copies_cancel(&reader->copies, message, reader->intake->env->now_ms);
    /* No two open receipts of one stream share a handle, and those of two streams differ in their topics. */
    uint32_t handle = (uint32_t)((reader->stream_id + place->seq) % UINT32_MAX) + 1;
    kbn_nats_message published = *message;
    published.reply = NULL;
    kbn_nats_intake_take(reader->intake, &published, handle);
    kbn_nats_consumer_note_token(&reader->consumer);
    return handle;
}
