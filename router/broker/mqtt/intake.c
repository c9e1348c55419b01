#include "intake.h"

enum { QUIET_MS = 100, BURST_ARRIVALS = 32 };
/* Mosquitto queues 1,000 messages by default, and the first few of those may have expired unseen. */
enum { LONG_QUEUE = 900 };

static void drop_held(kbn_mqtt_intake *intake) {
    intake->held.count = 0;
    kbn_arena_free(&intake->held_arena);
}

void kbn_mqtt_intake_begin(kbn_mqtt_intake *intake, const kbn_mqtt_connack *broker, bool resumed) {
    kbn_mqtt_sequence_begin(&intake->sequence, resumed);
    /* nats-server sends a message again, under its old identifier, long after later ones. */
    bool was_311 = intake->is_311;
    intake->is_311 = broker->version == KBN_MQTT_311;
    if (intake->is_311 || was_311)
        intake->sequence.is_irregular = intake->is_311 && !broker->as_bridge;
    intake->is_holding = true;
    intake->is_resumed = resumed;
    if (!resumed)
        intake->queue = (kbn_mqtt_queue_gaps){0};
}

void kbn_mqtt_intake_end(kbn_mqtt_intake *intake, bool new_client) {
    drop_held(intake);
    intake->is_holding = intake->is_leaving = false;
    intake->awaits_copy = 0;
    if (new_client)
        intake->base = intake->latest;
}

void kbn_mqtt_intake_free(kbn_mqtt_intake *intake) {
    drop_held(intake);
    free(intake->held.items);
    kbn_mqtt_tokens_free(&intake->tokens);
}

/* ---- What comes ---- */

static void begin_leaving(kbn_mqtt_intake *intake, kbn_ack_token token) {
    if (!intake->is_leaving)
        intake->first_left = token;
    intake->is_leaving = true;
}

static void report_loss(const kbn_mqtt_intake *intake, size_t lost) {
    const kbn_broker_events *events = &intake->env->events;
    if (kbn_mqtt_subscriber_only_replays(intake->subscriber))
        return;
    KBN_AUTO_FREE char *cause =
        kbn_format("the broker has dropped %zu message%s that it had for the router; unless they had "
                   "expired, its queue was full, so raise max_queued_messages in Mosquitto",
                   lost, lost == 1 ? "" : "s");
    events->missed(events->context, cause);
}

/* A full queue leaves one gap, at its end. Several gaps in a queue that was not long are messages that have
 * expired. */
static void judge_queue(kbn_mqtt_intake *intake) {
    kbn_mqtt_queue_gaps *queue = &intake->queue;
    if (queue->is_over || !kbn_mqtt_probes_has_returned(intake->probes, intake->probes->first))
        return;
    queue->is_over = true;
    if (queue->gaps == 1 || queue->before_last_gap >= LONG_QUEUE)
        report_loss(intake, queue->last_gap);
}

static void check_sequence(kbn_mqtt_intake *intake, int packet_id, kbn_ack_token token) {
    kbn_mqtt_queue_gaps *queue = &intake->queue;
    size_t lost;
    kbn_mqtt_sequence_verdict verdict = kbn_mqtt_sequence_check(&intake->sequence, packet_id, &lost);
    if (verdict == KBN_SEQUENCE_GAP) {
        begin_leaving(intake, token);
        return;
    }
    if (verdict == KBN_SEQUENCE_LOSS && queue->is_over) {
        report_loss(intake, lost);
    } else if (verdict == KBN_SEQUENCE_LOSS) {
        queue->gaps++;
        queue->last_gap = lost;
        queue->before_last_gap = queue->length;
        queue->length += lost;
    }
    queue->length++;
}

static void pass_message(kbn_mqtt_intake *intake, const kbn_message *message, const kbn_mqtt_arrival *arrival,
                         kbn_ack_token token) {
    const kbn_broker_events *events = &intake->env->events;

    intake->retained_arrivals += message->retain;
    kbn_mqtt_tokens_pass(&intake->tokens, token);
    events->message(events->context, message,
                    (kbn_broker_arrival){.token = token,
                                         .handle = message->qos == 2 ? (uint32_t)arrival->packet_id : 0,
                                         .redelivered = arrival->dup && !intake->is_resumed,
                                         .is_late = arrival->dup,
                                         .skipped_bytes = arrival->skipped_bytes});
}

/* Returns whether the message is only a replay. Where its retain flag cannot be trusted, the core is told to
 * ask the broker what it retains. */
static bool check_retain_flag(const kbn_mqtt_intake *intake, const kbn_message *message) {
    if (!intake->is_311)
        return false;
    bool is_replay = kbn_mqtt_subscriber_is_replay(intake->subscriber, message);
    /* While a replay lasts, a live value looks the same. */
    bool is_unsure = is_replay || (!message->retain && !intake->probes->keeps_retain_flag);
    bool is_live = !is_replay && kbn_mqtt_probes_has_returned(intake->probes, intake->probes->first);
    if (is_unsure && !kbn_mqtt_env_is_watching(intake->env))
        intake->env->events.retained_unsure(intake->env->events.context, message, is_live);
    return is_replay;
}

