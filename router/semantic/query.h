/* query.h: one subscription's stream query, from its messages to its results. Messages wait in a queue, and
 * the caller says when to work on them, so that a query holds up nothing else. */
#pragma once

#include "kbn/knowledge/payloads.h"
#include "kbn/model/message.h"
#include "request.h"

enum {
    KBN_QUERY_STEPS = 2000000, /* the most that one message or window may take */
    KBN_QUERY_QUEUE_BYTES = 16 << 20,
    KBN_QUERY_QUEUE_MS = 60000,
    KBN_QUERY_RESULT_BYTES = 4 << 20,
};

typedef struct kbn_query kbn_query;

/* What all queries of a router share. It outlives them. */
typedef struct {
    const kbn_rdf_graph *graph;
    uint64_t graph_hash;
    size_t max_bytes;
    kbn_payloads *payloads;
    kbn_content *content;
    /* `partial` tells that the window opened before the query began. */
    void (*on_result)(void *context, void *owner, const kbn_buffer *json, bool partial);
    void *context;
} kbn_query_host;

typedef struct {
    bool begun, stopped;
    int64_t unreadable, late; /* counts of skipped messages */
    kbn_error problem;        /* why it has stopped, or else why the latest message was skipped */
} kbn_query_state;

/* Borrows `host`. An error gives the line and column in the query. */
kbn_query *kbn_query_new(const kbn_subscription_request *request, const kbn_query_host *host, void *owner,
                         kbn_error *err);
void kbn_query_free(kbn_query *query); /* Accepts NULL. */
/* After the host has changed, returns whether the query can go on with the windows that it has. */
bool kbn_query_still_fits(const kbn_query *query, const kbn_subscription_request *request);
/* Fails if a word in it seems mistyped, by what the host now knows. */
bool kbn_query_check_spelling(const kbn_query *query, kbn_error *err);

/* Queues a copy of the message. A query that falls too far behind stops. */
void kbn_query_offer(kbn_query *query, const kbn_message *message, kbn_instant now);
/* Returns when it next has work, on the steady clock, or KBN_NEVER. */
int64_t kbn_query_due_ms(const kbn_query *query, kbn_instant now);
/* Does one slice of what is due, and returns the steps that it took. */
uint64_t kbn_query_work(kbn_query *query, kbn_instant now);
KBN_NONNULL const kbn_query_state *kbn_query_state_of(const kbn_query *query);
