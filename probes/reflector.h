/* reflector.h: turns a probe into its reply, in place, as a stateful STAMP reflector. No clock or I/O. */
#pragma once

#include "kbn/net/udp.h"
#include "stamp.h"

/* This token bucket allows a rate, and a burst of a quarter of a second's worth. A zeroed one is full. */
typedef struct {
    int64_t paid_until_ns;
} kbn_rate_limiter;

/* Returns whether one more packet may pass, and counts it if so. */
bool kbn_rate_limiter_take(kbn_rate_limiter *rate_limiter, int64_t per_second, int64_t now_ns);

/* This is what the reflector remembers of one sender. A zeroed session is new. */
typedef struct {
    uint16_t ssid;
    uint32_t replies;
    struct {
        uint64_t time;
        uint32_t seq, reply_seq;
    } recent[16]; /* The recent probes are kept, so that a duplicate does not count twice. */
    uint32_t last_seq;
    uint64_t last_time; /* That reply really left at this time. It is set only if the sender asks for it. */
    int64_t heard_ns;
    kbn_rate_limiter rate_limiter;
} kbn_reflector_session;

/* Returns the sequence number of the reply to `probe`. A new SSID starts the count again. */
uint32_t kbn_reflector_session_number(kbn_reflector_session *session, const kbn_stamp *probe);

/* Answers the TLVs in `datagram`, and sets its `tos` to the reply's. Those that failed their HMAC are only
 * marked. Returns whether the sender wants to be told, in its next reply, when this one left. */
bool kbn_reflect_tlvs(const kbn_reflector_session *session, const kbn_stamp_key *key, bool verified,
                      bool synchronized, kbn_datagram *datagram);
