#include "shell/stream_reader.h"

#include <jansson.h>

#include "engine/local_state.h"
#include "engine/network_edit.h"
#include "engine/recovery.h"
#include "kbn/base/log.h"
#include "kbn/net/backoff.h"
#include "kbn/net/jetstream.h"
#include "kbn/net/worker.h"

enum { CURSOR_VERSION = 1, MAX_RETRY_MS = 1000, BEHIND_MS = 5000 };
/* Monitors send a full report each minute, so the reports since then make up the present. */
enum { PRESENT_MS = 65000 };
/* A leader election is no monitor's fault, so brokers do not fall silent during one. But after this long,
 * what we know is stale and must show as that. */
enum { MAX_OUTAGE_GRACE_MS = 60000 };

struct kbn_stream_reader {
    kbn_engine *engine;
    const kbn_committer *committer;
    kbn_contacts *contacts;
    kbn_contact *contact; /* Its name is the subject filter. */
    kbn_jetstream *stream;
    kbn_worker worker;
    uint64_t commit; /* This commit holds the last batch. */
    kbn_backoff backoff;
    kbn_random random;
    int64_t retry_ms, caught_up_ms;
    uint64_t skipped;
    bool closing;
    /* The fields below belong to the worker while it is busy. */
    kbn_jetstream_position cursor;
    kbn_jetstream_batch batch;
    bool succeeded;
    kbn_error err;
};

static kbn_jetstream_position load_cursor(const kbn_engine *engine, const char *filter) {
    const char *text = kbn_local_state_get(engine, KBN_LOCAL_STREAM_CURSOR, filter);
    json_auto_t *json = text ? json_loads(text, 0, NULL) : NULL;
    json_int_t created_ns, sequence, stored_ns;
    int version;
    if (!json ||
        json_unpack(json, "{si sI sI sI}", "version", &version, "created_ns", &created_ns, "sequence",
                    &sequence, "stored_ns", &stored_ns) != 0 ||
        version != CURSOR_VERSION)
        return (kbn_jetstream_position){0};
    return (kbn_jetstream_position){
        .stream_created_ns = created_ns, .sequence = (uint64_t)sequence, .stored_ns = stored_ns};
}

static void save_cursor(kbn_stream_reader *reader, kbn_instant now) {
    const kbn_jetstream_position *cursor = &reader->cursor;
    json_auto_t *json = json_pack("{si sI sI sI}", "version", CURSOR_VERSION, "created_ns",
                                  (json_int_t)cursor->stream_created_ns, "sequence",
                                  (json_int_t)cursor->sequence, "stored_ns", (json_int_t)cursor->stored_ns);
    KBN_AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);
    kbn_error err;
    if (!kbn_local_state_set(reader->engine, KBN_LOCAL_STREAM_CURSOR, reader->contact->name, text, now, &err))
        kbn_log_error("cannot store our cursor in the stream: %s", err.text);
    reader->commit = kbn_committer_covering_commit(reader->committer);
}

kbn_stream_reader *kbn_stream_reader_open(uv_loop_t *loop, kbn_engine *engine, const kbn_committer *committer,
                                          kbn_contacts *contacts, const char *filter) {
    kbn_stream_reader *reader = kbn_alloc(1, sizeof *reader);
    *reader = (kbn_stream_reader){.engine = engine,
                                  .committer = committer,
                                  .contacts = contacts,
                                  .contact = kbn_contact_add(contacts, KBN_STREAM, filter),
                                  .stream = kbn_jetstream_new(&engine->mesh->jetstream),
                                  .commit = kbn_committer_covering_commit(committer),
                                  .random = kbn_random_from_system(),
                                  .caught_up_ms = kbn_steady_ms(),
                                  .cursor = load_cursor(engine, filter)};
    kbn_worker_open(&reader->worker, loop, reader);
    return reader;
}

const char *kbn_stream_reader_filter(const kbn_stream_reader *reader) {
    return reader->contact->name;
}

bool kbn_stream_reader_follows_mesh(const kbn_stream_reader *reader) {
    return kbn_jetstream_has_settings(reader->stream, &reader->engine->mesh->jetstream);
}

