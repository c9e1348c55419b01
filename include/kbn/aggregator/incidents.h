/* incidents.h: firing alerts, grouped by the cause that explains them.
 * The engine writes incidents, and everyone else only reads them. The values of the enums are stored, so they
 * must not be renumbered. */
#pragma once

#include "kbn/aggregator/overrides.h"

/* Alerts that find no room share one more incident, whose cause is about KBN_OVERFLOW_CAUSE. */
enum { KBN_MAX_OPEN_INCIDENTS = 1000 };
#define KBN_OVERFLOW_CAUSE "many rules"
/* Further alerts are only counted. The second bound is on all open incidents together. */
enum { KBN_MAX_INCIDENT_ALERTS = 1000, KBN_MAX_ALERTS_OF_OPEN_INCIDENTS = 20000 };
/* The records of closed incidents take at most this much, or a 32nd of the store's limit. */
enum { KBN_MAX_CLOSED_INCIDENT_BYTES = 8 << 20 };
/* An incident gathers alerts for this long before receivers hear of it, and stays open for this long after
 * its last alert has resolved. */
enum { KBN_INCIDENT_GATHER_MS = 6000, KBN_INCIDENT_LINGER_MS = 10000 };
/* The alerts of one fault all resolve within this time of each other. */
enum { KBN_INCIDENT_RECOVERY_MS = 60000 };

typedef enum {
    KBN_CAUSE_SITE,
    KBN_CAUSE_BROKER,
    KBN_CAUSE_LINK,
    KBN_CAUSE_PROVIDER,
    KBN_CAUSE_HOP,
    KBN_CAUSE_AGGREGATOR,
    KBN_CAUSE_OTHER,
    KBN_CAUSE_KIND_COUNT
} kbn_cause_kind;
extern const char *const kbn_cause_kind_names[KBN_CAUSE_KIND_COUNT];

/* A cause borrows its strings. */
typedef struct {
    kbn_cause_kind kind;
    /* A site or a broker has only `from`. Another cause has the subject of one of its alerts. */
    kbn_link_key subject;
    /* This is a provider's name or a hop's address. For another cause, and for a broker that drops messages,
     * it is the rule. */
    const char *about;
} kbn_cause;

/* A symptom is what an alert says about the network. Of those on links, the worst comes first. */
typedef enum {
    KBN_SYMPTOM_LINK_DOWN,
    KBN_SYMPTOM_LINK_LOSS,
    KBN_SYMPTOM_LINK_MTU,
    KBN_SYMPTOM_LINK_DELAY,
    KBN_SYMPTOM_BROKER_DOWN,
    KBN_SYMPTOM_SILENCE,
    KBN_SYMPTOM_DROPPING,
    KBN_SYMPTOM_BRIDGE_DOWN,
    KBN_SYMPTOM_ROUTER_ABSENT,
    KBN_SYMPTOM_CUT_OFF, /* A router has lost its way, or its second way, to somewhere. */
    KBN_SYMPTOM_OTHER,
    KBN_SYMPTOM_ECHO, /* A stock pattern sums other alerts up. It neither opens an incident nor holds one. */
    KBN_SYMPTOM_COUNT
} kbn_symptom;

static inline bool kbn_symptom_is_on_link(kbn_symptom symptom) {
    return symptom <= KBN_SYMPTOM_LINK_DELAY;
}

static inline bool kbn_symptom_is_outage(kbn_symptom symptom) {
    return symptom == KBN_SYMPTOM_LINK_DOWN || symptom == KBN_SYMPTOM_BROKER_DOWN;
}

typedef struct {
    kbn_alert_facts facts;
    kbn_symptom symptom;
    int64_t until_wall_ms; /* This is 0 while the alert fires. */
    kbn_alert_ending ending;
} kbn_incident_alert;

/* A level says how bad an incident is. Receivers hear of it again, and an acknowledgement lapses, when it
 * gets worse than the level that they know. */
typedef struct {
    kbn_cause_kind kind;
    kbn_severity severity;
    bool is_outage;
} kbn_incident_level;

static inline bool kbn_level_covers(kbn_incident_level known, kbn_incident_level level) {
    return known.kind == level.kind && known.severity >= level.severity && known.is_outage >= level.is_outage;
}

/* Raises the level to that of the alert. */
static inline void kbn_level_add(kbn_incident_level *level, const kbn_incident_alert *alert) {
    if (alert->symptom == KBN_SYMPTOM_ECHO)
        return;
    level->severity = KBN_MAX(level->severity, alert->facts.severity);
    level->is_outage |= kbn_symptom_is_outage(alert->symptom);
}

/* This counts the troubled links by what routes did while the trouble was at its worst. No route can lead to
 * a dead site, so for that it counts the neighbours, by whether they still reach each other. */
