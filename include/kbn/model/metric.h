/* metric.h: what can be measured on a link or at a broker. One table drives reports, the document, history
 * and /metrics. Stored data names a metric by its number, so new ones go at the end. */
#pragma once

#include "kbn/base/units.h"

typedef enum {
    KBN_RTT,
    KBN_RTT_MIN,
    KBN_RTT_P99,
    KBN_DELAY_OUT,
    KBN_DELAY_IN,
    KBN_JITTER,
    KBN_JITTER_OUT,
    KBN_JITTER_IN,
    KBN_LOSS,
    KBN_LOSS_OUT,
    KBN_LOSS_IN,
    KBN_SENT,
    KBN_LOST_OUT,
    KBN_LOST_IN,
    KBN_BANDWIDTH,
    KBN_THROUGHPUT,
    KBN_RETRANSMIT,
    KBN_BROKER_RTT,
    KBN_METRIC_COUNT
} kbn_metric;

typedef uint32_t kbn_metric_set;
#define KBN_METRIC_BIT(metric) ((kbn_metric_set)1 << (metric))
#define KBN_ALL_METRICS (KBN_METRIC_BIT(KBN_METRIC_COUNT) - 1)

typedef struct {
    const char *symbol; /* An example is "ms". A count has "". */
    double to_base;     /* A value times this is in seconds, a ratio or bytes a second. */
    kbn_milli most;     /* A report with a larger value is refused. */
    bool adds_up;       /* The value is a count since the last report, and not a gauge. */
} kbn_unit;

typedef struct {
    const char *name; /* This is the attribute's name in XML. */
    const char *title;
    const char *prometheus_name;
    const kbn_unit *unit;
} kbn_metric_info;

extern const kbn_metric_info kbn_metrics[KBN_METRIC_COUNT];

/* Returns the metric of this name, or KBN_METRIC_COUNT if there is none. */
kbn_metric kbn_metric_find(const char *name);

/* A broker's metrics have numbers of their own, so that they take no room in each link. History and roles
 * know them by name. */
typedef enum {
    KBN_SERVICE_RTT,
    KBN_CLIENTS,
    KBN_MESSAGES_IN,
    KBN_MESSAGES_OUT,
    KBN_QUEUED,
    KBN_DROPPED,
    KBN_BRIDGES_DOWN,
    KBN_CPU,
    KBN_MEMORY,
    KBN_DISK,
    KBN_BROKER_METRIC_COUNT
} kbn_broker_metric;

extern const kbn_metric_info kbn_broker_metrics[KBN_BROKER_METRIC_COUNT];

/* Returns the broker's metric of this name, or KBN_BROKER_METRIC_COUNT if there is none. */
kbn_broker_metric kbn_broker_metric_find(const char *name);
/* Returns what is known of a link's or a broker's metric, or NULL for any other name. */
const kbn_metric_info *kbn_metric_info_of(const char *name);

enum { KBN_MAX_CUSTOM_METRICS = 16, KBN_MAX_CUSTOM_NAME = 64 };

/* Returns whether the name is "x_" and then ASCII letters, digits, '_', '-' and '.', within
 * KBN_MAX_CUSTOM_NAME bytes. */
bool kbn_metric_is_custom(const char *name);

typedef struct {
    char name[KBN_MAX_CUSTOM_NAME + 1];
    kbn_milli value;
} kbn_custom_value;

/* What was measured on one link. A zeroed struct holds no value. */
typedef struct {
    kbn_metric_set present;
    uint32_t custom_count;
    kbn_custom_value *custom; /* The array belongs to whatever holds this struct. */
    kbn_milli of[KBN_METRIC_COUNT];
} kbn_values;

static inline bool kbn_values_has(const kbn_values *values, kbn_metric metric) {
    return values->present & KBN_METRIC_BIT(metric);
}

static inline void kbn_values_set(kbn_values *values, kbn_metric metric, kbn_milli value) {
    values->present |= KBN_METRIC_BIT(metric);
    values->of[metric] = value;
}

/* Rounds `value`, and keeps it within what a report may carry. */
void kbn_values_measure(kbn_values *values, kbn_metric metric, double value);
/* Returns the custom metric of this name, or NULL. */
const kbn_custom_value *kbn_values_find_custom(const kbn_values *values, const char *name);
