/* throttle.h: slows the guessing of passwords, in fixed memory.
 * Keys that hash to the same slot share their allowance. */
#pragma once

#include "kbn/base/memory.h"

enum { KBN_THROTTLE_BURST = 10, KBN_THROTTLE_SPACING_MS = 10000, KBN_THROTTLE_SLOTS = 4096 };

/* A zeroed throttle has seen no attempt. */
typedef struct {
    uint8_t seed[16]; /* Fill this at random, so that nobody can choose whose slot to share. */
    int64_t paid_off_ms[KBN_THROTTLE_SLOTS];
} kbn_throttle;

/* Returns how long `key` must wait before its next attempt, or 0 if it may try now. */
int64_t kbn_throttle_wait_ms(const kbn_throttle *throttle, const char *key, int64_t now_ms);
/* Charge an attempt when it starts, so that many at once gain nothing, and refund one that succeeds. */
void kbn_throttle_charge(kbn_throttle *throttle, const char *key, int64_t now_ms);
void kbn_throttle_refund(kbn_throttle *throttle, const char *key);
