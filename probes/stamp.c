#include "stamp.h"

#include <math.h>
#include <string.h>

enum { SHORTEST_PROBE = 14, SYNCHRONIZED = 0x8000, PTP_FORMAT = 0x4000 };
#define NTP_1970 UINT64_C(2208988800)

/* Where the fields lie. The sequence number is first, and the SSID follows the error estimate. */
typedef struct {
    size_t time, error, received, sender_seq, sender_time, sender_error, sender_ttl;
} layout;
static const layout plain = {.time = 4,
                             .error = 12,
                             .received = 16,
                             .sender_seq = 24,
                             .sender_time = 28,
                             .sender_error = 36,
                             .sender_ttl = 40},
                    authenticated = {.time = 16,
                                     .error = 24,
                                     .received = 32,
                                     .sender_seq = 48,
                                     .sender_time = 64,
                                     .sender_error = 72,
                                     .sender_ttl = 80};

kbn_stamp_key kbn_stamp_key_of(const void *secret, size_t size) {
    kbn_stamp_key key;
    crypto_auth_hmacsha256_init(&key, secret, size);
    return key;
}

typedef struct {
    uint8_t bytes[crypto_auth_hmacsha256_BYTES];
} digest;

static digest hmac_of(kbn_stamp_key key, const uint8_t *bytes, size_t size) {
    digest hmac;
    crypto_auth_hmacsha256_update(&key, bytes, size);
    crypto_auth_hmacsha256_final(&key, hmac.bytes);
    return hmac;
}

size_t kbn_stamp_size(const kbn_stamp_key *key) {
    return key ? KBN_STAMP_SIGNED_BYTES : KBN_STAMP_PLAIN_BYTES;
}

enum { HMAC_AT = KBN_STAMP_SIGNED_BYTES - KBN_STAMP_HMAC_BYTES };

bool kbn_stamp_read(const kbn_stamp_key *key, const uint8_t *packet, size_t size, kbn_stamp *stamp) {
    if (size < (key ? KBN_STAMP_SIGNED_BYTES : SHORTEST_PROBE))
        return false;
    if (key && crypto_verify_16(hmac_of(*key, packet, HMAC_AT).bytes, packet + HMAC_AT) != 0)
        return false;
    uint8_t base[KBN_STAMP_SIGNED_BYTES] = {0};
    memcpy(base, packet, KBN_MIN(size, sizeof base));
    const layout *at = key ? &authenticated : &plain;
    *stamp = (kbn_stamp){
        .seq = kbn_load32(base),
        .time = kbn_load64(base + at->time),
        .error = kbn_load16(base + at->error),
        .ssid = kbn_load16(base + at->error + 2),
        .received = kbn_load64(base + at->received),
        .sender_seq = kbn_load32(base + at->sender_seq),
        .sender_time = kbn_load64(base + at->sender_time),
        .sender_error = kbn_load16(base + at->sender_error),
        .sender_ttl = base[at->sender_ttl],
    };
    return true;
}

uint16_t kbn_stamp_read_quoted(const kbn_stamp_key *key, const uint8_t *quote, size_t size, uint32_t *seq) {
    size_t ssid_at = (key ? authenticated.error : plain.error) + 2;
    if (size < ssid_at + 2)
        return 0;
    *seq = kbn_load32(quote);
    return kbn_load16(quote + ssid_at);
}

/* Authenticated mode has zeros where the other mode has its timestamp. */
bool kbn_stamp_looks_signed(const uint8_t *packet, size_t size) {
    return size >= KBN_STAMP_SIGNED_BYTES && kbn_load64(packet + plain.time) == 0;
}

void kbn_stamp_write(const kbn_stamp_key *key, const kbn_stamp *stamp, uint8_t *packet) {
    const layout *at = key ? &authenticated : &plain;
    memset(packet, 0, kbn_stamp_size(key));
    kbn_store(packet, 4, stamp->seq);
    kbn_store(packet + at->time, 8, stamp->time);
    kbn_store(packet + at->error, 2, stamp->error);
    kbn_store(packet + at->error + 2, 2, stamp->ssid);
    kbn_store(packet + at->received, 8, stamp->received);
    kbn_store(packet + at->sender_seq, 4, stamp->sender_seq);
    kbn_store(packet + at->sender_time, 8, stamp->sender_time);
    kbn_store(packet + at->sender_error, 2, stamp->sender_error);
    packet[at->sender_ttl] = stamp->sender_ttl;
    if (key)
        memcpy(packet + HMAC_AT, hmac_of(*key, packet, HMAC_AT).bytes, KBN_STAMP_HMAC_BYTES);
}

bool kbn_stamp_is_reply(const kbn_stamp *stamp) {
    return stamp->received && llabs(kbn_ntp_since_ns(stamp->time, stamp->received)) < 3600 * KBN_SECOND_NS;
}

uint64_t kbn_ntp_of(int64_t wall_ns) {
    uint64_t seconds = (uint64_t)(wall_ns / KBN_SECOND_NS), rest_ns = (uint64_t)(wall_ns % KBN_SECOND_NS);
    return (seconds + NTP_1970) << 32 | (rest_ns << 32) / KBN_SECOND_NS;
}

