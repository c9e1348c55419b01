/* flow.h: flows say which sites send which topics to which others, and under what names they arrive.
 *
 * A mesh has one flow for each [flow] section, and one for each [broker] with `topics`. Everything here is a
 * function of the mesh file alone. So an origin, a site in transit, a destination and `kbnctl flows` all ask
 * the same question, each of its own copy. docs/flows.md describes the settings. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/model/mesh.h"

/* They are stored and sent by number. */
typedef enum { KBN_PRIORITY_NORMAL, KBN_PRIORITY_HIGH, KBN_PRIORITY_LOW, KBN_PRIORITY_COUNT } kbn_priority;
extern const char *const kbn_priority_names[KBN_PRIORITY_COUNT];

#define KBN_ANY_AGE INT64_MAX

/* How a flow's messages are carried. */
typedef struct {
    int64_t max_age_ms; /* or KBN_ANY_AGE */
    kbn_priority priority;
    bool redundant, metered;
} kbn_flow_service;

/* Returns the service of a message that both have a claim to: the better of the two in each respect. */
kbn_flow_service kbn_flow_service_join(kbn_flow_service a, kbn_flow_service b);

/* Its filters and prefixes are templates: see below. */
struct kbn_flow {
    const char *name; /* For the `topics` of [broker X], it is "topics of X". */
    bool is_of_broker;
    kbn_site_set from, to;
    kbn_strings topics, except;
    const char *strip_prefix, *add_prefix; /* They are "" if they are not set. */
    kbn_flow_service service;
    kbn_located_text topics_setting, except_setting, add_prefix_setting;
};

/* ---- Templates ----
 *
 * The file has {from} and {to} for the sites' names, and {{ for a brace. A template has one of these bytes in
 * place of each name, and no topic filter can hold those. */
#define KBN_TEMPLATE_FROM "\x01"
#define KBN_TEMPLATE_TO "\x02"

/* Appends the text with these names in it. */
void kbn_template_expand(const char *template, const char *from, const char *to, kbn_buffer *out);
/* Appends the text as the file would have it. */
void kbn_template_write(const char *template, kbn_buffer *out);

/* ---- Where a message goes ---- */

typedef struct {
    const kbn_flow *flow;
    const char *to;
} kbn_flow_match;

/* A zeroed one is ready. It can be filled again and again, which saves allocations. */
typedef struct {
    kbn_flow_match *items;
    size_t count, capacity;
    kbn_buffer scratch;
} kbn_flow_matches;

/* Fills `matches` with each flow that takes a message on `topic` from the site `from`, once for each site
 * that it takes it to. With `to`, it looks for only that site. A site's matches stand together. It tries only
 * the flows whose filters fit the topic. There is no match for a topic that is private or stays on its
 * broker, nor for a NULL `from`. */
void kbn_flows_find(const kbn_mesh *mesh, const kbn_mesh_broker *from, const char *to, const char *topic,
                    kbn_flow_matches *matches);
void kbn_flow_matches_free(kbn_flow_matches *matches);

bool kbn_flow_renames(const kbn_flow *flow);
/* Appends the topic under which a match arrives. It fails if a router may not publish on that, and still
 * appends it. */
bool kbn_flow_rename(kbn_flow_match match, const char *from, const char *topic, kbn_buffer *out,
                     kbn_error *err);

/* One topic under which a message arrives at a site, however many flows bring it there under that. */
typedef struct {
    const char *topic;
    const char *flaw; /* It is NULL, or says why a router may not publish on that topic. */
    kbn_flow_service service;
} kbn_flow_arrival;

/* A zeroed one is ready. Its strings are good until it is filled again. */
typedef struct {
    kbn_flow_arrival *items;
    size_t count, capacity;
    kbn_flow_matches matches;
    kbn_arena arena;
} kbn_flow_arrivals;

/* Like kbn_flows_find() for one site, but by the resulting topics. It borrows `topic`. */
void kbn_flows_find_arrivals(const kbn_mesh *mesh, const kbn_mesh_broker *from, const char *to,
                             const char *topic, kbn_flow_arrivals *arrivals);
