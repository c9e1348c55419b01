/* wiring.h: the four parts, and the passing of events between them. */
#pragma once

#include "gathering.h"
#include "kbn/router/pipeline.h"

typedef struct {
    kbn_pipeline_host host;
    char *site;
    kbn_router_context context;
    kbn_broker_adapter broker;
    kbn_core *core;
    kbn_semantic *semantic;
    kbn_gathering gathering;
    bool had_event; /* The events set it, and the turn clears it. */
} kbn_router_parts;

/* Makes the parts in place, and connects their events. None of them has started. */
void kbn_router_parts_init(kbn_router_parts *parts, const kbn_pipeline_options *options);
/* With `orderly`, it says goodbye to the broker. */
void kbn_router_parts_free(kbn_router_parts *parts, bool orderly);
/* Reads the host's clock into the context. */
void kbn_router_parts_set_time(kbn_router_parts *parts);
