/* Decides whom the reflector answers, and how often. A sender is either the far end of a path, known by the
 * names in its probes wherever they come from, or a guest, known by its address. */
#include <string.h>

#include "prober_parts.h"

#define IDLE_GUEST_NS (10 * KBN_SECOND_NS)

static bool is_welcome(const kbn_prober *prober, const kbn_address *address, const kbn_link_tag *tag) {
    for (size_t i = 0; i < prober->settings.reflect_for_count; i++)
        if (kbn_address_in_subnet(address, &prober->settings.reflect_for[i]))
            return true;
    /* A peer may have a parallel link that has no counterpart here. */
    KBN_EACH (path, prober->paths)
        if (kbn_path_has_host(*path, address) ||
            (tag && memcmp(tag->ends, (*path)->far_tag.ends, sizeof tag->ends) == 0))
            return true;
    return false;
}

typedef struct {
    kbn_session session;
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

/* NULL if there is no room. */
static kbn_session *guest_session(kbn_prober *prober, const kbn_arrival *probe) {
    guest fresh = {.key = {probe->datagram->remote, probe->stamp.ssid}};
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

static void reflect(kbn_prober *prober, kbn_session *session, const kbn_arrival *probe, uint32_t seq) {
    kbn_datagram *datagram = probe->datagram;
    bool synchronized = kbn_stamp_error_ns(prober->clock_error) != KBN_CLOCK_UNSYNCHRONIZED;
    bool follow_up = kbn_reflect_tlvs(session, prober->key, probe->verified, synchronized, datagram);
    kbn_tlvs_sign(prober->key, seq, kbn_stamp_tlvs(prober->key, datagram->bytes, datagram->size));
    datagram->size = KBN_MAX(datagram->size, kbn_stamp_size(prober->key));
    kbn_stamp reply = {
        .seq = seq,
        .error = prober->clock_error,
        .ssid = probe->stamp.ssid,
        .received = kbn_prober_ntp(prober, datagram->arrived_ns),
        .sender_seq = probe->stamp.seq,
        .sender_time = probe->stamp.time,
        .sender_error = probe->stamp.error,
        .sender_ttl = datagram->ttl,
        .time = kbn_prober_ntp(prober, kbn_steady_ns()),
    };
    kbn_stamp_write(prober->key, &reply, datagram->bytes);
    int64_t left_ns;
    if (kbn_udp_send(prober->port, datagram, follow_up ? &left_ns : NULL) == 0 && follow_up) {
        session->last_seq = seq;
        session->last_time = kbn_prober_ntp(prober, left_ns);
    }
}

void kbn_prober_answer(kbn_prober *prober, const kbn_arrival *probe) {
    int64_t now_ns = probe->datagram->arrived_ns;
    kbn_tlv link, train;
    const kbn_link_tag *tag =
        kbn_tlvs_find(probe->tlvs, KBN_TLV_LINK, sizeof *tag, &link) ? (void *)link.value : NULL;
    kbn_path *path = tag ? kbn_table_get(&prober->by_far_tag, tag, sizeof *tag) : NULL;
    if (!path && !is_welcome(prober, &probe->datagram->remote, tag)) {
        prober->drops.from_strangers++;
        return;
    }
    bool in_test = tag && kbn_tlvs_find(probe->tlvs, KBN_TLV_TRAIN, 8, &train);
    if (in_test && !kbn_trains_receive(prober, path, probe->datagram, &train))
        return;
    kbn_session *session = path ? &path->session : NULL;
    if (!path && kbn_allowance_take(&prober->guest_allowance, KBN_MAX_GUEST_REPLIES_PER_SECOND, now_ns))
        session = guest_session(prober, probe);
    if (!session || !kbn_allowance_take(&session->allowance, KBN_MAX_SESSION_REPLIES_PER_SECOND, now_ns)) {
        prober->drops.over_limit++;
        return;
    }
    session->heard_ns = now_ns;
    reflect(prober, session, probe, in_test ? probe->stamp.seq : kbn_session_number(session, &probe->stamp));
    if (path)
        kbn_path_saw_probe(path, probe->datagram);
}
