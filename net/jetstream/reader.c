/* The caller stores the reader's position, so the consumer on the server is only a cursor. It lives in
 * memory on one node, and is created again after any failure. The library's fetch waits for a whole batch,
 * so this file sends its own pull requests. */
#include <inttypes.h>
#include <string.h>

#include "jetstream/parts.h"
#include "kbn/base/clock.h"
#include "kbn/base/text.h"

enum { MOST_MESSAGES = 2000, BATCH_BYTES = 9 << 20, PULL_MS = 500, CHECK_EVERY_MS = 400 };
enum { IDLE_CONSUMER_MS = 30000, UNACKNOWLEDGED_MS = 600000, CREATE_MS = 5000 };
#define NS_PER_MS INT64_C(1000000)

void kbn_consumer_free(kbn_consumer *consumer) {
    natsSubscription_Destroy(consumer->inbox);
    free(consumer->inbox_prefix);
    free(consumer->pull_subject);
    free(consumer->unacknowledged);
    free(consumer->weak_replica);
    *consumer = (kbn_consumer){0};
}

void kbn_jetstream_batch_free(kbn_jetstream_batch *batch) {
    free(batch->messages.items);
    kbn_arena_free(&batch->arena);
    *batch = (kbn_jetstream_batch){0};
}

/* Adds the cure to the error, if a limit of the servers or of the account is its cause. Returns false. */
static bool add_cure(jsErrCode code, kbn_error *err) {
    const char *cure = NULL;
    if (code == JSStorageResourcesExceededErr || code == JSStreamMaxStreamBytesExceededErr)
        cure = "lower max_disk, or raise that limit in NATS";
    else if (code == JSMaximumConsumersLimitErr)
        cure = "raise max_consumers in NATS to a few for each aggregator";
    else if (code == JSMaximumStreamsLimitErr)
        cure = "raise max_streams in NATS";
    if (cure && err) {
        kbn_error cause = *err;
        kbn_error_set(err, cause.fault, "%s; %s", cause.text, cure);
    }
    return false;
}

static natsStatus create_stream(const kbn_jetstream *stream, jsStreamInfo **info, jsErrCode *code) {
    const kbn_jetstream_settings *settings = &stream->settings;
    KBN_AUTO_FREE char *subjects = kbn_jetstream_filter(settings, NULL);
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = settings->name;
    config.Subjects = (const char *[]){subjects};
    config.SubjectsLen = 1;
    config.Storage = js_FileStorage;
    config.Replicas = settings->replicas;
    config.MaxAge = settings->keep_ms * NS_PER_MS;
    config.MaxBytes = settings->max_disk_bytes;
    return js_AddStream(info, stream->context, &config, &(jsOptions){.Wait = CREATE_MS}, code);
}

/* NATS takes minutes to call a killed node offline, so this goes by when the leader last heard from it. */
static const char *find_weak_replica(const jsClusterInfo *cluster) {
    enum { MOST_LAG = 10000, LONGEST_SILENCE_MS = 5000 };
    for (int i = 0; cluster && i < cluster->ReplicasLen; i++) {
        const jsPeerInfo *replica = cluster->Replicas[i];
        bool unheard =
            replica->Active > LONGEST_SILENCE_MS * NS_PER_MS || (!replica->Active && !replica->Current);
        if (replica->Offline || unheard || replica->Lag > MOST_LAG)
            return replica->Name;
    }
    return NULL;
}

/* A consumer goes on answering while the stream has no leader, so only this check finds that fault. */
static bool check_stream(kbn_jetstream *stream, jsStreamState *state, kbn_error *err) {
    kbn_consumer *consumer = &stream->consumer;
    jsStreamInfo *info = NULL;
    natsStatus status = js_GetStreamInfo(&info, stream->context, stream->settings.name, NULL, NULL);
    bool missing = status == NATS_NOT_FOUND;
    jsErrCode code = 0;
    if (missing)
        status = create_stream(stream, &info, &code);
    if (status != NATS_OK)
        return kbn_jetstream_fail(stream, status, missing ? "make the stream" : "find the stream", err) ||
               add_cure(code, err);
    bool led =
        !info->Cluster || !info->Cluster->ReplicasLen || (info->Cluster->Leader && *info->Cluster->Leader);
    *state = (jsStreamState){.FirstSeq = info->State.FirstSeq, .LastSeq = info->State.LastSeq};
    consumer->checked_ms = kbn_steady_ms();
    consumer->created_ns = info->Created;
    consumer->newest_ns = info->State.Msgs ? info->State.LastTime : 0;
    kbn_string_set(&consumer->weak_replica, find_weak_replica(info->Cluster));
    jsStreamInfo_Destroy(info);
    if (!led)
        kbn_jetstream_disconnect(stream);
    return led || kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the stream has no leader");
}

