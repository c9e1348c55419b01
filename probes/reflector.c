#include "reflector.h"

#include <string.h>

bool kbn_rate_limiter_take(kbn_rate_limiter *rate_limiter, int64_t per_second, int64_t now_ns) {
    if (rate_limiter->paid_until_ns > now_ns + KBN_SECOND_NS / 4)
        return false;
    rate_limiter->paid_until_ns = KBN_MAX(rate_limiter->paid_until_ns, now_ns) + KBN_SECOND_NS / per_second;
    return true;
}

uint32_t kbn_reflector_session_number(kbn_reflector_session *session, const kbn_stamp *probe) {
    if (session->ssid != probe->ssid)
        *session = (kbn_reflector_session){
            .ssid = probe->ssid, .heard_ns = session->heard_ns, .rate_limiter = session->rate_limiter};
    __typeof__(*session->recent) *slot = &session->recent[probe->seq % KBN_COUNT(session->recent)];
    if (!probe->time || slot->time != probe->time || slot->seq != probe->seq)
        *slot = (__typeof__(*slot)){.time = probe->time, .seq = probe->seq, .reply_seq = session->replies++};
    return slot->reply_seq;
}

/* These values are from RFC 8972's registries. */
enum { SOURCE_MAC = 1, SOURCE_EUI64 = 3, DESTINATION_IP = 4, SOURCE_IP = 7 };
enum { SYNCHRONIZED_BY_NTP = 1, FREE_RUNNING = 5, STAMPED_IN_SOFTWARE = 2 };

/* A request for an address becomes the next type for IPv4, and the one after for IPv6. */
static void answer_address(const kbn_tlv *request, const kbn_address *address) {
    size_t size = kbn_address_is_v4(address) ? 4 : sizeof address->host;
    memset(request->value, 0, request->size);
    memcpy(request->value, address->host + sizeof address->host - size, size);
    request->flags[1] = (uint8_t)(request->type + (size == 4 ? 1 : 2));
}

static void answer_location(const kbn_tlv *location, const kbn_datagram *datagram) {
    kbn_store(location->value, 2, datagram->local.port);
    kbn_store(location->value + 2, 2, datagram->remote.port);
    kbn_tlvs requests = {.at = location->value + 4, .end = location->value + location->size};
    for (kbn_tlv request; kbn_tlvs_next(&requests, &request);) {
        *request.flags = 0;
        if (request.type == SOURCE_MAC && request.size == 8) { /* A socket does not show the MAC address. */
            request.flags[1] = SOURCE_EUI64;
            memset(request.value, 0, request.size);
        } else if ((request.type == DESTINATION_IP || request.type == SOURCE_IP) && request.size == 16) {
            answer_address(&request, request.type == SOURCE_IP ? &datagram->remote : &datagram->local);
        } else {
            *request.flags = request.cut ? KBN_TLV_MALFORMED : KBN_TLV_UNRECOGNIZED;
        }
    }
}

/* The value is the DSCP wanted for the reply, then the DSCP and ECN that came, then two bits of refusal. */
static void answer_class_of_service(const kbn_tlv *tlv, uint8_t received_tos, uint8_t *reply_tos) {
    *reply_tos = tlv->value[0] & 0xfc;
    kbn_store(tlv->value, 4, (uint32_t)*reply_tos << 24 | (uint32_t)received_tos << 18);
}

/* Returns the least size of a TLV's value, or -1 for a type that we do not understand. */
static int min_size(uint8_t type, const kbn_stamp_key *key) {
    switch (type) {
    case KBN_TLV_PADDING:
    case KBN_TLV_TRACE:
        return 0;
    case KBN_TLV_LOCATION:
    case KBN_TLV_TIMESTAMP_INFO:
    case KBN_TLV_CLASS_OF_SERVICE:
    case KBN_TLV_ACCESS_REPORT:
        return 4;
    case KBN_TLV_TRAIN:
        return 8;
    case KBN_TLV_DIRECT_MEASUREMENT:
        return 12;
    case KBN_TLV_FOLLOW_UP:
    case KBN_TLV_LINK:
        return 16;
    case KBN_TLV_HMAC:
        return key ? KBN_STAMP_HMAC_BYTES : -1;
    default:
        return -1;
    }
}

bool kbn_reflect_tlvs(const kbn_reflector_session *session, const kbn_stamp_key *key, bool verified,
                      bool synchronized, kbn_datagram *datagram) {
    uint8_t received_tos = datagram->tos;
    bool follow_up = false;
    datagram->tos &= 0xfc; /* The reply has the same DSCP, and no ECN. */
    kbn_tlvs tlvs = kbn_stamp_tlvs(key, datagram->bytes, datagram->size);
    for (kbn_tlv tlv; kbn_tlvs_next(&tlvs, &tlv);) {
        if (!verified) {
            *tlv.flags |= KBN_TLV_INTEGRITY_FAILED;
            continue;
        }
        int min_bytes = min_size(tlv.type, key);
        bool malformed = tlv.cut || (int)tlv.size < min_bytes;
        *tlv.flags =
            (uint8_t)((min_bytes < 0 ? KBN_TLV_UNRECOGNIZED : 0) | (malformed ? KBN_TLV_MALFORMED : 0));
        if (malformed)
            break;
        if (tlv.type == KBN_TLV_LOCATION) {
            answer_location(&tlv, datagram);
        } else if (tlv.type == KBN_TLV_TIMESTAMP_INFO) {
            tlv.value[0] = tlv.value[2] = synchronized ? SYNCHRONIZED_BY_NTP : FREE_RUNNING;
            tlv.value[1] = tlv.value[3] = STAMPED_IN_SOFTWARE;
        } else if (tlv.type == KBN_TLV_CLASS_OF_SERVICE) {
            answer_class_of_service(&tlv, received_tos, &datagram->tos);
        } else if (tlv.type == KBN_TLV_DIRECT_MEASUREMENT) {
            kbn_store(tlv.value + 4, 4, session->replies);
            kbn_store(tlv.value + 8, 4, session->replies);
        } else if (tlv.type == KBN_TLV_FOLLOW_UP) {
            kbn_store(tlv.value, 4, session->last_seq);
            kbn_store(tlv.value + 4, 8, session->last_time);
            kbn_store(tlv.value + 12, 4, (uint32_t)STAMPED_IN_SOFTWARE << 24);
            follow_up = true;
        }
    }
    return follow_up;
}
