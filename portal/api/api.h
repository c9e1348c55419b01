/* api.h: the handlers of /api/v1 and /metrics. docs/api.md describes each. */
#pragma once

#include "answer.h"
#include "commands.h"
#include "describe.h"

kbn_handler kbn_post_reports, kbn_get_health, kbn_get_status, kbn_get_network, kbn_get_query, kbn_get_alerts,
    kbn_delete_broker;
kbn_handler kbn_get_incidents, kbn_post_acknowledgement, kbn_delete_acknowledgement;
kbn_handler kbn_get_routes, kbn_get_why, kbn_get_map;
kbn_handler kbn_get_path;
kbn_handler kbn_post_router, kbn_post_demand, kbn_get_routers, kbn_get_backlog, kbn_get_flows;
kbn_handler kbn_get_history, kbn_get_availability;
kbn_handler kbn_get_events;
kbn_handler kbn_get_triples, kbn_get_background;
kbn_handler kbn_get_rules, kbn_post_rule, kbn_delete_rule, kbn_get_backtest;
kbn_handler kbn_get_metrics;
kbn_handler kbn_post_peer;
kbn_handler kbn_get_overrides, kbn_post_override, kbn_delete_override;
