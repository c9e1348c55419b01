#include "kbn/monitor/monitor.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "discovery.h"
#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/client/reporter.h"
#include "kbn/monitor/service_watch.h"
#include "kbn/net/handle.h"
#include "kbn/net/jetstream.h"
#include "partial_reports.h"
#include "remedies.h"
#include "service/news.h"
#include "traffic_sampler.h"

enum {
    URGENT_DELAY_MS = 10, /* Links that change together then go in one report. */
    URGENT_GAP_MS = 100,
    DROPS_LOG_GAP_MS = 60000,
    USAGE_GAP_MS = 10000, /* Most reports leave the byte counts out, since those only ever add up. */
    /* A site that reports seldom looks for news this often. It tells it in two reports, since the first still
     * has older samples, and then lets a while pass. */
    NEWS_CHECK_MS = 3000,
    NEWS_GAP_MS = 30000,
};

struct kbn_monitor {
    kbn_monitor_config *config;
    kbn_peers peers;
    kbn_service_watch *watch;
    kbn_service_news service_news;
    kbn_traffic_sampler sampler;
    kbn_discovery *discovery;
    kbn_reporter *reporter;
    kbn_remedies *remedies;
    kbn_partial_reports partial_reports;
    kbn_uuid_text run;
    int64_t seq;
    uv_timer_t *timer;
    int64_t next_report_ms, last_urgent_ms;
    int64_t next_usage_ms;
    uint64_t contacts; /* This was kbn_reporter_contacts() at the last report. */
    uv_timer_t *news_timer;
    kbn_prober_drops logged_drops;
    int64_t next_drops_log_ms;
};

static void log_drops(kbn_monitor *monitor, int64_t now_ms) {
    kbn_prober_drops drops = kbn_prober_dropped(monitor->peers.prober);
    if (now_ms < monitor->next_drops_log_ms || memcmp(&drops, &monitor->logged_drops, sizeof drops) == 0)
        return;
    kbn_log_warning("packets dropped on the probe port so far: %" PRIu64 " unreadable, %" PRIu64
                    " from unknown senders, %" PRIu64 " over the rate limit%s",
                    drops.unreadable, drops.from_strangers, drops.over_limit,
                    drops.unreadable ? "; if a link is down, see that both ends have the same key_file" : "");
    monitor->logged_drops = drops;
    monitor->next_drops_log_ms = now_ms + DROPS_LOG_GAP_MS;
}

static void print_report(const kbn_report *report) {
    KBN_AUTO_BUFFER xml = {0};
    kbn_report_write(report, &xml);
    /* The reader has gone, as after `| head`. */
    if (!kbn_write_all(STDOUT_FILENO, xml.data, xml.size) && errno == EPIPE)
        raise(SIGTERM);
}

static bool is_thrifty(const kbn_monitor *monitor) {
    return kbn_egress_is_thrifty(monitor->peers.egress, NULL);
}

static int64_t report_interval_ms(const kbn_monitor *monitor) {
    int64_t interval_ms = monitor->config->mesh->monitor.report_interval_ms;
    return is_thrifty(monitor) ? KBN_MAX(interval_ms, KBN_METERED_REPORT_INTERVAL_MS) : interval_ms;
}

