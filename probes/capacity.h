/* capacity.h: plans a bandwidth test, and reads the answer from how its trains arrived. No clock or I/O.
 *
 * Packets sent back to back leave the narrowest link spaced by its rate. A shaper lets the first ones through
 * unspaced and jitter bunches them, so only a train's second half is read, and trains grow until they agree.
 */
#pragma once

#include "kbn/base/memory.h"

enum {
    KBN_TRAIN_IP_BYTES = 1280, /* This fits every tunnel. */
    KBN_MAX_TRAIN_PACKETS = 256,
    KBN_MAX_TRAINS = 10,
};

typedef struct {
    double mbps;   /* This is 0 if too few packets arrived. */
    bool regular;  /* The packets arrived evenly spaced. */
    bool outpaced; /* The link kept up with the sender, so the rate is only a lower bound. */
} kbn_train_reading;

/* Set `budget_bytes`, and zero the rest. */
typedef struct {
    int64_t budget_bytes, spent_bytes;
    kbn_train_reading trains[KBN_MAX_TRAINS];
    size_t count;
    /* This is a high estimate of the gap between the latest train's packets, or 0 if hardly any arrived. */
    double pace_ns;
} kbn_capacity_test;

typedef struct {
    double mbps; /* This is 0 if there is no result. */
    bool confident;
} kbn_capacity;

/* Returns how many packets the next train should have, or 0 to end the test. */
size_t kbn_capacity_next_train(const kbn_capacity_test *test);
/* Adds how a train arrived. `arrivals_ns` rise from any origin. The caller adds what it sent to
 * `spent_bytes`. */
void kbn_capacity_add_train(kbn_capacity_test *test, size_t sent, int64_t sending_ns,
                            const uint32_t *arrivals_ns, size_t arrived);
kbn_capacity kbn_capacity_result(const kbn_capacity_test *test);
