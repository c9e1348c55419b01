/* alerts.h: what rules have found. The values of the enums are stored, so they must not be renumbered. */
#pragma once

#include "kbn/aggregator/rules.h"
#include "kbn/aggregator/visibility.h"

enum { KBN_MAX_ALERTS = 200000, KBN_MAX_PAST_ALERTS = 20000 };

typedef enum { KBN_PENDING, KBN_FIRING, KBN_RESOLVED, KBN_ALERT_STATE_COUNT } kbn_alert_state;
extern const char *const kbn_alert_state_names[KBN_ALERT_STATE_COUNT];

/* Why an alert has ended although its condition was not seen to. These are stored by number. */
typedef enum {
    KBN_ENDED_BY_RECOVERY,
    KBN_ENDED_BY_SITE_REMOVAL,
    KBN_ENDED_BY_RENAMING,
    KBN_ENDED_BY_FORGETTING,
    KBN_ENDED_BY_PLANNING,
    KBN_ENDED_BY_LINK_REMOVAL,
    KBN_ENDED_BY_RULE_REMOVAL,
    KBN_ALERT_ENDING_COUNT
} kbn_alert_ending;
/* Each is a clause to follow "because". The first is NULL. */
extern const char *const kbn_alert_ending_causes[KBN_ALERT_ENDING_COUNT];
/* Returns the summary with the ending, if that is no recovery. The caller frees it. */
KBN_NONNULL char *kbn_alert_summary_at_end(const char *summary, kbn_alert_ending ending);

/* This is all that is shown of an alert, live or in an event. It borrows its strings. */
typedef struct {
    kbn_uuid id;
    const char *rule;
    kbn_alert_state state;
    kbn_severity severity;
    kbn_action action;
    int64_t since_wall_ms; /* The condition has held since this time. */
    /* For a broker only `from` is set, and for the whole network nothing is. */
    kbn_link_key subject;
    const char *summary; /* The summary stays as it read when the alert fired. */
    kbn_reads reads;
    bool looks_beyond; /* The summary may mention brokers other than the subject's. */
    /* This tells apart a pattern's alerts that are on no link or broker. Otherwise it is NULL. */
    const char *about;
} kbn_alert_facts;

typedef struct kbn_incident kbn_incident;

/* A live alert is pending or firing, and belongs to the engine. */
struct kbn_alert {
    kbn_alert_facts facts;
    kbn_rule *rule;
    kbn_broker *broker;                   /* This is NULL for the whole network. */
    kbn_link *link;                       /* This is NULL for a broker or the whole network. */
    char *summary, *custom_reads, *about; /* These own the strings that `facts` borrows. */
    char *latest_summary;                 /* A background rule or a pattern gave this at its last run. */
    int64_t began_ms;                     /* This is `since_wall_ms` on the steady clock. */
    bool selected;                        /* The rule's last run selected the subject. */
    bool is_being_diagnosed;
    kbn_incident *incident; /* This is its open incident, or NULL until a review has found one. */
    kbn_alert *next;        /* This is the next alert on the same subject. */
};

/* Returns the summary with the subject's present values, or with a pattern's latest match. It is NULL if
 * there are none. It is not filtered by role, and the caller frees it. */
char *kbn_alert_present_summary(const kbn_alert *alert, const kbn_network *network);

/* Returns whether the engine's `past_alerts` hold an alert of that rule on that broker or on its links. */
bool kbn_past_alerts_have(const kbn_table *past_alerts, const char *rule, const char *broker);

bool kbn_sees_alert(const kbn_grant *grant, const kbn_alert_facts *alert);
/* Returns the summary, or the rule's name where the summary could reveal hidden brokers. */
const char *kbn_alert_summary_for(const kbn_grant *grant, const kbn_alert_facts *alert);
