/* subscriptions.h: the state of subscriptions by meaning, and what its files ask of each other.
 *
 *   client -> subscriptions.c -> covering.c -> tables.c ~~> tables.c, at every origin
 *   client <- statuses.c <------------------------+<~~ receipts ~~+
 *
 * An origin sends a message to each site whose table it matches. There it is matched again, against all of
 * that site's subscriptions. To other sites, a query is a subscription to all of its topic. */
#pragma once

#include "core/core.h"
#include "core/matcher.h"
#include "core/query.h"
#include "wire/parcel.h"

/* Only those in force are kept. The broker retains the others, and shows them again at each reload. */
typedef struct kbn_subscriber kbn_subscriber;
struct kbn_subscriber {
    char *name; /* OWNER/ID */
    kbn_buffer payload;
    kbn_request request;
    kbn_candidate candidate;
    char *warning; /* of what seems to be a slip in its request, or NULL */

    kbn_filter_form *form;
    kbn_subscriber *coverer; /* itself if it is among the widest, and NULL until that is known */
    int64_t tightest_ms;     /* of the delays that it and those that it covers ask for, or 0 */
    uint64_t version;        /* of the first table that serves it, or 0 */

    int64_t since_ms; /* when it got that */
    bool active;
    uint64_t told;  /* stands for the status that the broker has, or 0 */
    size_t pending; /* sites */
    const char *first_pending;
    int64_t matches;
    enum { KBN_SEEN, KBN_UNSEEN, KBN_SOUGHT } presence; /* on the broker, since connecting */

    kbn_query *query; /* or NULL */
    bool stopped;     /* its query has, so it is in no matcher and no table */
    uint64_t steps;   /* that its query has taken, to share them out */
    int64_t skipped;  /* unreadable and late messages, when its status last fell due for them */
    int64_t news_ms;  /* when that may happen again */
};

typedef struct {
    kbn_query_host host;
    KBN_ARRAY(kbn_subscriber *) subscribers;
    int64_t credit, paid_ms; /* the steps that they may take, as of when */
    uint64_t least_steps;
} kbn_queries;

typedef struct {
    kbn_table by_name;
    size_t bytes;
    int64_t revision; /* changes with all that aggregators are told of them, but for their matches */
    kbn_matcher matcher;
    KBN_ARRAY(kbn_subscriber *) widest;
    bool complete; /* the broker has shown what it retains */
    bool table_due, statuses_due;
    int64_t table_ms, statuses_ms, patience_ms, expiry_wall_ms;
} kbn_subscribers;

/* A site's table as this router has it, and how far that site has ours. */
typedef struct {
    uint64_t version; /* 0 for none */
    kbn_buffer bytes;
    kbn_wishes decoded;
    kbn_candidate *candidates; /* one for each wish, unless it is this site's table */
    int64_t tightest_ms;       /* of their delays, or 0 */
    bool receipt_due;

    uint64_t confirmed, confirmed_epoch, sent;
    int64_t resend_ms, resend_gap_ms;
} kbn_site_table;

typedef struct {
    kbn_matcher matcher; /* of the other sites' wishes */
    size_t bytes;
    uint64_t first_version; /* of this site's table, since the start */
    uint64_t changes, durable_changes;
} kbn_tables;

/* The sets of other sites' filters that this site's messages have lately matched. */
typedef struct {
    kbn_table by_filters;
    size_t filters;
    int64_t aged_ms;
    KBN_ARRAY(uint64_t) matched; /* by the message at hand */
} kbn_overlaps;

/* demand.c */
uint64_t kbn_wish_id(const kbn_wish *wish);
void kbn_overlaps_count(kbn_overlaps *all, size_t bytes); /* Counts `matched`, and empties it. */
void kbn_overlaps_free(kbn_overlaps *all);

/* subscriptions.c */
void kbn_subscriptions_withdraw(kbn_core *core); /* Before the ontology changes; configure them after. */
void kbn_subscriptions_configure(kbn_core *core);
void kbn_subscriptions_step(kbn_core *core);
void kbn_subscription_halt(kbn_core *core, kbn_subscriber *subscriber); /* Its query has stopped. */
/* Gives a message that has arrived to the queries, and appends the topics on which it is to be published for
 * the other subscribers. */
void kbn_subscriptions_match(kbn_core *core, const kbn_site *origin, const kbn_message *message,
                             kbn_strings *topics);
void kbn_subscriptions_save_all(kbn_core *core);
void kbn_subscriptions_load(kbn_core *core, kbn_cursor *in);
void kbn_subscriptions_free(kbn_core *core);

/* queries.c */
void kbn_queries_configure(kbn_core *core); /* Before the subscriptions. */
/* A query that it has already goes on, if it can. */
bool kbn_queries_add(kbn_core *core, kbn_subscriber *subscriber, kbn_error *err);
void kbn_queries_remove(kbn_queries *all, kbn_subscriber *subscriber);
void kbn_queries_step(kbn_core *core);
int64_t kbn_queries_count_stopped(const kbn_queries *all);
void kbn_queries_free(kbn_queries *all);

/* covering.c */
void kbn_covering_add(kbn_subscribers *all, kbn_subscriber *subscriber);
void kbn_covering_remove(kbn_subscribers *all, kbn_subscriber *subscriber);
void kbn_covering_clear(kbn_subscribers *all);
void kbn_covering_step(kbn_core *core);

/* statuses.c */
void kbn_status_refuse(kbn_core *core, const char *name, const kbn_error *why);
void kbn_status_expire(kbn_core *core, const char *name);
void kbn_status_clear(kbn_core *core, const char *name);
void kbn_statuses_step(kbn_core *core);

/* tables.c */
void kbn_tables_withdraw(kbn_core *core); /* As above. */
void kbn_tables_configure(kbn_core *core);
void kbn_tables_announce(kbn_core *core, const kbn_wishes *table); /* Unless it is as it was. */
void kbn_tables_take(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel);
void kbn_tables_receipt(kbn_core *core, kbn_site *site, const kbn_parcel *receipt);
void kbn_tables_step(kbn_core *core);
/* The latest version of this site's table that `site` is known to apply. */
uint64_t kbn_tables_applied(const kbn_core *core, const kbn_site *site);
/* Whether any site has a wish that some topic of `filter` could meet. */
bool kbn_tables_touch(const kbn_core *core, const char *filter);
void kbn_tables_save_all(kbn_core *core);
void kbn_tables_load(kbn_core *core, kbn_cursor *in);
void kbn_site_table_free(kbn_site_table *table);