static void send_report(kbn_monitor *monitor, kbn_instant now) {
    const kbn_mesh *mesh = monitor->config->mesh;
    kbn_link_reports links = {0};
    bool with_usage =
        now.steady_ms >= monitor->next_usage_ms || mesh->monitor.min_change_pct || is_thrifty(monitor);
    if (with_usage)
        monitor->next_usage_ms = now.steady_ms + USAGE_GAP_MS;
    /* An aggregator that was away may have come back with an empty store. */
    uint64_t contacts = kbn_reporter_contacts(monitor->reporter);
    if (contacts != monitor->contacts && !is_thrifty(monitor))
        kbn_peers_repeat_traceroutes(&monitor->peers);
    monitor->contacts = contacts;
    kbn_peers_report(&monitor->peers, with_usage, &links);
    const kbn_service *service = kbn_service_watch_read(monitor->watch);
    kbn_service_news_tell(&monitor->service_news, service);
    monitor->sampler.traffic.own_client = kbn_service_watch_local_address(monitor->watch);
    kbn_traffic_sampler_report(&monitor->sampler, monitor->config, &monitor->peers, &links);
    kbn_report report = {
        .broker = monitor->config->broker->name,
        .run = monitor->run.text,
        .seq = ++monitor->seq,
        .time_ms = now.wall_ms,
        .interval_ms = report_interval_ms(monitor),
        .certificate_ends_ms = monitor->config->certificate_ends_wall_ms,
        .service = service,
        .links = links.items,
        .link_count = KBN_MIN(links.count, KBN_MAX_LINKS_PER_BROKER),
    };
    kbn_report_sort(&report);
    kbn_partial_reports_trim(&monitor->partial_reports, &report, mesh->monitor.min_change_pct,
                             kbn_reporter_needs_full(monitor->reporter), now.steady_ms);
    if (kbn_reporter_has_receivers(monitor->reporter))
        kbn_reporter_send(monitor->reporter, &report);
    else
        print_report(&report);
    free(links.items);
}

static void on_report_due(uv_timer_t *timer) {
    kbn_monitor *monitor = timer->data;
    kbn_instant now = kbn_now();
    monitor->next_report_ms = now.steady_ms + report_interval_ms(monitor);
    kbn_timer_set(timer, on_report_due, monitor->next_report_ms - now.steady_ms);
    send_report(monitor, now);
    log_drops(monitor, now.steady_ms);
}

static void report_by(kbn_monitor *monitor, int64_t due_ms) {
    if (due_ms >= monitor->next_report_ms)
        return;
    monitor->next_report_ms = due_ms;
    kbn_timer_set(monitor->timer, on_report_due, due_ms - kbn_steady_ms());
}

static void report_soon(void *context) {
    kbn_monitor *monitor = context;
    int64_t now_ms = kbn_steady_ms();
    if (monitor->last_urgent_ms < now_ms)
        monitor->last_urgent_ms = KBN_MAX(now_ms + URGENT_DELAY_MS, monitor->last_urgent_ms + URGENT_GAP_MS);
    report_by(monitor, monitor->last_urgent_ms);
}

static void on_service_change(void *context) {
    kbn_monitor *monitor = context;
    kbn_prober_set_broker_down(monitor->peers.prober,
                               kbn_service_watch_state(monitor->watch) == KBN_SERVICE_DOWN);
    report_soon(monitor);
}

static void finish_news(uv_timer_t *timer);

static void look_for_news(uv_timer_t *timer) {
    kbn_monitor *monitor = timer->data;
    bool has_news = (is_thrifty(monitor) && kbn_peers_have_news(&monitor->peers)) ||
                    (report_interval_ms(monitor) > NEWS_CHECK_MS &&
                     kbn_service_has_news(&monitor->service_news, kbn_service_watch_read(monitor->watch)));
    if (has_news)
        report_soon(monitor);
    kbn_timer_set(timer, has_news ? finish_news : look_for_news, NEWS_CHECK_MS);
}

static void finish_news(uv_timer_t *timer) {
    report_soon(timer->data);
    kbn_timer_set(timer, look_for_news, NEWS_GAP_MS);
}

static void configure_egress(kbn_monitor *monitor, const kbn_monitor_config *config) {
    const kbn_mesh *mesh = config->mesh;
    kbn_urls urls = {0};
    KBN_EACH (url, *kbn_mesh_aggregators_of(mesh, config->broker->domain))
        KBN_APPEND(urls, *url);
    /* The stream's client chooses no uplink, but its reports cost the same. */
    KBN_EACH (url, mesh->jetstream.urls)
        KBN_APPEND(urls, *url);
    kbn_egress_configure(monitor->peers.egress, config->broker, &urls, mesh->aggregator.ca_file);
    free(urls.items);
}

