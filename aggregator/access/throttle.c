#include "kbn/aggregator/throttle.h"

#include <sodium.h>
#include <string.h>

static size_t slot_of(const kbn_throttle *throttle, const char *key) {
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)key, strlen(key), throttle->seed);
    return hash % KBN_THROTTLE_SLOTS;
}

int64_t kbn_throttle_wait_ms(const kbn_throttle *throttle, const char *key, int64_t now_ms) {
    int64_t owed_ms = throttle->paid_off_ms[slot_of(throttle, key)] - now_ms;
    return KBN_MAX(0, owed_ms - (int64_t)(KBN_THROTTLE_BURST - 1) * KBN_THROTTLE_SPACING_MS);
}

void kbn_throttle_charge(kbn_throttle *throttle, const char *key, int64_t now_ms) {
    int64_t *paid_off_ms = &throttle->paid_off_ms[slot_of(throttle, key)];
    *paid_off_ms = KBN_MAX(*paid_off_ms, now_ms) + KBN_THROTTLE_SPACING_MS;
}

void kbn_throttle_refund(kbn_throttle *throttle, const char *key) {
    throttle->paid_off_ms[slot_of(throttle, key)] -= KBN_THROTTLE_SPACING_MS;
}
