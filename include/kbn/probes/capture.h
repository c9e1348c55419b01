/* capture.h: packets from a file or an interface, as a source of connections. */
#pragma once

#include <uv.h>

#include "kbn/probes/tcp_flows.h"

enum { KBN_MAX_FILE_FLOWS = 250000, KBN_MAX_LIVE_FLOWS = 65536 };

/* Adds the packets of a pcap or pcapng file; "-" is standard input. On failure those before it were added. */
bool kbn_capture_read_file(const char *path, kbn_tcp_flows *flows, kbn_error *err);

typedef struct kbn_capture kbn_capture;

/* Opens a live capture, which is the only step that needs privilege. Only the start of each packet leaves the
 * kernel. */
kbn_capture *kbn_capture_open(uv_loop_t *loop, const char *interface, kbn_error *err);
void kbn_capture_close(kbn_capture *capture); /* Accepts NULL. */

/* Follows the connections with one of `ports` at either end from now on. At first it follows none. */
bool kbn_capture_select(kbn_capture *capture, const kbn_ports *ports, kbn_error *err);
/* Visits each connection twice, once from each end. Fails, having done so, if packets were missed. */
bool kbn_capture_visit(kbn_capture *capture, kbn_tcp_connection_visitor *visit, void *context,
                       kbn_error *err);
