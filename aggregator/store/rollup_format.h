/* rollup_format.h: the stored form of a rollup. Its hour is not part of it. */
#pragma once

#include "availability/rollup.h"

void kbn_rollup_encode(const kbn_rollup *rollup, kbn_buffer *out);
/* Fills a rollup that has only its `start_ms`, and that the caller frees either way. Returns false if the
 * bytes are damaged. */
bool kbn_rollup_decode(kbn_cursor in, kbn_rollup *rollup);
