/* site_states.h: tells this site's clients which other sites can be reached, retained on kbn/sites/NAME.
 * It covers the sites that this one exchanges messages with, and says nothing of any other. */
#pragma once

#include "journal.h"
#include "kbn/router/broker.h"
#include "kbn/router/mesh/sites.h"

/* Its owner sets the first four fields, which are borrowed, and zeroes the rest. */
typedef struct {
    kbn_router_context *context;
    kbn_sites *sites;
    kbn_router_journal *journal;
    kbn_broker_adapter broker;
    kbn_per_site by_site;
    int64_t settled_ms; /* Until then, a site that is not reached may only be slow to connect. */
} kbn_site_states;

/* Publishes what has changed. While the router `is_stopping`, no site counts as reachable. */
void kbn_site_states_step(kbn_site_states *states, bool is_stopping);
void kbn_site_states_free(kbn_site_states *states);

/* The journal has the sites that the broker has a state for, so that one can be removed after a restart. */
void kbn_site_states_save_all(kbn_site_states *states);
void kbn_site_states_load(kbn_site_states *states, kbn_cursor record);
