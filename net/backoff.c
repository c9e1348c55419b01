#include "kbn/net/backoff.h"

#include "kbn/base/memory.h"

int64_t kbn_backoff_next_ms(kbn_backoff *backoff, kbn_random *random) {
    int64_t doubled_ms = KBN_MAX(2 * backoff->ceiling_ms, KBN_BACKOFF_FIRST_MS);
    backoff->ceiling_ms = KBN_MIN(doubled_ms, KBN_BACKOFF_CAP_MS);
    return backoff->ceiling_ms - (int64_t)kbn_random_below(random, (uint64_t)backoff->ceiling_ms / 2);
}

void kbn_backoff_reset(kbn_backoff *backoff) {
    backoff->ceiling_ms = 0;
}
