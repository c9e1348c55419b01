#include "budget.h"

#include <inttypes.h>

void kbn_budget_exhaust(kbn_budget *budget) {
    if (budget->spent)
        return;
    budget->spent = true;
    bool whole = budget->most_bytes % (1 << 20) == 0;
    if (budget->bytes > budget->most_bytes)
        kbn_error_set(
            &budget->failure, KBN_FAULT_TOO_LARGE,
            "the query outgrew its memory bound of %zu %s; shorten its window or narrow its patterns",
            whole ? budget->most_bytes >> 20 : budget->most_bytes, whole ? "MiB" : "bytes");
    else
        kbn_error_set(&budget->failure, KBN_FAULT_TOO_LARGE,
                      "the query passed its bound of %" PRIu64
                      " steps of work at one time; shorten its window, "
                      "or make its patterns share variables",
                      budget->most_steps);
}

void *kbn_budget_grow(kbn_budget *budget, void *items, size_t *capacity, size_t needed, size_t item_size) {
    size_t before = *capacity;
    items = kbn_grow(items, capacity, KBN_MAX(needed, 1), item_size);
    kbn_budget_resize(budget, before * item_size, *capacity * item_size);
    return items;
}
