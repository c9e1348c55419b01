/* coordination.h: one planning of the channels, in three steps, of which only the second is slow. */
#pragma once

#include "kbn/aggregator/coordinator.h"
#include "kbn/knowledge/ontology.h"

/* All that a plan is made from, copied, so that any thread may run it. */
typedef struct {
    kbn_graph graph;
    KBN_ARRAY(kbn_channel_filter) filters;
    KBN_ARRAY(kbn_channel_sample) samples;
    kbn_channels result;
} kbn_coordination;

/* Whether filters have come into use or changed, or a link of some channel has gone or grown much dearer. */
bool kbn_coordination_is_due(const kbn_coordinator *coordinator, const kbn_graph *graph);
/* Without a graph, the plan has no channel. */
void kbn_coordination_begin(kbn_coordination *work, kbn_coordinator *coordinator, const kbn_graph *graph,
                            kbn_instant now);
/* The ontology only helps to see which filters cover which. */
void kbn_coordination_run(kbn_coordination *work, const kbn_ontology *ontology);
void kbn_coordination_adopt(kbn_coordination *work, kbn_coordinator *coordinator);

void kbn_planned_channels_free(kbn_channels *channels);
/* Drops the demand of brokers that have been forgotten. */
void kbn_coordinator_tidy(kbn_coordinator *coordinator, const kbn_network *network);
void kbn_coordinator_free(kbn_coordinator *coordinator);
