/* reader.h: the one way in which a page or an API handler reads the network.
 *
 * A reader is the aggregator's state as one account may see it. Each function in this folder returns only
 * what that account may see, and a hidden thing fails exactly as one that does not exist. So a handler makes
 * no checks of its own. It has no other way either: it gets no engine, and state.h does not compile in api/
 * or pages/. To show something new, add a function here that cuts it.
 *
 * Nothing is copied. A kbn_visible_* handle is the engine's own object behind an incomplete type, so that
 * neither a hidden field nor a pointer to a hidden neighbour can be followed. Handles and borrowed strings
 * are good until the handler returns to the event loop. */
#pragma once

#include "kbn/aggregator/visibility.h"

typedef struct kbn_portal kbn_portal;

/* Each request has one reader. Only portal.c and auth/identity.c set its fields. */
typedef struct {
    kbn_portal *portal;
    const kbn_grant *grant; /* It is NULL where nobody has signed in, and then nothing may be read. */
} kbn_reader;

kbn_role kbn_reader_role(const kbn_reader *reader);
/* Returns whether the account is limited neither to some brokers nor to some metrics. */
bool kbn_reader_is_unlimited(const kbn_reader *reader);
bool kbn_reader_sees_all_brokers(const kbn_reader *reader);
/* Returns the metrics that the account is limited to. An empty list means that it sees all. */
KBN_NONNULL const kbn_strings *kbn_reader_metric_limit(const kbn_reader *reader);

/* The sizes of the whole network, hidden parts included. They decide whether an answer is made on the event
 * loop or in a child process, and must never be shown. */
typedef struct {
    size_t links, map_nodes, alerts, subscription_bytes;
} kbn_network_sizes;
kbn_network_sizes kbn_reader_sizes(const kbn_reader *reader);

/* Counters that rise when the state changes. They tell whether a cached panel is still good, and must never
 * be shown. */
typedef struct {
    uint64_t reports, events, settings, routes;
} kbn_revisions;
kbn_revisions kbn_reader_revisions(const kbn_reader *reader);

/* The position of a KBN_EACH_* loop of this folder. Its fields are private. */
typedef struct {
    size_t index;
    void *entry;
    bool finished;
} kbn_reader_position;

/* Declares `const type *item` for each result of next(source, &position) until that is NULL. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define KBN_READER_EACH(type, item, next, source)                                                            \
    for (kbn_reader_position at_##item = {0}; !at_##item.finished; at_##item.finished = true)                \
        for (const type *item; (item = next(source, &at_##item));)
/* NOLINTEND(bugprone-macro-parentheses) */
