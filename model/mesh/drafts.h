/* drafts.h: brokers and links as their sections have them, before the links are worked out. */
#pragma once

#include "schema.h"

/* What both kinds of section say of how to reach a broker. */
typedef struct {
    kbn_endpoint host; /* The port is 0 unless it was written after the host. */
    uint16_t probe_port;
    kbn_urls urls;
} kbn_addressing;

typedef struct kbn_broker_draft kbn_broker_draft;

typedef struct {
    kbn_link_key key;
    kbn_broker_draft *from, *to;
    kbn_addressing addressing;
    const kbn_ini_line *metered_setting; /* It is NULL unless the section sets `metered`. */
    bool own_urls, own_bandwidth_interval;
    bool standby, metered;
    int64_t probe_interval_ms, bandwidth_interval_ms, monthly_budget_bytes;
    const char *source;
    kbn_labels labels;
} kbn_link_draft;

struct kbn_broker_draft {
    kbn_mesh_broker broker;
    kbn_addressing addressing;
    KBN_ARRAY(kbn_broker_draft *) peers;
    kbn_table links;      /* It maps a link's id to its kbn_link_draft. */
    kbn_table neighbours; /* It holds the brokers that the links lead to, by name. */
};

/* Adds the link to the broker at its start, in place of an earlier one with its key. */
void kbn_link_draft_put(kbn_link_draft *link);
/* Adds a link that has no section. */
kbn_link_draft *kbn_link_draft_put_plain(kbn_mesh_reader *reader, kbn_broker_draft *from,
                                         kbn_broker_draft *to);

/* These are the orders of a mesh's links and brokers, for qsort(). */
int kbn_mesh_links_by_key(const void *a, const void *b);
int kbn_mesh_brokers_by_name(const void *a, const void *b);
