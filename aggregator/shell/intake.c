#include "shell/intake.h"

#include "engine/recovery.h"
#include "kbn/base/log.h"
#include "kbn/net/backoff.h"
#include "kbn/net/jetstream.h"
#include "shell/shell.h"

#define PLACE_SETTING "jetstream"
enum { PLACE_VERSION = 1, LONGEST_RETRY_MS = 1000, BEHIND_MS = 5000 };
/* Monitors send a full report each minute, so the reports since then make up the present. */
enum { PRESENT_MS = 65000 };
/* An election is no monitor's fault. But if it lasts, what we know is stale and must read so. */
enum { LONGEST_EXCUSE_MS = 60000 };

struct kbn_intake {
    kbn_aggregator *aggregator;
    kbn_contact *contact; /* its name is the filter */
    kbn_jetstream *stream;
    kbn_worker worker;
    uint64_t commit; /* that holds the last batch */
    kbn_backoff backoff;
    kbn_random random;
    int64_t retry_ms, current_ms;
    uint64_t refusals;
    bool closing;
    /* The worker's, while it is busy: */
    kbn_jetstream_place place;
    kbn_jetstream_batch batch;
    bool succeeded;
    kbn_error err;
};

static kbn_jetstream_place load_place(const kbn_settings *settings, const char *filter) {
    const char *text = kbn_settings_get(settings, PLACE_SETTING, filter);
    json_auto_t *json = text ? json_loads(text, 0, NULL) : NULL;
    json_int_t created_ns, sequence, stored_ns;
    int version;
    if (!json ||
        json_unpack(json, "{si sI sI sI}", "version", &version, "created_ns", &created_ns, "sequence",
                    &sequence, "stored_ns", &stored_ns) != 0 ||
        version != PLACE_VERSION)
        return (kbn_jetstream_place){0};
    return (kbn_jetstream_place){created_ns, (uint64_t)sequence, stored_ns};
}

static void save_place(kbn_intake *intake, kbn_instant now) {
    const kbn_jetstream_place *place = &intake->place;
    kbn_error err;
    if (!kbn_engine_set_quietly(intake->aggregator->engine, PLACE_SETTING, intake->contact->name,
                                json_pack("{si sI sI sI}", "version", PLACE_VERSION, "created_ns",
                                          (json_int_t)place->stream_created_ns, "sequence",
                                          (json_int_t)place->sequence, "stored_ns",
                                          (json_int_t)place->stored_ns),
                                now, &err))
        kbn_log_error("cannot keep our place in the stream: %s", err.text);
    intake->commit = kbn_storing_next_commit(intake->aggregator);
}

kbn_intake *kbn_intake_open(kbn_aggregator *aggregator, const char *filter) {
    const kbn_engine *engine = aggregator->engine;
    kbn_intake *intake = kbn_alloc(1, sizeof *intake);
    *intake = (kbn_intake){aggregator,
                           kbn_contact_add(&aggregator->cluster.contacts, KBN_STREAM, filter),
                           kbn_jetstream_new(&engine->mesh->jetstream),
                           .commit = kbn_storing_next_commit(aggregator),
                           .random = kbn_random_from_system(),
                           .current_ms = kbn_steady_ms(),
                           .place = load_place(&engine->settings, filter)};
    kbn_worker_open(&intake->worker, aggregator->alarm.loop, intake);
    return intake;
}

const char *kbn_intake_filter(const kbn_intake *intake) {
    return intake->contact->name;
}

bool kbn_intake_follows_mesh(const kbn_intake *intake) {
    return kbn_jetstream_has_settings(intake->stream, &intake->aggregator->engine->mesh->jetstream);
}

/* NATS decides who may publish to a subject, so a report must be of its subject's broker. */
static bool take_message(const kbn_intake *intake, const kbn_jetstream_message *message, kbn_instant now,
                         kbn_error *err) {
    kbn_engine *engine = intake->aggregator->engine;
    KBN_AUTO(kbn_report_batch_free) kbn_report_batch batch = {0};
    if (!kbn_report_parse(message->body, message->size, &batch, err))
        return false;
    bool dated = message->sender_wall_ms >= 0;
    int64_t age_ms = intake->batch.newest_wall_ms - message->stored_wall_ms;
    KBN_EACH (report, batch.reports) {
        if (!kbn_jetstream_subject_is_of(message->subject, report->broker))
            return kbn_fail(err, "this subject may not report for \"%s\"", report->broker);
        report->backlog |= age_ms > PRESENT_MS + 3 * report->interval_ms;
        if (report->time_ms == KBN_NOT_GIVEN)
            report->time_ms = dated ? message->sender_wall_ms : message->stored_wall_ms;
    }
    /* What the sender's clock would say now, if the message had not waited. */
    int64_t sender_wall_ms =
        dated ? message->sender_wall_ms + now.wall_ms - message->stored_wall_ms : KBN_NOT_GIVEN;
    engine->counters.ignored_attributes += batch.ignored;
    return kbn_engine_take(engine, batch.reports.items, batch.reports.count, sender_wall_ms, now, err);
}

