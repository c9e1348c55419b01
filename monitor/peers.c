#include "peers.h"

#include <inttypes.h>
#include <math.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"

typedef struct {
    kbn_peers *peers;
    kbn_uuid id;
    kbn_link_key key;
    kbn_arena strings;
    char *path_settings; /* This text holds all that the path was opened with, to show when that changes. */
    kbn_probe_path *path;
    kbn_probe_path_status path_status;
    int64_t suspect_since_ms;
    char *check_settings; /* This is the same for the check. */
    kbn_broker_check *check;
    kbn_usage earlier; /* The link's earlier paths and checks have used this. */
    kbn_link_state notified, logged;
    kbn_network_quality reported; /* This was the path's quality at the last report. */
    bool wanted, is_direct, is_traced, repeats_traceroute;
    const char *logged_key_problem;
} peer;

kbn_link_state kbn_link_state_from(const kbn_probe_path_status *path, int64_t suspect_since_ms,
                                   const kbn_broker_status *broker, const char **reason) {
    /* The broker of a site that can only dial out is not meant to be reached. */
    if (!broker || path->far_end_dials_out)
        return path->state;
    if (path->state == KBN_LINK_UP && broker->failure) {
        *reason = broker->failure;
        return KBN_LINK_DOWN;
    }
    if (path->state == KBN_LINK_DOWN && !broker->failure && broker->confirmed_ms >= suspect_since_ms) {
        *reason = "the broker answers, but probes do not: its monitor is not running, or UDP is blocked";
        return KBN_LINK_UNKNOWN;
    }
    return path->state;
}

static kbn_link_state state_of(const peer *link, const char **reason) {
    /* A direct link needs no broker. Its check only tells a dead monitor from a dead line. */
    if (!link->check || (link->is_direct && link->path_status.state == KBN_LINK_UP))
        return link->path_status.state;
    kbn_broker_status broker = kbn_broker_check_status(link->check);
    return kbn_link_state_from(&link->path_status, link->suspect_since_ms, &broker, reason);
}

static void notify_change(void *context) {
    peer *link = context;
    kbn_link_state state = state_of(link, &(const char *){NULL});
    /* A far broker or monitor that has stopped says nothing against the line. */
    bool is_cut = state == KBN_LINK_DOWN && link->path_status.state == KBN_LINK_DOWN;
    kbn_egress_set_link(link->peers->egress, &link->key, is_cut);
    if (state != link->notified)
        link->peers->on_change(link->peers->context);
    link->notified = state;
}

/* The link that is to take over may not have been probed for a minute, and may have failed for the same
 * cause. */
static void hurry_others(const peer *failed) {
    KBN_TABLE_EACH (peer, link, failed->peers->by_id)
        if (link != failed)
            kbn_probe_path_hurry(link->path);
}

/* The broker is checked as soon as the path is suspect, so that its answer is in by the time the path is
 * down. */
static void on_path_change(void *context) {
    peer *link = context;
    kbn_probe_path_status was = link->path_status, now = kbn_probe_path_status_of(link->path);
    link->path_status = now;
    if (now.suspect && !was.suspect) {
        link->suspect_since_ms = kbn_steady_ms();
        if (link->check)
            kbn_broker_check_now(link->check);
    }
    if (link->check && now.far_broker_is_down != was.far_broker_is_down)
        kbn_broker_check_now(link->check);
    if (link->check && now.state == KBN_LINK_UP && was.state == KBN_LINK_DOWN)
        kbn_broker_check_restart(link->check);
    if (now.state == KBN_LINK_DOWN && was.state == KBN_LINK_UP)
        hurry_others(link);
    notify_change(link);
}

static void on_traceroute(void *context) {
    const peer *link = context;
    link->peers->on_change(link->peers->context);
}

static kbn_network_quality path_quality(void *context) {
    const peer *link = context;
    return (kbn_network_quality){.rtt_ms = kbn_probe_path_status_of(link->path).rtt_ms,
                                 .loss_chance = kbn_probe_path_loss_chance(link->path)};
}

static bool is_broker_doubted(void *context) {
    const kbn_probe_path_status *path = &((const peer *)context)->path_status;
    return path->state != KBN_LINK_UP || path->suspect || path->far_broker_is_down;
}

