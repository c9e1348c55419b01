/* The receiving end of a bandwidth test. */
#include "trains.h"

/* The receiver stays reserved for a sender for this long after its last packet. */
#define LEASE_NS (5 * KBN_SECOND_NS)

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

static void answer_query(const kbn_train_receiver *receiver, uint32_t train, const kbn_tlv *tlv) {
    size_t count =
        train == receiver->train ? KBN_MIN(receiver->count, (tlv->size - TIMES_AT) / TIME_BYTES) : 0;
    tlv->value[VERDICT_AT] = TRAIN_GRANTED;
    kbn_store(tlv->value + COUNT_AT, 2, count);
    for (size_t i = 0; i < count; i++)
        kbn_store(tlv->value + TIMES_AT + i * TIME_BYTES, TIME_BYTES, receiver->arrivals_ns[i]);
}

bool kbn_train_receiver_handle(kbn_prober *prober, kbn_probe_path *path, const kbn_datagram *datagram,
                               const kbn_tlv *tlv) {
    kbn_train_receiver *receiver = &prober->receiver;
    int64_t now_ns = datagram->arrived_ns;
    uint8_t kind = tlv->value[KIND_AT];
    uint32_t train = kbn_load32(tlv->value + NUMBER_AT);
    bool leased = now_ns < receiver->until_ns;
    bool may_start = kind == TRAIN_QUERY && !prober->sender.path;
    bool granted = leased ? kbn_address_equal(&receiver->sender, &datagram->remote) : may_start;
    if (!granted) {
        tlv->value[VERDICT_AT] = TRAIN_BUSY;
        return kind == TRAIN_QUERY;
    }
    receiver->sender = datagram->remote;
    receiver->until_ns = kind == TRAIN_END ? now_ns : now_ns + LEASE_NS;
    if (kind == TRAIN_QUERY)
        answer_query(receiver, train, tlv);
    if (kind == TRAIN_QUERY && path && train == receiver->train && receiver->count > 1)
        path->inbound_packet_ns = receiver->arrivals_ns[receiver->count - 1] / (int64_t)(receiver->count - 1);
    if (kind == TRAIN_PACKET)
        note_arrival(receiver, train, now_ns);
    if (kind == TRAIN_PACKET && path) { /* The replies to our own probes are behind this train. */
        kbn_tracker_disturb(&path->tracker, KBN_MAYBE_DROPPED, now_ns, now_ns + SETTLING_NS);
        kbn_tracker_reset_silence(&path->tracker, now_ns);
    }
    return kind == TRAIN_QUERY;
}
