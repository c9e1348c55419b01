#include "wire/compression.h"

#include <assert.h>
#include <zstd.h>

enum {
    LEVEL = 1,
    /* A hub has two streams for each link, so their memory counts. Telemetry repeats itself within 32 KiB. */
    WINDOW_LOG = 15,
    HASH_LOG = 12,
    TRIAL_BYTES = 256 << 10,
    PLAIN_BYTES = 4 << 20,
    PAYS_BELOW_PCT = 97,
    CHUNK_BYTES = 16 << 10,
};

bool kbn_compressor_pays(const kbn_compressor *compressor) {
    return !compressor->plain_bytes;
}

static void start_stream(kbn_compressor *compressor) {
    if (!(compressor->stream = ZSTD_createCCtx()))
        abort();
    ZSTD_CCtx_setParameter(compressor->stream, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(compressor->stream, ZSTD_c_windowLog, WINDOW_LOG);
    ZSTD_CCtx_setParameter(compressor->stream, ZSTD_c_hashLog, HASH_LOG);
}

static void note_result(kbn_compressor *compressor, size_t before, size_t after) {
    compressor->tried_bytes += before;
    compressor->resulting_bytes += after;
    if (compressor->tried_bytes < TRIAL_BYTES)
        return;
    if (100 * compressor->resulting_bytes >= PAYS_BELOW_PCT * compressor->tried_bytes)
        compressor->plain_bytes = PLAIN_BYTES;
    compressor->tried_bytes = compressor->resulting_bytes = 0;
}

void kbn_compressor_add(kbn_compressor *compressor, kbn_cursor bytes, kbn_buffer *out) {
    if (!compressor->stream)
        start_stream(compressor);
    ZSTD_inBuffer input = {.src = bytes.at, .size = kbn_cursor_left(bytes)};
    size_t start = out->size, room = ZSTD_compressBound(input.size), unflushed;
    do {
        ZSTD_outBuffer output = {.dst = kbn_buffer_reserve(out, room), .size = room};
        unflushed = ZSTD_compressStream2(compressor->stream, &output, &input, ZSTD_e_flush);
        assert(!ZSTD_isError(unflushed));
        kbn_buffer_commit(out, output.pos);
    } while (unflushed);
    note_result(compressor, input.size, out->size - start);
}

void kbn_compressor_skip(kbn_compressor *compressor, size_t bytes) {
    compressor->plain_bytes -= KBN_MIN(bytes, compressor->plain_bytes);
}

void kbn_compressor_end(kbn_compressor *compressor) {
    ZSTD_freeCCtx(compressor->stream);
    compressor->stream = NULL;
}

void kbn_expander_start(kbn_expander *expander) {
    if (!expander->stream && !(expander->stream = ZSTD_createDCtx()))
        abort();
    ZSTD_DCtx_reset(expander->stream, ZSTD_reset_session_only);
    ZSTD_DCtx_setParameter(expander->stream, ZSTD_d_windowLogMax, WINDOW_LOG);
}

bool kbn_expander_read(kbn_expander *expander, kbn_cursor bytes, kbn_buffer *out) {
    ZSTD_inBuffer input = {.src = bytes.at, .size = kbn_cursor_left(bytes)};
    kbn_buffer_truncate(out, 0);
    for (bool has_more = true; has_more;) {
        ZSTD_outBuffer output = {.dst = kbn_buffer_reserve(out, CHUNK_BYTES), .size = CHUNK_BYTES};
        size_t result = ZSTD_decompressStream(expander->stream, &output, &input);
        kbn_buffer_commit(out, output.pos);
        if (ZSTD_isError(result) || out->size > KBN_MAX_EXPANDED_BYTES)
            return false;
        has_more = input.pos < input.size || output.pos == output.size;
    }
    return true;
}

void kbn_expander_end(kbn_expander *expander) {
    ZSTD_freeDCtx(expander->stream);
    expander->stream = NULL;
}
