/* subscription.h: one subscription of a client at this site, and the set of them all. */
#pragma once

#include "kbn/base/table.h"
#include "matcher.h"
#include "query.h"

/* Each group of fields is written by the file that its comment names. */
typedef struct kbn_subscription kbn_subscription;
struct kbn_subscription {
    /* subscriptions.c */
    char *name;         /* OWNER/ID */
    kbn_buffer payload; /* as the client has published it */
    kbn_subscription_request request;
    kbn_matcher_entry entry;
    char *warning; /* of what seems to be a slip in the request, or NULL */
    enum {
        KBN_REQUEST_SEEN,   /* The broker has shown the request since the router last connected. */
        KBN_REQUEST_UNSEEN, /* It has not yet. */
        KBN_REQUEST_ASKED,  /* It has not, and was asked for it by name. */
    } presence;
    bool stopped;    /* Its query has stopped, so it is in no matcher and no table. */
    int64_t matches; /* messages, or results of its query */
    int64_t skipped; /* messages that its query has skipped, as far as its status is to tell */
    int64_t next_skipped_ms;

    /* queries.c */
    kbn_query *query; /* NULL if it has a content filter instead */
    uint64_t steps;   /* that its query has taken */

    /* covering.c */
    kbn_filter_form *form;
    kbn_subscription *coverer; /* It is its own if it is among the widest, and NULL until that is known. */
    int64_t tightest_delay_ms; /* among it and those that it covers, or 0 */
    uint64_t table_version;    /* of the first table that serves it, or 0 */
    int64_t tabled_ms;         /* when that table was made */

    /* statuses.c */
    bool active;
    uint64_t published_status; /* a hash of the status that the broker has; others clear it to renew that */
    size_t pending_sites;
    const char *first_pending_site;
};

/* Only subscriptions that are in force are kept. The broker retains the others' requests, and shows them
 * again at each reload. */
typedef struct {
    kbn_table by_name;
    int64_t revision;    /* It rises with each change that the demand shows, but for the counts of matches. */
    bool statuses_stale; /* Some subscription's status may have changed. */
} kbn_subscription_set;
