/* egress.h: how a site's daemon reaches its aggregators: by which uplink, and whether that costs money.
 *
 * It keeps an HTTP client for each aggregator, on the cheapest uplink that is known to work. While that
 * client fails, or is not on the cheapest, the other uplinks are tried with a small request of their own. So
 * nothing moves to an uplink before the aggregator has answered there. */
#pragma once

#include "kbn/model/mesh.h"
#include "kbn/net/http.h"

/* A thrifty caller waits this many times as long before it tries a failed request again. */
enum { KBN_THRIFTY_BACKOFF_FACTOR = 6 };

typedef struct kbn_egress kbn_egress;

/* `on_change` is called after an aggregator has got another client. The calls of the old one fail in the
 * loop's next turn. It can be called from the two functions below, and must not call them. With NULL, changes
 * are not logged either. */
KBN_NONNULL kbn_egress *kbn_egress_open(uv_loop_t *loop, void (*on_change)(void *context), void *context);
/* Borrows `site` until the next call, and copies the rest. `ca_file` may be NULL. */
void kbn_egress_configure(kbn_egress *egress, const kbn_mesh_broker *site, const kbn_urls *urls,
                          const char *ca_file);
/* Says whether one of the site's links is down. At first none is. */
void kbn_egress_set_link(kbn_egress *egress, const kbn_link_key *link, bool is_down);
/* Cancel the calls on its clients first. Accepts NULL. */
void kbn_egress_close(kbn_egress *egress);

/* Returns the client on which to start one call to the aggregator at `url`. */
KBN_NONNULL kbn_http *kbn_egress_client(const kbn_egress *egress, const char *url);
/* Returns whether that aggregator, or with NULL any, is reached by a metered uplink. */
bool kbn_egress_is_thrifty(const kbn_egress *egress, const char *url);
/* Returns the IP bytes of all calls so far that count for this link. */
int64_t kbn_egress_bytes(kbn_egress *egress, const kbn_link_key *link);