static bool configure_prober(kbn_monitor *monitor, const kbn_monitor_config *config, kbn_error *err) {
    const kbn_monitor_settings *wanted = &config->mesh->monitor;
    kbn_prober_settings settings = {
        .listen = {.port = config->broker->probe.port},
        .reflect_for = wanted->reflect_for.items,
        .reflect_for_count = wanted->reflect_for.count,
        .key = config->key,
        .dscp = (uint8_t)wanted->dscp,
        .trust_clock = wanted->trust_clock,
        .bandwidth_budget_bytes = wanted->bandwidth_budget_bytes,
    };
    if (wanted->probe_listen &&
        !kbn_address_parse(wanted->probe_listen, config->broker->probe.port, &settings.listen))
        return kbn_fail(err, "probe_listen: this host has no interface for %s", wanted->probe_listen);
    if (monitor->peers.prober)
        return kbn_prober_configure(monitor->peers.prober, &settings, err);
    monitor->peers.prober = kbn_prober_open(monitor->peers.loop, &settings, err);
    return monitor->peers.prober != NULL;
}

/* Discovery only adds to the mesh file. A broker that we link to already, by whatever name, is not new. */
static bool is_new_peer(const kbn_monitor *monitor, const kbn_mesh_links *links,
                        const kbn_mesh_link *discovered) {
    const kbn_mesh_broker *self = monitor->config->broker;
    kbn_address address;
    bool by_address =
        kbn_address_parse(discovered->probe.host, 0, &address) && !kbn_address_is_loopback(&address);
    for (size_t i = 0; i < links->count; i++)
        if (strcmp(links->items[i].key.to, discovered->key.to) == 0 ||
            (by_address && i < self->links.count &&
             kbn_peers_lead_to(&monitor->peers, &links->items[i].key, &address)))
            return false;
    return strcmp(discovered->key.to, self->name) != 0;
}

static void set_links(void *context) {
    kbn_monitor *monitor = context;
    const kbn_monitor_config *config = monitor->config;
    kbn_mesh_links links = {0};
    KBN_EACH (link, config->broker->links)
        KBN_APPEND(links, *link);
    const kbn_discovered_peer *found;
    for (size_t i = 0; (found = kbn_discovery_peer(monitor->discovery, i)); i++) {
        kbn_mesh_link link = kbn_discovered_peer_link(found, config->mesh, config->broker);
        if (is_new_peer(monitor, &links, &link))
            KBN_APPEND(links, link);
    }
    kbn_peers_set(&monitor->peers, config->mesh, links.items, links.count);
    free(links.items);
}

static bool configure(kbn_monitor *monitor, const kbn_monitor_config *config, kbn_error *err) {
    const kbn_mesh *mesh = config->mesh;
    const kbn_monitor_settings *running = monitor->config ? &monitor->config->mesh->monitor : &mesh->monitor;
    if (!kbn_text_equal(mesh->monitor.capture, running->capture) ||
        !kbn_text_equal(mesh->monitor.capture_user, running->capture_user))
        return kbn_fail(err, "capture and capture_user take effect only at the start; restart the monitor");
    KBN_AUTO_FREE char *folder =
        config->options.data ? kbn_format("%s/monitor-spool", config->options.data) : NULL;
    const kbn_mesh_broker *broker = config->broker;
    KBN_AUTO_FREE char *subject = kbn_jetstream_subject(&mesh->jetstream, broker->domain, broker->name);
    kbn_reporter_settings reporting = {.urls = *kbn_mesh_aggregators_of(mesh, broker->domain),
                                       .token = config->token,
                                       .ca_file = mesh->aggregator.ca_file,
                                       .folder = folder,
                                       .spool_bytes = mesh->monitor.spool_bytes,
                                       .jetstream = &mesh->jetstream,
                                       .subject = subject};
    if (!configure_prober(monitor, config, err))
        return false;
    if (monitor->config)
        return kbn_reporter_configure(monitor->reporter, &reporting, err);
    /* To start the sampler may give up root. A default folder then belongs to another user, so root must not
     * open what is in it. Any other folder may be closed to that user, so its spools are opened first. */
    kbn_traffic_sampler *sampler = &monitor->sampler;
    if (config->options.data_is_default)
        return kbn_traffic_sampler_start(sampler, monitor->peers.loop, config, config->options.data, err) &&
               kbn_reporter_configure(monitor->reporter, &reporting, err);
    return kbn_reporter_configure(monitor->reporter, &reporting, err) &&
           kbn_traffic_sampler_start(sampler, monitor->peers.loop, config, folder, err);
}

