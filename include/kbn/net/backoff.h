/* backoff.h: exponential backoff with jitter. A zeroed or reset value means that nothing has failed yet. */
#pragma once

#include "kbn/base/random.h"

enum { KBN_BACKOFF_FIRST_MS = 100, KBN_BACKOFF_CAP_MS = 10000 };

typedef struct {
    int64_t ceiling_ms;
} kbn_backoff;

/* Returns how long to wait before the next attempt. The wait doubles with each call, up to the cap. Up to
 * half is left off at random, so that the clients of a restarted server do not all return at once. */
int64_t kbn_backoff_next_ms(kbn_backoff *backoff, kbn_random *random);
void kbn_backoff_reset(kbn_backoff *backoff);
