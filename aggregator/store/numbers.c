#include "store/numbers.h"

#include <assert.h>
#include <string.h>

/* These values are stored, so they must not be renumbered. */
typedef enum { BY_NOTHING, BY_PREVIOUS, BY_REFERENCE, PREDICTION_COUNT } prediction;

/* A quotient this large is a spike, and is written out in 64 bits instead. */
enum { ESCAPE = 24, MAX_LOW_BITS = 56 };

typedef struct {
    prediction by;
    size_t count; /* This is one less for BY_PREVIOUS, which writes out the first number. */
    int64_t centre;
    size_t bits; /* This is a rough size, for choosing the prediction. */
    int64_t of[KBN_MAX_PACKED_NUMBERS];
} residue;

static unsigned width_of(uint64_t value) {
    return 63 - (unsigned)__builtin_clzll(value << 1 | 1);
}

/* Returns the median of a few of the numbers, because spikes must not pull the centre. */
static int64_t centre_of(const int64_t *numbers, size_t count) {
    int64_t few[9] = {0};
    size_t taken = KBN_MIN(count, KBN_COUNT(few));
    for (size_t i = 0; i < taken; i++) {
        int64_t carried = numbers[i * count / taken];
        for (size_t j = 0; j < i; j++) {
            int64_t low = KBN_MIN(few[j], carried);
            carried = KBN_MAX(few[j], carried);
            few[j] = low;
        }
        few[i] = carried;
    }
    return few[taken / 2];
}

static void predict(residue *r, prediction by, const int64_t *numbers, const int64_t *guesses, size_t count) {
    r->by = by;
    r->count = count;
    r->bits = 0;
    for (size_t i = 0; i < count; i++)
        r->of[i] = numbers[i] - (guesses ? guesses[i] : 0);
    r->centre = centre_of(r->of, count);
    for (size_t i = 0; i < count; i++) {
        r->of[i] -= r->centre;
        r->bits += width_of((uint64_t)llabs(r->of[i]));
    }
}

/* Returns 0 if all numbers are 0. */
static int64_t common_factor(const residue *r) {
    int64_t factor = 0;
    for (size_t i = 0; i < r->count && factor != 1; i++) {
        for (int64_t other = llabs(r->of[i]); other && other != factor;) {
            int64_t rest = factor % other;
            factor = other;
            other = rest;
        }
    }
    return factor;
}

static size_t size_with(const uint64_t *codes, size_t count, unsigned low_bits) {
    size_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits += codes[i] >> low_bits < ESCAPE ? (codes[i] >> low_bits) + 1 + low_bits : ESCAPE + 64;
    return bits;
}

static unsigned best_low_bits(const uint64_t *codes, size_t count, size_t widths) {
    unsigned best = (unsigned)KBN_MIN(widths / count, MAX_LOW_BITS);
    size_t size = size_with(codes, count, best);
    for (int direction = -1; direction <= 1; direction += 2) {
        for (unsigned next; (next = best + (unsigned)direction) <= MAX_LOW_BITS; best = next) {
            size_t next_size = size_with(codes, count, next);
            if (next_size > size)
                break;
            size = next_size;
        }
    }
    return best;
}

typedef struct {
    uint8_t *at;
    uint64_t held;
    unsigned count;
} bit_writer;

static void put_bits(bit_writer *w, uint64_t bits, unsigned count) {
    w->held |= (bits & ((UINT64_C(1) << count) - 1)) << w->count;
    for (w->count += count; w->count >= 8; w->count -= 8, w->held >>= 8)
        *w->at++ = (uint8_t)w->held;
}

static void put_codes(const uint64_t *codes, size_t count, unsigned low_bits, kbn_buffer *out) {
    uint8_t *start = (uint8_t *)kbn_buffer_reserve(out, count * (ESCAPE + 64) / 8 + 1);
    bit_writer w = {.at = start};
    for (size_t i = 0; i < count; i++) {
        uint64_t quotient = codes[i] >> low_bits;
        if (quotient < ESCAPE) {
            put_bits(&w, UINT64_C(1) << quotient, (unsigned)quotient + 1);
            put_bits(&w, codes[i], low_bits);
        } else {
            put_bits(&w, 0, ESCAPE);
            put_bits(&w, codes[i], 32);
            put_bits(&w, codes[i] >> 32, 32);
        }
    }
    put_bits(&w, 0, 7);
    kbn_buffer_commit(out, (size_t)(w.at - start));
}

