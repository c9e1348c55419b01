/* visibility.h: the rules of who may see and do what. The portal applies them in one place, portal/reader/.
 */
#pragma once

#include "kbn/aggregator/network.h"

typedef enum { KBN_ADMIN, KBN_OPERATOR, KBN_VIEWER, KBN_BROKER_ROLE, KBN_ROLE_COUNT } kbn_role;
extern const char *const kbn_role_names[KBN_ROLE_COUNT];

/* A role and its limits. An empty list sets no limit, so a zeroed grant is an administrator's. */
typedef struct {
    kbn_role role;
    kbn_strings brokers;
    kbn_strings metrics; /* These are attribute names, custom ones included. */
} kbn_grant;

void kbn_grant_free(kbn_grant *grant);

/* A NULL broker stands for the whole network. */
bool kbn_sees_broker(const kbn_grant *grant, const char *broker);
bool kbn_sees_all_brokers(const kbn_grant *grant);
bool kbn_sees_metric(const kbn_grant *grant, const char *name);
bool kbn_sees_all_metrics(const kbn_grant *grant);
/* A derived value, such as a cost or an alert, is visible if every metric that it was made from is. */
bool kbn_sees_derived(const kbn_grant *grant, kbn_reads reads);

/* Returns whether the account may send reports in the name of that broker. */
bool kbn_may_report(const kbn_grant *grant, const char *broker);
/* Returns whether the account may silence, drain or pin there. A NULL broker stands for the whole network. */
bool kbn_may_steer(const kbn_grant *grant, const char *broker);
