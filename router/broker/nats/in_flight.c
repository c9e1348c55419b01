#include "in_flight.h"

#include <assert.h>
#include <string.h>

#include "kbn/base/text.h"

enum {
    MAX_UNSENT_BYTES = 2 << 20,
    DOUBT_MS = 500, /* A stream that takes longer may have been deleted. */
    ANSWER_MS = 10000,
    FIRST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 3000,
    CAREFUL_MS = 60000,
    LASTING_MS = 5000,
};
enum { NO_RESPONDERS = 503, BAD_REQUEST = 400, ACCOUNT_IS_FULL = 10002 };

static kbn_nats_publication *at(kbn_nats_in_flight *in_flight, uint64_t number) {
    return &in_flight->ring[number % KBN_NATS_WINDOW];
}

static void report(const kbn_nats_in_flight *in_flight, kbn_delivery_id id, kbn_delivery_result result,
                   const char *reason) {
    in_flight->env->events.delivered(in_flight->env->events.context, id, result, reason);
}

static void finish(kbn_nats_in_flight *in_flight, kbn_nats_publication *sent, kbn_delivery_result result,
                   const char *reason) {
    assert(sent->is_open);
    sent->is_open = false;
    while (in_flight->oldest < in_flight->end && !at(in_flight, in_flight->oldest)->is_open)
        in_flight->oldest++;
    in_flight->read = KBN_MAX(in_flight->read, in_flight->oldest);
    in_flight->pinged = KBN_MAX(in_flight->pinged, in_flight->oldest);
    if (result != KBN_DELIVERY_RETRY && in_flight->resume_ms <= in_flight->env->now_ms)
        in_flight->put_off_since_ms = in_flight->pause_ms = 0;
    report(in_flight, sent->id, result, reason);
}

/* ---- Publishing ---- */

bool kbn_nats_in_flight_is_ready(const kbn_nats_in_flight *in_flight) {
    return in_flight->end - in_flight->oldest <= KBN_NATS_WINDOW / 2;
}

bool kbn_nats_in_flight_has_room(const kbn_nats_in_flight *in_flight) {
    uint64_t count = in_flight->end - in_flight->oldest;
    return count < KBN_NATS_WINDOW && !(count && in_flight->goes_alone) && !in_flight->resume_ms &&
           kbn_nats_unsent_bytes(in_flight->env->nats) < MAX_UNSENT_BYTES;
}

void kbn_nats_in_flight_hold(kbn_nats_in_flight *in_flight, int64_t until_ms) {
    in_flight->resume_ms = KBN_MAX(in_flight->resume_ms, until_ms);
    kbn_nats_env_is_due(in_flight->env, in_flight->resume_ms);
}

/* Sets `*stream` if one is to answer. */
static bool compose(kbn_nats_in_flight *in_flight, kbn_broker_delivery delivery, const kbn_message *message,
                    const kbn_nats_stream **stream, kbn_error *err) {
    kbn_buffer_truncate(&in_flight->subject, 0);
    kbn_buffer_truncate(&in_flight->reply, 0);
    kbn_buffer_truncate(&in_flight->headers, 0);
    if (!kbn_nats_subject_of(message->topic, &in_flight->subject, err))
        return false;
    const char *subject = in_flight->subject.data;
    *stream = kbn_nats_streams_holding(in_flight->streams, subject);
    if (*stream && !(*stream)->acks)
        *stream = NULL;
    kbn_cursor properties = kbn_cursor_over(message->properties, message->properties_size);
    /* The content tells two messages apart even if damage has given them one key. */
    uint64_t id[2] = {delivery.key, kbn_message_fingerprint(message)};
    if (!kbn_nats_headers_of(properties, subject, id, !*stream, &in_flight->headers, err))
        return false;
    kbn_nats_response response = kbn_nats_response_of(properties);
    if (*stream)
        kbn_buffer_add_text(
            &in_flight->reply,
            kbn_nats_env_answer_subject(in_flight->env, KBN_ANSWER_PUBLISH, in_flight->end + 1).text);
    else if (response.topic.at)
        kbn_nats_replies_expect(in_flight->replies, response, &in_flight->reply);
    return true;
}

