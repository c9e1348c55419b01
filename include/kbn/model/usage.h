/* usage.h: the IP bytes that KBN itself has put on a link, by their purpose. */
#pragma once

#include <stdint.h>

/* Purposes are stored by number. A monitor counts the first three, and a router those from KBN_FOR_REPORTS
 * on. */
typedef enum {
    KBN_FOR_PROBES,
    KBN_FOR_BANDWIDTH_TESTS,
    KBN_FOR_REPORTS,
    KBN_FOR_HEARTBEATS,
    KBN_FOR_ROUTING,
    KBN_FOR_MESSAGES,
    KBN_PURPOSE_COUNT
} kbn_purpose;
enum { KBN_MONITOR_PURPOSE_COUNT = KBN_FOR_REPORTS + 1 };

/* A count of more than a petabyte is refused, so that sums cannot overflow. */
#define KBN_MOST_USAGE_BYTES INT64_C(1000000000000000)

typedef struct {
    const char *name;            /* An example is "probes". */
    const char *attribute;       /* A report has the count since its run began under this name. */
    const char *month_attribute; /* The network document has the month's under this name. */
} kbn_purpose_info;
extern const kbn_purpose_info kbn_purposes[KBN_PURPOSE_COUNT];

typedef struct {
    int64_t of[KBN_PURPOSE_COUNT];
} kbn_usage;

int64_t kbn_usage_total(const kbn_usage *usage);

/* A link has these attributes in the network document, after one for each purpose. */
enum {
    KBN_MONTH_BYTES = KBN_PURPOSE_COUNT,
    KBN_MONTH_FORECAST,
    KBN_MONTHLY_BUDGET,
    KBN_USAGE_ATTRIBUTE_COUNT
};
const char *kbn_usage_attribute_name(int index);
