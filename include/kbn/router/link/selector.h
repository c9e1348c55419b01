/* selector.h: failover between a link's transports. To the mesh core it is one transport.
 *
 * A link's `url` list can mix routers (kbns://), MQTT brokers and NATS servers. The selector tries the URLs
 * in their order, each with the transport for its scheme, and stays on one for as long as that works. A frame
 * goes by the first of these that there is:
 *   1. the connection that this site has made to one of those URLs;
 *   2. a direct connection that the neighbour has made to this site;
 *   3. the *outbox*, a topic on this site's own broker to which the neighbour's router subscribes. A
 * neighbour with only direct links has none. */
#pragma once

#include "kbn/router/link/direct.h"
#include "kbn/router/link/mqtt.h"

/* Borrows the listener. The transport's `close` frees it. */
kbn_link_transport kbn_link_selector_new(uv_loop_t *loop, kbn_direct_listener *listener,
                                         kbn_link_outbox outbox, kbn_link_events events);
