/* nats.h: the adapter for NATS servers. It is two clients of the site's server:
 *
 *   kbn-router-SITE  takes and delivers messages, through JetStream where a stream holds their subjects
 *   kbn-inbox-SITE   gets the neighbours' frames and requests to the router, and posts
 *
 * Only the first ever waits for the disk. */
#pragma once

#include <uv.h>

#include "kbn/router/broker.h"

/* Nothing connects before configure(). `run` is a random number that tells this process from any other. */
kbn_broker_adapter kbn_nats_adapter_new(uv_loop_t *loop, uint64_t run, kbn_broker_events events);

/* For the doctor: adds the streams from which a router would read some of the pattern's subjects, given
 * JetStream's answer to STREAM.LIST. Returns whether one of them holds all of those subjects. */
bool kbn_nats_find_read_streams(kbn_cursor list, const char *pattern, kbn_strings *names);
