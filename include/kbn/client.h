/* client.h: keeps one broker's routing table current, and says when it changes.
 * Link with -lkbn-client (pkg-config kbn-client).
 *
 * A client works on a thread of its own. It reconnects by itself, moves between aggregators, and keeps its
 * last table while none answers. It prints nothing and takes no signal. If memory runs out, it aborts. */
#ifndef KBN_CLIENT_H
#define KBN_CLIENT_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#pragma GCC visibility push(default)
#endif

typedef struct kbn_client kbn_client;
typedef struct kbn_client_table kbn_client_table; /* One version of the routes. It never changes. */
typedef struct kbn_client_route kbn_client_route; /* It lives as long as its table, and so do its strings. */

/* Setting up: from one thread, before kbn_client_start(). An int result is 0, or -1 with the cause in
 * kbn_client_error(). */

kbn_client *kbn_client_new(const char *broker);
/* "url"         the aggregator, or several with commas between; required
 * "token"       a token that may see this broker
 * "token_file"  a file that holds it, read now
 * "ca_file"     whom to trust for HTTPS; default: the system's authorities
 * "fallback_source"  a local address to leave from while the default route reaches no aggregator */
int kbn_client_set(kbn_client *client, const char *option, const char *value);
const char *kbn_client_error(const kbn_client *client);

/* Callbacks run on the client's thread, one at a time, and borrow their arguments. They should return
 * soon, and must not call kbn_client_free(). */

/* For the first table, with `previous` NULL, and then whenever a route appears, goes or takes another
 * path. A change of cost alone only renews what kbn_client_routes() gives. */
typedef void kbn_client_routes_callback(void *context, const kbn_client_table *table,
                                        const kbn_client_table *previous);
/* For each of this broker's events: "alert", "reroute", "path", "action", "reset" if some were missed, and
 * kinds to come. */
typedef void kbn_client_event_callback(void *context, const char *kind, const char *json);
/* With the aggregator's URL once the table is current, and with the cause when it cannot be kept so. */
typedef void kbn_client_status_callback(void *context, int connected, const char *detail);

void kbn_client_on_routes(kbn_client *client, kbn_client_routes_callback *callback, void *context);
void kbn_client_on_event(kbn_client *client, kbn_client_event_callback *callback, void *context);
void kbn_client_on_status(kbn_client *client, kbn_client_status_callback *callback, void *context);

/* Returns at once. An aggregator that is away is no error. */
int kbn_client_start(kbn_client *client);
/* Waits for a running callback; none follows. Tables that are held stay good. Accepts NULL. */
void kbn_client_free(kbn_client *client);

/* Reading: from any thread, and never waiting for the network. A NULL table counts as an empty one. */

/* The newest table, or NULL before the first. The caller releases it. */
kbn_client_table *kbn_client_routes(kbn_client *client);
void kbn_client_table_release(kbn_client_table *table);

size_t kbn_client_table_count(const kbn_client_table *table);
/* In the order of their destinations, by strcmp(). NULL past the end. */
const kbn_client_route *kbn_client_table_at(const kbn_client_table *table, size_t index);
/* NULL if `to` cannot be reached. */
const kbn_client_route *kbn_client_table_find(const kbn_client_table *table, const char *to);

const char *kbn_client_route_to(const kbn_client_route *route);
const char *kbn_client_route_next(const kbn_client_route *route);
/* The name of the link to the next hop, or NULL if it has none. */
const char *kbn_client_route_link_name(const kbn_client_route *route);
double kbn_client_route_cost_ms(const kbn_client_route *route);
/* The brokers between here and the destination, nearest first. NULL past the end. */
const char *kbn_client_route_via(const kbn_client_route *route, size_t index);

#if defined(__GNUC__)
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
