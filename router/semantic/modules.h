/* modules.h: what kbn_semantic is made of. Only semantic.c and tests include this. A module calls only
 * modules that stand before it here. */
#pragma once

#include "channels.h"
#include "kbn/router/semantic.h"
#include "subscriptions.h"

struct kbn_semantic {
    kbn_semantic_env env;
    kbn_subscription_set set;
    kbn_match_samples samples;
    kbn_site_tables *tables;
    kbn_channel_selector *channels;
    kbn_covering *covering;
    kbn_query_scheduler *queries;
    kbn_status_publisher statuses;
    kbn_subscriptions subscriptions;
    kbn_content *content; /* room to read the message at hand */
};
