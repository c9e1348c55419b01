#include "sources.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"

/* The journal holds these in the place of filters. To another kind of broker they match nothing. */
#define SAVED_STREAM "$kbn/nats/reads/"
#define SAVED_TIME "$kbn/nats/known-until/"
enum { LISTING_PATIENCE_MS = 5000, DOUBT_MS = 100, ELECTION_MS = 10000, COPY_BYTES = 16 << 20 };

void kbn_nats_sources_init(kbn_nats_sources *sources, kbn_nats_streams *streams, kbn_nats_intake *intake) {
    *sources = (kbn_nats_sources){
        .env = intake->env, .streams = streams, .intake = intake, .subscriber.env = intake->env};
}

static void remove_reader(kbn_nats_sources *sources, kbn_nats_reader *reader) {
    kbn_table_remove_text(&sources->readers, reader->consumer.stream);
    kbn_nats_releases_forget(&sources->releases, &reader->consumer);
    kbn_nats_reader_free(reader);
}

void kbn_nats_sources_free(kbn_nats_sources *sources) {
    KBN_TABLE_EACH (kbn_nats_reader, reader, sources->readers)
        remove_reader(sources, reader);
    kbn_nats_releases_free(&sources->releases);
    kbn_nats_subscriber_free(&sources->subscriber);
    kbn_strings_free(&sources->saved);
    kbn_strings_free(&sources->awaited);
}

void kbn_nats_sources_renew(kbn_nats_sources *sources) {
    sources->subscriber.needs_sync = true;
    sources->changed_ms = KBN_NEVER;
    kbn_nats_streams_refresh(sources->streams, 0);
}

/* ---- The journal ---- */

void kbn_nats_sources_restore(kbn_nats_sources *sources, const kbn_strings *saved) {
    kbn_strings_set(&sources->saved, saved);
    kbn_strings_free(&sources->awaited);
    sources->known_until_wall_ms = 0;
    KBN_EACH (line, *saved) {
        if (kbn_text_starts_with(*line, SAVED_STREAM))
            kbn_strings_add(&sources->awaited, *line + strlen(SAVED_STREAM));
        else if (kbn_text_starts_with(*line, SAVED_TIME))
            sources->known_until_wall_ms = strtoll(*line + strlen(SAVED_TIME), NULL, 10);
    }
    sources->streams->expects_streams = sources->awaited.count;
}

static void add_saved_stream(kbn_strings *saved, const char *name) {
    KBN_AUTO_FREE char *line = kbn_format(SAVED_STREAM "%s", name);
    kbn_strings_add(saved, line);
}

static void note_known_streams(kbn_nats_sources *sources) {
    if (!sources->known_until_wall_ms)
        sources->known_until_wall_ms = kbn_wall_ms();
    KBN_EACH (stream, sources->streams->all)
        sources->known_until_wall_ms = KBN_MAX(sources->known_until_wall_ms, (*stream)->created_wall_ms);
}

static void announce(kbn_nats_sources *sources, bool is_current) {
    /* Streams that the router could not list may be of any age, and a router that watches owes nothing. */
    if (kbn_nats_env_is_watching(sources->env) || (sources->is_subscribed && !sources->streams->listings))
        sources->known_until_wall_ms = 0;
    else if (is_current && !sources->streams->is_partial)
        note_known_streams(sources);
    KBN_AUTO(kbn_strings_free) kbn_strings saved = {0};
    KBN_AUTO_FREE char *time = kbn_format(SAVED_TIME "%" PRId64, sources->known_until_wall_ms);
    kbn_strings_add(&saved, time);
    KBN_EACH (name, sources->awaited)
        add_saved_stream(&saved, *name);
    KBN_TABLE_EACH (kbn_nats_reader, reader, sources->readers)
        if (reader->consumer.has_existed || reader->expects_consumer)
            add_saved_stream(&saved, reader->consumer.stream);
    bool is_news = is_current && !sources->is_announced;
    if (!is_news && kbn_strings_equal(&saved, &sources->saved))
        return;
    is_news |= is_current && saved.count != sources->saved.count;
    kbn_strings_set(&sources->saved, &saved);
    sources->is_announced |= is_current;
    sources->env->events.subscribed(sources->env->events.context, &saved, sources->is_announced);
    size_t count = sources->subscriber.filter_count, streams = saved.count - 1;
    if (is_news)
        kbn_log_info("subscribed to %zu filter%s for other sites, and reading %zu stream%s", count,
                     count == 1 ? "" : "s", streams, streams == 1 ? "" : "s");
}

