#include "traffic_sampler.h"

#include <string.h>

#include "kbn/base/log.h"
#include "privilege.h"

bool kbn_traffic_sampler_start(kbn_traffic_sampler *sampler, uv_loop_t *loop,
                               const kbn_monitor_config *config, const char *folder, kbn_error *err) {
    const kbn_monitor_settings *settings = &config->mesh->monitor;
    if (!settings->capture)
        return true;
    sampler->capture = kbn_capture_open(loop, settings->capture, err);
    return sampler->capture &&
           kbn_privilege_drop(settings->capture_user, folder, config->options.data_is_default, err);
}

static bool visit_capture(kbn_traffic_sampler *sampler, const kbn_ports *ports, kbn_error *err) {
    kbn_ports *captured = &sampler->captured_ports;
    size_t size = ports->count * sizeof *ports->items;
    if (captured->count != ports->count || memcmp(captured->items, ports->items, size) != 0) {
        if (!kbn_capture_select(sampler->capture, ports, err))
            return false;
        free(captured->items);
        *captured = (kbn_ports){
            .items = kbn_memdup(ports->items, size), .count = ports->count, .capacity = ports->count};
    }
    return kbn_capture_visit(sampler->capture, kbn_traffic_add_connection, &sampler->traffic, err);
}

static void sample(kbn_traffic_sampler *sampler, const kbn_mesh_broker *broker, const kbn_peers *peers) {
    kbn_traffic *traffic = &sampler->traffic;
    kbn_traffic_begin(traffic, &broker->urls);
    if (broker->router_port)
        KBN_APPEND(traffic->own_ports, broker->router_port);
    kbn_peers_locate(peers, broker->urls.count > 0, traffic);
    kbn_ports ports = kbn_traffic_ports(traffic);
    kbn_error err;
    bool ok = !ports.count ||
              (sampler->capture ? visit_capture(sampler, &ports, &err)
                                : kbn_sockets_visit(&ports, kbn_traffic_add_connection, traffic, &err));
    kbn_traffic_end(traffic, kbn_steady_ms());
    if (!ok && !sampler->error_logged)
        kbn_log_warning("%s", err.text);
    sampler->error_logged = !ok;
    free(ports.items);
}

void kbn_traffic_sampler_report(kbn_traffic_sampler *sampler, const kbn_monitor_config *config,
                                const kbn_peers *peers, kbn_link_reports *reports) {
    const kbn_monitor_settings *settings = &config->mesh->monitor;
    /* A report that comes early repeats the last figures, since a moment says little of a rate. */
    if (!sampler->traffic.sampled_ms ||
        kbn_steady_ms() - sampler->traffic.sampled_ms >= settings->report_interval_ms / 2)
        sample(sampler, config->broker, peers);
    kbn_traffic_report(&sampler->traffic, config->broker->name, (size_t)settings->max_clients, reports);
}

void kbn_traffic_sampler_stop(kbn_traffic_sampler *sampler) {
    kbn_capture_close(sampler->capture);
    kbn_traffic_free(&sampler->traffic);
    free(sampler->captured_ports.items);
}