/* Sequence numbers start over in a stream that was recreated or has lost its end, but times keep rising. */
static void choose_start(const kbn_consumer *consumer, const jsStreamState *state,
                         kbn_jetstream_position after, jsConsumerConfig *config) {
    if (after.stream_created_ns == consumer->created_ns && after.sequence <= state->LastSeq) {
        config->DeliverPolicy = js_DeliverByStartSequence;
        config->OptStartSeq = after.sequence + 1;
    } else if (after.stored_ns) {
        config->DeliverPolicy = js_DeliverByStartTime;
        config->OptStartTime = after.stored_ns + 1;
    }
}

static int64_t at_most(int64_t wanted, int64_t limit) {
    return limit > 0 ? KBN_MIN(wanted, limit) : wanted;
}

/* A server refuses what is over its limits, but fills in what is left out with values that are within them.
 */
static natsStatus add_consumer(kbn_jetstream *stream, jsConsumerConfig *config, jsErrCode *code) {
    jsConsumerInfo *info = NULL;
    natsStatus status = js_AddConsumer(&info, stream->context, stream->settings.name, config, NULL, code);
    if (status != NATS_OK && *code == JSConsumerMaxPendingAckExcessErr) {
        config->MaxAckPending = 0;
        status = js_AddConsumer(&info, stream->context, stream->settings.name, config, NULL, code);
    }
    if (status == NATS_OK) {
        stream->consumer.max_batch = at_most(MOST_MESSAGES, info->Config->MaxRequestBatch);
        stream->consumer.max_unacknowledged = at_most(INT32_MAX, info->Config->MaxAckPending);
    }
    jsConsumerInfo_Destroy(info);
    return status;
}

static bool open_consumer(kbn_jetstream *stream, const char *filter, const jsStreamState *state,
                          kbn_jetstream_position after, kbn_error *err) {
    kbn_consumer *consumer = &stream->consumer;
    kbn_uuid_text id = kbn_uuid_format(kbn_uuid_random());
    KBN_AUTO_FREE char *name = kbn_format("kbn-%s", id.text);
    jsConsumerConfig config;
    jsConsumerConfig_Init(&config);
    config.Name = name;
    config.FilterSubject = filter;
    config.AckPolicy = js_AckAll;
    config.AckWait = UNACKNOWLEDGED_MS * NS_PER_MS;
    config.MaxAckPending = (int64_t)4 * MOST_MESSAGES;
    config.InactiveThreshold = IDLE_CONSUMER_MS * NS_PER_MS;
    config.Replicas = 1;
    config.MemoryStorage = true;
    choose_start(consumer, state, after, &config);
    consumer->place = after;
    consumer->inbox_prefix = kbn_format("_INBOX.%s.", id.text);
    consumer->pull_subject = kbn_format("$JS.API.CONSUMER.MSG.NEXT.%s.%s", stream->settings.name, name);
    KBN_AUTO_FREE char *inboxes = kbn_format("%s*", consumer->inbox_prefix);
    /* The servers may put the consumer on a node that has just died, so it is retried quickly. */
    jsErrCode code = 0;
    natsStatus status = add_consumer(stream, &config, &code);
    if (status == NATS_OK)
        status = natsConnection_SubscribeSync(&consumer->inbox, stream->connection, inboxes);
    return status == NATS_OK || kbn_jetstream_fail(stream, status, "start reading the stream", err) ||
           add_cure(code, err);
}

static int64_t date_of(natsMsg *message) {
    const char *date;
    int64_t wall_ms;
    bool dated = natsMsgHeader_Get(message, "Date", &date) == NATS_OK && kbn_time_parse_http(date, &wall_ms);
    return dated ? wall_ms : -1;
}

static natsStatus add_message(kbn_consumer *consumer, natsMsg *message, kbn_jetstream_batch *batch) {
    jsMsgMetaData *facts = NULL;
    natsStatus status = natsMsg_GetMetaData(&facts, message);
    if (status == NATS_OK && (facts->Sequence.Consumer != ++consumer->delivered || facts->NumDelivered != 1))
        status = NATS_MISMATCH;
    if (status == NATS_OK) {
        size_t size = (size_t)natsMsg_GetDataLength(message);
        char *body = kbn_arena_alloc(&batch->arena, size + 1, 1);
        if (size)
            memcpy(body, natsMsg_GetData(message), size);
        KBN_APPEND(batch->messages, (kbn_jetstream_message){.subject = kbn_arena_strdup(
                                                                &batch->arena, natsMsg_GetSubject(message)),
                                                            .body = body,
                                                            .size = size,
                                                            .stored_wall_ms = facts->Timestamp / NS_PER_MS,
                                                            .sender_wall_ms = date_of(message)});
        consumer->place = (kbn_jetstream_position){.stream_created_ns = consumer->created_ns,
                                                   .sequence = facts->Sequence.Stream,
                                                   .stored_ns = facts->Timestamp};
        consumer->newest_ns = KBN_MAX(consumer->newest_ns, facts->Timestamp);
        consumer->waiting = facts->NumPending;
        kbn_string_set(&consumer->unacknowledged, natsMsg_GetReply(message));
    }
    jsMsgMetaData_Destroy(facts);
    return status;
}

