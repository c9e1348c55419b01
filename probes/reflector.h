/* reflector.h: turns a probe into its reply, in place, as a stateful STAMP reflector. No clock or I/O. */
#pragma once

#include "kbn/net/udp.h"
#include "stamp.h"

/* Allows a rate, and a quarter of a second's worth at once. Zeroed means unused. */
typedef struct {
    int64_t paid_until_ns;
} kbn_allowance;

bool kbn_allowance_take(kbn_allowance *allowance, int64_t per_second, int64_t now_ns);

/* What is remembered of one sender. Zeroed means new. */
typedef struct {
    uint16_t ssid;
    uint32_t replies;
    struct {
        uint64_t time;
        uint32_t seq, reply_seq;
    } recent[16]; /* so that the copy of a probe does not count twice */
    uint32_t last_seq;
    uint64_t last_time; /* when that reply really left, if the sender asks for it */
    int64_t heard_ns;
    kbn_allowance allowance;
} kbn_session;

/* The sequence number of the reply to `probe`. A new SSID starts the count again. */
uint32_t kbn_session_number(kbn_session *session, const kbn_stamp *probe);

/* Answers the TLVs in `datagram`, and sets its `tos` to the reply's. Those that failed their HMAC are only
 * marked. Returns whether the sender wants to be told, in its next reply, when this one left. */
bool kbn_reflect_tlvs(const kbn_session *session, const kbn_stamp_key *key, bool verified, bool synchronized,
                      kbn_datagram *datagram);