/* ---- A new list of streams ---- */

static void drop_lost_streams(kbn_nats_sources *sources) {
    KBN_TABLE_EACH (kbn_nats_reader, reader, sources->readers) {
        const kbn_nats_stream *stream = kbn_nats_streams_named(sources->streams, reader->consumer.stream);
        if (stream && stream->id == reader->stream_id)
            continue;
        kbn_nats_reader_lose_stream(reader, sources->is_listed);
        remove_reader(sources, reader);
    }
}

static void give_up_awaited(kbn_nats_sources *sources) {
    KBN_EACH (name, sources->awaited) {
        KBN_AUTO_FREE char *cause =
            kbn_format("the stream %s is gone, and with it any messages that the router had not read", *name);
        sources->env->events.missed(sources->env->events.context, cause);
    }
    kbn_strings_free(&sources->awaited);
}

/* Returns NULL if the stream needs no reader. */
static kbn_nats_reader *add_reader(kbn_nats_sources *sources, const kbn_nats_stream *stream,
                                   const kbn_strings *interest) {
    KBN_AUTO_FREE char *filter = NULL;
    bool was_read = kbn_strings_has(&sources->awaited, stream->name);
    if (!was_read && !(stream->is_readable && kbn_nats_reader_choose_filter(stream, interest, &filter)))
        return NULL;
    kbn_strings_remove(&sources->awaited, stream->name);
    bool is_young = sources->known_until_wall_ms && stream->created_wall_ms > sources->known_until_wall_ms;
    kbn_nats_reader *reader =
        kbn_nats_reader_new(sources->intake, stream, is_young ? 1 : stream->last_seq + 1, was_read);
    kbn_table_put_text(&sources->readers, stream->name, reader);
    return reader;
}

static void take_list(kbn_nats_sources *sources) {
    static const kbn_strings nothing;
    const kbn_strings *interest =
        kbn_nats_env_is_watching(sources->env) ? &nothing : &sources->subscriber.patterns;
    drop_lost_streams(sources);
    KBN_EACH (entry, sources->streams->all) {
        kbn_nats_stream *stream = *entry;
        if (!sources->is_subscribed)
            stream->live_after = stream->last_seq;
        kbn_nats_reader *reader = kbn_table_get_text(&sources->readers, stream->name);
        if (reader || (reader = add_reader(sources, stream, interest)))
            kbn_nats_reader_review(reader,
                                   (kbn_nats_listing){.stream = stream,
                                                      .asked_ms = sources->streams->asked_ms,
                                                      .now_ms = sources->env->now_ms,
                                                      .is_subscribed = sources->is_subscribed},
                                   interest);
    }
    if (!sources->streams->is_partial)
        give_up_awaited(sources);
    sources->is_listed = true;
    sources->streams->expects_streams = sources->awaited.count || sources->streams->all.count;
}

/* ---- Each flush ---- */

static void take_fetched(kbn_nats_sources *sources, kbn_nats_reader *reader) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_nats_message message;
    kbn_nats_place place;
    if (!kbn_nats_consumer_next_fetched(&reader->consumer, &arena, &message, &place))
        return;
    kbn_nats_sources_take_consumed(sources, &message, &place);
    sources->env->wake_ms = sources->env->now_ms;
}

