/* semantic.h: subscriptions by meaning, as an extension of the mesh core.
 *
 * A client retains a request on its broker: a topic filter, and a content filter or a stream query. The
 * site's widest subscriptions make its table, which goes to every other site. An origin sends a message to
 * each site whose table it matches, perhaps along a channel. There it is matched again, against all of that
 * site's subscriptions, and published under kbn/match/. To other sites, a query is a subscription to its
 * whole topic.
 *
 * Like the core it reads no clock and does no I/O, and it knows nothing of transports. */
#pragma once

#include "kbn/knowledge/channel.h"
#include "kbn/knowledge/ontology.h"
#include "kbn/router/mesh/core.h"

typedef struct kbn_semantic kbn_semantic;

/* Attaches itself to a core that has not started yet. It writes statuses through `broker`. Configure it once
 * the core has started, and free it before the core. */
KBN_NONNULL kbn_semantic *kbn_semantic_new(kbn_router_context *context, kbn_core *core,
                                           kbn_broker_adapter broker);
/* Reads every subscription and table anew, by the context's mesh file and by `ontology`, which must have been
 * loaded with its RDF triples. Call it after the core has adopted that file. The former ontology must live
 * until this returns. */
void kbn_semantic_configure(kbn_semantic *semantic, const kbn_ontology *ontology);
void kbn_semantic_free(kbn_semantic *semantic); /* Accepts NULL. */

/* ---- Events of the broker adapter; broker.h says what each means ---- */

void kbn_semantic_on_requests_replaying(kbn_semantic *semantic);
bool kbn_semantic_on_request(kbn_semantic *semantic, const char *name, const kbn_message *request);
void kbn_semantic_on_requests_idle(kbn_semantic *semantic, size_t limit, kbn_strings *missing);

/* ---- With the aggregators ----
 *
 * A site's demand is its subscriptions, and samples of which other sites' filters its messages match. An
 * aggregator plans channels from the demand of all sites. docs/channels.md has the format. */

typedef struct {
    int64_t interval_ms; /* until the next report */
    int64_t
        known_revision; /* of the subscriptions at that aggregator; they are left out if it is the latest */
    const char *plan;   /* the version of the plan that is held, "" for none, or NULL not to ask for one */
} kbn_demand_options;

/* Appends this site's demand as JSON. */
void kbn_semantic_write_demand(const kbn_semantic *semantic, const kbn_demand_options *options,
                               kbn_buffer *json);
/* Lets old samples fade. Call it every few seconds. */
void kbn_semantic_age_demand(kbn_semantic *semantic);
/* Uses a plan of channels until `until_ms`, on the steady clock. It takes the plan over and leaves it empty.
 * With NULL, it keeps the plan that it has for that long. */
void kbn_semantic_set_channels(kbn_semantic *semantic, kbn_channel_plan *plan, int64_t until_ms);

/* Adds the ontology's digest, and the counters of queries and channels, to the core's status. */
void kbn_semantic_add_status(const kbn_semantic *semantic, kbn_router_status *status);
