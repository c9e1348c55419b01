/* selector.h: gives one link all transports, and chooses among them.
 *
 * It goes through the link's URLs in their order, with the transport that each scheme needs. A frame takes
 * the connection that this has made. Without one it takes a direct connection that the neighbour has made,
 * and failing that it waits in the outbox, if the neighbour comes to this site's broker at all. */
#pragma once

#include "kbn/router/link/direct.h"
#include "kbn/router/link/mqtt.h"

kbn_link_transport kbn_link_selector_new(uv_loop_t *loop, kbn_direct_listener *listener,
                                         kbn_link_outbox outbox, kbn_link_events events);
