/* state.h: what all requests share. It holds the engine, which is not cut to any reader. */
#pragma once

#ifdef KBN_PORTAL_HANDLER
#error "A page or an API handler reads through reader/, and makes changes through commands.h."
#endif

#include "http/server.h"
#include "kbn/aggregator/accounts.h"
#include "kbn/aggregator/cluster.h"
#include "kbn/aggregator/throttle.h"
#include "kbn/portal/portal.h"

typedef struct kbn_event_streams kbn_event_streams;
typedef struct kbn_pages kbn_pages;
typedef struct kbn_workers kbn_workers;

struct kbn_portal {
    kbn_aggregator *aggregator;
    kbn_engine *engine;
    kbn_server *server;
    kbn_token_index tokens;
    kbn_throttle *throttle;
    char *cookie_name;
    kbn_pages *pages;
    kbn_event_streams *event_streams;
    kbn_workers *workers;
};
