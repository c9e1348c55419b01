/* alerts.h: what rules have found. Enums are stored by number. */
#pragma once

#include "kbn/aggregator/rules.h"
#include "kbn/aggregator/visibility.h"

enum { KBN_MAX_ALERTS = 200000 };

typedef enum { KBN_PENDING, KBN_FIRING, KBN_RESOLVED, KBN_ALERT_STATE_COUNT } kbn_alert_state;
extern const char *const kbn_alert_state_names[KBN_ALERT_STATE_COUNT];

/* All that is told of an alert, live or in an event. It borrows its strings. */
typedef struct {
    kbn_uuid id;
    const char *rule;
    kbn_alert_state state;
    kbn_severity severity;
    kbn_action action;
    int64_t since_wall_ms; /* when its condition began to hold */
    /* For a broker only `from` is set, and for the whole network nothing is. */
    kbn_link_key subject;
    const char *summary; /* as it read when the alert fired */
    kbn_reads reads;
    bool looks_beyond;
    const char *about; /* tells a pattern's alerts on the whole network apart; or NULL */
} kbn_alert_facts;

struct kbn_alert {
    kbn_alert_facts facts;
    kbn_rule *rule;
    kbn_broker *broker;                   /* NULL for the whole network */
    kbn_link *link;                       /* NULL for a broker or the whole network */
    char *summary, *custom_reads, *about; /* what `facts` borrows */
    int64_t began_ms;
    bool selected;   /* by the rule's last run */
    kbn_alert *next; /* on the same subject */
};

bool kbn_sees_alert(const kbn_grant *grant, const kbn_alert_facts *alert);
/* The summary, or the rule's name where the summary could tell of brokers that are hidden. */
const char *kbn_alert_summary_for(const kbn_grant *grant, const kbn_alert_facts *alert);
