/* Both ends of a bandwidth test. The sender asks for leave, then sends a train and asks how it arrived, and
 * so on until capacity.c has seen enough. The receiver only notes times, and serves one sender at a time. */
#include "prober_parts.h"

/* KBN_TLV_TRAIN holds a kind, a verdict, a count of two bytes and the train's number of four. In a question,
 * room follows for as many arrival times as the train had packets, so that no reply outgrows its request. */
enum { CAR, QUESTION, FAREWELL };
enum { GRANTED = 1, BUSY };
enum { KIND_AT = 0, VERDICT_AT = 1, COUNT_AT = 2, NUMBER_AT = 4, TIMES_AT = 8, TIME_BYTES = 4 };

#define LEASE_NS (5 * KBN_SECOND_NS)
#define LONGEST_TRAIN_NS (3 * KBN_SECOND_NS) /* beyond the round trip, until its answer */
#define SETTLING_NS (20 * KBN_MS_NS)
#define RETRY_NS (30 * KBN_SECOND_NS)

static size_t header_bytes(const kbn_path *path) {
    return kbn_address_is_v4(&path->current) ? 28 : 48;
}

static kbn_datagram write_packet(const kbn_train_sender *sender, uint8_t kind, uint32_t seq, uint8_t *bytes) {
    kbn_datagram packet = kbn_path_start_packet(sender->path, bytes);
    size_t room = kind == QUESTION ? sender->packets * TIME_BYTES : 0;
    uint8_t *value = kbn_tlv_add(bytes, &packet.size, KBN_TLV_TRAIN, TIMES_AT + room);
    value[KIND_AT] = kind;
    kbn_store(value + NUMBER_AT, 4, sender->train);
    kbn_path_finish_packet(sender->path, &packet, seq,
                           kind == CAR ? KBN_TRAIN_IP_BYTES - header_bytes(sender->path) : 0);
    return packet;
}

static void send_one(kbn_prober *prober, uint8_t kind) {
    uint8_t bytes[KBN_MAX_OWN_PACKET];
    kbn_datagram packet = write_packet(&prober->sender, kind, (uint32_t)prober->sender.packets, bytes);
    kbn_udp_send(kbn_prober_socket_for(prober, &packet.remote), &packet, NULL);
    prober->sender.plan.spent_bytes += (int64_t)(packet.size + header_bytes(prober->sender.path));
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
    size_t size = KBN_TRAIN_IP_BYTES - header_bytes(sender->path);
    KBN_AUTO_FREE uint8_t *bytes = kbn_alloc(packets, size);
    sender->train++;
    kbn_datagram first = write_packet(sender, CAR, 0, bytes);
    for (size_t i = 1; i < packets; i++)
        write_packet(sender, CAR, (uint32_t)i, bytes + i * size);
    disturb_probes(prober, now_ns, now_ns + LONGEST_TRAIN_NS);
    sender->sent_ns = kbn_steady_ns();
    sender->packets = kbn_udp_send_burst(kbn_prober_socket_for(prober, &first.remote), &first, packets);
    sender->sending_ns = kbn_steady_ns() - sender->sent_ns;
    sender->plan.spent_bytes += (int64_t)sender->packets * KBN_TRAIN_IP_BYTES;
    sender->answered = false;
    sender->questions = 0;
    sender->next_step_ns = sender->sent_ns + sender->sending_ns + SETTLING_NS;
}

static int64_t random_ns(kbn_prober *prober, int64_t limit_ns) {
    return (int64_t)kbn_random_below(&prober->random, (uint64_t)limit_ns);
}

