#include "path.h"

#include <stdio.h>
#include <string.h>

#include "kbn/base/text.h"

#define CHECK_NS (100 * KBN_MS_NS)
/* Probes are spread over the interval, so that they do not queue behind each other, but in at most this many
 * groups, since waking up costs more than sending. */
enum { PHASES = 20, PHASE_STEP = 7 };

static kbn_link_tag tag_of(const char *from, const char *to, const char *name) {
    kbn_link_tag tag;
    memcpy(tag.ends, kbn_link_id(&(kbn_link_key){.from = from, .to = to}).bytes, sizeof tag.ends);
    memcpy(tag.link, kbn_link_id(&(kbn_link_key){.from = from, .to = to, .name = name}).bytes,
           sizeof tag.link);
    return tag;
}

static bool is_listed(const kbn_probe_path *path, const kbn_address *address) {
    for (size_t i = 0; i < path->addresses.count; i++)
        if (kbn_address_equal(&path->addresses.items[i], address))
            return true;
    return false;
}

bool kbn_probe_path_has_host(const kbn_probe_path *path, const kbn_address *address) {
    for (size_t i = 0; i < path->addresses.count; i++)
        if (memcmp(path->addresses.items[i].host, address->host, sizeof address->host) == 0)
            return true;
    return path->tracker.answered && memcmp(path->current.host, address->host, sizeof address->host) == 0;
}

/* A site behind NAT can be reached only where its probes come from. But once the configured address has
 * answered from elsewhere, that is the link, and a way around it would hide its failure. */
static bool may_follow_source(const kbn_probe_path *path) {
    return path->source.port && path->source.port != path->settings.bypass_port &&
           (path->answered_at_source || !path->tracker.answered);
}

static void on_addresses(void *context, const kbn_addresses *addresses, const kbn_error *err) {
    kbn_probe_path *path = context;
    kbn_string_set(&path->dns_problem, err ? err->text : NULL);
    if (!addresses)
        return;
    bool was_listed = is_listed(path, &path->current);
    path->addresses = *addresses;
    if (!path->current.port || (was_listed && !is_listed(path, &path->current)))
        path->current = addresses->items[0];
}

static kbn_datagram datagram_to(const kbn_probe_path *path, const kbn_address *remote, uint8_t *bytes,
                                size_t size) {
    kbn_datagram datagram = {
        .bytes = bytes, .size = size, .remote = *remote, .tos = (uint8_t)(path->prober->settings.dscp << 2)};
    if (kbn_address_equal(remote, &path->source))
        datagram.local = path->source_local;
    return datagram;
}

kbn_datagram kbn_probe_path_start_packet(const kbn_probe_path *path, uint8_t *bytes) {
    size_t size = kbn_stamp_size(path->prober->key);
    memcpy(kbn_tlv_add(bytes, &size, KBN_TLV_LINK, sizeof path->tag), &path->tag, sizeof path->tag);
    return datagram_to(path, &path->current, bytes, size);
}

uint64_t kbn_probe_path_finish_packet(const kbn_probe_path *path, kbn_datagram *packet, uint32_t seq,
                                      size_t min_size) {
    const kbn_prober *prober = path->prober;
    if (prober->key)
        kbn_tlv_add(packet->bytes, &packet->size, KBN_TLV_HMAC, KBN_STAMP_HMAC_BYTES);
    if (packet->size + KBN_TLV_HEADER_BYTES <= min_size)
        kbn_tlv_add(packet->bytes, &packet->size, KBN_TLV_PADDING,
                    min_size - packet->size - KBN_TLV_HEADER_BYTES);
    kbn_tlvs_sign(prober->key, seq, kbn_stamp_tlvs(prober->key, packet->bytes, packet->size));
    kbn_stamp stamp = {.seq = seq,
                       .time = kbn_probe_sockets_ntp(&prober->sockets, kbn_steady_ns()),
                       .error = prober->clock_error,
                       .ssid = path->ssid};
    kbn_stamp_write(prober->key, &stamp, packet->bytes);
    return stamp.time;
}

/* Sends a copy of the probe to the next of the other addresses. Whichever answers first is used from then on.
 */
static void try_other_address(kbn_probe_path *path, const kbn_datagram *probe) {
    size_t listed = path->addresses.count, count = listed + may_follow_source(path);
    for (size_t tried = 0; tried < count; tried++) {
        size_t index = path->search++ % count;
        const kbn_address *other = index < listed ? &path->addresses.items[index] : &path->source;
        /* The configured addresses get a head start over the source. */
        if (kbn_address_equal(other, &path->current) ||
            (index == listed && !path->tracker.answered && path->tracker.state != KBN_LINK_DOWN &&
             kbn_steady_ns() - path->tracker.heard_ns < KBN_SECOND_NS * 3 / 2))
            continue;
        kbn_datagram copy = datagram_to(path, other, probe->bytes, probe->size);
        kbn_udp_send(kbn_probe_sockets_for(&path->prober->sockets, other), &copy, NULL);
        return;
    }
}