static void put_residue(const residue *r, kbn_buffer *out) {
    int64_t factor = common_factor(r);
    kbn_put_int(out, r->centre);
    kbn_put_uint(out, (uint64_t)factor);
    if (factor == 0 || r->count == 0)
        return;
    uint64_t codes[KBN_MAX_PACKED_NUMBERS];
    size_t widths = 0;
    for (size_t i = 0; i < r->count; i++) {
        codes[i] = kbn_zigzag(factor == 1 ? r->of[i] : r->of[i] / factor);
        widths += width_of(codes[i]);
    }
    unsigned low_bits = best_low_bits(codes, r->count, widths);
    kbn_put_uint(out, low_bits);
    put_codes(codes, r->count, low_bits, out);
}

void kbn_numbers_pack(const int64_t *numbers, const int64_t *reference, size_t count, kbn_buffer *out) {
    assert(count <= KBN_MAX_PACKED_NUMBERS);
    residue tried[PREDICTION_COUNT], *best = &tried[BY_NOTHING];
    predict(best, BY_NOTHING, numbers, NULL, count);
    if (best->bits) {
        predict(&tried[BY_PREVIOUS], BY_PREVIOUS, numbers + 1, numbers, count - 1);
        best = tried[BY_PREVIOUS].bits < best->bits ? &tried[BY_PREVIOUS] : best;
    }
    if (best->bits && reference) {
        predict(&tried[BY_REFERENCE], BY_REFERENCE, numbers, reference, count);
        best = tried[BY_REFERENCE].bits < best->bits ? &tried[BY_REFERENCE] : best;
    }
    kbn_put_uint(out, best->by);
    if (best->by == BY_PREVIOUS)
        kbn_put_int(out, numbers[0]);
    put_residue(best, out);
}

typedef struct {
    kbn_cursor *in;
    uint64_t held;
    unsigned count;
} bit_reader;

static uint64_t get_bits(bit_reader *r, unsigned count) {
    for (; r->count < count; r->count += 8) {
        if (r->in->at < r->in->end)
            r->held |= (uint64_t)*r->in->at++ << r->count;
        else
            r->in->failed = true;
    }
    uint64_t bits = r->held & ((UINT64_C(1) << count) - 1);
    r->held >>= count;
    r->count -= count;
    return bits;
}

static uint64_t get_code(bit_reader *r, unsigned low_bits) {
    uint64_t quotient = 0;
    while (quotient < ESCAPE && !get_bits(r, 1))
        quotient++;
    if (quotient < ESCAPE)
        return quotient << low_bits | get_bits(r, low_bits);
    uint64_t low = get_bits(r, 32);
    return low | get_bits(r, 32) << 32;
}

/* The arithmetic is unsigned, so that damaged input merely gives wrong numbers. */
void kbn_numbers_unpack(kbn_cursor *in, const int64_t *reference, size_t count, int64_t *numbers) {
    prediction by = kbn_get_below(in, reference ? PREDICTION_COUNT : BY_REFERENCE);
    size_t first = by == BY_PREVIOUS && count;
    if (first)
        numbers[0] = kbn_get_int(in);
    uint64_t centre = (uint64_t)kbn_get_int(in), factor = kbn_get_uint(in);
    unsigned low_bits = factor ? kbn_get_below(in, MAX_LOW_BITS + 1) : 0;
    bit_reader bits = {.in = in};
    for (size_t i = first; i < count; i++) {
        int64_t guess = 0;
        if (first)
            guess = numbers[i - 1];
        else if (by == BY_REFERENCE && reference)
            guess = reference[i];
        uint64_t rest = factor ? (uint64_t)kbn_unzigzag(get_code(&bits, low_bits)) * factor : 0;
        numbers[i] = (int64_t)((uint64_t)guess + centre + rest);
    }
}
