/* The sending end of a bandwidth test. */
#include <math.h>

#include "path.h"
#include "trains.h"

#define MAX_TRAIN_NS (3 * KBN_SECOND_NS) /* A train's answer may take this much longer than a round trip. */
#define AGREEMENT_SHARE 0.25
#define RETRY_NS (30 * KBN_SECOND_NS)

static kbn_datagram write_packet(const kbn_train_sender *sender, uint8_t kind, uint32_t seq, uint8_t *bytes) {
    kbn_datagram packet = kbn_probe_path_start_packet(sender->path, bytes);
    size_t room = kind == TRAIN_QUERY ? sender->packets * TIME_BYTES : 0;
    uint8_t *value = kbn_tlv_add(bytes, &packet.size, KBN_TLV_TRAIN, TIMES_AT + room);
    value[KIND_AT] = kind;
    kbn_store(value + NUMBER_AT, 4, sender->train);
    kbn_probe_path_finish_packet(
        sender->path, &packet, sender->path->ssid, seq,
        kind == TRAIN_PACKET ? KBN_TRAIN_IP_BYTES - kbn_udp_header_bytes(&sender->path->current) : 0);
    return packet;
}

static void spend(kbn_train_sender *sender, int64_t bytes) {
    sender->plan.spent_bytes += bytes;
    sender->path->all_test_bytes += bytes;
}

static void send_one(kbn_prober *prober, uint8_t kind) {
    uint8_t bytes[KBN_MAX_OWN_PACKET];
    kbn_datagram packet = write_packet(&prober->sender, kind, (uint32_t)prober->sender.packets, bytes);
    kbn_udp_send(kbn_probe_sockets_for(&prober->sockets, &packet), &packet, NULL);
    spend(&prober->sender, kbn_ip_bytes_of(&packet));
}

/* Other links may share the narrowest hop. */
static void disturb_probes(kbn_prober *prober, int64_t now_ns, int64_t until_ns) {
    KBN_EACH (path, prober->paths)
        kbn_tracker_disturb(&(*path)->tracker,
                            *path == prober->sender.path ? KBN_MAYBE_DROPPED : KBN_MAYBE_DELAYED, now_ns,
                            until_ns);
}

static void send_train(kbn_prober *prober, size_t packets, int64_t now_ns) {
    kbn_train_sender *sender = &prober->sender;
    size_t size = KBN_TRAIN_IP_BYTES - kbn_udp_header_bytes(&sender->path->current);
    KBN_AUTO_FREE uint8_t *bytes = kbn_alloc(packets, size);
    sender->train++;
    kbn_datagram first = write_packet(sender, TRAIN_PACKET, 0, bytes);
    for (size_t i = 1; i < packets; i++)
        write_packet(sender, TRAIN_PACKET, (uint32_t)i, bytes + i * size);
    disturb_probes(prober, now_ns, now_ns + MAX_TRAIN_NS);
    sender->sent_ns = kbn_steady_ns();
    sender->packets = kbn_udp_send_burst(kbn_probe_sockets_for(&prober->sockets, &first), &first, packets);
    sender->sending_ns = kbn_steady_ns() - sender->sent_ns;
    spend(sender, (int64_t)sender->packets * KBN_TRAIN_IP_BYTES);
    sender->answered = false;
    sender->queries = 0;
    sender->next_step_ns = sender->sent_ns + sender->sending_ns + SETTLING_NS;
}

static int64_t random_ns(kbn_prober *prober, int64_t limit_ns) {
    return (int64_t)kbn_random_below(&prober->random, (uint64_t)limit_ns);
}

/* Each result that agrees with the one before doubles the time to the next test. */
static int64_t next_delay_ns(const kbn_probe_path *path, kbn_capacity result) {
    if (result.mbps <= 0 || fabs(result.mbps - path->capacity.mbps) > AGREEMENT_SHARE * result.mbps)
        return 0;
    const kbn_period *period = &path->test_period;
    return KBN_MIN(2 * path->test_delay_ns + period->interval_ms * KBN_MS_NS,
                   KBN_MAX(period->idle_ms - period->interval_ms, 0) * KBN_MS_NS);
}

static bool is_due(const kbn_probe_path *path, int64_t now_ns) {
    return path->test_period.interval_ms && path->takes_trains && !path->tracker.suspect &&
           path->next_test_ns + (path->pace.troubled ? 0 : path->test_delay_ns) <= now_ns;
}

