#include "path.h"

#include <stdio.h>
#include <string.h>

#include "kbn/base/text.h"

#define CHECK_NS (100 * KBN_MS_NS)
#define UNMEASURED_BURST_NS (3 * KBN_SECOND_NS)
#define LONGEST_BURST_NS (10 * KBN_SECOND_NS)
enum { BURST_PACKETS = 32 }; /* A few TCP connections send this many at once, as they start. */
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

static bool can_reach(const kbn_probe_path *path, const kbn_address *remote) {
    return kbn_address_is_any(&path->local) || kbn_address_is_v4(&path->local) == kbn_address_is_v4(remote);
}

static bool far_end_dials_out(const kbn_probe_path *path) {
    return path->settings.far_end_dials_out || (path->tracker.answered && !is_listed(path, &path->current));
}

/* A site behind NAT can be reached only where its probes come from. But once the configured address has
 * answered from elsewhere, that is the link, and a way around it would hide its failure. */
static bool may_follow_source(const kbn_probe_path *path) {
    return path->source.port && path->source.port != path->settings.bypass_port &&
           can_reach(path, &path->source) && (path->answered_at_source || !path->tracker.answered);
}

static void on_addresses(void *context, const kbn_addresses *addresses, const kbn_error *err) {
    kbn_probe_path *path = context;
    kbn_string_set(&path->dns_problem, err ? err->text : NULL);
    if (!addresses)
        return;
    bool was_listed = is_listed(path, &path->current);
    kbn_addresses usable = {0};
    for (const kbn_address *address = addresses->items; address < addresses->items + addresses->count;
         address++)
        if (can_reach(path, address))
            usable.items[usable.count++] = *address;
    if (!usable.count) {
        kbn_string_set(&path->dns_problem, "the host has no address of the same family as the link's source");
        return;
    }
    path->addresses = usable;
    if (!path->current.port || (was_listed && !is_listed(path, &path->current)))
        path->current = usable.items[0];
}

static kbn_datagram datagram_to(const kbn_probe_path *path, const kbn_address *remote, uint8_t *bytes,
                                size_t size) {
    kbn_datagram datagram = {
        .bytes = bytes, .size = size, .remote = *remote, .tos = (uint8_t)(path->prober->settings.dscp << 2)};
    if (!kbn_address_is_any(&path->local))
        datagram.local = path->local;
    else if (kbn_address_equal(remote, &path->source))
        datagram.local = path->source_local;
    return datagram;
}

kbn_datagram kbn_probe_path_start_packet(const kbn_probe_path *path, uint8_t *bytes) {
    size_t size = kbn_stamp_size(path->prober->key);
    memcpy(kbn_tlv_add(bytes, &size, KBN_TLV_LINK, sizeof path->tag), &path->tag, sizeof path->tag);
    return datagram_to(path, &path->current, bytes, size);
}

uint64_t kbn_probe_path_finish_packet(const kbn_probe_path *path, kbn_datagram *packet, uint16_t ssid,
                                      uint32_t seq, size_t min_size) {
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
                       .ssid = ssid};
    kbn_stamp_write(prober->key, &stamp, packet->bytes);
    return stamp.time;
}

/* Returns 0 or an errno. */
static int send_counted(kbn_probe_path *path, const kbn_datagram *probe, int64_t *sent_ns) {
    int error = kbn_udp_send(kbn_probe_sockets_for(&path->prober->sockets, probe), probe, sent_ns);
    if (!error)
        path->all_probe_bytes += kbn_ip_bytes_of(probe);
    return error;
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
        send_counted(path, &copy, NULL);
        return;
    }
}

static void send_probe(kbn_probe_path *path, int64_t now_ns) {
    uint8_t bytes[KBN_MAX_OWN_PACKET];
    kbn_datagram probe = kbn_probe_path_start_packet(path, bytes);
    uint64_t stamp =
        kbn_probe_path_finish_packet(path, &probe, path->ssid, kbn_tracker_next_seq(&path->tracker), 0);
    int64_t sent_ns = now_ns;
    if (path->current.port)
        path->send_errno = send_counted(path, &probe, &sent_ns);
    kbn_tracker_sent(&path->tracker, stamp, sent_ns);
    if (path->tracker.suspect)
        try_other_address(path, &probe);
}

static void notify_change(kbn_probe_path *path) {
    if (path->notified_state == path->tracker.state && path->notified_suspect == path->tracker.suspect &&
        path->notified_broker_down == path->far_broker_is_down)
        return;
    path->notified_state = path->tracker.state;
    path->notified_suspect = path->tracker.suspect;
    path->notified_broker_down = path->far_broker_is_down;
    if (path->settings.on_change)
        path->settings.on_change(path->settings.context);
}

