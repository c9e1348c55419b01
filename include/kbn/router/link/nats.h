/* nats.h: the transport that carries a link's frames through the neighbour's NATS server.
 *
 * It publishes to this site's inbox there, and fetches what the neighbour has left in its outbox. It sends
 * nothing while it has no connection. */
#pragma once

#include <uv.h>

#include "kbn/router/link.h"

/* Nothing connects before configure(). */
kbn_link_transport kbn_nats_transport_new(uv_loop_t *loop, kbn_link_events events);
