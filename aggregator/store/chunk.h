/* chunk.h: a stretch of one link's series, compressed column by column. */
#pragma once

#include "kbn/aggregator/history.h"
#include "store/numbers.h"

enum { KBN_MAX_CHUNK_ROWS = KBN_MAX_PACKED_NUMBERS };

void kbn_chunk_encode(const kbn_series *series, size_t first_row, size_t rows, kbn_buffer *out);
/* Fills an empty series, which the caller frees either way. False if the chunk is damaged. */
bool kbn_chunk_decode(kbn_cursor in, kbn_series *series);
