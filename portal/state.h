/* state.h: what all requests share. */
#pragma once

#include <sys/queue.h>

#include "http/server.h"
#include "kbn/aggregator/accounts.h"
#include "kbn/aggregator/cluster.h"
#include "kbn/aggregator/throttle.h"
#include "kbn/portal/portal.h"

typedef struct kbn_request kbn_request;
typedef struct kbn_pages kbn_pages;

struct kbn_portal {
    uv_loop_t *loop;
    kbn_aggregator *aggregator;
    kbn_engine *engine;
    kbn_server *server;
    kbn_token_index tokens;
    kbn_throttle *throttle;
    char *cookie_name;
    kbn_pages *pages; /* made for the first page, so an aggregator that serves none does not pay for it */

    LIST_HEAD(, kbn_stream) streams;
    size_t stream_count;
    uv_timer_t *heartbeat, *quick_heartbeat;

    STAILQ_HEAD(, kbn_work) waiting_work;
    size_t work_waiting, work_running;
};
