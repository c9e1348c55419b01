/* coordination.h: plans the channels from the routers' demand in three steps, of which only the second is
 * slow. */
#pragma once

#include "kbn/aggregator/coordinator.h"
#include "kbn/knowledge/ontology.h"

/* This is a copy of all that a plan is made from, so that any thread may run it. */
typedef struct {
    kbn_graph graph;
    KBN_ARRAY(kbn_channel_filter) filters;
    KBN_ARRAY(kbn_channel_sample) samples;
    kbn_channels result;
} kbn_coordination;

/* Returns whether filters have come into use or changed, or a channel's link has gone or now costs much more.
 */
bool kbn_coordination_is_due(const kbn_coordinator *coordinator, const kbn_graph *graph);
/* Copies the demand and the graph into `work`. Without a graph, the plan has no channel. */
void kbn_coordination_begin(kbn_coordination *work, kbn_coordinator *coordinator, const kbn_graph *graph,
                            kbn_instant now);
/* Plans the channels, on any thread. The ontology only helps to see which filters cover which. */
void kbn_coordination_run(kbn_coordination *work, const kbn_ontology *ontology);
/* Gives the coordinator the new channels, and empties `work`. */
void kbn_coordination_adopt(kbn_coordination *work, kbn_coordinator *coordinator);

void kbn_planned_channels_free(kbn_channels *channels);
/* Drops the demand of brokers that have been forgotten. */
void kbn_coordinator_prune(kbn_coordinator *coordinator, const kbn_network *network);
void kbn_coordinator_free(kbn_coordinator *coordinator);
