#include "sequence.h"

enum {
    IDS = 65535,
    /* A broker has no cause to drop a packet behind fewer than these. So a connection takes at least this
     * many, however many gaps expired messages have left. */
    MANY_PACKETS = 32,
    /* A broker that always takes the lowest free identifier comes back to one of these. */
    LOW_IDS = 32,
};

static size_t distance(int from, int to) {
    return (size_t)((to - from + IDS) % IDS);
}

/* A new connection begins with all that the broker still has. What it leaves out before its socket can be
 * full is gone. */
static kbn_mqtt_sequence_verdict judge_first(kbn_mqtt_sequence *sequence, size_t skipped) {
    if (sequence->expected && !skipped)
        return KBN_SEQUENCE_NEXT;
    if (sequence->packets_before >= MANY_PACKETS && !sequence->is_irregular)
        return KBN_SEQUENCE_GAP;
    bool is_same_gap = sequence->expected && skipped <= distance(sequence->expected, sequence->after_gap);
    return is_same_gap ? KBN_SEQUENCE_LOSS : KBN_SEQUENCE_NEXT;
}

/* Behind many packets a gap may be only the socket's, and so is worth a new connection. */
static kbn_mqtt_sequence_verdict judge_later(kbn_mqtt_sequence *sequence, int packet_id, size_t skipped) {
    if (!skipped) {
        sequence->is_regular = true;
        return KBN_SEQUENCE_NEXT;
    }
    sequence->is_irregular |= skipped > IDS / 2 && (packet_id <= LOW_IDS || !sequence->is_regular);
    if (sequence->is_irregular)
        return KBN_SEQUENCE_NEXT;
    if (sequence->packets_before >= MANY_PACKETS)
        return KBN_SEQUENCE_GAP;
    return sequence->is_regular ? KBN_SEQUENCE_LOSS : KBN_SEQUENCE_NEXT;
}

kbn_mqtt_sequence_verdict kbn_mqtt_sequence_check(kbn_mqtt_sequence *sequence, int packet_id, size_t *lost) {
    *lost = sequence->expected ? distance(sequence->expected, packet_id) : 0;
    kbn_mqtt_sequence_verdict verdict =
        sequence->has_begun ? judge_later(sequence, packet_id, *lost) : judge_first(sequence, *lost);
    sequence->has_begun = true;
    sequence->packets_before++;
    sequence->after_gap = verdict == KBN_SEQUENCE_GAP ? packet_id : 0;
    if (verdict != KBN_SEQUENCE_GAP)
        sequence->expected = packet_id % IDS + 1;
    return verdict;
}

void kbn_mqtt_sequence_begin(kbn_mqtt_sequence *sequence, bool resumed) {
    if (!resumed || !sequence->after_gap)
        *sequence =
            (kbn_mqtt_sequence){.is_regular = sequence->is_regular, .is_irregular = sequence->is_irregular};
    sequence->has_begun = false;
    sequence->packets_before = 0;
}
