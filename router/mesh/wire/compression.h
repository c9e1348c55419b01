/* compression.h: one zstd stream for each link, so that a message can refer to those before it.
 *
 * Each frame's fragments are flushed, and can be read as soon as the frame has come. After a lost frame the
 * receiver can read nothing until the sender, told by the link ack, starts a new stream. */
#pragma once

#include "kbn/base/binary.h"

/* No frame's fragments are larger than this, once they are expanded. */
enum { KBN_MAX_EXPANDED_BYTES = 128 << 10 };

/* Both are ready when they are zeroed, and take memory only while they have a stream. */
typedef struct {
    struct ZSTD_CCtx_s *stream;
    size_t tried_bytes, resulting_bytes; /* of the present trial of whether it pays */
    size_t plain_bytes;                  /* So much is still to go uncompressed before the next trial. */
} kbn_compressor;

typedef struct {
    struct ZSTD_DCtx_s *stream;
} kbn_expander;

/* Whether compression has paid lately, or is to be tried again. */
bool kbn_compressor_pays(const kbn_compressor *compressor);
/* Appends the compressed bytes. It starts a stream if there is none. */
void kbn_compressor_add(kbn_compressor *compressor, kbn_cursor bytes, kbn_buffer *out);
/* So many bytes have gone uncompressed. */
void kbn_compressor_skip(kbn_compressor *compressor, size_t bytes);
/* Ends the stream, and frees its memory. */
void kbn_compressor_end(kbn_compressor *compressor);

void kbn_expander_start(kbn_expander *expander);
/* Replaces the content of `out`. It needs a stream. Returns false if the bytes are damaged or expand too far.
 */
bool kbn_expander_read(kbn_expander *expander, kbn_cursor bytes, kbn_buffer *out);
void kbn_expander_end(kbn_expander *expander);