static void end_test(kbn_prober *prober, int64_t now_ns) {
    kbn_train_sender *sender = &prober->sender;
    kbn_probe_path *path = sender->path;
    if (kbn_train_in_flight(path))
        disturb_probes(prober, now_ns, now_ns);
    send_one(prober, TRAIN_END);
    kbn_capacity result = kbn_capacity_result(&sender->plan);
    int64_t wait_ns = path->test_period.interval_ms * KBN_MS_NS;
    path->test_delay_ns = next_delay_ns(path, result);
    path->pace.troubled = false;
    path->capacity = result;
    path->tests++;
    path->test_bytes = sender->plan.spent_bytes;
    path->next_test_ns =
        now_ns +
        (result.mbps > 0 && !kbn_capacity_next_train(&sender->plan) ? wait_ns : KBN_MIN(wait_ns, RETRY_NS));
    /* The pause lets the peers have their turn. */
    *sender =
        (kbn_train_sender){.next_step_ns = now_ns + 100 * KBN_MS_NS + random_ns(prober, 200 * KBN_MS_NS)};
}

static void start_test(kbn_prober *prober, int64_t now_ns) {
    kbn_probe_path *longest_due = NULL;
    KBN_EACH (slot, prober->paths) {
        kbn_probe_path *path = *slot;
        if (is_due(path, now_ns) && (!longest_due || path->next_test_ns < longest_due->next_test_ns))
            longest_due = path;
    }
    prober->sender = (kbn_train_sender){
        .path = longest_due,
        .plan = {.budget_bytes = prober->settings.bandwidth_budget_bytes},
        .train = (uint32_t)kbn_random_next(&prober->random),
        .sent_ns = now_ns,
        .next_step_ns = longest_due ? now_ns : now_ns + 100 * KBN_MS_NS,
    };
}

static void take_step(kbn_prober *prober, int64_t now_ns) {
    kbn_train_sender *sender = &prober->sender;
    const kbn_tracker *tracker = &sender->path->tracker;
    size_t packets = sender->answered ? kbn_capacity_next_train(&sender->plan) : 0;
    bool affordable = sender->plan.spent_bytes + 2 * (int64_t)KBN_TRAIN_IP_BYTES <= sender->plan.budget_bytes;
    if (packets && !tracker->suspect) {
        send_train(prober, packets, now_ns);
    } else if (!sender->answered && affordable && now_ns - sender->sent_ns < MAX_TRAIN_NS + tracker->rtt_ns) {
        send_one(prober, TRAIN_QUERY);
        sender->next_step_ns = now_ns + tracker->rtt_ns + 50 * KBN_MS_NS * ++sender->queries;
    } else {
        end_test(prober, now_ns);
    }
}

int64_t kbn_train_sender_step(kbn_prober *prober, int64_t now_ns) {
    kbn_train_sender *sender = &prober->sender;
    if (!sender->path && now_ns < prober->receiver.until_ns)
        return KBN_NEVER;
    if (!sender->path && now_ns >= sender->next_step_ns)
        start_test(prober, now_ns);
    if (sender->path && now_ns >= sender->next_step_ns)
        take_step(prober, now_ns);
    return sender->next_step_ns;
}

bool kbn_train_in_flight(const kbn_probe_path *path) {
    const kbn_train_sender *sender = &path->prober->sender;
    return sender->path == path && sender->packets && !sender->answered;
}

bool kbn_train_sender_handle_reply(kbn_probe_path *path, const kbn_tlv *tlv, int64_t now_ns) {
    kbn_prober *prober = path->prober;
    kbn_train_sender *sender = &prober->sender;
    if (sender->path != path || sender->answered || kbn_load32(tlv->value + NUMBER_AT) != sender->train)
        return false;
    if (tlv->value[VERDICT_AT] != TRAIN_GRANTED) {
        if (kbn_train_in_flight(path))
            disturb_probes(prober, now_ns, now_ns);
        path->next_test_ns = now_ns + 100 * KBN_MS_NS + random_ns(prober, KBN_SECOND_NS);
        sender->path = NULL;
        return false;
    }
    sender->answered = true;
    sender->next_step_ns = now_ns;
    if (sender->packets) {
        uint32_t arrivals_ns[KBN_MAX_TRAIN_PACKETS];
        size_t count = KBN_MIN(kbn_load16(tlv->value + COUNT_AT), (tlv->size - TIMES_AT) / TIME_BYTES);
        count = KBN_MIN(count, sender->packets);
        for (size_t i = 0; i < count; i++)
            arrivals_ns[i] = kbn_load32(tlv->value + TIMES_AT + i * TIME_BYTES);
        kbn_capacity_add_train(&sender->plan, sender->packets, sender->sending_ns, arrivals_ns, count);
        disturb_probes(prober, now_ns, now_ns);
        /* The link then rests as long as the train took, so that most probes still show it as it is. */
        sender->next_step_ns += KBN_MIN(now_ns - sender->sent_ns, KBN_SECOND_NS);
    }
    return true;
}
