/* numbers.h: packs a column of whole numbers, without loss, into about as many bits as its noise has.
 *
 * Each number is predicted: by nothing, by the one before it, or by its row in a reference column, whichever
 * does best. What remains is centred, divided by its common factor and Rice-coded. */
#pragma once

#include "kbn/base/binary.h"

enum { KBN_MAX_PACKED_NUMBERS = 1024 };

/* Every magnitude is below KBN_MILLI_LIMIT. `reference` may be NULL, and must be the same for both. */
void kbn_numbers_pack(const int64_t *numbers, const int64_t *reference, size_t count, kbn_buffer *out);
void kbn_numbers_unpack(kbn_cursor *in, const int64_t *reference, size_t count, int64_t *numbers);