static void refuse(kbn_intake *intake, const kbn_jetstream_message *message, const kbn_error *err) {
    intake->aggregator->engine->counters.refused_requests++;
    intake->contact->lost++;
    intake->refusals++;
    if ((intake->refusals & (intake->refusals - 1)) == 0) /* ever more rarely */
        kbn_log_warning("a message on %.200s is passed over: %s", message->subject, err->text);
}

static void take_batch(kbn_intake *intake, kbn_instant now) {
    const kbn_jetstream_batch *batch = &intake->batch;
    kbn_error err;
    KBN_EACH (message, batch->messages)
        if (!take_message(intake, message, now, &err))
            refuse(intake, message, &err);
    if (!batch->messages.count)
        return;
    if (batch->expired)
        kbn_log_warning("the stream dropped %llu messages before we had read on; some may have been for %s",
                        (unsigned long long)batch->expired, intake->contact->name);
    intake->contact->lost += batch->expired;
    intake->place = batch->end;
    save_place(intake, now);
}

static void note_progress(kbn_intake *intake, kbn_instant now) {
    const kbn_jetstream_batch *batch = &intake->batch;
    int64_t behind_ms = batch->waiting ? batch->newest_wall_ms - batch->end.stored_ns / 1000000 : 0;
    intake->contact->backlog = batch->waiting;
    if (behind_ms >= BEHIND_MS) {
        KBN_AUTO_FREE char *problem = kbn_format("we have read up to %s ago", kbn_age_format(behind_ms).text);
        kbn_contact_set(intake->contact, KBN_CONTACT_BEHIND, problem);
        return;
    }
    intake->current_ms = now.steady_ms;
    KBN_AUTO_FREE char *problem =
        batch->weak_replica ? kbn_format("its replica on %s is offline or behind", batch->weak_replica)
                            : NULL;
    kbn_contact_set(intake->contact, problem ? KBN_CONTACT_DEGRADED : KBN_CONTACT_UP, problem);
}

static void read_batch(void *context) {
    kbn_intake *intake = context;
    intake->succeeded = kbn_jetstream_read(intake->stream, intake->contact->name, intake->place,
                                           &intake->batch, &intake->err);
}

static void on_read(void *context) {
    kbn_intake *intake = context;
    kbn_instant now = kbn_now();
    if (intake->closing)
        return;
    if (intake->succeeded) {
        take_batch(intake, now);
        note_progress(intake, now);
        kbn_backoff_reset(&intake->backoff);
    } else {
        int64_t wait_ms = kbn_backoff_next_ms(&intake->backoff, &intake->random);
        intake->retry_ms = now.steady_ms + KBN_MIN(wait_ms, LONGEST_RETRY_MS);
        kbn_contact_set(intake->contact, KBN_CONTACT_UNREACHABLE, intake->err.text);
    }
    if (intake->current_ms != now.steady_ms)
        kbn_engine_await_senders(intake->aggregator->engine, KBN_MIN(now.steady_ms + KBN_RECONNECT_GRACE_MS,
                                                                     intake->current_ms + LONGEST_EXCUSE_MS));
    kbn_jetstream_batch_free(&intake->batch);
}

int64_t kbn_intake_look(kbn_intake *intake, kbn_instant now) {
    if (intake->worker.busy || intake->aggregator->storing.stored < intake->commit)
        return KBN_NEVER;
    if (now.steady_ms < intake->retry_ms)
        return intake->retry_ms;
    kbn_worker_run(&intake->worker, read_batch, on_read);
    return KBN_NEVER;
}

void kbn_intake_close(kbn_intake *intake) {
    intake->closing = true;
    kbn_jetstream_interrupt(intake->stream);
    kbn_worker_close(&intake->worker);
    kbn_jetstream_free(intake->stream);
    kbn_jetstream_batch_free(&intake->batch);
    kbn_contact_remove(&intake->aggregator->cluster.contacts, intake->contact);
    free(intake);
}
