/* traffic_sampler.h: samples the broker's own traffic, from the kernel's sockets or from a capture. */
#pragma once

#include "kbn/monitor/monitor.h"
#include "kbn/probes/capture.h"
#include "peers.h"

/* A zeroed sampler reads the sockets. */
typedef struct {
    kbn_capture *capture;
    kbn_ports captured_ports;
    kbn_traffic traffic;
    bool error_logged;
} kbn_traffic_sampler;

/* Opens the capture that `config` asks for, if any, and then gives up the process's privilege. What is in
 * `folder`, which may be NULL, stays writable. */
bool kbn_traffic_sampler_start(kbn_traffic_sampler *sampler, uv_loop_t *loop,
                               const kbn_monitor_config *config, const char *folder, kbn_error *err);
/* Adds the traffic to `reports`, as kbn_traffic_report() does. */
void kbn_traffic_sampler_report(kbn_traffic_sampler *sampler, const kbn_monitor_config *config,
                                const kbn_peers *peers, kbn_link_reports *reports);
void kbn_traffic_sampler_stop(kbn_traffic_sampler *sampler);
