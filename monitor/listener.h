/* listener.h: samples the broker's own traffic, from the kernel's sockets or from a capture. */
#pragma once

#include "kbn/monitor/monitor.h"
#include "kbn/probes/capture.h"
#include "peers.h"

/* Zeroed means that it reads the sockets. */
typedef struct {
    kbn_capture *capture;
    kbn_ports captured_ports;
    kbn_traffic traffic;
    bool complained;
} kbn_listener;

/* Opens the capture that `config` asks for, if any, and then gives up the process's privilege. The folders in
 * `spool_folder`, which may be NULL, stay writable. */
bool kbn_listener_start(kbn_listener *listener, uv_loop_t *loop, const kbn_monitor_config *config,
                        const char *spool_folder, kbn_error *err);
/* Adds the traffic to `reports`, as kbn_traffic_report() does. */
void kbn_listener_report(kbn_listener *listener, const kbn_monitor_config *config, const kbn_peers *peers,
                         kbn_link_reports *reports);
void kbn_listener_stop(kbn_listener *listener);