/* The monitor's own reflector would answer, and the link would read as perfect. */
static void warn_of_own_address(const kbn_mesh_broker *self) {
    KBN_EACH (link, self->links)
        if (link->probe.port == self->probe.port && strcasecmp(link->probe.host, self->probe.host) == 0)
            kbn_log_warning("%s leads to this monitor's own address, and so measures nothing; give %s "
                            "another host or probe_port",
                            kbn_link_describe(&link->key).text, link->key.to);
}

bool kbn_monitor_reload(kbn_monitor *monitor, kbn_monitor_config *config, kbn_error *err) {
    if (!configure(monitor, config, err)) {
        if (monitor->config)
            configure_prober(monitor, monitor->config, NULL);
        kbn_monitor_config_free(config);
        return false;
    }
    configure_egress(monitor, config);
    if (!monitor->watch)
        monitor->watch = kbn_service_watch_open(monitor->peers.loop, on_service_change, monitor);
    kbn_service_watch_configure(monitor->watch, config->mesh, config->broker);
    kbn_monitor_config_free(monitor->config);
    monitor->config = config;
    warn_of_own_address(config->broker);
    kbn_discovery_configure(monitor->discovery, &config->mesh->monitor);
    kbn_remedies_configure(monitor->remedies, config);
    set_links(monitor);
    /* This is time enough for new links to answer, which is reported at once. */
    report_by(monitor, kbn_steady_ms() + KBN_MIN(config->mesh->monitor.report_interval_ms, 1000));
    return true;
}

kbn_monitor *kbn_monitor_start(uv_loop_t *loop, kbn_monitor_config *config, kbn_error *err) {
    kbn_monitor *monitor = kbn_alloc(1, sizeof *monitor);
    kbn_egress *egress = kbn_egress_open(loop, report_soon, monitor);
    *monitor = (kbn_monitor){
        .peers = {.loop = loop, .egress = egress, .on_change = report_soon, .context = monitor},
        .discovery = kbn_discovery_open(loop, set_links, monitor),
        .reporter = kbn_reporter_open(loop, egress),
        .remedies = kbn_remedies_open(loop, egress, config->options.data),
        .run = kbn_uuid_format(kbn_uuid_random()),
        .timer = kbn_timer_new(loop, monitor),
        .next_report_ms = KBN_NEVER,
        .news_timer = kbn_timer_new(loop, monitor),
    };
    kbn_timer_set(monitor->news_timer, look_for_news, NEWS_CHECK_MS);
    if (kbn_monitor_reload(monitor, config, err))
        return monitor;
    kbn_monitor_stop(monitor);
    return NULL;
}

void kbn_monitor_stop(kbn_monitor *monitor) {
    if (monitor->peers.prober)
        log_drops(monitor, KBN_NEVER - DROPS_LOG_GAP_MS);
    kbn_handle_free(monitor->timer);
    kbn_handle_free(monitor->news_timer);
    kbn_peers_set(&monitor->peers, NULL, NULL, 0);
    kbn_service_watch_close(monitor->watch);
    kbn_prober_close(monitor->peers.prober);
    kbn_traffic_sampler_stop(&monitor->sampler);
    kbn_discovery_close(monitor->discovery);
    kbn_remedies_close(monitor->remedies);
    kbn_reporter_close(monitor->reporter);
    kbn_egress_close(monitor->peers.egress);
    kbn_partial_reports_free(&monitor->partial_reports);
    kbn_monitor_config_free(monitor->config);
    free(monitor);
}
