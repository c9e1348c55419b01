/* routes.h: the routes that a reader sees. A route belongs to the broker at its start, and reveals the names
 * of the brokers on its path. Routes derive from costs, so they are all hidden if a metric in the cost is. */
#pragma once

#include "kbn/model/document.h"
#include "reader.h"

/* Fails with KBN_FAULT_DENIED if the reader sees no routes at all. */
bool kbn_reader_check_routes(const kbn_reader *reader, kbn_error *err);

/* One entry of a routing table. */
typedef struct {
    const char *to, *next;
    const char *link_name; /* It is NULL unless the first link is a parallel one. */
    const kbn_uuid *link_id;
    uint32_t from_node, to_node; /* These are private. */
} kbn_visible_route;
typedef KBN_ARRAY(kbn_visible_route) kbn_visible_routes;

/* Returns one broker's routing table, which is empty if the reader sees none. The caller frees it. */
kbn_visible_routes kbn_reader_routes_from(const kbn_reader *reader, const char *from);
void kbn_visible_routes_free(kbn_visible_routes *routes);
/* Returns the number of entries in that table. */
size_t kbn_reader_count_routes_from(const kbn_reader *reader, const char *from);

typedef enum {
    KBN_LOOKUP_UNKNOWN, /* The route is hidden, or one of its ends is not on the map. */
    KBN_LOOKUP_UNREACHABLE,
    KBN_LOOKUP_FOUND,
} kbn_route_lookup;
/* Fills in `route` only if it is found. */
kbn_route_lookup kbn_reader_find_route(const kbn_reader *reader, const char *from, const char *to,
                                       kbn_visible_route *route);

kbn_milli kbn_reader_route_cost(const kbn_reader *reader, const kbn_visible_route *route);
/* Finds the cost of the cheapest link that joins the route's ends. It returns false if there is none. */
bool kbn_reader_direct_cost(const kbn_reader *reader, const kbn_visible_route *route, kbn_milli *cost);

/* One link of a route's path. */
typedef struct {
    const char *to;
    const kbn_uuid *link_id;
    bool is_last;
    uint32_t to_node; /* It is private. */
} kbn_route_hop;
/* Moves `hop`, which starts zeroed, to the next link of the path. It returns false after the last. */
bool kbn_reader_next_hop(const kbn_reader *reader, const kbn_visible_route *route, kbn_route_hop *hop);

/* Says why a route is as it is. It adds a <path> to `element` for the route, for the best alternatives, for
 * a cheaper path through a site without transit, and for each direct link that is off the map. */
bool kbn_reader_explain_route(const kbn_reader *reader, const char *from, const char *to, xmlNode *element,
                              kbn_error *err);

/* Returns the <map> that routers follow, which the caller frees. A router needs all of it, so the roles of
 * brokers and administrators get it uncut. For any other role the result is NULL, with an error. */
xmlNode *kbn_reader_map(const kbn_reader *reader, kbn_error *err);