void kbn_flow_arrivals_free(kbn_flow_arrivals *arrivals);

bool kbn_flow_arrivals_have(const kbn_flow_arrivals *arrivals, const char *topic);
/* Whether all of these flows take their topics from every site, and rename nothing. */
bool kbn_flows_are_open(const kbn_flow_matches *matches);
/* Whether a message that has been delivered to the site on `topic` could, if the site took it for its own,
 * get to a site or a topic that its origin cannot send it to. This tries every flow and origin. */
bool kbn_flows_would_leak(const kbn_mesh *mesh, const kbn_mesh_broker *site, const char *topic);

/* Whether the site's `private` keeps the topic there. */
bool kbn_mesh_is_private(const kbn_mesh_broker *site, const char *topic);
/* Whether a subscription by meaning at one site may see the other's messages on this topic. That needs no
 * flow. The sites may be the same, and either may be NULL, which allows nothing. */
bool kbn_mesh_lets_subscribe(const kbn_mesh *mesh, const kbn_mesh_broker *from, const kbn_mesh_broker *to,
                             const char *topic);
/* Appends why no flow takes `topic` from one site to the other, with the cure where there is one. */
void kbn_flows_explain(const kbn_mesh *mesh, const kbn_mesh_broker *from, const char *to, const char *topic,
                       kbn_buffer *out);

/* ---- What a site sends and gets ---- */

/* These add topic filters to a list, in which none then covers another. The first gives what flows take from
 * the site's broker, and the second what they publish on it. The filters may match more than that, since none
 * can express an exception. */
void kbn_flows_sent_filters(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_strings *filters);
void kbn_flows_delivered_filters(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_strings *filters);

/* Whether the site's router takes a message on this topic from its broker, for a flow or for subscriptions.
 */
bool kbn_flows_take(const kbn_mesh *mesh, const kbn_mesh_broker *site, const char *topic);
/* This is for a site whose broker sends the router its own deliveries. It fails, with the flows and the cure,
 * if some topic is both delivered there and taken from there. */
bool kbn_flows_check_loops(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_error *err);

/* Whether the flow leads from the one site to the other. None leads from a site to itself. */
bool kbn_flow_joins(const kbn_flow *flow, const char *from, const char *to);
/* Returns a hash of all that decides which topics go from one site to the other, and under what names. It is
 * 0 if no flow leads there. */
uint64_t kbn_flows_hash(const kbn_mesh *mesh, const kbn_mesh_broker *from, const char *to);
/* Returns a hash of who may send which topics to whom. Two files with the same one allow the same messages,
 * whatever their other settings are. It is never 0. */
uint64_t kbn_flows_rights_hash(const kbn_mesh *mesh);

/* ---- Checks ---- */

/* Whether the file's links lead from one site to the other, through none but sites with transit and a router.
 * If they do, and `via` is not NULL, it gets the sites between them on a path of the fewest hops. */
bool kbn_mesh_find_path(const kbn_mesh *mesh, const kbn_mesh_broker *from, const kbn_mesh_broker *to,
                        kbn_strings *via);

/* The pairs of a flow's sites between which its messages cannot travel. */
typedef struct {
    size_t count;
    const char *from, *to; /* the first such pair */
} kbn_flow_gaps;
/* Returns whether a pair counts as a gap. `has_path` is what kbn_mesh_find_path() says of it. */
typedef bool kbn_gap_test(const void *context, const char *from, const char *to, bool has_path);
/* Returns the gaps of each flow in the mesh's order, which the caller frees. It tries only sites that need a
 * router, since the others may be there only to be monitored. */
KBN_NONNULL kbn_flow_gaps *kbn_flows_find_gaps(const kbn_mesh *mesh, kbn_gap_test *is_gap,
                                               const void *context);

/* Adds what is valid, but cannot do what its author meant: a selector that matches no site, a site that can
 * have no router, a topic that is never forwarded, an exception that keeps nothing back, a prefix that runs a
 * name into the topic, and a flow that has no path. */
void kbn_flows_review(const kbn_mesh *mesh, kbn_problems *problems);
