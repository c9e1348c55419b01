#include "core/echoes.h"

#include "wire/batch.h"

enum {
    SIGHTINGS = 1 << 14, /* one that is overwritten only lets a message go round once more */
    CIRCLE_MS = 2000,    /* the longest that a message takes to come back */
    REPEATS = 3,         /* that clients may make within that time, beside a bridge */
    STORM_TURNS = 1000,  /* of one message in each direction within that time */
};

struct kbn_sighting {
    uint64_t fingerprint;
    int64_t first_ms;
    uint32_t times[2]; /* by direction */
    uint32_t origin;   /* one more than the first that it was matched for, or 0 */
};

uint64_t kbn_fingerprint(const kbn_message *message) {
    return kbn_hash(kbn_hash_text(0, message->topic), message->payload, message->payload_size);
}

static kbn_sighting *sighting_of(kbn_echo_guard *guard, uint64_t fingerprint, int64_t now_ms) {
    if (!guard->sightings)
        guard->sightings = kbn_alloc(SIGHTINGS, sizeof *guard->sightings);
    kbn_sighting *seen = &guard->sightings[fingerprint % SIGHTINGS];
    if (seen->fingerprint != fingerprint || now_ms - seen->first_ms > CIRCLE_MS)
        *seen = (kbn_sighting){fingerprint, .first_ms = now_ms};
    return seen;
}

uint32_t kbn_echo_guard_first_origin(kbn_echo_guard *guard, uint64_t fingerprint, uint32_t origin,
                                     int64_t now_ms) {
    kbn_sighting *seen = sighting_of(guard, fingerprint, now_ms);
    seen->origin = seen->origin ? seen->origin : origin + 1;
    return seen->origin - 1;
}

kbn_echo_verdict kbn_echo_guard_check(kbn_echo_guard *guard, uint64_t fingerprint, kbn_direction direction,
                                      bool bridged, int64_t now_ms) {
    kbn_sighting *seen = sighting_of(guard, fingerprint, now_ms);
    if (bridged && (seen->times[!direction] || (direction == KBN_TAKEN && seen->times[direction] >= REPEATS)))
        return KBN_ECHO;
    seen->times[direction]++;
    return KBN_MIN(seen->times[KBN_TAKEN], seen->times[KBN_DELIVERED]) >= STORM_TURNS ? KBN_SUSPECT
                                                                                      : KBN_GENUINE;
}

void kbn_echo_guard_free(kbn_echo_guard *guard) {
    free(guard->sightings);
}