static void take_message(kbn_mqtt_intake *intake, const kbn_message *message, const kbn_mqtt_arrival *arrival,
                         kbn_ack_token token) {
    if (message->qos && intake->is_closed)
        begin_leaving(intake, token);
    if (message->qos && !intake->is_leaving)
        check_sequence(intake, arrival->packet_id, token);
    if (message->qos && intake->is_leaving)
        return;
    if (kbn_mqtt_probes_take_message(intake->probes, message) || check_retain_flag(intake, message) ||
        kbn_mqtt_subscriber_is_second_copy(intake->subscriber, message, arrival)) {
        kbn_mqtt_tokens_skip(&intake->tokens, token);
    } else if (intake->is_closed) {
        intake->dropped++;
    } else {
        pass_message(intake, message, arrival, token);
    }
    /* If only the first copy were acknowledged before a crash, the second would then pass for a message. */
    bool awaits_copy =
        message->qos == 2 && kbn_mqtt_subscriber_expects_copy(intake->subscriber, message->topic);
    intake->awaits_copy = awaits_copy ? intake->tokens.passed : 0;
}

static void take_release(kbn_mqtt_intake *intake, int packet_id, kbn_ack_token token) {
    if (intake->is_closed)
        begin_leaving(intake, token);
    if (intake->is_leaving)
        return;
    kbn_mqtt_tokens_pass(&intake->tokens, token);
    intake->env->events.released(intake->env->events.context, (uint32_t)packet_id, token);
}

static void hold(kbn_mqtt_intake *intake, kbn_mqtt_input_item item) {
    kbn_message *message = &item.message;
    if (message->topic) {
        message->topic = kbn_arena_strdup(&intake->held_arena, message->topic);
        message->payload = kbn_arena_strndup(&intake->held_arena, message->payload, message->payload_size);
        message->properties =
            kbn_arena_strndup(&intake->held_arena, message->properties, message->properties_size);
    }
    KBN_APPEND(intake->held, item);
}

void kbn_mqtt_intake_note_answer(kbn_mqtt_intake *intake) {
    intake->sequence.packets_before++;
}

void kbn_mqtt_intake_take(kbn_mqtt_intake *intake, const kbn_mqtt_input_item *item) {
    if (intake->is_holding) {
        hold(intake, *item);
        return;
    }
    intake->latest = intake->base + item->arrival.token;
    intake->arrivals++;
    intake->sequence.packets_before += !item->message.qos;
    if (item->message.topic)
        take_message(intake, &item->message, &item->arrival, intake->latest);
    else
        take_release(intake, item->arrival.packet_id, intake->latest);
}

void kbn_mqtt_intake_open(kbn_mqtt_intake *intake) {
    intake->is_holding = false;
    KBN_EACH (item, intake->held)
        kbn_mqtt_intake_take(intake, item);
    drop_held(intake);
}

/* ---- Each flush ---- */

/* Mosquitto drops packets only behind many others, and no later message may come to show that. */
static void watch_for_bursts(kbn_mqtt_intake *intake) {
    kbn_mqtt_env *env = intake->env;
    if (intake->arrivals > intake->reviewed_arrivals) {
        if (intake->arrivals - intake->reviewed_arrivals >= BURST_ARRIVALS)
            env->events.flooded(env->events.context);
        intake->burst += intake->arrivals - intake->reviewed_arrivals;
        intake->reviewed_arrivals = intake->arrivals;
        intake->quiet_ms = env->now_ms + QUIET_MS;
    }
    bool matters = intake->burst >= BURST_ARRIVALS || intake->awaits_copy;
    if (matters ? !kbn_mqtt_env_is_due(env, intake->quiet_ms) : env->now_ms < intake->quiet_ms)
        return;
    if (intake->burst >= BURST_ARRIVALS && !intake->is_leaving && !kbn_mqtt_env_is_watching(env))
        kbn_mqtt_probes_request(intake->probes);
    intake->burst = intake->awaits_copy = 0;
}

void kbn_mqtt_intake_review(kbn_mqtt_intake *intake, kbn_mqtt *mqtt) {
    const kbn_broker_events *events = &intake->env->events;
    watch_for_bursts(intake);
    judge_queue(intake);
    kbn_ack_token safe = intake->tokens.safe;
    if (intake->is_leaving)
        safe = KBN_MIN(safe, intake->first_left - 1);
    if (intake->awaits_copy)
        safe = KBN_MIN(safe, intake->awaits_copy - 1);
    if (safe > intake->base)
        kbn_mqtt_ack_through(mqtt, safe - intake->base);
    if (intake->dropped && !intake->is_closed) {
        KBN_AUTO_FREE char *cause =
            kbn_format("%zu message%s of QoS 0 came while the disk was failing, and could not be kept",
                       intake->dropped, intake->dropped == 1 ? "" : "s");
        events->missed(events->context, cause);
        /* They may have changed retained values. */
        events->flooded(events->context);
        intake->dropped = 0;
    }
}

bool kbn_mqtt_intake_is_synced(const kbn_mqtt_intake *intake) {
    return intake->tokens.synced == intake->tokens.passed && !intake->awaits_copy;
}
