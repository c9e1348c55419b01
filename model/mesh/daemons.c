/* [aggregator] and [monitor]. */
#include "schema.h"

#define AGGREGATOR(field) offsetof(kbn_aggregator_settings, field)
static const kbn_setting_row aggregator_rows[] = {
    {"url", &kbn_as_url, AGGREGATOR(urls), .list = true, .schemes = KBN_WEB_SCHEMES},
    {"listen", &kbn_as_endpoint, AGGREGATOR(listen), .fallback = "127.0.0.1",
     .default_port = KBN_DEFAULT_HTTP_PORT},
    {"stock_rules", &kbn_as_switch, AGGREGATOR(stock_rules), .fallback = "on"},
    {"keep_samples", &kbn_as_duration, AGGREGATOR(keep_samples_ms), "7d", .least = 1000,
     .most = KBN_LONGEST_KEEP_MS},
    {"keep_summaries", &kbn_as_duration, AGGREGATOR(keep_summaries_ms), "90d", .least = 1000,
     .most = KBN_LONGEST_KEEP_MS},
    {"max_disk", &kbn_as_size, AGGREGATOR(max_disk_bytes), "10GB", .least = 4000000,
     .most = KBN_MOST_DISK_BYTES},
    {"ca_file", &kbn_as_path, .offset = AGGREGATOR(ca_file)},
    {"tls_certificate", &kbn_as_path, AGGREGATOR(tls_certificate), .local_only = true},
    {"tls_key", &kbn_as_path, AGGREGATOR(tls_key), .local_only = true},
    {"token_file", &kbn_as_path, AGGREGATOR(token_file), .local_only = true},
    {"peer_key_file", &kbn_as_path, AGGREGATOR(peer_key_file), .local_only = true},
    {"domain", &kbn_as_domain, AGGREGATOR(domains), .list = true, .local_only = true},
    {"parent_token_file", &kbn_as_path, AGGREGATOR(parent_token_file), .local_only = true},
    {"parent_spool_size", &kbn_as_size, AGGREGATOR(parent_spool_bytes), "1GB", .least = 10000000,
     .most = 1000000000000},
};

static void close_aggregator(kbn_mesh_reader *reader, const kbn_section *section) {
    kbn_section_require(reader, section, "tls_certificate", "tls_key");
    kbn_section_require(reader, section, "tls_key", "tls_certificate");
    kbn_section_require(reader, section, "parent_token_file", "domain");
}

const kbn_section_kind kbn_aggregator_section = {
    .name = "aggregator",
    .offset = offsetof(kbn_mesh, aggregator),
    KBN_ROWS(aggregator_rows),
    .close = close_aggregator,
};

#define MONITOR(field) offsetof(kbn_monitor_settings, field)
static const kbn_setting_row monitor_rows[] = {
    {"probe_interval", &kbn_as_duration, MONITOR(probes.interval_ms), "100ms", .least = 1,
     .most = KBN_HOUR_MS},
    {"report_interval", &kbn_as_duration, MONITOR(report_interval_ms), "1s", .least = 10, .most = KBN_DAY_MS},
    {"bandwidth_interval", &kbn_as_duration_or_off, MONITOR(bandwidth_tests.interval_ms), "5m", .least = 100,
     .most = 30 * KBN_DAY_MS},
    {"min_change", &kbn_as_percent, MONITOR(min_change_pct), .fallback = "0%"},
    {"probe_listen", &kbn_as_address, .offset = MONITOR(probe_listen)},
    {"reflect_for", &kbn_as_subnet, MONITOR(reflect_for), .list = true},
    {"bandwidth_budget", &kbn_as_size, MONITOR(bandwidth_budget_bytes), "1500kB", .least = 50000,
     .most = 100000000},
    {"spool_size", &kbn_as_size, MONITOR(spool_bytes), "100MB", .least = 100000, .most = 100000000000},
    {"dscp", &kbn_as_integer, MONITOR(dscp), "0", .most = 63},
    {"traceroute", &kbn_as_switch, MONITOR(traceroute), .fallback = "on"},
    {"trust_clock", &kbn_as_switch, MONITOR(trust_clock), .fallback = "off"},
    {"key_file", &kbn_as_path, MONITOR(key_file), .local_only = true},
    {"token_file", &kbn_as_path, MONITOR(token_file), .local_only = true},
    {"max_clients", &kbn_as_integer, MONITOR(max_clients), "20", .most = 1000},
    {"capture", &kbn_as_text, .offset = MONITOR(capture)},
    {"capture_user", &kbn_as_text, MONITOR(capture_user), .fallback = "nobody"},
    {"discover_nats", &kbn_as_url, MONITOR(discover_nats), .schemes = KBN_WEB_SCHEMES},
    {"discover_mosquitto", &kbn_as_path, .offset = MONITOR(discover_mosquitto)},
    {"metrics_interval", &kbn_as_duration, MONITOR(metrics_interval_ms), "10s", .least = 1000,
     .most = KBN_HOUR_MS},
    {"disk_path", &kbn_as_path, MONITOR(disk_path), .fallback = "/var/lib"},
    {"mosquitto_config", &kbn_as_path, .offset = MONITOR(mosquitto_config)},
    KBN_LOGIN_ROWS(MONITOR(login)),
};

/* An interval that someone has chosen is kept to. */
static void close_monitor(kbn_mesh_reader *reader, const kbn_section *section) {
    kbn_section_check_login(reader, section);
    enum { IDLE_PROBE_MS = 500 };
    kbn_monitor_settings *monitor = section->target;
    kbn_period *probes = &monitor->probes, *tests = &monitor->bandwidth_tests;
    probes->idle_ms = kbn_section_find(section, "probe_interval") ? probes->interval_ms : IDLE_PROBE_MS;
    tests->idle_ms = kbn_section_find(section, "bandwidth_interval") ? tests->interval_ms : KBN_HOUR_MS;
}

const kbn_section_kind kbn_monitor_section = {
    .name = "monitor",
    .offset = offsetof(kbn_mesh, monitor),
    KBN_ROWS(monitor_rows),
    .close = close_monitor,
};
