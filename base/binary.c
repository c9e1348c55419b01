#include "kbn/base/binary.h"

#include <string.h>

void kbn_put_uint(kbn_buffer *out, uint64_t value) {
    enum { LONGEST = 10 };
    /* This runs for every value of every report, so it spares the calls where it can. */
    uint8_t *room = (uint8_t *)(out->size + LONGEST < out->capacity ? out->data + out->size
                                                                    : kbn_buffer_reserve(out, LONGEST));
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        room[size++] = (uint8_t)(value | 0x80);
    room[size++] = (uint8_t)value;
    room[size] = 0;
    out->size += size;
}

void kbn_put_int(kbn_buffer *out, int64_t value) {
    kbn_put_uint(out, kbn_zigzag(value));
}

/* The bytes are swapped so that the zeros of a short mantissa fall where a varint leaves them out. */
void kbn_put_double(kbn_buffer *out, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    kbn_put_uint(out, __builtin_bswap64(bits));
}

void kbn_put_bytes(kbn_buffer *out, const void *bytes, size_t size) {
    kbn_put_uint(out, size);
    kbn_buffer_add(out, bytes, size);
}

/* The NUL is stored, so that a reader can use the string where it lies. */
void kbn_put_string(kbn_buffer *out, const char *text) {
    kbn_put_bytes(out, text, text ? strlen(text) + 1 : 0);
}

static uint32_t give_up(kbn_cursor *in) {
    in->at = in->end;
    in->failed = true;
    return 0;
}

uint64_t kbn_get_long_uint(kbn_cursor *in) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    return give_up(in);
}

int64_t kbn_get_int(kbn_cursor *in) {
    return kbn_unzigzag(kbn_get_uint(in));
}

double kbn_get_double(kbn_cursor *in) {
    uint64_t bits = __builtin_bswap64(kbn_get_uint(in));
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

uint32_t kbn_get_below(kbn_cursor *in, size_t limit) {
    uint64_t value = kbn_get_uint(in);
    return value < limit && value <= UINT32_MAX ? (uint32_t)value : give_up(in);
}

const char *kbn_get_string(kbn_cursor *in) {
    kbn_cursor bytes = kbn_get_bytes(in);
    if (bytes.at == bytes.end)
        return NULL;
    if (bytes.end[-1] != '\0') {
        give_up(in);
        return NULL;
    }
    return (const char *)bytes.at;
}

const char *kbn_get_text(kbn_cursor *in) {
    const char *text = kbn_get_string(in);
    if (!text)
        give_up(in);
    return text ? text : "";
}