/* A pull ends when it is filled, or with a status: 408 when its time is up, and 409 when its bytes are. */
static natsStatus take_status(kbn_consumer *consumer, natsMsg *message, const kbn_jetstream_batch *batch) {
    const char *code = NULL;
    natsMsgHeader_Get(message, "Status", &code);
    if (kbn_text_equal(code, "408")) {
        consumer->waiting = 0;
        return NATS_OK;
    }
    return kbn_text_equal(code, "409") && batch->messages.count ? NATS_OK : NATS_ILLEGAL_STATE;
}

static natsStatus pull_messages(kbn_jetstream *stream, int64_t wanted, kbn_jetstream_batch *batch) {
    kbn_consumer *consumer = &stream->consumer;
    KBN_AUTO_FREE char *inbox = kbn_format("%s%" PRIu64, consumer->inbox_prefix, ++consumer->pulls);
    KBN_AUTO_FREE char *request =
        kbn_format("{\"batch\":%" PRId64 ",\"max_bytes\":%d,\"expires\":%" PRId64 "}", wanted, BATCH_BYTES,
                   PULL_MS * NS_PER_MS);
    natsStatus status =
        natsConnection_PublishRequestString(stream->connection, consumer->pull_subject, inbox, request);
    for (bool ended = false; status == NATS_OK && !ended && wanted;) {
        natsMsg *message = NULL;
        status = natsSubscription_NextMsg(&message, consumer->inbox, PULL_MS + KBN_JETSTREAM_ANSWER_MS);
        if (status != NATS_OK)
            break;
        if (natsMsg_GetReply(message)) {
            status = add_message(consumer, message, batch);
            wanted--;
        } else if ((ended = strcmp(natsMsg_GetSubject(message), inbox) == 0)) {
            status = take_status(consumer, message, batch);
        }
        natsMsg_Destroy(message);
    }
    return status;
}

/* Asks for the messages that are known to wait, or else for one, so that none waits for a batch to fill. */
static natsStatus pull(kbn_jetstream *stream, kbn_jetstream_batch *batch) {
    const kbn_consumer *consumer = &stream->consumer;
    int64_t room =
        KBN_MIN(consumer->max_batch, consumer->max_unacknowledged - (int64_t)batch->messages.count);
    int64_t wanted = at_most(KBN_MIN((int64_t)KBN_MAX(consumer->waiting, 1), room), stream->cut_batch);
    natsStatus status = wanted > 0 ? pull_messages(stream, wanted, batch) : NATS_OK;
    /* A server hangs up on a client for which more than its max_pending waits, and does not tell that limit.
     */
    if (status != NATS_OK && wanted > 1) {
        if (stream->pull_failed)
            stream->cut_batch = KBN_MAX(wanted / 8, 1);
        stream->pull_failed = true;
    }
    return status;
}

static natsStatus acknowledge(kbn_jetstream *stream) {
    KBN_AUTO_FREE char *subject = stream->consumer.unacknowledged;
    stream->consumer.unacknowledged = NULL;
    return subject ? natsConnection_PublishString(stream->connection, subject, "+ACK") : NATS_OK;
}

static bool prepare(kbn_jetstream *stream, const char *filter, kbn_jetstream_position after,
                    kbn_jetstream_batch *batch, kbn_error *err) {
    kbn_consumer *consumer = &stream->consumer;
    if (consumer->inbox && memcmp(&consumer->place, &after, sizeof after) != 0)
        kbn_consumer_free(consumer);
    if (!kbn_jetstream_connect(stream, err))
        return false;
    if (consumer->inbox && kbn_steady_ms() < consumer->checked_ms + CHECK_EVERY_MS)
        return true;
    jsStreamState state = {0};
    if (!check_stream(stream, &state, err))
        return false;
    bool overtaken = after.stream_created_ns == consumer->created_ns && state.FirstSeq > after.sequence + 1;
    if (overtaken && (!consumer->inbox || consumer->waiting))
        batch->expired = state.FirstSeq - after.sequence - 1;
    return consumer->inbox || open_consumer(stream, filter, &state, after, err);
}

bool kbn_jetstream_read(kbn_jetstream *stream, const char *filter, kbn_jetstream_position after,
                        kbn_jetstream_batch *batch, kbn_error *err) {
    kbn_consumer *consumer = &stream->consumer;
    if (!prepare(stream, filter, after, batch, err))
        return false;
    natsStatus status = acknowledge(stream);
    if (status == NATS_OK)
        status = pull(stream, batch);
    if (status == NATS_OK && batch->messages.count == 1 && consumer->waiting)
        status = pull(stream, batch);
    if (status != NATS_OK)
        return kbn_jetstream_fail(stream, status, "read the stream", err);
    stream->pull_failed = false;
    if (!consumer->waiting)
        stream->cut_batch = 0;
    batch->end = consumer->place;
    batch->waiting = consumer->waiting;
    batch->newest_wall_ms = consumer->newest_ns / NS_PER_MS;
    batch->weak_replica = kbn_arena_strdup(&batch->arena, consumer->weak_replica);
    return true;
}