/* NATS decides who may publish to a subject, so a report must be of its subject's broker. */
static bool ingest_message(const kbn_stream_reader *reader, const kbn_jetstream_message *message,
                           kbn_instant now, kbn_error *err) {
    kbn_engine *engine = reader->engine;
    KBN_AUTO(kbn_report_batch_free) kbn_report_batch batch = {0};
    if (!kbn_report_parse(message->body, message->size, &batch, err))
        return false;
    bool dated = message->sender_wall_ms >= 0;
    int64_t age_ms = reader->batch.newest_wall_ms - message->stored_wall_ms;
    KBN_EACH (report, batch.reports) {
        if (!kbn_jetstream_subject_is_of(message->subject, report->broker))
            return kbn_fail(err, "this subject may not report for \"%s\"", report->broker);
        report->backlog |= age_ms > PRESENT_MS + 3 * report->interval_ms;
        if (report->time_ms == KBN_NOT_GIVEN)
            report->time_ms = dated ? message->sender_wall_ms : message->stored_wall_ms;
    }
    /* This is what the sender's clock would say now, had the message not waited in the stream. */
    int64_t sender_wall_ms =
        dated ? message->sender_wall_ms + now.wall_ms - message->stored_wall_ms : KBN_NOT_GIVEN;
    engine->counters.ignored_attributes += batch.ignored;
    return kbn_engine_ingest(engine, batch.reports.items, batch.reports.count, sender_wall_ms, now, err);
}

static void skip_message(kbn_stream_reader *reader, const kbn_jetstream_message *message,
                         const kbn_error *err) {
    reader->engine->counters.refused_requests++;
    reader->contact->lost++;
    reader->skipped++;
    if ((reader->skipped & (reader->skipped - 1)) == 0) /* Only powers of two are logged. */
        kbn_log_warning("a message on %.200s is passed over: %s", message->subject, err->text);
}

static void ingest_batch(kbn_stream_reader *reader, kbn_instant now) {
    const kbn_jetstream_batch *batch = &reader->batch;
    kbn_error err;
    KBN_EACH (message, batch->messages)
        if (!ingest_message(reader, message, now, &err))
            skip_message(reader, message, &err);
    if (!batch->messages.count)
        return;
    if (batch->expired)
        kbn_log_warning("the stream dropped %llu messages before we had read on; some may have been for %s",
                        (unsigned long long)batch->expired, reader->contact->name);
    reader->contact->lost += batch->expired;
    reader->cursor = batch->end;
    save_cursor(reader, now);
}

static void update_contact(kbn_stream_reader *reader, kbn_instant now) {
    const kbn_jetstream_batch *batch = &reader->batch;
    int64_t behind_ms = batch->waiting ? batch->newest_wall_ms - batch->end.stored_ns / 1000000 : 0;
    reader->contact->backlog = batch->waiting;
    if (behind_ms >= BEHIND_MS) {
        KBN_AUTO_FREE char *problem = kbn_format("we have read up to %s ago", kbn_age_format(behind_ms).text);
        kbn_contact_set(reader->contact, KBN_CONTACT_BEHIND, problem);
        return;
    }
    reader->caught_up_ms = now.steady_ms;
    KBN_AUTO_FREE char *problem =
        batch->weak_replica ? kbn_format("its replica on %s is offline or behind", batch->weak_replica)
                            : NULL;
    kbn_contact_set(reader->contact, problem ? KBN_CONTACT_DEGRADED : KBN_CONTACT_UP, problem);
}

static void read_batch(void *context) {
    kbn_stream_reader *reader = context;
    reader->succeeded = kbn_jetstream_read(reader->stream, reader->contact->name, reader->cursor,
                                           &reader->batch, &reader->err);
}

static void on_read(void *context) {
    kbn_stream_reader *reader = context;
    kbn_instant now = kbn_now();
    if (reader->closing)
        return;
    if (reader->succeeded) {
        ingest_batch(reader, now);
        update_contact(reader, now);
        kbn_backoff_reset(&reader->backoff);
    } else {
        int64_t wait_ms = kbn_backoff_next_ms(&reader->backoff, &reader->random);
        reader->retry_ms = now.steady_ms + KBN_MIN(wait_ms, MAX_RETRY_MS);
        kbn_contact_set(reader->contact, KBN_CONTACT_UNREACHABLE, reader->err.text);
    }
    if (reader->caught_up_ms != now.steady_ms)
        kbn_network_extend_deadlines(
            &reader->engine->network,
            KBN_MIN(now.steady_ms + KBN_RECONNECT_GRACE_MS, reader->caught_up_ms + MAX_OUTAGE_GRACE_MS));
    kbn_jetstream_batch_free(&reader->batch);
}

int64_t kbn_stream_reader_poll(kbn_stream_reader *reader, kbn_instant now) {
    if (reader->worker.busy || !kbn_committer_has_stored(reader->committer, reader->commit))
        return KBN_NEVER;
    if (now.steady_ms < reader->retry_ms)
        return reader->retry_ms;
    kbn_worker_run(&reader->worker, read_batch, on_read);
    return KBN_NEVER;
}

void kbn_stream_reader_close(kbn_stream_reader *reader) {
    reader->closing = true;
    kbn_jetstream_interrupt(reader->stream);
    kbn_worker_close(&reader->worker);
    kbn_jetstream_free(reader->stream);
    kbn_jetstream_batch_free(&reader->batch);
    kbn_contact_remove(reader->contacts, reader->contact);
    free(reader);
}
