/* attributes.h: the attributes of <broker> and <link>, and the network document made of them.
 * Rules, queries, sorting and views all read values through here, so they cannot disagree. */
#pragma once

#include "kbn/aggregator/visibility.h"
#include "kbn/model/document.h"

typedef enum { KBN_ABSENT_VALUE, KBN_NUMBER_VALUE, KBN_TEXT_VALUE } kbn_value_type;

typedef struct {
    kbn_value_type type;
    kbn_milli number;
    const char *text; /* The text is borrowed from the network, or from `scratch`. */
    char scratch[40];
} kbn_value;

/* A subject is a broker, or one of its links. */
typedef struct {
    const kbn_network *network;
    const kbn_broker *broker;
    const kbn_link *link; /* This is NULL for the broker itself. */
} kbn_subject;

/* This is an attribute's name, looked up once for many reads. It borrows the name. */
typedef struct {
    const char *name;
    int origin, index; /* These are private. */
} kbn_attribute;

/* A name that is not built in is a label, or with x_ a custom metric. */
kbn_attribute kbn_link_attribute(const char *name);
kbn_attribute kbn_broker_attribute(const char *name);
bool kbn_attribute_is_built_in(kbn_attribute attribute);
/* Returns whether a broker's attribute is what its monitor says of it, and so is absent while that is silent.
 */
bool kbn_attribute_is_of_service(kbn_attribute attribute);
/* These return the built-in names in the document's order, and NULL past the last. */
const char *kbn_link_attribute_name(size_t index);
const char *kbn_broker_attribute_name(size_t index);

/* Returns the labels of one of the broker's links, or the broker's own if `link` is NULL. */
kbn_labels kbn_labels_of(const kbn_broker *broker, const kbn_link_key *link);

/* Reads a value, which is not filtered by role. A broker's attribute can be read from a link's subject too.
 */
void kbn_attribute_read(kbn_attribute attribute, const kbn_subject *subject, kbn_value *value);
/* Returns the metrics that the attribute's value reveals. */
kbn_reads kbn_attribute_reads(kbn_attribute attribute, const kbn_network *network);
bool kbn_sees_attribute(const kbn_grant *grant, kbn_attribute attribute, const kbn_network *network);
/* Returns whether a broker's attribute tells of other brokers than its neighbours. */
bool kbn_attribute_looks_beyond(kbn_attribute attribute);

/* A lens says which attributes of a link one grant sees, worked out once for many links. It borrows the
 * network and the grant. */
typedef struct {
    const kbn_network *network;
    const kbn_grant *grant;
    uint64_t visible; /* This is private. */
} kbn_lens;

kbn_lens kbn_lens_make(const kbn_network *network, const kbn_grant *grant);

/* Each appends one element, without children, with the attributes that the lens shows. The caller has
 * checked kbn_sees_broker(). */
xmlNode *kbn_view_broker(const kbn_lens *lens, const kbn_broker *broker, xmlNode *parent);
xmlNode *kbn_view_link(const kbn_lens *lens, const kbn_link *link, xmlNode *parent);
/* Returns the <network> element with its attributes, which every role may see, and without brokers. */
KBN_NONNULL xmlNode *kbn_view_root(const kbn_network *network, int64_t wall_ms);
/* Returns the whole <network> document as the lens shows it. Its time grows with the network, so a server
 * calls it through kbn_aggregator_isolate(). */
KBN_NONNULL xmlNode *kbn_view_network(const kbn_lens *lens, int64_t wall_ms);

/* Returns the <result> of an XPath expression over kbn_view_network(), or NULL. Nothing bounds its time. */
xmlNode *kbn_view_query(const kbn_lens *lens, const char *xpath, int64_t wall_ms, kbn_error *err);