/* On a narrow link, a burst of other traffic holds replies up before any has shown a longer round trip. */
static int64_t burst_ns(const kbn_probe_path *path) {
    if (path->takes_trains && path->test_period.interval_ms && !path->tests)
        return UNMEASURED_BURST_NS;
    int64_t packet_ns = path->inbound_packet_ns;
    if (path->capacity.mbps > 0)
        packet_ns = KBN_MAX(packet_ns, (int64_t)(KBN_TRAIN_IP_BYTES * 8e3 / path->capacity.mbps));
    return KBN_MIN(BURST_PACKETS * packet_ns, LONGEST_BURST_NS);
}

int64_t kbn_probe_path_step(kbn_probe_path *path, int64_t now_ns) {
    if (now_ns < path->next_check_ns)
        return path->next_check_ns;
    int64_t interval_ns = path->tracker.interval_ns;
    /* With a long interval, the first probe does not wait for its turn. */
    if (now_ns >= path->next_probe_ns || (!path->tracker.sent && path->current.port)) {
        bool is_ready = path->current.port || now_ns - path->tracker.heard_ns > KBN_SECOND_NS;
        if (is_ready && kbn_pace_take_slot(&path->pace, &path->tracker, now_ns))
            send_probe(path, now_ns);
        if (now_ns >= path->next_probe_ns)
            path->next_probe_ns += ((now_ns - path->next_probe_ns) / interval_ns + 1) * interval_ns;
    }
    path->tracker.burst_ns = burst_ns(path);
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
    int64_t rtt_ns = path->tracker.rtt_ns;
    if (!kbn_tracker_replied(&path->tracker, &reply))
        return false;
    path->all_probe_bytes += kbn_ip_bytes_of(packet->datagram);
    if (path->tracker.answered)
        kbn_pace_note_round_trip(&path->pace, rtt_ns, path->tracker.rtt_ns);
    if (eligible)
        path->current = *from;
    path->answered_at_source |= from_source && kbn_address_equal(from, &path->current);
    int distance = KBN_FULL_TTL + 1 - packet->stamp.sender_ttl;
    path->distance = distance <= KBN_MAX_IP_HOPS ? (uint8_t)distance : 0;
    path->pace.follows = far_end_dials_out(path);
    kbn_tlv tlv;
    path->takes_trains = kbn_tlvs_find(packet->tlvs, KBN_TLV_LINK, sizeof path->tag, &tlv) &&
                         !(*tlv.flags & ~KBN_TLV_BROKER_DOWN);
    path->far_broker_is_down = path->takes_trains && *tlv.flags;
    notify_change(path);
    return true;
}

void kbn_probe_path_learn_source(kbn_probe_path *path, const kbn_datagram *probe) {
    bool was_at_source = path->answered_at_source && kbn_address_equal(&path->current, &path->source);
    path->key_problem = NULL;
    path->source = probe->remote;
    path->source_local = probe->local;
    /* A NAT forgets its mapping between rare probes. To try the old one first would read as loss. */
    if (path->pace.rare && path->pace.follows && was_at_source && may_follow_source(path))
        path->current = path->source;
    kbn_pace_note_far_probe(&path->pace, &path->tracker, probe->arrived_ns);
}

void kbn_probe_path_set_tests(kbn_probe_path *path, kbn_period tests) {
    if (tests.interval_ms != path->test_period.interval_ms || tests.idle_ms != path->test_period.idle_ms)
        path->next_test_ns = path->test_delay_ns = 0;
    path->test_period = tests;
}

void kbn_probe_path_set_tracing(kbn_probe_path *path, bool is_on, bool is_metered) {
    bool is_thrifty = is_metered || path->pace.rare;
    if (is_on == (path->traced != NULL) && is_thrifty == path->is_traced_thriftily)
        return;
    kbn_traced_link_remove(path->traced);
    path->traced = is_on ? kbn_tracer_add(&path->prober->tracer, is_thrifty, path) : NULL;
    path->is_traced_thriftily = is_thrifty;
}

const kbn_traceroute *kbn_probe_path_take_traceroute(kbn_probe_path *path, bool again) {
    return path->traced ? kbn_traced_link_take_news(path->traced, again) : NULL;
}

void kbn_probe_path_hurry(kbn_probe_path *path) {
    kbn_pace_hurry(&path->pace, kbn_steady_ns());
}

