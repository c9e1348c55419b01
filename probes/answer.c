#include "answer.h"

#include <string.h>

#include "path.h"
#include "tracing.h"
#include "trains.h"

#define IDLE_GUEST_NS (10 * KBN_SECOND_NS)

static bool is_allowed_guest(const kbn_prober *prober, const kbn_address *address, const kbn_link_tag *tag) {
    for (size_t i = 0; i < prober->settings.reflect_for_count; i++)
        if (kbn_address_in_subnet(address, &prober->settings.reflect_for[i]))
            return true;
    /* A peer may have a parallel link that has no counterpart here. */
    KBN_EACH (path, prober->paths)
        if (kbn_probe_path_has_host(*path, address) ||
            (tag && memcmp(tag->ends, (*path)->far_tag.ends, sizeof tag->ends) == 0))
            return true;
    return false;
}

typedef struct {
    kbn_reflector_session session;
    struct {
        kbn_address address;
        uint32_t ssid;
    } key;
} guest;

static void forget_idle_guests(kbn_prober *prober, int64_t now_ns) {
    KBN_TABLE_EACH (guest, known, prober->guests)
        if (now_ns - known->session.heard_ns > IDLE_GUEST_NS)
            free(kbn_table_remove(&prober->guests, &known->key, sizeof known->key));
}

/* Returns NULL if there is no room for another session. */
static kbn_reflector_session *guest_session(kbn_prober *prober, const kbn_stamp_packet *probe) {
    guest fresh = {.key = {.address = probe->datagram->remote, .ssid = probe->stamp.ssid}};
    guest *known = kbn_table_get(&prober->guests, &fresh.key, sizeof fresh.key);
    if (known)
        return &known->session;
    if (kbn_table_count(&prober->guests) == KBN_MAX_GUEST_SESSIONS)
        forget_idle_guests(prober, probe->datagram->arrived_ns);
    if (kbn_table_count(&prober->guests) == KBN_MAX_GUEST_SESSIONS)
        return NULL;
    known = kbn_memdup(&fresh, sizeof fresh);
    kbn_table_put(&prober->guests, &fresh.key, sizeof fresh.key, known);
    return &known->session;
}

static void reflect(kbn_prober *prober, kbn_reflector_session *session, const kbn_stamp_packet *probe,
                    uint32_t seq) {
    kbn_datagram *datagram = probe->datagram;
    bool synchronized = kbn_stamp_error_ns(prober->clock_error) != KBN_CLOCK_UNSYNCHRONIZED;
    bool follow_up = kbn_reflect_tlvs(session, prober->key, probe->verified, synchronized, datagram);
    kbn_tlv link;
    if (prober->is_broker_down && kbn_tlvs_find(probe->tlvs, KBN_TLV_LINK, sizeof(kbn_link_tag), &link))
        *link.flags |= KBN_TLV_BROKER_DOWN;
    kbn_tlvs_sign(prober->key, seq, kbn_stamp_tlvs(prober->key, datagram->bytes, datagram->size));
    datagram->size = KBN_MAX(datagram->size, kbn_stamp_size(prober->key));
    kbn_stamp reply = {
        .seq = seq,
        .error = prober->clock_error,
        .ssid = probe->stamp.ssid,
        .received = kbn_probe_sockets_ntp(&prober->sockets, datagram->arrived_ns),
        .sender_seq = probe->stamp.seq,
        .sender_time = probe->stamp.time,
        .sender_error = probe->stamp.error,
        .sender_ttl = datagram->ttl,
        .time = kbn_probe_sockets_ntp(&prober->sockets, kbn_steady_ns()),
    };
    kbn_stamp_write(prober->key, &reply, datagram->bytes);
    int64_t left_ns;
    if (kbn_udp_send(prober->sockets.port, datagram, follow_up ? &left_ns : NULL) == 0 && follow_up) {
        session->last_seq = seq;
        session->last_time = kbn_probe_sockets_ntp(&prober->sockets, left_ns);
    }
}

void kbn_prober_answer(kbn_prober *prober, const kbn_stamp_packet *probe) {
    int64_t now_ns = probe->datagram->arrived_ns;
    kbn_tlv link, train;
    const kbn_link_tag *tag =
        kbn_tlvs_find(probe->tlvs, KBN_TLV_LINK, sizeof *tag, &link) ? (void *)link.value : NULL;
    kbn_probe_path *path = tag ? kbn_table_get(&prober->by_far_tag, tag, sizeof *tag) : NULL;
    if (!path && !is_allowed_guest(prober, &probe->datagram->remote, tag)) {
        prober->drops.from_strangers++;
        return;
    }
    bool in_test = tag && kbn_tlvs_find(probe->tlvs, KBN_TLV_TRAIN, TIMES_AT, &train);
    if (in_test && !kbn_train_receiver_handle(prober, path, probe->datagram, &train))
        return;
    kbn_reflector_session *session = path ? &path->session : NULL;
    if (!path && kbn_rate_limiter_take(&prober->guest_rate_limiter, KBN_MAX_GUEST_REPLIES_PER_SECOND, now_ns))
        session = guest_session(prober, probe);
    if (!session ||
        !kbn_rate_limiter_take(&session->rate_limiter, KBN_MAX_SESSION_REPLIES_PER_SECOND, now_ns)) {
        prober->drops.over_limit++;
        return;
    }
    session->heard_ns = now_ns;
    kbn_tracing_trim_reply(probe);
    reflect(prober, session, probe,
            in_test ? probe->stamp.seq : kbn_reflector_session_number(session, &probe->stamp));
    if (!path)
        return;
    kbn_probe_path_learn_source(path, probe->datagram);
    /* The far end is alive, and the replies to our probes may only be queued behind our own train. */
    if (kbn_train_in_flight(path))
        kbn_tracker_reset_silence(&path->tracker, now_ns);
}
