/* sources.h: where the messages of the interest come from: plain subscriptions, and a reader for each stream
 * that holds some of them.
 *
 * On each connection the streams are listed first, so that the subscriptions never bring a message that a
 * consumer brings too. The router's journal keeps which streams it reads, and up to when it knows all
 * streams. One that is younger has been made while the router was away, and is read from its start. */
#pragma once

#include "reader.h"
#include "releases.h"
#include "subscriber.h"

typedef struct {
    kbn_nats_env *env;
    kbn_nats_streams *streams;
    kbn_nats_intake *intake;
    kbn_nats_subscriber subscriber;
    kbn_table readers; /* by their streams' names */
    kbn_nats_releases releases;
    /* These are for the present connection. */
    bool is_subscribed;
    bool is_listed;
    int64_t listing_due_ms; /* Without a list, the subscriptions go ahead at this time if that is safe. */
    int64_t changed_ms;     /* The interest has changed then, or KBN_NEVER if since the latest flush. */
    bool is_announced, was_current;
    bool has_taken_plain; /* Some message has come by a subscription alone. */
    bool may_have_missed; /* That was so on an earlier connection. */
    /* These are what the journal has. */
    kbn_strings saved;
    kbn_strings awaited; /* the streams that an earlier run has read, and this one has not yet seen */
    int64_t known_until_wall_ms;
    kbn_error problem;
} kbn_nats_sources;

void kbn_nats_sources_init(kbn_nats_sources *sources, kbn_nats_streams *streams, kbn_nats_intake *intake);
void kbn_nats_sources_free(kbn_nats_sources *sources);
void kbn_nats_sources_restore(kbn_nats_sources *sources, const kbn_strings *saved);
/* The interest or the mesh file has changed, or the operator may have mended the server's settings. */
void kbn_nats_sources_renew(kbn_nats_sources *sources);

/* Call it at each flush while the connection is up. `is_listed` says that there is a new list of streams. */
void kbn_nats_sources_step(kbn_nats_sources *sources, bool is_listed);
void kbn_nats_sources_end(kbn_nats_sources *sources);

void kbn_nats_sources_take_subscribed(kbn_nats_sources *sources, const kbn_nats_message *message);
void kbn_nats_sources_take_consumed(kbn_nats_sources *sources, const kbn_nats_message *message,
                                    const kbn_nats_place *place);

bool kbn_nats_sources_owe_acks(const kbn_nats_sources *sources);
/* Returns what keeps messages from being taken as promised, or NULL. It is good until the next call. */
const char *kbn_nats_sources_problem(kbn_nats_sources *sources);
