/* checkpoint.h: the stored form of the engine's state. A checkpoint holds, in this order: the steady clock,
 * the newest event's number, the routes' version, the brokers with their links, the alerts, and the routes.
 */
#pragma once

#include "kbn/aggregator/engine.h"

/* Appends a checkpoint. The store keeps the settings and the events by themselves. */
void kbn_checkpoint_encode(const kbn_engine *engine, kbn_instant now, kbn_buffer *out);

/* This is what a checkpoint holds besides the state that goes straight into the engine. */
typedef struct {
    int64_t steady_ms;
    uint64_t newest_event;
    KBN_ARRAY(kbn_cursor) alerts; /* Each is an encoded kbn_alert_record within the input. */
} kbn_checkpoint;

/* Restores the network and the routes in an engine that has no rules yet. Returns false if the checkpoint is
 * damaged. The caller frees `alerts.items` either way. */
bool kbn_checkpoint_decode(kbn_cursor in, kbn_engine *engine, kbn_checkpoint *checkpoint);
