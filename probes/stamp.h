/* stamp.h: the packets of STAMP (RFC 8762) and their TLVs (RFC 8972). No clock or I/O.
 * Wherever a key is taken, NULL means unauthenticated mode. */
#pragma once

#include <sodium.h>

#include "kbn/base/memory.h"
#include "wire.h"

enum { KBN_STAMP_PLAIN_BYTES = 44, KBN_STAMP_SIGNED_BYTES = 112, KBN_STAMP_HMAC_BYTES = 16 };

typedef crypto_auth_hmacsha256_state kbn_stamp_key;
kbn_stamp_key kbn_stamp_key_of(const void *secret, size_t size);

/* A probe is a reply whose second half is zero. */
typedef struct {
    uint32_t seq;
    uint64_t time;
    uint16_t error, ssid;

    uint64_t received;
    uint32_t sender_seq;
    uint64_t sender_time;
    uint16_t sender_error;
    uint8_t sender_ttl;
} kbn_stamp;

/* Returns the size of a packet without its TLVs. */
size_t kbn_stamp_size(const kbn_stamp_key *key);
/* Returns false if the packet is too short or its HMAC is wrong. It accepts the shorter packets of TWAMP
 * Light. */
bool kbn_stamp_read(const kbn_stamp_key *key, const uint8_t *packet, size_t size, kbn_stamp *stamp);
/* Reads the start of one of our own packets, as an ICMP error quotes it. Returns its SSID and sets `*seq`, or
 * returns 0 if the quote is too short. */
uint16_t kbn_stamp_read_quoted(const kbn_stamp_key *key, const uint8_t *quote, size_t size, uint32_t *seq);
/* Returns whether the packet is laid out for authenticated mode, under whatever key. */
bool kbn_stamp_looks_signed(const uint8_t *packet, size_t size);
void kbn_stamp_write(const kbn_stamp_key *key, const kbn_stamp *stamp, uint8_t *packet);
/* Tells a reply from a probe, even one with random padding. Answering a reply could go on forever. */
bool kbn_stamp_is_reply(const kbn_stamp *stamp);

/* NTP time wraps in 2036, so only differences mean anything. */
uint64_t kbn_ntp_of(int64_t wall_ns);
int64_t kbn_ntp_since_ns(uint64_t later, uint64_t earlier);
/* Returns one of the stamp's own times in NTP's format, whichever format it came in. */
uint64_t kbn_stamp_ntp(const kbn_stamp *stamp, uint64_t time);

enum { KBN_CLOCK_UNSYNCHRONIZED = -1 };
/* Encodes a clock's error as STAMP's error estimate. */
uint16_t kbn_stamp_error_of(int64_t error_ns);
/* Returns how far the clock may be from UTC, or KBN_CLOCK_UNSYNCHRONIZED. */
int64_t kbn_stamp_error_ns(uint16_t error);

typedef enum {
    KBN_TLV_PADDING = 1,
    KBN_TLV_LOCATION,
    KBN_TLV_TIMESTAMP_INFO,
    KBN_TLV_CLASS_OF_SERVICE,
    KBN_TLV_DIRECT_MEASUREMENT,
    KBN_TLV_ACCESS_REPORT,
    KBN_TLV_FOLLOW_UP,
    KBN_TLV_HMAC,
    /* These three are our own, from the experimental range. docs/monitor.md has their layout. */
    KBN_TLV_LINK = 248,
    KBN_TLV_TRAIN,
    KBN_TLV_TRACE,
} kbn_tlv_type;
enum { KBN_TLV_UNRECOGNIZED = 0x80, KBN_TLV_MALFORMED = 0x40, KBN_TLV_INTEGRITY_FAILED = 0x20 };
/* Only the link TLV of a reply has this flag. */
enum { KBN_TLV_BROKER_DOWN = 0x01 };
enum { KBN_TLV_HEADER_BYTES = 4 };

/* A TLV points into its packet. */
typedef struct {
    uint8_t *flags, *value;
    uint8_t type;
    size_t size;
    bool cut; /* The TLV claims more bytes than the packet has, and `size` is 0. */
} kbn_tlv;

typedef struct {
    uint8_t *at, *end;
} kbn_tlvs;

kbn_tlvs kbn_stamp_tlvs(const kbn_stamp_key *key, uint8_t *packet, size_t size);
bool kbn_tlvs_next(kbn_tlvs *tlvs, kbn_tlv *tlv);
/* Finds the first of a type that has at least `min_size` bytes. */
bool kbn_tlvs_find(kbn_tlvs tlvs, kbn_tlv_type type, size_t min_size, kbn_tlv *tlv);
/* Appends a TLV to the `*size` bytes of `packet`, and returns its zeroed value. */
uint8_t *kbn_tlv_add(uint8_t *packet, size_t *size, kbn_tlv_type type, size_t value_size);

/* Fills in the packet's HMAC TLV, if it has one. That covers the sequence number too. */
void kbn_tlvs_sign(const kbn_stamp_key *key, uint32_t seq, kbn_tlvs tlvs);
/* Returns whether a correct HMAC TLV covers all TLVs but padding. Without a key it is always true. */
bool kbn_tlvs_verify(const kbn_stamp_key *key, uint32_t seq, kbn_tlvs tlvs);
