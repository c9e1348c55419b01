#include "consumer.h"

#include <inttypes.h>
#include <string.h>

enum {
    RETRY_MS = 500,
    REFUSED_RETRY_MS = 5000,
    PULL_MS = 2000,
    PULL_MESSAGES = 4000,
    MAX_ACK_PENDING =
        10000,            /* The server's default of 1,000 would be all that one sync of the log can take. */
    PULL_BYTES = 1 << 20, /* beyond the largest message, and far below what makes a slow consumer */
    ACK_WAIT_S = 30,
    KEPT_S = 7 * 24 * 3600,
    MAX_SITE_LETTERS = 40,
    MAX_FETCH_FAILURES = 10,
};
enum {
    CONSUMER_NOT_FOUND = 10014,
    TOO_MANY_CONSUMERS = 10026,
    MESSAGE_NOT_FOUND = 10037,
    STREAM_NOT_FOUND = 10059,
    ACK_PENDING_OVER_LIMIT = 10121
};
enum { NO_MESSAGES = 404, PULL_EXPIRED = 408 };
#define NS_PER_S INT64_C(1000000000)

/* ---- Names ---- */

/* The name is also that of a folder on the server. */
static char *name_for(const char *site, int index) {
    size_t plain = strspn(site, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    if (!site[plain] && plain <= MAX_SITE_LETTERS)
        return kbn_format("kbn-%s-%d", site, index);
    return kbn_format("kbn-%.*s-%016" PRIx64 "-%d", (int)KBN_MIN(plain, MAX_SITE_LETTERS), site,
                      kbn_hash_text(0, site), index);
}

static char *api_subject(const kbn_nats_consumer *consumer, const char *verb, int index) {
    return kbn_format("$JS.API.CONSUMER.%s.%s.%s", verb, consumer->stream, consumer->names[index]);
}

/* ---- Its life ---- */

void kbn_nats_consumer_init(kbn_nats_consumer *consumer, kbn_nats_env *env, const char *stream) {
    *consumer = (kbn_nats_consumer){.env = env,
                                    .stream = kbn_strdup(stream),
                                    .names = {name_for(env->site->name, 0), name_for(env->site->name, 1)}};
}

void kbn_nats_consumer_restart(kbn_nats_consumer *consumer) {
    for (size_t i = 0; i < KBN_COUNT(consumer->calls); i++)
        kbn_nats_call_reset(consumer->env, &consumer->calls[i]);
    kbn_nats_call_reset(consumer->env, &consumer->ack);
    KBN_EACH (ack, consumer->due_acks)
        free(ack->subject);
    consumer->due_acks.count = 0;
    kbn_buffer_truncate(&consumer->latest_subject, 0);
    consumer->state = KBN_CONSUMER_RESTING;
    consumer->due_ms = consumer->pull_due_ms = 0;
    consumer->pull = consumer->fetch_through = 0;
    consumer->has_dropped = consumer->is_caught_up = false;
    consumer->env->wake_ms = consumer->env->now_ms;
}

void kbn_nats_consumer_free(kbn_nats_consumer *consumer) {
    kbn_nats_consumer_restart(consumer);
    free(consumer->due_acks.items);
    kbn_buffer_free(&consumer->latest_subject);
    free(consumer->filter);
    free(consumer->stream);
    free(consumer->names[0]);
    free(consumer->names[1]);
}

static void rest_after(kbn_nats_consumer *consumer, kbn_error failure) {
    kbn_nats_consumer_restart(consumer);
    if (!*consumer->failure.text)
        consumer->failed_ms = consumer->env->now_ms;
    consumer->failure = failure;
    consumer->due_ms =
        consumer->env->now_ms + (failure.fault == KBN_FAULT_DENIED ? REFUSED_RETRY_MS : RETRY_MS);
}

/* Returns whether the call has worked. If not, the consumer rests. */
static bool check(kbn_nats_consumer *consumer, const kbn_nats_call *call) {
    kbn_error failure;
    if (kbn_nats_call_has_worked(call, &failure))
        return true;
    if (kbn_nats_error_code(call->answer) == STREAM_NOT_FOUND) {
        consumer->doubts_stream = true;
        failure.fault = KBN_FAULT_UNAVAILABLE;
    }
    rest_after(consumer, failure);
    return false;
}

/* ---- Finding or making it ---- */

/* What the server has under one of the names. */
typedef struct {
    bool exists;
    bool is_fit;       /* It has the subjects, and all after `position` can be had in order. */
    bool is_pulled;    /* A pull request waits there, which would get the next messages. */
    uint64_t position; /* Nothing up to here needs to come again. */
    uint64_t sent_seq, unacknowledged; /* It has sent all up to the first, and awaits this many acks. */
    uint64_t deliveries, max_batch;
} found_consumer;

static found_consumer read_found(const kbn_nats_consumer *consumer, const json_t *info) {
    const json_t *config = json_object_get(info, "config"), *delivered = json_object_get(info, "delivered");
    const char *filter = kbn_json_text(config, "filter_subject");
    bool has_subjects =
        !filter || !*filter || (consumer->filter && kbn_nats_covers(filter, consumer->filter));
    uint64_t unacknowledged = kbn_nats_json_count(info, "num_ack_pending");
    uint64_t start = kbn_nats_json_count(config, "opt_start_seq");
    uint64_t done =
        kbn_nats_json_count(unacknowledged ? json_object_get(info, "ack_floor") : delivered, "stream_seq");
    return (found_consumer){.exists = config,
                            .is_fit = has_subjects &&
                                      (!unacknowledged || consumer->fetch_failures < MAX_FETCH_FAILURES),
                            .is_pulled = kbn_nats_json_count(info, "num_waiting"),
                            .sent_seq = kbn_nats_json_count(delivered, "stream_seq"),
                            .unacknowledged = unacknowledged,
                            .position = done || !start ? done : start - 1,
                            .deliveries = kbn_nats_json_count(delivered, "consumer_seq"),
                            .max_batch = kbn_nats_json_count(config, "max_batch")};
}

static void inspect(kbn_nats_consumer *consumer) {
    consumer->state = KBN_CONSUMER_INSPECTING;
    for (int i = 0; i < 2; i++) {
        KBN_AUTO_FREE char *subject = api_subject(consumer, "INFO", i);
        kbn_nats_call_start(consumer->env, &consumer->calls[i], subject, NULL);
    }
}

static void create(kbn_nats_consumer *consumer, int index) {
    KBN_AUTO_FREE char *subject = api_subject(consumer, "DURABLE.CREATE", index);
    json_auto_t *body = json_pack(
        "{ss s{ss ss ss sI ss sI sI ss*}}", "stream_name", consumer->stream, "config", "durable_name",
        consumer->names[index], "description", "kbn-router forwards these messages to other sites",
        "deliver_policy", "by_start_sequence", "opt_start_seq", (json_int_t)KBN_MAX(consumer->start, 1),
        "ack_policy", "all", "ack_wait", (json_int_t)(ACK_WAIT_S * NS_PER_S), "inactive_threshold",
        (json_int_t)(KEPT_S * NS_PER_S), "filter_subject", consumer->filter);
    if (!consumer->has_ack_limit)
        json_object_set_new(json_object_get(body, "config"), "max_ack_pending",
                            json_integer(MAX_ACK_PENDING));
    consumer->state = KBN_CONSUMER_CREATING;
    kbn_nats_call_start(consumer->env, &consumer->calls[0], subject, body);
}

static void delete (kbn_nats_consumer *consumer, int index) {
    KBN_AUTO_FREE char *subject = api_subject(consumer, "DELETE", index);
    consumer->state = KBN_CONSUMER_DELETING;
    kbn_nats_call_start(consumer->env, &consumer->calls[0], subject, NULL);
}

static void begin_reading(kbn_nats_consumer *consumer, found_consumer found) {
    consumer->state = KBN_CONSUMER_READING;
    kbn_nats_call_reset(consumer->env, &consumer->calls[0]);
    consumer->next_delivery = found.deliveries + 1;
    consumer->seen_seq = consumer->confirmed_seq = found.position;
    consumer->max_batch = found.max_batch ? KBN_MIN(found.max_batch, PULL_MESSAGES) : PULL_MESSAGES;
    consumer->fetch_through = found.unacknowledged ? found.sent_seq : 0;
    consumer->fetch_left = found.unacknowledged;
    if (!found.unacknowledged)
        consumer->fetch_failures = 0;
    consumer->has_no_spare_room = false;
    consumer->failure = (kbn_error){0};
}

static void choose(kbn_nats_consumer *consumer, const found_consumer found[2]) {
    int best = found[1].exists;
    if (found[0].exists && found[1].exists)
        best = found[0].is_fit == found[1].is_fit ? found[1].position > found[0].position : found[1].is_fit;
    consumer->was_absent |= !consumer->has_existed && !found[best].exists;
    consumer->is_replacing = found[best].exists;
    if (found[best].exists) {
        consumer->has_existed = true;
        consumer->current = best;
        consumer->start = found[best].position + 1;
    }
    if (!found[best].exists && consumer->is_leaving)
        consumer->state = KBN_CONSUMER_GONE;
    else if (!found[best].exists)
        create(consumer, 0);
    else if (found[!best].exists)
        delete (consumer, !best);
    else if (consumer->is_leaving || (!found[best].is_fit && consumer->has_no_spare_room))
        delete (consumer, best);
    else if (!found[best].is_fit)
        create(consumer, !best);
    else if (found[best].is_pulled)
        rest_after(consumer, kbn_unavailable("another connection pulls from it"));
    else
        begin_reading(consumer, found[best]);
}

static void take_inspection(kbn_nats_consumer *consumer) {
    found_consumer found[2] = {0};
    for (int i = 0; i < 2; i++) {
        if (kbn_nats_error_code(consumer->calls[i].answer) == CONSUMER_NOT_FOUND)
            continue;
        if (!check(consumer, &consumer->calls[i]))
            return;
        found[i] = read_found(consumer, consumer->calls[i].answer);
    }
    choose(consumer, found);
}

static void take_change(kbn_nats_consumer *consumer) {
    int code = kbn_nats_error_code(consumer->calls[0].answer);
    bool lacks_room = code == TOO_MANY_CONSUMERS && consumer->is_replacing && !consumer->holds_messages;
    consumer->has_no_spare_room |= lacks_room;
    bool meets_limit = code == ACK_PENDING_OVER_LIMIT && !consumer->has_ack_limit;
    consumer->has_ack_limit |= meets_limit;
    if (lacks_room || meets_limit || code == CONSUMER_NOT_FOUND || check(consumer, &consumer->calls[0]))
        inspect(consumer);
}

/* ---- Fetching what was not acknowledged ---- */

static void give_up_fetching(kbn_nats_consumer *consumer) {
    consumer->fetch_failures = MAX_FETCH_FAILURES;
    kbn_nats_consumer_restart(consumer);
}

/* The messages have come without a reply subject, so this writes the one that the last of them has had. */
static void end_fetching(kbn_nats_consumer *consumer) {
    /* The stream has lost some, and after a power cut it may give their numbers to others. */
    if (consumer->fetch_left) {
        give_up_fetching(consumer);
        return;
    }
    consumer->seen_seq = consumer->fetch_through;
    consumer->fetch_through = 0;
    consumer->fetch_failures = 0;
    kbn_buffer_printf(&consumer->latest_subject, "$JS.ACK.%s.%s.1.%" PRIu64 ".%" PRIu64 ".0.0",
                      consumer->stream, consumer->names[consumer->current], consumer->seen_seq,
                      consumer->next_delivery - 1);
    kbn_nats_consumer_note_token(consumer);
    consumer->env->wake_ms = consumer->env->now_ms;
}

static void fetch(kbn_nats_consumer *consumer) {
    if (consumer->seen_seq >= consumer->fetch_through) {
        end_fetching(consumer);
    } else if (consumer->calls[0].state != KBN_CALL_WAITING) {
        KBN_AUTO_FREE char *subject = kbn_format("$JS.API.STREAM.MSG.GET.%s", consumer->stream);
        json_auto_t *body = json_pack("{sI ss}", "seq", (json_int_t)consumer->seen_seq + 1, "next_by_subj",
                                      consumer->filter ? consumer->filter : ">");
        kbn_nats_call_start(consumer->env, &consumer->calls[0], subject, body);
    }
}

bool kbn_nats_consumer_next_fetched(kbn_nats_consumer *consumer, kbn_arena *arena, kbn_nats_message *message,
                                    kbn_nats_place *place) {
    kbn_nats_call *call = &consumer->calls[0];
    if (!consumer->fetch_through || !kbn_nats_call_is_over(consumer->env, call))
        return false;
    bool is_read =
        kbn_nats_stored_read(call->answer, arena, message, place) && place->seq > consumer->seen_seq;
    if (is_read && place->seq <= consumer->fetch_through) {
        const char *name = consumer->names[consumer->current];
        place->stream = kbn_cursor_over(consumer->stream, strlen(consumer->stream));
        place->consumer = kbn_cursor_over(name, strlen(name));
        consumer->fetch_left -= consumer->fetch_left > 0;
        kbn_nats_call_reset(consumer->env, call);
        return true;
    }
    int code = kbn_nats_error_code(call->answer);
    if (is_read || code == MESSAGE_NOT_FOUND) {
        end_fetching(consumer);
    } else if (call->state == KBN_CALL_DENIED || (call->state == KBN_CALL_ANSWERED && !code)) {
        give_up_fetching(consumer);
    } else {
        /* A new consumer would be no help to a stream that has no leader. */
        consumer->fetch_failures += call->state != KBN_CALL_NO_RESPONDER && code != KBN_JETSTREAM_UNAVAILABLE;
        check(consumer, call);
    }
    return false;
}

/* ---- Reading ---- */

static void pull(kbn_nats_consumer *consumer) {
    kbn_nats_env *env = consumer->env;
    KBN_AUTO_FREE char *subject = api_subject(consumer, "MSG.NEXT", consumer->current);
    KBN_AUTO_FREE char *body = kbn_format(
        "{\"batch\":%" PRIu64 ",\"max_bytes\":%" PRIu64 ",\"expires\":%" PRId64 "}", consumer->max_batch,
        kbn_nats_server_of(env->nats)->max_payload + PULL_BYTES + consumer->extra_bytes,
        PULL_MS * (NS_PER_S / 1000));
    uint64_t number = ++env->serial;
    kbn_nats_reply_subject reply = kbn_nats_env_answer_subject(env, KBN_ANSWER_PULL, number);
    kbn_nats_message request = {
        .subject = subject, .reply = reply.text, .payload = kbn_cursor_over(body, strlen(body))};
    if (!kbn_nats_publish(env->nats, &request, NULL))
        return;
    consumer->pull = number;
    consumer->pull_left = consumer->max_batch;
    consumer->pull_was_served = false;
    consumer->pull_due_ms = env->now_ms + 2 * (int64_t)PULL_MS;
    kbn_nats_env_is_due(env, consumer->pull_due_ms);
}

static void count_pulled(kbn_nats_consumer *consumer, const char *reply, const kbn_nats_place *place) {
    consumer->pull_was_served = true;
    if (consumer->pull && !--consumer->pull_left)
        consumer->pull = 0;
    if (place->seq <= consumer->seen_seq)
        return;
    consumer->seen_seq = place->seq;
    consumer->is_caught_up = !place->waiting;
    kbn_buffer_truncate(&consumer->latest_subject, 0);
    kbn_buffer_add_text(&consumer->latest_subject, reply);
    kbn_nats_consumer_note_token(consumer);
}

bool kbn_nats_consumer_take(kbn_nats_consumer *consumer, const char *reply, const kbn_nats_place *place) {
    const char *name = consumer->names[consumer->current];
    if (consumer->state != KBN_CONSUMER_READING || consumer->has_dropped ||
        kbn_cursor_left(place->consumer) != strlen(name) ||
        memcmp(place->consumer.at, name, strlen(name)) != 0)
        return false;
    if (place->is_fetched) {
        consumer->seen_seq = place->seq;
    } else if (consumer->fetch_through || place->delivery != consumer->next_delivery++) {
        kbn_nats_consumer_drop(consumer);
        return false;
    } else {
        count_pulled(consumer, reply, place);
    }
    /* A server that has crashed can give the numbers of messages that it has lost to later ones. */
    if (place->seq <= consumer->taken_seq && place->stored_ns <= consumer->taken_ns)
        return false;
    consumer->taken_seq = place->seq;
    consumer->taken_ns = KBN_MAX(consumer->taken_ns, place->stored_ns);
    return true;
}

void kbn_nats_consumer_note_token(kbn_nats_consumer *consumer) {
    consumer->latest_token = consumer->env->token;
}

void kbn_nats_consumer_drop(kbn_nats_consumer *consumer) {
    consumer->has_dropped = true;
    consumer->is_caught_up = false;
}

static bool says(const kbn_nats_message *status, const char *words) {
    return memmem(status->headers.at, kbn_cursor_left(status->headers), words, strlen(words));
}

void kbn_nats_consumer_take_status(kbn_nats_consumer *consumer, uint64_t pull,
                                   const kbn_nats_message *status) {
    int code = kbn_nats_status(status->headers);
    if (pull != consumer->pull || !code)
        return;
    consumer->pull = 0;
    if (code == PULL_EXPIRED || code == NO_MESSAGES) {
        consumer->is_caught_up |= !consumer->pull_was_served && !kbn_nats_consumer_owes_acks(consumer);
    } else if (says(status, "MaxBytes")) {
        /* The next message is from a time when max_payload was higher. */
        if (!consumer->pull_was_served)
            consumer->extra_bytes = 2 * consumer->extra_bytes % INT32_MAX + PULL_BYTES;
    } else if (!says(status, "Batch Completed")) {
        consumer->doubts_stream = true;
        rest_after(consumer, (kbn_error){.fault = KBN_FAULT_UNAVAILABLE});
    }
}

void kbn_nats_consumer_take_denial(kbn_nats_consumer *consumer, const char *subject) {
    KBN_AUTO_FREE char *own = api_subject(consumer, "MSG.NEXT", consumer->current);
    kbn_error failure;
    if (strcmp(subject, own) == 0 &&
        !kbn_nats_call_has_worked(&(kbn_nats_call){.state = KBN_CALL_DENIED, .subject = own}, &failure))
        rest_after(consumer, failure);
}

/* ---- Acknowledging ---- */

bool kbn_nats_consumer_owes_acks(const kbn_nats_consumer *consumer) {
    return consumer->state == KBN_CONSUMER_READING && !consumer->fetch_through &&
           consumer->confirmed_seq < consumer->seen_seq;
}

/* Returns false if the consumer must rest. */
static bool take_confirmation(kbn_nats_consumer *consumer) {
    if (consumer->ack.state != KBN_CALL_ANSWERED) {
        consumer->doubts_stream = true;
        return check(consumer, &consumer->ack);
    }
    consumer->confirmed_seq = consumer->ack_seq;
    kbn_nats_call_reset(consumer->env, &consumer->ack);
    return true;
}

/* One acknowledgement stands for all messages before it. */
static void acknowledge(kbn_nats_consumer *consumer) {
    if (consumer->latest_subject.size) {
        KBN_APPEND(consumer->due_acks,
                   (kbn_nats_due_ack){.token = consumer->latest_token,
                                      .seq = consumer->seen_seq,
                                      .subject = kbn_strdup(consumer->latest_subject.data)});
        kbn_buffer_truncate(&consumer->latest_subject, 0);
    }
    if (kbn_nats_call_is_over(consumer->env, &consumer->ack) && !take_confirmation(consumer))
        return;
    size_t synced = 0;
    while (synced < consumer->due_acks.count &&
           consumer->due_acks.items[synced].token <= consumer->env->synced_token)
        synced++;
    if (!synced || consumer->ack.state != KBN_CALL_IDLE)
        return;
    const kbn_nats_due_ack *latest = &consumer->due_acks.items[synced - 1];
    consumer->ack_seq = latest->seq;
    consumer->start = latest->seq + 1;
    kbn_nats_call_start(consumer->env, &consumer->ack, latest->subject, NULL);
    for (; synced; synced--) {
        free(consumer->due_acks.items[0].subject);
        KBN_REMOVE(consumer->due_acks, 0);
    }
}

static void go_on_reading(kbn_nats_consumer *consumer, bool may_pull) {
    acknowledge(consumer);
    consumer->is_caught_up &= may_pull;
    if (!may_pull || consumer->state != KBN_CONSUMER_READING)
        return;
    if (consumer->has_dropped) {
        kbn_nats_consumer_restart(consumer);
    } else if (consumer->fetch_through) {
        fetch(consumer);
    } else if (!consumer->pull ||
               (consumer->pull_was_served && kbn_nats_env_is_due(consumer->env, consumer->pull_due_ms))) {
        pull(consumer);
    } else if (kbn_nats_env_is_due(consumer->env, consumer->pull_due_ms)) {
        /* Where some client subscribes to all subjects, the server does not say that nobody has heard it. */
        consumer->doubts_stream = true;
        kbn_nats_consumer_restart(consumer);
    }
}

void kbn_nats_consumer_step(kbn_nats_consumer *consumer, bool may_pull) {
    kbn_nats_env *env = consumer->env;
    if (consumer->state == KBN_CONSUMER_RESTING && kbn_nats_env_is_due(env, consumer->due_ms))
        inspect(consumer);
    if (consumer->state == KBN_CONSUMER_INSPECTING) {
        if (kbn_nats_call_is_over(env, &consumer->calls[0]) &&
            kbn_nats_call_is_over(env, &consumer->calls[1]))
            take_inspection(consumer);
    } else if (consumer->state == KBN_CONSUMER_CREATING || consumer->state == KBN_CONSUMER_DELETING) {
        if (kbn_nats_call_is_over(env, &consumer->calls[0]))
            take_change(consumer);
    }
    if (consumer->state == KBN_CONSUMER_READING)
        go_on_reading(consumer, may_pull);
}
