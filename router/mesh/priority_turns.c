#include "priority_turns.h"

#include <assert.h>

enum { SHARE = 16, PATIENCE_BYTES = 64 << 10 };

const kbn_priority kbn_priorities_in_order[KBN_PRIORITY_COUNT] = {KBN_PRIORITY_HIGH, KBN_PRIORITY_NORMAL,
                                                                  KBN_PRIORITY_LOW};

kbn_priority kbn_priority_turns_next(const kbn_priority_turns *turns, unsigned waiting) {
    kbn_priority chosen = KBN_PRIORITY_COUNT;
    for (size_t rank = 0; rank < KBN_PRIORITY_COUNT; rank++) {
        kbn_priority each = kbn_priorities_in_order[rank];
        if (waiting >> each & 1U &&
            (chosen == KBN_PRIORITY_COUNT || turns->passed_over_bytes[each] >= PATIENCE_BYTES))
            chosen = each;
    }
    assert(chosen < KBN_PRIORITY_COUNT);
    return chosen;
}

void kbn_priority_turns_note(kbn_priority_turns *turns, unsigned waiting, kbn_priority served, size_t bytes) {
    bool is_lower = false;
    for (size_t rank = 0; rank < KBN_PRIORITY_COUNT; rank++) {
        kbn_priority each = kbn_priorities_in_order[rank];
        int64_t *passed_over = &turns->passed_over_bytes[each];
        if (!(waiting >> each & 1U))
            *passed_over = 0;
        else if (is_lower)
            *passed_over += (int64_t)bytes;
        else if (each == served && *passed_over > 0)
            *passed_over = KBN_MAX(*passed_over - SHARE * (int64_t)bytes, -SHARE * (int64_t)PATIENCE_BYTES);
        is_lower |= each == served;
    }
}
