/* sources.h: where the site's messages come from. The interest is the subjects that flows take from the site.
 * The router subscribes to all of it, and has a reader for each stream that holds some of it.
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
    bool is_subscribed;     /* The subscriptions have been sent. */
    bool is_listed;         /* A list of the streams has come. */
    int64_t listing_due_ms; /* Without a list, the subscriptions go ahead at this time if that is safe. */
    int64_t changed_ms;     /* The interest has changed then, or KBN_NEVER if since the latest flush. */
    bool is_announced;      /* The core has been told that the whole interest is being taken. */
    bool was_current;       /* That was so at the latest step. */
    bool has_taken_plain;   /* Some message has come by a subscription alone. */
    bool may_have_missed;   /* A connection that core NATS relied on has ended. That is yet to be reported. */
    /* These are what the journal has. */
    kbn_strings saved;           /* the lines as they were last written */
    kbn_strings awaited;         /* the streams that an earlier run has read, and this one has not yet seen */
    int64_t known_until_wall_ms; /* The router has seen each stream that was made up to then. */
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

/* These two take a message from a plain subscription, and from a consumer. */
void kbn_nats_sources_take_subscribed(kbn_nats_sources *sources, const kbn_nats_message *message);
void kbn_nats_sources_take_consumed(kbn_nats_sources *sources, const kbn_nats_message *message,
                                    const kbn_nats_place *place);

bool kbn_nats_sources_owe_acks(const kbn_nats_sources *sources);
/* Returns what keeps messages from being taken as promised, or NULL. It is good until the next call. */
const char *kbn_nats_sources_problem(kbn_nats_sources *sources);