/* Returns whether all readers are settled. */
static bool step_readers(kbn_nats_sources *sources) {
    int64_t now_ms = sources->env->now_ms;
    bool are_settled = true, expects_repeats = false;
    size_t copy_bytes = COPY_BYTES / KBN_MAX(kbn_table_count(&sources->readers), 1);
    KBN_TABLE_EACH (kbn_nats_reader, reader, sources->readers) {
        kbn_nats_consumer *consumer = &reader->consumer;
        take_fetched(sources, reader);
        kbn_nats_reader_step(reader);
        reader->has_dropped_copies |= kbn_nats_copies_trim(&reader->copies, copy_bytes, now_ms);
        are_settled &= kbn_nats_reader_is_settled(reader);
        expects_repeats |= reader->repeats_through && !consumer->is_leaving;
        if (consumer->doubts_stream || reader->has_gap || consumer->state == KBN_CONSUMER_GONE)
            kbn_nats_streams_refresh(sources->streams, now_ms + DOUBT_MS);
        if (consumer->state == KBN_CONSUMER_READING && kbn_nats_handover_is_open(&reader->handover))
            kbn_nats_streams_refresh(sources->streams,
                                     now_ms + kbn_nats_handover_listing_gap_ms(&reader->handover));
        consumer->doubts_stream = false;
        if (consumer->state == KBN_CONSUMER_GONE)
            remove_reader(sources, reader);
    }
    kbn_nats_releases_step(&sources->releases, sources->env, expects_repeats);
    return are_settled;
}

/* A stream that is awaited has a consumer, which would later bring all that a subscription takes now. */
static bool may_subscribe(kbn_nats_sources *sources) {
    const kbn_error *failure = &sources->streams->failure;
    if (!sources->listing_due_ms)
        sources->listing_due_ms = sources->env->now_ms + LISTING_PATIENCE_MS;
    bool is_denied = *failure->text && failure->fault == KBN_FAULT_DENIED;
    return !sources->awaited.count &&
           (sources->is_listed || is_denied || kbn_nats_env_is_due(sources->env, sources->listing_due_ms));
}

static void report_gap(kbn_nats_sources *sources) {
    sources->may_have_missed = false;
    sources->env->events.missed(sources->env->events.context,
                                "what was published on core NATS while the router was not connected is not "
                                "forwarded; a JetStream stream would keep it");
}

void kbn_nats_sources_step(kbn_nats_sources *sources, bool is_listed) {
    if (sources->changed_ms == KBN_NEVER) {
        sources->changed_ms = sources->env->now_ms;
        sources->is_announced = false;
    }
    if (is_listed)
        take_list(sources);
    sources->is_subscribed = sources->is_subscribed || may_subscribe(sources);
    if (sources->is_subscribed)
        kbn_nats_subscriber_sync(&sources->subscriber);
    if (sources->is_subscribed && sources->may_have_missed)
        report_gap(sources);
    bool are_settled = step_readers(sources);
    bool is_reviewed = (sources->is_listed && sources->streams->asked_ms >= sources->changed_ms) ||
                       *sources->streams->failure.text;
    bool is_current = are_settled && is_reviewed && kbn_nats_subscriber_is_current(&sources->subscriber);
    if (is_listed || is_current != sources->was_current || (is_current && !sources->is_announced))
        announce(sources, is_current);
    sources->was_current = is_current;
}

/* A subject may be in use although nothing has come on it yet. */
static bool relies_on_core(const kbn_nats_sources *sources) {
    KBN_TABLE_EACH (kbn_nats_reader, reader, sources->readers)
        if (!reader->consumer.has_existed && !reader->expects_consumer)
            return true;
    return sources->has_taken_plain ||
           !kbn_nats_streams_hold_all(sources->streams, &sources->subscriber.patterns);
}

void kbn_nats_sources_end(kbn_nats_sources *sources) {
    KBN_TABLE_EACH (kbn_nats_reader, reader, sources->readers)
        kbn_nats_reader_end(reader);
    kbn_nats_subscriber_end(&sources->subscriber);
    sources->may_have_missed |=
        sources->is_subscribed && !kbn_nats_env_is_watching(sources->env) && relies_on_core(sources);
    sources->is_subscribed = sources->is_listed = sources->has_taken_plain = false;
    sources->listing_due_ms = 0;
    sources->changed_ms = KBN_NEVER;
}