/* A broker that has refused us is left alone, and its round trip goes stale. */
static bool has_broker_rtt(peer *link, const kbn_broker_status *broker) {
    enum { FRESH_MS = 60000 };
    if (link->is_direct &&
        (link->path_status.state == KBN_LINK_UP || broker->confirmed_ms < link->suspect_since_ms))
        return false;
    return broker->confirmed_ms && !broker->failure &&
           (!broker->refusal || is_broker_doubted(link) || kbn_steady_ms() - broker->confirmed_ms < FRESH_MS);
}

static peer *find_or_add(kbn_peers *peers, const kbn_link_key *key) {
    kbn_uuid id = kbn_link_id(key);
    peer *link = kbn_table_get(&peers->by_id, &id, sizeof id);
    if (link)
        return link;
    link = kbn_alloc(1, sizeof *link);
    *link = (peer){.peers = peers,
                   .id = id,
                   .is_traced = true,
                   .notified = KBN_LINK_UNKNOWN,
                   .logged = KBN_LINK_UNKNOWN};
    link->key.from = kbn_arena_strdup(&link->strings, key->from);
    link->key.to = kbn_arena_strdup(&link->strings, key->to);
    link->key.name = kbn_arena_strdup(&link->strings, key->name);
    kbn_table_put(&peers->by_id, &id, sizeof id, link);
    return link;
}

/* Returns whether the link leads elsewhere than to the far monitor's own address. */
static bool is_detour(const kbn_mesh_link *link, const kbn_mesh_broker *far) {
    return far->probe.port != link->probe.port || !kbn_text_equal(far->probe.host, link->probe.host);
}

/* Returns whether the far monitor's probes may come by another way than the link, so that to follow them
 * would hide its failure. A site that dials out has no other way, and a parallel link may have its own way
 * back. */
static bool can_be_bypassed(const kbn_mesh *mesh, const kbn_mesh_link *link, const kbn_mesh_broker *far) {
    if (!far || far->dial_only || !is_detour(link, far))
        return false;
    const kbn_link_key *key = &link->key;
    const kbn_mesh_link *back =
        kbn_mesh_find_link(far, &(kbn_link_key){.from = key->to, .to = key->from, .name = key->name});
    return !key->name || !back ||
           !(back->source || is_detour(back, kbn_mesh_find_broker(mesh, key->from, NULL)));
}

static void close_path(peer *link) {
    if (!link->path)
        return;
    kbn_probe_path_status status = kbn_probe_path_status_of(link->path);
    link->earlier.of[KBN_FOR_PROBES] += status.all_probe_bytes;
    link->earlier.of[KBN_FOR_BANDWIDTH_TESTS] += status.all_test_bytes;
    kbn_probe_path_close(link->path);
}

static void set_path(peer *link, const kbn_mesh *mesh, const kbn_mesh_link *planned,
                     const kbn_mesh_broker *far) {
    kbn_probe_path_settings settings = {.key = link->key,
                                        .far = planned->probe,
                                        .bypass_port =
                                            can_be_bypassed(mesh, planned, far) ? far->probe.port : 0,
                                        .far_end_dials_out = far && far->dial_only,
                                        .source = planned->source,
                                        .probes = planned->probes,
                                        .on_change = on_path_change,
                                        .on_traceroute = on_traceroute,
                                        .context = link};
    KBN_AUTO_FREE char *path_settings =
        kbn_format("%s %u %u %d %s %" PRId64 " %" PRId64, settings.far.host, settings.far.port,
                   settings.bypass_port, settings.far_end_dials_out, settings.source ? settings.source : "",
                   settings.probes.interval_ms, settings.probes.idle_ms);
    if (kbn_text_equal(path_settings, link->path_settings))
        return;
    kbn_string_set(&link->path_settings, path_settings);
    close_path(link);
    link->path = kbn_probe_path_open(link->peers->prober, &settings);
    link->path_status = kbn_probe_path_status_of(link->path);
    link->suspect_since_ms = kbn_steady_ms();
    link->notified = KBN_LINK_UNKNOWN;
}

