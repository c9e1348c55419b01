/* budget.h: the memory and the work that one engine may use.
 * Nothing fails at the bound. The budget is then spent, and every loop looks for that and ends. */
#pragma once

#include "kbn/base/error.h"

typedef struct {
    size_t bytes, peak_bytes, most_bytes;
    uint64_t steps, most_steps;
    bool spent;
    kbn_error failure;
} kbn_budget;

void kbn_budget_exhaust(kbn_budget *budget);

/* Counts steps, each about the work of trying one partner in a join. It returns false once the budget is
 * spent. */
static inline bool kbn_budget_charge(kbn_budget *budget, uint64_t steps) {
    if ((budget->steps += steps) > budget->most_steps)
        kbn_budget_exhaust(budget);
    return !budget->spent;
}

static inline bool kbn_budget_charge_text(kbn_budget *budget, size_t bytes) {
    return kbn_budget_charge(budget, 1 + bytes / 16);
}

/* Counts a block of `before` bytes that now has `after`. Either may be 0. */
static inline void kbn_budget_resize(kbn_budget *budget, size_t before, size_t after) {
    enum { MALLOC_OVERHEAD = 16 };
    budget->bytes += (after ? after + MALLOC_OVERHEAD : 0) - (before ? before + MALLOC_OVERHEAD : 0);
    if (budget->bytes > budget->peak_bytes && (budget->peak_bytes = budget->bytes) > budget->most_bytes)
        kbn_budget_exhaust(budget);
}

/* The memory is not zeroed. */
KBN_NONNULL static inline void *kbn_budget_alloc(kbn_budget *budget, size_t size) {
    kbn_budget_resize(budget, 0, size);
    return kbn_realloc(NULL, 1, size);
}

static inline void kbn_budget_free(kbn_budget *budget, void *memory, size_t size) {
    kbn_budget_resize(budget, size, 0);
    free(memory);
}

KBN_NONNULL void *kbn_budget_grow(kbn_budget *budget, void *items, size_t *capacity, size_t needed,
                                  size_t item_size);

/* These work as for any KBN_ARRAY, and count the memory. */
#define KBN_BUDGET_RESERVE(budget, array, needed)                                                            \
    ((needed) <= (array).capacity && (array).items                                                           \
         ? (array).items                                                                                     \
         : ((array).items =                                                                                  \
                kbn_budget_grow(budget, (array).items, &(array).capacity, needed, KBN_ITEM_SIZE(array))))
#define KBN_BUDGET_APPEND(budget, array, ...)                                                                \
    (KBN_BUDGET_RESERVE(budget, array, (array).count + 1), (array).items[(array).count] = (__VA_ARGS__),     \
     (array).count++)
#define KBN_BUDGET_FREE(budget, array)                                                                       \
    kbn_budget_free(budget, (array).items, (array).capacity *KBN_ITEM_SIZE(array))
