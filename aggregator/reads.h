/* reads.h: joins and stores kbn_reads, the sets of metrics that derived values were computed from. */
#pragma once

#include "kbn/aggregator/network.h"

/* Returns the union. A new list of custom metrics lives in `arena`. */
kbn_reads kbn_reads_join(kbn_reads a, kbn_reads b, kbn_arena *arena);
bool kbn_reads_any(kbn_reads reads);

/* Copies the next name of a list of custom metrics, and moves on. Returns false at the list's end. */
bool kbn_reads_next_custom(const char **list, char name[KBN_MAX_CUSTOM_NAME + 1]);

void kbn_put_reads(kbn_buffer *out, kbn_reads reads);
kbn_reads kbn_get_reads(kbn_cursor *in);