static void add_port(kbn_urls *ports, const char *host, uint16_t port, kbn_arena *arena) {
    kbn_url url = kbn_url_with_host(&(kbn_url){.scheme = KBN_TCP, .endpoint.port = port}, host, arena);
    if (!kbn_urls_has(ports, url.text))
        ports->items[ports->count++] = url;
}

/* Any port that takes a connection shows that the line works. The far broker's URL may name loopback, so its
 * port is tried at the link's own host. */
static kbn_urls list_far_ports(const kbn_mesh_link *link, const kbn_mesh_broker *far, kbn_arena *arena) {
    kbn_urls ports = {.items = kbn_arena_alloc(arena, link->urls.count + far->urls.count, sizeof(kbn_url))};
    KBN_EACH (url, link->urls)
        add_port(&ports, url->endpoint.host, url->endpoint.port, arena);
    KBN_EACH (url, far->urls)
        add_port(&ports, link->probe.host, url->endpoint.port, arena);
    return ports;
}

/* The broker of a site that only dials out is not meant to be reached. */
static void set_check(peer *link, kbn_mesh_link planned, const kbn_mesh_broker *far) {
    KBN_AUTO_BUFFER settings = {0};
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    link->is_direct = planned.is_direct;
    if (planned.is_direct)
        planned.urls = list_far_ports(&planned, far, &arena);
    bool is_checked = planned.urls.count && !(far && far->dial_only);
    if (is_checked) {
        KBN_EACH (url, planned.urls)
            kbn_buffer_printf(&settings, "%s ", url->text);
        kbn_buffer_printf(&settings, "%d %d %s", planned.is_direct, planned.metered,
                          planned.source ? planned.source : "");
    }
    if (kbn_text_equal(settings.data, link->check_settings))
        return;
    kbn_string_set(&link->check_settings, settings.data);
    link->earlier.of[KBN_FOR_PROBES] += kbn_broker_check_ip_bytes(link->check);
    kbn_broker_check_close(link->check);
    kbn_broker_hooks hooks = {.on_outcome = notify_change,
                              .quality = path_quality,
                              .is_doubted = is_broker_doubted,
                              .context = link};
    link->check = is_checked ? kbn_broker_check_open(link->peers->loop, &planned, hooks) : NULL;
}

static void remove_peer(peer *link) {
    kbn_table_remove(&link->peers->by_id, &link->id, sizeof link->id);
    kbn_probe_path_close(link->path);
    kbn_broker_check_close(link->check);
    kbn_arena_free(&link->strings);
    free(link->check_settings);
    free(link->path_settings);
    free(link);
}

void kbn_peers_set(kbn_peers *peers, const kbn_mesh *mesh, const kbn_mesh_link *links, size_t count) {
    for (size_t i = 0; i < count; i++) {
        peer *link = find_or_add(peers, &links[i].key);
        link->wanted = true;
        const kbn_mesh_broker *far = kbn_mesh_find_broker(mesh, link->key.to, NULL);
        set_path(link, mesh, &links[i], far);
        kbn_probe_path_set_tests(link->path, links[i].bandwidth_tests);
        link->repeats_traceroute |= !mesh->monitor.traceroute && link->is_traced;
        link->is_traced = mesh->monitor.traceroute;
        kbn_probe_path_set_tracing(link->path, mesh->monitor.traceroute, links[i].metered);
        set_check(link, links[i], far);
    }
    KBN_TABLE_EACH (peer, link, peers->by_id) {
        if (link->wanted)
            link->wanted = false;
        else
            remove_peer(link);
    }
}

static bool is_far_above(int64_t rtt_ms, int64_t other_ms) {
    enum { NOTABLE_DELAY_MS = 20 };
    return rtt_ms > 2 * other_ms + NOTABLE_DELAY_MS;
}

bool kbn_peers_have_news(const kbn_peers *peers) {
    const double notable_loss = 0.05;
    KBN_TABLE_EACH (peer, link, peers->by_id) {
        kbn_network_quality was = link->reported, now = path_quality(link);
        if (is_far_above(now.rtt_ms, was.rtt_ms) || is_far_above(was.rtt_ms, now.rtt_ms) ||
            fabs(now.loss_chance - was.loss_chance) > notable_loss)
            return true;
    }
    return false;
}

