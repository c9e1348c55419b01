/* health.h: one word for how a link, broker or alert is doing, from what the reader may see. */
#pragma once

#include "kbn/aggregator/alerts.h"
#include "network.h"

/* The worst comes first. */
typedef enum {
    KBN_HEALTH_DOWN,
    KBN_HEALTH_SILENT,
    KBN_HEALTH_CRITICAL,
    KBN_HEALTH_WARNING,
    KBN_HEALTH_UNKNOWN,
    KBN_HEALTH_HELD,
    KBN_HEALTH_PENDING,
    KBN_HEALTH_INFO,
    KBN_HEALTH_DRAINED,
    KBN_HEALTH_UP,
    KBN_HEALTH_COUNT
} kbn_health;
extern const char *const kbn_health_names[KBN_HEALTH_COUNT];

typedef struct {
    kbn_health health;
    int64_t since_wall_ms;
} kbn_condition;

kbn_health kbn_alert_health(const kbn_alert_facts *alert);
/* An alert that is hidden from the reader has no effect on either. */
kbn_condition kbn_reader_link_condition(const kbn_reader *reader, const kbn_visible_link *link);
kbn_condition kbn_reader_broker_condition(const kbn_reader *reader, const kbn_visible_broker *broker);