void kbn_nats_in_flight_publish(kbn_nats_in_flight *in_flight, kbn_broker_delivery delivery,
                                const kbn_message *message) {
    assert(kbn_nats_in_flight_has_room(in_flight));
    const kbn_nats_stream *stream = NULL;
    kbn_error err;
    bool is_fit = compose(in_flight, delivery, message, &stream, &err);
    kbn_nats_message composed = {.subject = in_flight->subject.data,
                                 .reply = in_flight->reply.size ? in_flight->reply.data : NULL,
                                 .headers = kbn_cursor_of(&in_flight->headers),
                                 .payload = kbn_cursor_over(message->payload, message->payload_size)};
    if (!is_fit || !kbn_nats_publish(in_flight->env->nats, &composed, &err)) {
        assert(err.fault != KBN_FAULT_UNAVAILABLE);
        report(in_flight, delivery.id, KBN_DELIVERY_REFUSED, err.text);
        return;
    }
    *at(in_flight, in_flight->end++) =
        (kbn_nats_publication){.is_open = true,
                               .id = delivery.id,
                               .subject_hash = kbn_hash_text(0, composed.subject),
                               .stream_id = stream ? stream->id : 0,
                               .size = in_flight->headers.size + message->payload_size,
                               .control_bytes = kbn_nats_control_bytes(&composed)};
    in_flight->goes_alone =
        stream && (stream->may_fill || in_flight->env->now_ms < in_flight->careful_until_ms);
}

/* ---- Answers ---- */

