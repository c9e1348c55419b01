/* visibility.h: who may see and do what. Every view asks here before it writes anything down. */
#pragma once

#include "kbn/aggregator/network.h"

typedef enum { KBN_ADMIN, KBN_OPERATOR, KBN_VIEWER, KBN_BROKER_ROLE, KBN_ROLE_COUNT } kbn_role;
extern const char *const kbn_role_names[KBN_ROLE_COUNT];

/* A role and its limits. An empty list means all. Zeroed means an administrator. */
typedef struct {
    kbn_role role;
    kbn_strings brokers;
    kbn_strings metrics; /* attribute names, custom ones too */
} kbn_grant;

kbn_grant kbn_grant_copy(const kbn_grant *grant);
void kbn_grant_free(kbn_grant *grant);

bool kbn_sees_broker(const kbn_grant *grant, const char *broker);
bool kbn_sees_all_brokers(const kbn_grant *grant);
bool kbn_sees_metric(const kbn_grant *grant, const char *name);
/* For something derived: true if every metric that it read is visible. */
bool kbn_sees_derived(const kbn_grant *grant, kbn_reads reads);

bool kbn_may_report(const kbn_grant *grant, const char *broker);
/* Silence, drain or pin. A NULL broker stands for the whole network. */
bool kbn_may_steer(const kbn_grant *grant, const char *broker);