int64_t kbn_ntp_since_ns(uint64_t later, uint64_t earlier) {
    uint64_t span = later - earlier;
    return (int32_t)(span >> 32) * KBN_SECOND_NS +
           (int64_t)(((span & UINT32_MAX) * KBN_SECOND_NS + INT32_MAX) >> 32);
}

uint64_t kbn_stamp_ntp(const kbn_stamp *stamp, uint64_t time) {
    if (!(stamp->error & PTP_FORMAT))
        return time;
    return kbn_ntp_of((int64_t)(time >> 32) * KBN_SECOND_NS + (int64_t)(time & UINT32_MAX));
}

/* The estimate is multiplier * 2^(scale - 32) seconds, and the multiplier must not be 0. */
uint16_t kbn_stamp_error_of(int64_t error_ns) {
    if (error_ns == KBN_CLOCK_UNSYNCHRONIZED)
        return 32 << 8 | 16;
    unsigned scale = 0;
    double units = ldexp((double)error_ns / 1e9, 32);
    for (; units > 255 && scale < 63; scale++)
        units /= 2;
    return (uint16_t)(SYNCHRONIZED | scale << 8 | (unsigned)fmax(1, ceil(units)));
}

/* PTP's time is TAI, and nothing in the packet says how far that is from UTC. */
int64_t kbn_stamp_error_ns(uint16_t error) {
    if (!(error & SYNCHRONIZED) || error & PTP_FORMAT)
        return KBN_CLOCK_UNSYNCHRONIZED;
    return (int64_t)fmin(ldexp(error & 0xff, (error >> 8 & 0x3f) - 32) * 1e9, 1e15);
}

kbn_tlvs kbn_stamp_tlvs(const kbn_stamp_key *key, uint8_t *packet, size_t size) {
    return (kbn_tlvs){.at = packet + KBN_MIN(size, kbn_stamp_size(key)), .end = packet + size};
}

bool kbn_tlvs_next(kbn_tlvs *tlvs, kbn_tlv *tlv) {
    size_t left = (size_t)(tlvs->end - tlvs->at);
    if (!left)
        return false;
    *tlv = (kbn_tlv){.flags = tlvs->at, .value = tlvs->end, .type = left > 1 ? tlvs->at[1] : 0};
    tlv->cut = left < KBN_TLV_HEADER_BYTES || kbn_load16(tlvs->at + 2) > left - KBN_TLV_HEADER_BYTES;
    if (!tlv->cut) {
        tlv->value = tlvs->at + KBN_TLV_HEADER_BYTES;
        tlv->size = kbn_load16(tlvs->at + 2);
    }
    tlvs->at = tlv->value + tlv->size;
    return true;
}

bool kbn_tlvs_find(kbn_tlvs tlvs, kbn_tlv_type type, size_t min_size, kbn_tlv *tlv) {
    while (kbn_tlvs_next(&tlvs, tlv))
        if (tlv->type == type && tlv->size >= min_size)
            return true;
    return false;
}

uint8_t *kbn_tlv_add(uint8_t *packet, size_t *size, kbn_tlv_type type, size_t value_size) {
    uint8_t *at = packet + *size;
    at[0] = KBN_TLV_UNRECOGNIZED; /* A reflector that knows the type clears this flag. */
    at[1] = (uint8_t)type;
    kbn_store(at + 2, 2, value_size);
    *size += KBN_TLV_HEADER_BYTES + value_size;
    return memset(at + KBN_TLV_HEADER_BYTES, 0, value_size);
}

static digest hmac_of_tlvs(kbn_stamp_key key, uint32_t seq, const uint8_t *first, const uint8_t *end) {
    uint8_t seq_bytes[4];
    kbn_store(seq_bytes, sizeof seq_bytes, seq);
    crypto_auth_hmacsha256_update(&key, seq_bytes, sizeof seq_bytes);
    return hmac_of(key, first, (size_t)(end - first));
}

void kbn_tlvs_sign(const kbn_stamp_key *key, uint32_t seq, kbn_tlvs tlvs) {
    kbn_tlv hmac;
    if (key && kbn_tlvs_find(tlvs, KBN_TLV_HMAC, KBN_STAMP_HMAC_BYTES, &hmac))
        memcpy(hmac.value, hmac_of_tlvs(*key, seq, tlvs.at, hmac.flags).bytes, KBN_STAMP_HMAC_BYTES);
}

bool kbn_tlvs_verify(const kbn_stamp_key *key, uint32_t seq, kbn_tlvs tlvs) {
    kbn_tlv tlv;
    if (!key)
        return true;
    if (kbn_tlvs_find(tlvs, KBN_TLV_HMAC, KBN_STAMP_HMAC_BYTES, &tlv)) {
        if (crypto_verify_16(hmac_of_tlvs(*key, seq, tlvs.at, tlv.flags).bytes, tlv.value) != 0)
            return false;
        tlvs.at = tlv.value + tlv.size;
    }
    while (kbn_tlvs_next(&tlvs, &tlv))
        if (tlv.type != KBN_TLV_PADDING)
            return false;
    return true;
}