static void report_usage(const peer *link, kbn_link_report *report) {
    kbn_probe_path_status status = kbn_probe_path_status_of(link->path);
    const int64_t *earlier = link->earlier.of;
    report->used_bytes[KBN_FOR_PROBES] =
        earlier[KBN_FOR_PROBES] + status.all_probe_bytes + kbn_broker_check_ip_bytes(link->check);
    report->used_bytes[KBN_FOR_BANDWIDTH_TESTS] = earlier[KBN_FOR_BANDWIDTH_TESTS] + status.all_test_bytes;
    report->used_bytes[KBN_FOR_REPORTS] = kbn_egress_bytes(link->peers->egress, &link->key);
}

/* An empty traceroute makes the aggregator forget the last, which would otherwise hold for good. */
static const kbn_traceroute *take_traceroute(peer *link) {
    static const kbn_traceroute none = {.hop_count = 0};
    bool again = link->repeats_traceroute;
    link->repeats_traceroute = false;
    return !link->is_traced && again ? &none : kbn_probe_path_take_traceroute(link->path, again);
}

void kbn_peers_report(kbn_peers *peers, bool with_usage, kbn_link_reports *reports) {
    KBN_TABLE_EACH (peer, link, peers->by_id) {
        kbn_link_report report = {.to = link->key.to, .name = link->key.name};
        kbn_probe_path_report(link->path, &report);
        report.state = state_of(link, &report.notes[KBN_NOTE_REASON]);
        kbn_broker_status broker =
            link->check ? kbn_broker_check_status(link->check) : (kbn_broker_status){0};
        if (has_broker_rtt(link, &broker) && report.state != KBN_LINK_DOWN)
            kbn_values_measure(&report.values, KBN_BROKER_RTT, broker.rtt_ms);
        if (report.state == KBN_LINK_UNKNOWN) /* The network may well be sound. */
            report.values.present &= ~KBN_METRIC_BIT(KBN_LOSS);
        /* The far monitor may start long after the link has been logged as silent. */
        const char *key_problem =
            link->path_status.state == KBN_LINK_UP ? NULL : kbn_probe_path_status_of(link->path).key_problem;
        if (key_problem)
            report.notes[KBN_NOTE_REASON] = key_problem;
        const char *reason = report.notes[KBN_NOTE_REASON];
        if (report.state != link->logged || (key_problem && key_problem != link->logged_key_problem))
            kbn_log_info("%s is %s%s%s", kbn_link_describe(&link->key).text,
                         kbn_link_state_names[report.state], reason ? ": " : "", reason ? reason : "");
        link->logged = report.state;
        if (key_problem || report.state == KBN_LINK_UP)
            link->logged_key_problem = key_problem;
        report.traceroute = take_traceroute(link);
        if (with_usage)
            report_usage(link, &report);
        if (kbn_egress_is_thrifty(peers->egress, NULL))
            link->reported = path_quality(link);
        KBN_APPEND(*reports, report);
    }
}

void kbn_peers_repeat_traceroutes(kbn_peers *peers) {
    KBN_TABLE_EACH (peer, link, peers->by_id)
        link->repeats_traceroute = true;
}

static void locate_host(const peer *link, kbn_address address, kbn_traffic *traffic) {
    address.port = 0;
    kbn_traffic_add_peer(traffic, &link->key, address);
}

void kbn_peers_locate(const kbn_peers *peers, bool hosts, kbn_traffic *traffic) {
    KBN_TABLE_EACH (peer, link, peers->by_id) {
        const kbn_addresses *addresses;
        for (size_t url = 0; link->check && (addresses = kbn_broker_check_addresses(link->check, url));
             url++) {
            for (size_t i = 0; i < addresses->count; i++) {
                kbn_traffic_add_peer(traffic, &link->key, addresses->items[i]);
                locate_host(link, addresses->items[i], traffic);
            }
        }
        if (hosts)
            locate_host(link, kbn_probe_path_status_of(link->path).address, traffic);
    }
}

bool kbn_peers_lead_to(const kbn_peers *peers, const kbn_link_key *key, const kbn_address *address) {
    kbn_uuid id = kbn_link_id(key);
    const peer *link = kbn_table_get(&peers->by_id, &id, sizeof id);
    return link && kbn_probe_path_has_host(link->path, address);
}