/* Later messages may have overtaken it, so for a while none is sent before the one ahead is answered. */
static void put_off(kbn_nats_in_flight *in_flight, kbn_nats_publication *sent, const char *why) {
    int64_t now_ms = in_flight->env->now_ms;
    if (!in_flight->resume_ms)
        in_flight->pause_ms = KBN_MIN(KBN_MAX(2 * in_flight->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    if (!in_flight->put_off_since_ms)
        in_flight->put_off_since_ms = now_ms;
    in_flight->resume_ms = now_ms + in_flight->pause_ms;
    in_flight->careful_until_ms = now_ms + CAREFUL_MS;
    in_flight->goes_alone = true;
    kbn_fail(&in_flight->problem,
             "a stream has put off a delivery for a while (%.200s), so all messages for this site wait; make "
             "room in "
             "the stream, or check JetStream",
             why);
    kbn_nats_streams_refresh(in_flight->streams, now_ms);
    finish(in_flight, sent, KBN_DELIVERY_RETRY, NULL);
}

void kbn_nats_in_flight_take_pong(kbn_nats_in_flight *in_flight, uint64_t ping) {
    while (in_flight->read < in_flight->pinged && at(in_flight, in_flight->read)->ping <= ping) {
        kbn_nats_publication *sent = at(in_flight, in_flight->read++);
        if (sent->is_open && !sent->stream_id)
            finish(in_flight, sent, KBN_DELIVERY_OK, NULL);
    }
}

static bool is_lasting(const json_t *answer, const char *words) {
    if (kbn_nats_json_count(json_object_get(answer, "error"), "code") == BAD_REQUEST)
        return kbn_nats_error_code(answer) != ACCOUNT_IS_FULL;
    return strstr(words, "large") || strstr(words, "per subject");
}

void kbn_nats_in_flight_take_answer(kbn_nats_in_flight *in_flight, uint64_t number,
                                    const kbn_nats_message *answer) {
    kbn_nats_publication *sent = at(in_flight, number - 1);
    if (number <= in_flight->oldest || number > in_flight->end || !sent->is_open || !sent->stream_id)
        return;
    if (kbn_nats_status(answer->headers) == NO_RESPONDERS) {
        put_off(in_flight, sent, "it has no leader");
        return;
    }
    /* A plain subscriber sees the reply subject too, and may answer. */
    json_auto_t *ack =
        json_loadb((const char *)answer->payload.at, kbn_cursor_left(answer->payload), 0, NULL);
    const char *stream = kbn_json_text(ack, "stream");
    const char *words = kbn_json_text(json_object_get(ack, "error"), "description");
    if (!stream || !json_is_integer(json_object_get(ack, "seq")))
        return;
    if (!json_object_get(ack, "error")) {
        finish(in_flight, sent, KBN_DELIVERY_OK, NULL);
    } else if (words && is_lasting(ack, words)) {
        KBN_AUTO_FREE char *reason = kbn_format("the stream %.255s says \"%.200s\"", stream, words);
        finish(in_flight, sent, KBN_DELIVERY_REFUSED, reason);
    } else {
        put_off(in_flight, sent, words ? words : "it gives no cause");
    }
}

void kbn_nats_in_flight_take_denial(kbn_nats_in_flight *in_flight, const char *subject) {
    uint64_t hash = kbn_hash_text(0, subject);
    for (uint64_t number = in_flight->read; number < in_flight->end; number++) {
        kbn_nats_publication *sent = at(in_flight, number);
        if (sent->is_open && sent->subject_hash == hash) {
            finish(in_flight, sent, KBN_DELIVERY_REFUSED,
                   "the server's permissions do not let the router publish on its subject");
            return;
        }
    }
}

/* ---- Each flush ---- */

static bool has_stream(const kbn_nats_in_flight *in_flight, uint64_t id) {
    KBN_EACH (stream, in_flight->streams->all)
        if ((*stream)->id == id)
            return (*stream)->acks;
    return false;
}

static void review_unanswered(kbn_nats_in_flight *in_flight, bool is_listed) {
    kbn_nats_env *env = in_flight->env;
    for (uint64_t number = in_flight->oldest; number < in_flight->read; number++) {
        kbn_nats_publication *sent = at(in_flight, number);
        if (!sent->is_open)
            continue;
        if (!sent->read_ms)
            sent->read_ms = env->now_ms;
        /* Without its stream it was a plain message, and the subscribers have had it. */
        if (is_listed && !has_stream(in_flight, sent->stream_id))
            finish(in_flight, sent, KBN_DELIVERY_OK, NULL);
        else if (kbn_nats_env_is_due(env, sent->read_ms + ANSWER_MS))
            put_off(in_flight, sent, "it does not answer");
        else if (kbn_nats_env_is_due(env, sent->read_ms + DOUBT_MS))
            kbn_nats_streams_refresh(in_flight->streams, in_flight->streams->began_ms + DOUBT_MS);
    }
}

void kbn_nats_in_flight_step(kbn_nats_in_flight *in_flight, bool is_listed) {
    kbn_nats_env *env = in_flight->env;
    if (in_flight->pinged < in_flight->end) {
        uint64_t ping = kbn_nats_ping(env->nats);
        for (; in_flight->pinged < in_flight->end; in_flight->pinged++)
            at(in_flight, in_flight->pinged)->ping = ping;
    }
    review_unanswered(in_flight, is_listed);
    if (in_flight->resume_ms && kbn_nats_env_is_due(env, in_flight->resume_ms) &&
        in_flight->oldest == in_flight->end) {
        in_flight->resume_ms = 0;
        env->wake_ms = env->now_ms;
    }
}

/* The server does not say which message it has hung up over, but the largest is over the same limit. */
static kbn_nats_publication *find_offender(kbn_nats_in_flight *in_flight, bool by_size) {
    kbn_nats_publication *worst = NULL;
    for (uint64_t number = in_flight->read; number < in_flight->end; number++) {
        kbn_nats_publication *sent = at(in_flight, number);
        if (sent->is_open &&
            (!worst || (by_size ? sent->size > worst->size : sent->control_bytes > worst->control_bytes)))
            worst = sent;
    }
    return worst;
}

void kbn_nats_in_flight_abort(kbn_nats_in_flight *in_flight, const kbn_error *why) {
    if (why && (why->fault == KBN_FAULT_TOO_LARGE || why->fault == KBN_FAULT_INVALID)) {
        kbn_nats_publication *offender = find_offender(in_flight, why->fault == KBN_FAULT_TOO_LARGE);
        if (offender)
            finish(in_flight, offender, KBN_DELIVERY_REFUSED, why->text);
    }
    while (in_flight->oldest < in_flight->end)
        finish(in_flight, at(in_flight, in_flight->oldest), KBN_DELIVERY_RETRY, NULL);
}

const char *kbn_nats_in_flight_problem(const kbn_nats_in_flight *in_flight) {
    bool lasts =
        in_flight->put_off_since_ms && in_flight->env->now_ms - in_flight->put_off_since_ms >= LASTING_MS;
    return lasts && in_flight->env->now_ms < in_flight->careful_until_ms ? in_flight->problem.text : NULL;
}

void kbn_nats_in_flight_free(kbn_nats_in_flight *in_flight) {
    kbn_buffer_free(&in_flight->subject);
    kbn_buffer_free(&in_flight->reply);
    kbn_buffer_free(&in_flight->headers);
}
