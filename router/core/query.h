/* query.h: one subscription's stream query, from its messages to its results. Messages wait in a queue, and
 * the caller says when to work on them, so that a query holds up nothing else. */
#pragma once

#include "core/request.h"
#include "kbn/knowledge/payloads.h"
#include "kbn/model/message.h"

enum {
    KBN_QUERY_STEPS = 2000000, /* for one message or window */
    KBN_QUERY_QUEUE_BYTES = 16 << 20,
    KBN_QUERY_QUEUE_MS = 60000,
    KBN_QUERY_RESULT_BYTES = 4 << 20,
};

typedef struct kbn_query kbn_query;

/* What all queries of a router share. */
typedef struct {
    const kbn_rdf_graph *graph;
    uint64_t graph_hash;
    size_t most_bytes;
    kbn_payloads *payloads;
    kbn_content *content;
    /* `partial` tells that the window opened before the query began. */
    void (*on_result)(void *context, void *owner, const kbn_buffer *json, bool partial);
    void *context;
} kbn_query_host;

typedef struct {
    bool begun, stopped;
    int64_t unreadable, late; /* messages */
    kbn_error problem;        /* why it has stopped, or else the latest of those */
} kbn_query_standing;

/* Borrows `host`. An error gives the line and column in the query. */
kbn_query *kbn_query_new(const kbn_request *request, const kbn_query_host *host, void *owner, kbn_error *err);
void kbn_query_free(kbn_query *query); /* Accepts NULL. */
/* After the host has changed: whether it can go on with the windows that it has. */
bool kbn_query_still_fits(const kbn_query *query, const kbn_request *request);
/* Fails if a word in it seems mistyped, by what the host now knows. */
bool kbn_query_check_spelling(const kbn_query *query, kbn_error *err);

void kbn_query_offer(kbn_query *query, const kbn_message *message, kbn_instant now);
/* When it next has work, on the steady clock, or KBN_NEVER. */
int64_t kbn_query_due_ms(const kbn_query *query, kbn_instant now);
/* Does one piece of what is due, and returns the steps that it took. */
uint64_t kbn_query_work(kbn_query *query, kbn_instant now);
KBN_NONNULL const kbn_query_standing *kbn_query_standing_of(const kbn_query *query);