static void send_probe(kbn_probe_path *path, int64_t now_ns) {
    uint8_t bytes[KBN_MAX_OWN_PACKET];
    kbn_datagram probe = kbn_probe_path_start_packet(path, bytes);
    uint64_t stamp = kbn_probe_path_finish_packet(path, &probe, kbn_tracker_next_seq(&path->tracker), 0);
    int64_t sent_ns = now_ns;
    if (path->current.port)
        path->send_errno =
            kbn_udp_send(kbn_probe_sockets_for(&path->prober->sockets, &path->current), &probe, &sent_ns);
    kbn_tracker_sent(&path->tracker, stamp, sent_ns);
    if (path->tracker.suspect)
        try_other_address(path, &probe);
}

static void notify_change(kbn_probe_path *path) {
    if (path->notified_state == path->tracker.state && path->notified_suspect == path->tracker.suspect)
        return;
    path->notified_state = path->tracker.state;
    path->notified_suspect = path->tracker.suspect;
    if (path->settings.on_change)
        path->settings.on_change(path->settings.context);
}

int64_t kbn_probe_path_step(kbn_probe_path *path, int64_t now_ns) {
    if (now_ns < path->next_check_ns)
        return path->next_check_ns;
    int64_t interval_ns = path->tracker.interval_ns;
    /* With a long interval, the first probe does not wait for its turn. */
    if (now_ns >= path->next_probe_ns || (!path->tracker.sent && path->current.port)) {
        if (path->current.port || now_ns - path->tracker.heard_ns > KBN_SECOND_NS)
            send_probe(path, now_ns);
        if (now_ns >= path->next_probe_ns)
            path->next_probe_ns += ((now_ns - path->next_probe_ns) / interval_ns + 1) * interval_ns;
    }
    kbn_tracker_advance(&path->tracker, now_ns);
    if (path->tracker.suspect && path->tracker.sent > 1)
        kbn_dns_watch_refresh_soon(path->dns);
    notify_change(path);
    path->next_check_ns = KBN_MIN(path->next_probe_ns, now_ns + CHECK_NS);
    return path->next_check_ns;
}

static kbn_probe_reply reply_of(const kbn_prober *prober, const kbn_stamp_packet *packet) {
    const kbn_stamp *stamp = &packet->stamp;
    uint64_t left = kbn_stamp_ntp(stamp, stamp->time),
             received = stamp->received ? kbn_stamp_ntp(stamp, stamp->received) : left;
    int64_t arrived_ns = packet->datagram->arrived_ns;
    int64_t near_ns = kbn_stamp_error_ns(prober->clock_error), far_ns = kbn_stamp_error_ns(stamp->error);
    return (kbn_probe_reply){
        .seq = stamp->sender_seq,
        .far_seq = stamp->seq,
        .stamp = stamp->sender_time,
        .arrived_ns = arrived_ns,
        .far_received_ns =
            arrived_ns + kbn_ntp_since_ns(received, kbn_probe_sockets_ntp(&prober->sockets, arrived_ns)),
        .held_ns = kbn_ntp_since_ns(left, received),
        .clock_error_ns = near_ns < 0 || far_ns < 0 ? KBN_CLOCK_UNSYNCHRONIZED : near_ns + far_ns,
    };
}

bool kbn_probe_path_handle_reply(kbn_probe_path *path, const kbn_stamp_packet *packet) {
    const kbn_address *from = &packet->datagram->remote;
    bool from_source = kbn_address_equal(from, &path->source);
    bool eligible =
        path->tracker.suspect && (is_listed(path, from) || (from_source && may_follow_source(path)));
    kbn_probe_reply reply = reply_of(path->prober, packet);
    if (!kbn_tracker_replied(&path->tracker, &reply))
        return false;
    if (eligible)
        path->current = *from;
    path->answered_at_source |= from_source && kbn_address_equal(from, &path->current);
    kbn_tlv tlv;
    path->takes_trains = kbn_tlvs_find(packet->tlvs, KBN_TLV_LINK, sizeof path->tag, &tlv) && !*tlv.flags;
    notify_change(path);
    return true;
}

void kbn_probe_path_learn_source(kbn_probe_path *path, const kbn_datagram *probe) {
    path->key_problem = NULL;
    path->source = probe->remote;
    path->source_local = probe->local;
}

