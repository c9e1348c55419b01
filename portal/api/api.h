/* api.h: the handlers of /api/v1 and /metrics. docs/api.md describes each. */
#pragma once

#include "views.h"

enum { KBN_MAX_STREAMS = 12000, KBN_MAX_ROUTES_AT_ONCE = 100000 };
enum { KBN_HEARTBEAT_MS = 5000, KBN_QUICK_HEARTBEAT_MS = 400 };

kbn_handler kbn_post_reports, kbn_get_health, kbn_get_status, kbn_get_network, kbn_get_query, kbn_get_alerts,
    kbn_delete_broker;
kbn_handler kbn_get_routes, kbn_get_why, kbn_get_map;
kbn_handler kbn_post_router, kbn_post_demand, kbn_get_routers;
kbn_handler kbn_get_history;
kbn_handler kbn_get_events;
kbn_handler kbn_get_triples, kbn_get_background;
kbn_handler kbn_get_rules, kbn_post_rule, kbn_delete_rule, kbn_get_backtest;
kbn_handler kbn_get_metrics;
kbn_handler kbn_post_peer;
kbn_handler kbn_get_overrides, kbn_post_override, kbn_delete_override;
/* The path tells users from tokens. */
kbn_handler kbn_get_accounts, kbn_post_account, kbn_put_account, kbn_delete_account, kbn_post_password;
kbn_handler kbn_post_sign_in, kbn_post_sign_out;

void kbn_streams_start(kbn_portal *portal);
void kbn_streams_stop(kbn_portal *portal);

/* Admits one more guess at a secret, or answers 429. `name` may be NULL. */
bool kbn_guess_start(kbn_request *request, const char *name);
void kbn_guess_was_right(kbn_request *request, const char *name);