/* ---- Messages ---- */

void kbn_nats_sources_take_subscribed(kbn_nats_sources *sources, const kbn_nats_message *message) {
    /* A wide subscription also gets what consumers send to their clients, under the stored subjects. */
    if (kbn_nats_subject_is_reserved(message->subject) ||
        (message->reply && kbn_text_starts_with(message->reply, "$JS.ACK.")) ||
        kbn_nats_status(message->headers) || kbn_nats_is_delivery(message))
        return;
    const kbn_nats_stream *stream = kbn_nats_streams_holding(sources->streams, message->subject);
    kbn_nats_reader *reader = stream ? kbn_table_get_text(&sources->readers, stream->name) : NULL;
    if (reader &&
        !kbn_nats_reader_takes_subscribed(reader, message, kbn_nats_streams_moment(sources->streams)))
        return;
    kbn_nats_message taken = *message;
    /* The stream has answered it already. */
    if (stream && stream->acks)
        taken.reply = NULL;
    sources->has_taken_plain |= !reader || !kbn_nats_handover_is_open(&reader->handover);
    kbn_nats_intake_take(sources->intake, &taken, 0);
}

void kbn_nats_sources_take_consumed(kbn_nats_sources *sources, const kbn_nats_message *message,
                                    const kbn_nats_place *place) {
    kbn_nats_reader *reader =
        kbn_table_get(&sources->readers, place->stream.at, kbn_cursor_left(place->stream));
    uint32_t handle = reader ? kbn_nats_reader_take_consumed(reader, message, place) : 0;
    if (handle)
        kbn_nats_releases_add(
            &sources->releases,
            (kbn_nats_release){.consumer = &reader->consumer, .seq = place->seq, .handle = handle});
}

/* ---- Its state ---- */

bool kbn_nats_sources_owe_acks(const kbn_nats_sources *sources) {
    KBN_TABLE_EACH (kbn_nats_reader, reader, sources->readers)
        if (kbn_nats_consumer_owes_acks(&reader->consumer))
            return true;
    return false;
}

const char *kbn_nats_sources_problem(kbn_nats_sources *sources) {
    const kbn_error *failure = &sources->streams->failure;
    if (*sources->subscriber.problem.text)
        return sources->subscriber.problem.text;
    /* A cluster answers nothing while it elects its leader. */
    bool has_failed = *failure->text && (failure->fault == KBN_FAULT_DENIED || !sources->is_subscribed ||
                                         sources->env->now_ms - sources->streams->failed_ms >= ELECTION_MS);
    if (has_failed || (sources->is_listed && sources->awaited.count)) {
        kbn_fail(&sources->problem, "the router cannot list the streams (%.300s), so %s; %s",
                 *failure->text ? failure->text : "some of their servers are away",
                 sources->is_subscribed ? "new ones get only the promise of core NATS"
                                        : "it takes and delivers nothing",
                 *failure->text && failure->fault == KBN_FAULT_DENIED ? "let it use $JS.API.>"
                                                                      : "check JetStream");
        return sources->problem.text;
    }
    KBN_TABLE_EACH (kbn_nats_reader, reader, sources->readers) {
        const kbn_nats_consumer *consumer = &reader->consumer;
        bool is_denied = consumer->failure.fault == KBN_FAULT_DENIED;
        if (!*consumer->failure.text ||
            (!is_denied && sources->env->now_ms - consumer->failed_ms < ELECTION_MS))
            continue;
        kbn_fail(&sources->problem,
                 "the router cannot use a consumer on the stream %s (%.300s), so its messages %s; %s",
                 consumer->stream, consumer->failure.text,
                 reader->handover.held.count ? "wait there" : "get only the promise of core NATS",
                 is_denied ? "let it use $JS.API.> and $JS.ACK.>, and leave room for two consumers"
                           : "check that the consumer has a leader");
        return sources->problem.text;
    }
    return NULL;
}
