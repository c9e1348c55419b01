/* network.h: the brokers, links and metrics that a reader sees. A link belongs to the broker at its start.
 * Of the broker at its far end, the link reveals only the name. */
#pragma once

#include "kbn/aggregator/attributes.h"
#include "reader.h"

typedef struct kbn_visible_broker kbn_visible_broker;
typedef struct kbn_visible_link kbn_visible_link;

/* ---- Brokers ---- */

/* Both loops go in the order of the names. A broker is listed if it has reported or is in the mesh file.
 * The others are known only as the far end of a link. */
#define KBN_EACH_BROKER(broker, reader)                                                                      \
    KBN_READER_EACH(kbn_visible_broker, broker, kbn_reader_next_broker, reader)
#define KBN_EACH_LISTED_BROKER(broker, reader)                                                               \
    KBN_READER_EACH(kbn_visible_broker, broker, kbn_reader_next_listed_broker, reader)
const kbn_visible_broker *kbn_reader_next_broker(const kbn_reader *reader, kbn_reader_position *position);
const kbn_visible_broker *kbn_reader_next_listed_broker(const kbn_reader *reader,
                                                        kbn_reader_position *position);

/* Returns NULL, with an error, if the reader sees no broker of that name. */
const kbn_visible_broker *kbn_reader_find_broker(const kbn_reader *reader, const char *name, kbn_error *err);
/* Returns the name of the first listed broker, or NULL if the reader sees none. */
const char *kbn_reader_first_broker_name(const kbn_reader *reader);
/* Returns whether the account's limits include that name, whether or not there is such a broker. */
bool kbn_reader_covers_broker(const kbn_reader *reader, const char *name);

typedef struct {
    bool listed, in_mesh;
    bool has_own_values; /* Its latest report told of the broker itself or its host. */
    kbn_broker_state state;
    int64_t reported_wall_ms; /* It is 0 if the broker has never reported. */
    kbn_labels labels;
} kbn_broker_facts;

KBN_NONNULL const char *kbn_visible_broker_name(const kbn_visible_broker *broker);
kbn_broker_facts kbn_visible_broker_facts(const kbn_visible_broker *broker);

/* These three say nothing while the broker's monitor is silent. A hidden metric reads as absent. */
kbn_service_state kbn_visible_broker_service(const kbn_visible_broker *broker);
bool kbn_reader_broker_metric(const kbn_reader *reader, const kbn_visible_broker *broker,
                              kbn_broker_metric metric, kbn_milli *value);
/* Start with a position of 0. It returns NULL after the last. */
const kbn_custom_value *kbn_reader_next_broker_custom_metric(const kbn_reader *reader,
                                                             const kbn_visible_broker *broker,
                                                             size_t *position);

/* ---- Links ---- */

/* Loops over the outgoing links of a broker, those to clients included. */
#define KBN_EACH_LINK(link, broker)                                                                          \
    KBN_READER_EACH(kbn_visible_link, link, kbn_visible_broker_next_link, broker)
const kbn_visible_link *kbn_visible_broker_next_link(const kbn_visible_broker *broker,
                                                     kbn_reader_position *position);

/* Returns NULL if the reader sees no such link now. */
const kbn_visible_link *kbn_reader_find_link(const kbn_reader *reader, const kbn_link_key *key);
/* Fails as kbn_fail_no_link() does if the account's limits exclude the link. The link need not exist, since
 * one that was retired still has a history. */
bool kbn_reader_check_link(const kbn_reader *reader, const kbn_link_key *key, kbn_error *err);
bool kbn_fail_no_link(const kbn_link_key *key, kbn_error *err);

KBN_NONNULL const kbn_link_key *kbn_visible_link_key(const kbn_visible_link *link);
KBN_NONNULL const kbn_uuid *kbn_visible_link_id(const kbn_visible_link *link);
kbn_labels kbn_visible_link_labels(const kbn_visible_link *link);
/* Returns the name of the broker at the far end, or NULL for a link to a client. */
const char *kbn_visible_link_target(const kbn_visible_link *link);
kbn_link_state kbn_visible_link_state(const kbn_visible_link *link);
int64_t kbn_visible_link_reported_wall_ms(const kbn_visible_link *link);

/* ---- Metrics and other attributes of links ---- */

/* A metric or an attribute is checked once, and then read from many links. A hidden one reads as absent. */
typedef struct {
    kbn_metric metric;
    bool visible;
} kbn_checked_metric;

typedef struct {
    kbn_attribute attribute;
    bool visible;
} kbn_checked_attribute;

kbn_checked_metric kbn_reader_metric(const kbn_reader *reader, kbn_metric metric);
/* The result borrows `name`. */
kbn_checked_attribute kbn_reader_link_attribute(const kbn_reader *reader, const char *name);

/* Reads the last reported value. It returns false, and leaves `value` alone, if that is absent. */
bool kbn_visible_link_metric(const kbn_visible_link *link, kbn_checked_metric metric, kbn_milli *value);
/* Returns the sum of all reported values of a metric that adds up. */
int64_t kbn_visible_link_total(const kbn_visible_link *link, kbn_checked_metric metric);
void kbn_reader_read_attribute(const kbn_reader *reader, const kbn_visible_link *link,
                               const kbn_checked_attribute *attribute, kbn_value *value);
/* Returns the forecast of the round trip, or NULL if the reader sees none. */
const kbn_forecast *kbn_reader_link_forecast(const kbn_reader *reader, const kbn_visible_link *link);

/* Returns the link's next custom metric, or NULL after the last. Start with a position of 0. */
const kbn_custom_value *kbn_reader_next_custom_metric(const kbn_reader *reader, const kbn_visible_link *link,
                                                      size_t *position);
/* Returns the visible ones among the first `most` custom metrics on the reader's links. The caller frees the
 * list. */
kbn_strings kbn_reader_custom_metric_names(const kbn_reader *reader, size_t most);

/* ---- The <network> document ---- */

/* Each appends one element with the visible attributes, and without children. */
xmlNode *kbn_reader_add_broker(const kbn_reader *reader, const kbn_visible_broker *broker, xmlNode *parent);
xmlNode *kbn_reader_add_link(const kbn_reader *reader, const kbn_visible_link *link, xmlNode *parent);
/* Returns the whole document, which the caller frees. Its time grows with the network. */
KBN_NONNULL xmlNode *kbn_reader_network_document(const kbn_reader *reader);
/* Fails for an expression that is wrong or can never match. It knows only the labels that the reader sees. */
bool kbn_reader_check_query(const kbn_reader *reader, const char *xpath, kbn_error *err);
/* Returns the <result> of an XPath expression, which the caller frees, or NULL. Nothing bounds its time, so
 * call it only in a child process. */
xmlNode *kbn_reader_query(const kbn_reader *reader, const char *xpath, kbn_error *err);
/* Runs an expression of a rule's usual shape without the document. It appends a <match> for each of the first
 * `most` brokers and links that are selected, and counts them all. If the expression needs
 * kbn_reader_query(), it does nothing and returns false. */
bool kbn_reader_query_natively(const kbn_reader *reader, const char *xpath, size_t most, xmlNode *parent,
                               size_t *count);