kbn_probe_path *kbn_probe_path_new(kbn_prober *prober, const kbn_probe_path_settings *settings) {
    const kbn_link_key *key = &settings->key;
    kbn_pace pace = kbn_pace_of(settings->probes);
    int64_t now_ns = kbn_steady_ns(), interval_ns = pace.slot_ns;
    int64_t phase_ms =
        interval_ns / KBN_MS_NS * (int64_t)(prober->paths_opened++ * PHASE_STEP % PHASES) / PHASES;
    int64_t origin_ns = prober->phase_origin_ns + phase_ms * KBN_MS_NS - interval_ns;
    uint32_t first_seq = (1U << 24) + (uint32_t)kbn_random_below(&prober->random, 1U << 30);
    kbn_probe_path *path = kbn_alloc(1, sizeof *path);
    *path = (kbn_probe_path){
        .prober = prober,
        .settings = {.bypass_port = settings->bypass_port,
                     .far_end_dials_out = settings->far_end_dials_out,
                     .on_change = settings->on_change,
                     .on_traceroute = settings->on_traceroute,
                     .context = settings->context},
        .tag = tag_of(key->from, key->to, key->name),
        .far_tag = tag_of(key->to, key->from, key->name),
        .pace = pace,
        .tracker = kbn_pace_new_tracker(&pace, first_seq, now_ns),
        .next_probe_ns = origin_ns + ((now_ns - origin_ns) / interval_ns + 1) * interval_ns,
        .notified_state = KBN_LINK_UNKNOWN,
        .notified_suspect = true,
        .impossible_replies = {.name = "x_impossible_replies", .value = 0},
    };
    while (!path->ssid || kbn_table_get(&prober->by_ssid, &path->ssid, sizeof path->ssid))
        path->ssid = (uint16_t)kbn_random_below(&prober->random, KBN_TRACE_SSID);
    if (settings->source)
        kbn_address_parse(settings->source, 0, &path->local);
    path->dns = kbn_dns_watch_start(prober->loop, settings->far, on_addresses, path);
    if (pace.rare)
        kbn_dns_watch_be_thrifty(path->dns);
    return path;
}

void kbn_probe_path_free(kbn_probe_path *path) {
    kbn_traced_link_remove(path->traced);
    kbn_dns_watch_stop(path->dns);
    kbn_tracker_free(&path->tracker);
    free(path->dns_problem);
    free(path);
}

static const char *present_key_problem(const kbn_probe_path *path) {
    int64_t lasts_ns = KBN_MAX(3 * path->pace.idle_ns, 5 * KBN_SECOND_NS);
    return path->key_problem && kbn_steady_ns() - path->key_problem_ns < lasts_ns ? path->key_problem : NULL;
}

kbn_probe_path_status kbn_probe_path_status_of(const kbn_probe_path *path) {
    return (kbn_probe_path_status){
        .state = path->tracker.state,
        .suspect = path->tracker.suspect,
        .address = path->current,
        .far_end_dials_out = far_end_dials_out(path),
        .takes_trains = path->takes_trains,
        .far_broker_is_down = path->far_broker_is_down,
        .is_tracing = path->traced && !kbn_traced_link_is_settled(path->traced),
        .key_problem = present_key_problem(path),
        .rtt_ms = path->tracker.rtt_ns / KBN_MS_NS,
        .bandwidth_tests = path->tests,
        .bandwidth_bytes = path->test_bytes,
        .all_probe_bytes = path->all_probe_bytes,
        .all_test_bytes = path->all_test_bytes,
    };
}

double kbn_probe_path_loss_chance(const kbn_probe_path *path) {
    return kbn_tracker_loss_chance(&path->tracker);
}

static const char *explain_silence(kbn_probe_path *path) {
    if (!path->current.port)
        snprintf(path->reason, sizeof path->reason, "%s",
                 path->dns_problem ? path->dns_problem : "the host's name is still being looked up");
    else if (path->send_errno && !kbn_address_is_any(&path->local))
        snprintf(path->reason, sizeof path->reason, "cannot send probes from the source %s: %s",
                 kbn_address_format_host(&path->local).text, strerror(path->send_errno));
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
    if (path->capacity.mbps > 0 && path->test_period.interval_ms) {
        kbn_values_measure(&link->values, KBN_BANDWIDTH, path->capacity.mbps);
        link->notes[KBN_NOTE_BANDWIDTH_CONFIDENCE] = path->capacity.confident ? "high" : "low";
    }
    if (path->tracker.impossible_replies) {
        path->impossible_replies.value = (kbn_milli)path->tracker.impossible_replies * 1000;
        link->values.custom = &path->impossible_replies;
        link->values.custom_count = 1;
    }
}
