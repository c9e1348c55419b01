/* tracing.h: joins the tracer in trace/ to the prober's paths and sockets.
 *
 * A trace packet is a STAMP probe between the same ports as the link's own, so a balancer sends it the same
 * way. It belongs to another session, so neither end counts it as one of the link's probes. */
#pragma once

#include "prober_state.h"

extern const kbn_tracer_hooks kbn_tracing_hooks;

/* Returns whether the reply is to one of the path's trace packets. */
bool kbn_tracing_handle_reply(kbn_probe_path *path, const kbn_stamp_packet *reply);
/* Its context is the prober. */
kbn_icmp_callback kbn_tracing_handle_icmp;
/* Takes the padding off a trace packet that is to be reflected, so that it tests only the way out. */
void kbn_tracing_trim_reply(const kbn_stamp_packet *probe);
