/* chunk.h: the stored form of a run of one link's rows, compressed column by column. */
#pragma once

#include "kbn/aggregator/history.h"
#include "store/numbers.h"

enum { KBN_MAX_CHUNK_ROWS = KBN_MAX_PACKED_NUMBERS };

/* Appends a chunk of from 1 to KBN_MAX_CHUNK_ROWS rows. */
void kbn_chunk_encode(const kbn_series *series, size_t first_row, size_t rows, kbn_buffer *out);
/* Fills an empty series, which the caller frees either way. Returns false if the chunk is damaged. */
bool kbn_chunk_decode(kbn_cursor in, kbn_series *series);