static void end_test(kbn_prober *prober, int64_t now_ns) {
    kbn_train_sender *sender = &prober->sender;
    kbn_path *path = sender->path;
    if (kbn_trains_in_flight(path))
        disturb_probes(prober, now_ns, now_ns);
    send_one(prober, FAREWELL);
    kbn_capacity result = kbn_capacity_result(&sender->plan);
    int64_t wait_ns = prober->settings.bandwidth_interval_ms * KBN_MS_NS;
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
    kbn_path *longest_due = NULL;
    KBN_EACH (slot, prober->paths) {
        kbn_path *path = *slot;
        if (path->takes_trains && !path->tracker.faltering && path->next_test_ns <= now_ns &&
            (!longest_due || path->next_test_ns < longest_due->next_test_ns))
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
    if (packets && !tracker->faltering) {
        send_train(prober, packets, now_ns);
    } else if (!sender->answered && affordable &&
               now_ns - sender->sent_ns < LONGEST_TRAIN_NS + tracker->rtt_ns) {
        send_one(prober, QUESTION);
        sender->next_step_ns = now_ns + tracker->rtt_ns + 50 * KBN_MS_NS * ++sender->questions;
    } else {
        end_test(prober, now_ns);
    }
}

int64_t kbn_trains_step(kbn_prober *prober, int64_t now_ns) {
    kbn_train_sender *sender = &prober->sender;
    if (!sender->path && (!prober->settings.bandwidth_interval_ms || now_ns < prober->receiver.until_ns))
        return KBN_NEVER;
    if (!sender->path && now_ns >= sender->next_step_ns)
        start_test(prober, now_ns);
    if (sender->path && now_ns >= sender->next_step_ns)
        take_step(prober, now_ns);
    return sender->next_step_ns;
}

bool kbn_trains_in_flight(const kbn_path *path) {
    const kbn_train_sender *sender = &path->prober->sender;
    return sender->path == path && sender->packets && !sender->answered;
}

void kbn_trains_take_reply(kbn_path *path, const kbn_tlv *tlv, int64_t now_ns) {
    kbn_prober *prober = path->prober;
    kbn_train_sender *sender = &prober->sender;
    if (sender->path != path || sender->answered || kbn_load32(tlv->value + NUMBER_AT) != sender->train)
        return;
    if (tlv->value[VERDICT_AT] != GRANTED) {
        if (kbn_trains_in_flight(path))
            disturb_probes(prober, now_ns, now_ns);
        path->next_test_ns = now_ns + 100 * KBN_MS_NS + random_ns(prober, KBN_SECOND_NS);
        sender->path = NULL;
        return;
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
        /* As long again without a train, so that most probes still show the link as it is. */
        sender->next_step_ns += KBN_MIN(now_ns - sender->sent_ns, KBN_SECOND_NS);
    }
    kbn_prober_wake(prober);
}

static void note_arrival(kbn_train_receiver *receiver, uint32_t train, int64_t arrived_ns) {
    if (train != receiver->train || !receiver->count) {
        receiver->train = train;
        receiver->first_ns = arrived_ns;
        receiver->count = 0;
    }
    int64_t offset_ns = KBN_MAX(0, arrived_ns - receiver->first_ns);
    if (receiver->count < KBN_MAX_TRAIN_PACKETS && offset_ns <= UINT32_MAX)
        receiver->arrivals_ns[receiver->count++] = (uint32_t)offset_ns;
}

static void answer_question(const kbn_train_receiver *receiver, uint32_t train, const kbn_tlv *tlv) {
    size_t count =
        train == receiver->train ? KBN_MIN(receiver->count, (tlv->size - TIMES_AT) / TIME_BYTES) : 0;
    tlv->value[VERDICT_AT] = GRANTED;
    kbn_store(tlv->value + COUNT_AT, 2, count);
    for (size_t i = 0; i < count; i++)
        kbn_store(tlv->value + TIMES_AT + i * TIME_BYTES, TIME_BYTES, receiver->arrivals_ns[i]);
}

bool kbn_trains_receive(kbn_prober *prober, kbn_path *path, const kbn_datagram *datagram,
                        const kbn_tlv *tlv) {
    kbn_train_receiver *receiver = &prober->receiver;
    int64_t now_ns = datagram->arrived_ns;
    uint8_t kind = tlv->value[KIND_AT];
    uint32_t train = kbn_load32(tlv->value + NUMBER_AT);
    bool leased = now_ns < receiver->until_ns;
    if (leased ? !kbn_address_equal(&receiver->sender, &datagram->remote)
               : kind != QUESTION || prober->sender.path) {
        tlv->value[VERDICT_AT] = BUSY;
        return kind == QUESTION;
    }
    receiver->sender = datagram->remote;
    receiver->until_ns = kind == FAREWELL ? now_ns : now_ns + LEASE_NS;
    if (kind == QUESTION)
        answer_question(receiver, train, tlv);
    if (kind == CAR)
        note_arrival(receiver, train, now_ns);
    if (kind == CAR && path) { /* the replies to our own probes are behind this train */
        kbn_tracker_disturb(&path->tracker, KBN_MAYBE_DROPPED, now_ns, now_ns + SETTLING_NS);
        kbn_tracker_reassure(&path->tracker, now_ns);
    }
    return kind == QUESTION;
}