typedef struct {
    size_t detoured, in_use, cut_off;
    bool counts_neighbours;
    /* A detour leads through this broker, which is NULL for a parallel link. Or this neighbour is cut off. */
    const char *example;
    bool has_routers; /* Without routers, nothing follows the routes. */
    kbn_reads reads;
} kbn_incident_response;

typedef struct {
    const char *who;     /* This is NULL unless somebody has acknowledged the incident. */
    const char *comment; /* This may be NULL. */
    int64_t wall_ms;
} kbn_acknowledgement;

/* This is what one receiver knows of an incident. */
typedef struct {
    kbn_uuid receiver;
    int64_t told_wall_ms; /* This is 0 until it has heard of the incident, from us or from a peer. */
    kbn_incident_level level;
    bool is_over;   /* It has heard of the end, or is not to hear of it. */
    kbn_uuid group; /* It knows the incident by this id, which is a peer's if the peer told it first. */
    kbn_uuid alert; /* Peers know the incident by this alert. */
} kbn_notice;

struct kbn_incident {
    kbn_uuid id;
    kbn_cause cause;
    kbn_incident_level level;
    int64_t since_wall_ms;
    int64_t until_wall_ms;  /* Its last alert resolved then. This is 0 while one fires. */
    int64_t opened_wall_ms; /* Its first alert fired then. */
    bool is_closed;
    /* It turned out to be part of another incident. It is kept only because receivers may know it. */
    bool is_merged;
    kbn_uuid merged_into;
    KBN_ARRAY(kbn_incident_alert) alerts;
    size_t unlisted; /* At most so many further alerts fired at one time. */
    kbn_incident_response response;
    kbn_acknowledgement acknowledgement;
    KBN_ARRAY(kbn_notice) notices;
    /* The fields below are not stored. Their times are on the steady clock. */
    kbn_buffer record;  /* This is the stored form, from which the fields above borrow their strings. */
    size_t firing;      /* So many of its alerts fire, not counting echoes. */
    int64_t news_ms;    /* Receivers are to hear of its present state from then on. */
    int64_t settles_ms; /* Until then, new evidence can change its cause. */
    int64_t recheck_ms; /* Its remaining alerts are diagnosed afresh then, or it closes if there are none. */
    bool is_recovering; /* Some of its alerts have resolved. */
    bool needs_saving;
};

/* A zeroed value has no incidents. */
typedef struct {
    KBN_ARRAY(kbn_incident *) all; /* These are in the order in which they opened. */
    uint64_t revision;             /* This rises with each change. */
    uint64_t reviewed_event, reviewed_settings, reviewed_routes;
    int64_t purge_ms;
    int64_t peer_called_ms; /* We last learnt then that a peer had told a receiver something. */
} kbn_incidents;

/* Returns the incident, open or closed, or NULL. */
kbn_incident *kbn_incidents_find(const kbn_incidents *incidents, kbn_uuid id);
/* Does the same, but for a merged incident returns the one that has its alerts now. */
kbn_incident *kbn_incidents_find_heir(const kbn_incidents *incidents, kbn_uuid id);
/* Returns the incident's entry for that alert, or NULL. */
kbn_incident_alert *kbn_incident_find_alert(const kbn_incident *incident, kbn_uuid id);
/* Alerts that share an incident only by their rule end one by one. Returns whether this is one that has ended
 * while the incident goes on. */
bool kbn_incident_is_past(const kbn_incident *incident, const kbn_incident_alert *alert);
/* Returns when the last of those alerts resolved that no longer fire, or 0. */
int64_t kbn_incident_latest_end(const kbn_incident *incident);
/* Returns the alert that says most about the incident, or NULL if it lists none. */
const kbn_incident_alert *kbn_incident_lead(const kbn_incident *incident);

/* Returns whether a silence covers each alert of the incident, or the whole of the site that is its cause. */
bool kbn_incident_is_silenced(const kbn_incident *incident, const kbn_overrides *overrides);

/* Says what is wrong, since when, who is affected and what routes did. The caller frees the text. */
KBN_NONNULL char *kbn_incident_summary(const kbn_incident *incident);
/* Says only what is wrong, in a few words. The caller frees the text. */
KBN_NONNULL char *kbn_incident_title(const kbn_incident *incident);

typedef enum { KBN_SEES_NOTHING, KBN_SEES_PART, KBN_SEES_WHOLE } kbn_incident_sight;

/* Sets `*cut` to what the grant may know of the incident. A part has only the visible alerts, and all else in
 * it follows from those. The copy borrows from the incident and from `arena`. */
kbn_incident_sight kbn_incident_cut(const kbn_incident *incident, const kbn_grant *grant, int64_t now_wall_ms,
                                    kbn_arena *arena, kbn_incident *cut);