kbn_probe_path *kbn_probe_path_new(kbn_prober *prober, const kbn_probe_path_settings *settings) {
    const kbn_link_key *key = &settings->key;
    int64_t now_ns = kbn_steady_ns(), interval_ns = settings->interval_ms * KBN_MS_NS;
    int64_t phase_ms =
        settings->interval_ms * (int64_t)(prober->paths_opened++ * PHASE_STEP % PHASES) / PHASES;
    int64_t origin_ns = prober->phase_origin_ns + phase_ms * KBN_MS_NS - interval_ns;
    uint32_t first_seq = (1U << 24) + (uint32_t)kbn_random_below(&prober->random, 1U << 30);
    kbn_probe_path *path = kbn_alloc(1, sizeof *path);
    *path = (kbn_probe_path){
        .prober = prober,
        .settings = {.bypass_port = settings->bypass_port,
                     .on_change = settings->on_change,
                     .context = settings->context},
        .tag = tag_of(key->from, key->to, key->name),
        .far_tag = tag_of(key->to, key->from, key->name),
        .tracker = kbn_tracker_new(interval_ns, first_seq, now_ns),
        .next_probe_ns = origin_ns + ((now_ns - origin_ns) / interval_ns + 1) * interval_ns,
        .notified_state = KBN_LINK_UNKNOWN,
        .notified_suspect = true,
        .impossible_replies = {.name = "x_impossible_replies", .value = 0},
    };
    while (!path->ssid || kbn_table_get(&prober->by_ssid, &path->ssid, sizeof path->ssid))
        path->ssid = (uint16_t)kbn_random_next(&prober->random);

    path->dns = kbn_dns_watch_start(prober->loop, settings->far, on_addresses, path);

    return path;
}

void kbn_probe_path_free(kbn_probe_path *path) {
    kbn_dns_watch_stop(path->dns);
    kbn_tracker_free(&path->tracker);
    free(path->dns_problem);
    free(path);
}

static const char *present_key_problem(const kbn_probe_path *path) {
    int64_t lasts_ns = KBN_MAX(3 * path->tracker.interval_ns, 5 * KBN_SECOND_NS);
    return path->key_problem && kbn_steady_ns() - path->key_problem_ns < lasts_ns ? path->key_problem : NULL;
}

kbn_probe_path_status kbn_probe_path_status_of(const kbn_probe_path *path) {
    return (kbn_probe_path_status){
        .state = path->tracker.state,
        .suspect = path->tracker.suspect,
        .address = path->current,
        .far_end_dials_out = path->tracker.answered && !is_listed(path, &path->current),
        .takes_trains = path->takes_trains,
        .key_problem = present_key_problem(path),
        .rtt_ms = path->tracker.rtt_ns / KBN_MS_NS,
        .bandwidth_tests = path->tests,
        .bandwidth_bytes = path->test_bytes,
    };
}

double kbn_probe_path_loss_chance(const kbn_probe_path *path) {
    return kbn_tracker_loss_chance(&path->tracker);
}

static const char *explain_silence(kbn_probe_path *path) {
    if (!path->current.port)
        snprintf(path->reason, sizeof path->reason, "%s",
                 path->dns_problem ? path->dns_problem : "the host's name is still being looked up");
    else if (path->send_errno)
        snprintf(path->reason, sizeof path->reason, "cannot send probes: %s", strerror(path->send_errno));
    else if (!path->tracker.answered && path->tracker.impossible_replies)
        return "the replies to probes carry impossible times";
    else
        return path->tracker.answered ? "probes go unanswered" : "no probe has been answered yet";
    kbn_text_make_plain(path->reason);
    return path->reason;
}

void kbn_probe_path_report(kbn_probe_path *path, kbn_link_report *link) {
    link->state = path->tracker.state;
    if (link->state != KBN_LINK_UP)
        link->notes[KBN_NOTE_REASON] = explain_silence(path);
    if (path->current.port) {
        path->address_text = kbn_address_format(&path->current);
        link->notes[KBN_NOTE_ADDRESS] = path->address_text.text;
    }
    kbn_tracker_summarize(&path->tracker, &link->values);
    if (path->capacity.mbps > 0 && path->prober->settings.bandwidth_interval_ms) {
        kbn_values_measure(&link->values, KBN_BANDWIDTH, path->capacity.mbps);
        link->notes[KBN_NOTE_BANDWIDTH_CONFIDENCE] = path->capacity.confident ? "high" : "low";
    }
    if (path->tracker.impossible_replies) {
        path->impossible_replies.value = (kbn_milli)path->tracker.impossible_replies * 1000;
        link->values.custom = &path->impossible_replies;
        link->values.custom_count = 1;
    }
}
