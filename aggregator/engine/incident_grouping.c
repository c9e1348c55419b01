#include "engine/incident_grouping.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/text.h"

/* Alerts of one fault come seconds apart, so an incident's cause can change for this long. */
enum { YOUTH_MS = 30000, SECOND_LOOK_MS = 2000 };
/* An alert has this as its end from when it leaves a young incident until that is tidied. */
enum { MOVED_OUT = -1 };

typedef struct {
    kbn_cause cause;
    KBN_ARRAY(const kbn_alert_finding *) findings;
    kbn_incident *incident;
} group;

typedef struct {
    kbn_engine *engine;
    kbn_open_incidents *open;
    kbn_instant now;
    kbn_table groups; /* This holds each group by the key of its cause. */
    kbn_table taken;  /* This holds the incidents that a group has, by their ids. */
    size_t listed;    /* The open incidents list so many alerts. */
} grouping;

/* Both directions of a link are one cause, and so are all alerts of a rule that nothing else explains. */
static kbn_uuid key_of(const kbn_cause *cause) {
    kbn_link_key subject = cause->kind == KBN_CAUSE_OTHER ? (kbn_link_key){0} : cause->subject;
    bool is_reversed = subject.to && strcmp(subject.from, subject.to) > 0;
    const char *parts[] = {kbn_cause_kind_names[cause->kind], is_reversed ? subject.to : subject.from,
                           is_reversed ? subject.from : subject.to, subject.name, cause->about};
    return kbn_uuid_of(parts, KBN_COUNT(parts));
}

static void add_to_group(grouping *g, const kbn_alert_finding *finding) {
    kbn_uuid key = key_of(&finding->cause);
    group *same = kbn_table_get(&g->groups, &key, sizeof key);
    if (!same) {
        same = kbn_alloc(1, sizeof *same);
        same->cause = finding->cause;
        kbn_table_put(&g->groups, &key, sizeof key, same);
    }
    /* The order of arrival must not decide, or a pair of aggregators would label the incident differently. */
    if (same->cause.kind == KBN_CAUSE_OTHER && same->cause.subject.from && finding->cause.subject.from &&
        kbn_link_key_compare(&finding->cause.subject, &same->cause.subject) < 0)
        same->cause = finding->cause;
    KBN_APPEND(same->findings, finding);
}

static void free_group(void *memory) {
    group *each = memory;
    free(each->findings.items);
    free(each);
}

static bool is_same_cause(const kbn_cause *a, const kbn_cause *b) {
    return a->kind == b->kind && kbn_text_equal(a->about, b->about) &&
           kbn_text_equal(a->subject.from, b->subject.from) && kbn_text_equal(a->subject.to, b->subject.to) &&
           kbn_text_equal(a->subject.name, b->subject.name);
}

static void take(grouping *g, group *each, kbn_incident *incident) {
    each->incident = incident;
    kbn_table_put(&g->taken, &incident->id, sizeof incident->id, incident);
    if (kbn_incident_is_young(incident, g->now) && !is_same_cause(&incident->cause, &each->cause)) {
        incident->cause = each->cause;
        incident->needs_saving = true;
    }
}

/* Returns whether the worst is over, and only lesser alerts have outlasted it. */
static bool has_eased(const kbn_incident *incident) {
    kbn_incident_level worst = {0}, present = {0};
    KBN_EACH (alert, incident->alerts) {
        kbn_level_add(&worst, alert);
        if (!alert->until_wall_ms)
            kbn_level_add(&present, alert);
    }
    return !kbn_level_covers(present, worst);
}

/* A site, a broker or a link has one incident at a time. A wider cause that strikes again is news. */
static void match_by_cause(grouping *g) {
    KBN_EACH (entry, *g->open) {
        kbn_incident *incident = *entry;
        kbn_uuid key = key_of(&incident->cause);
        group *same = kbn_table_get(&g->groups, &key, sizeof key);
        bool is_narrow = incident->cause.kind <= KBN_CAUSE_LINK;
        bool is_gathering = g->now.steady_ms < incident->settles_ms;
        bool goes_on =
            kbn_incident_needs_recheck(incident, g->now) ? !has_eased(incident) : is_narrow || is_gathering;
        if (same && !same->incident && goes_on)
            take(g, same, incident);
    }
}

/* The oldest incident lives on under the new cause, since people may be looking at it. */
static void match_by_alerts(grouping *g, group *each) {
    kbn_incident *oldest = NULL;
    KBN_EACH (finding, each->findings) {
        kbn_incident *had = (*finding)->alert ? (*finding)->alert->incident : NULL;
        if (had && kbn_incident_is_young(had, g->now) &&
            !kbn_table_get(&g->taken, &had->id, sizeof had->id) &&
            (!oldest || had->opened_wall_ms < oldest->opened_wall_ms))
            oldest = had;
    }
    if (oldest)
        take(g, each, oldest);
}

static kbn_incident *open_incident(grouping *g, kbn_cause cause, int64_t youth_ms) {
    kbn_incidents *incidents = &g->engine->incidents;
    KBN_AUTO_FREE char *serial = kbn_format("%" PRId64 " %" PRIu64, g->now.wall_ms, ++incidents->revision);
    const char *parts[] = {"incident", serial};
    kbn_incident *incident = kbn_alloc(1, sizeof *incident);
    *incident = (kbn_incident){.id = kbn_uuid_of(parts, KBN_COUNT(parts)),
                               .cause = cause,
                               .level.kind = cause.kind,
                               .since_wall_ms = KBN_NEVER,
                               .opened_wall_ms = g->now.wall_ms,
                               .news_ms = g->now.steady_ms + KBN_INCIDENT_GATHER_MS,
                               .settles_ms = g->now.steady_ms + youth_ms,
                               .recheck_ms = KBN_NEVER};
    KBN_APPEND(incidents->all, incident);
    KBN_APPEND(*g->open, incident);
    return incident;
}

/* Alerts of one rule need not have one cause, so those that come after receivers were told are news. */
static kbn_incident *open_for(grouping *g, const kbn_cause *cause) {
    if (g->open->count < KBN_MAX_OPEN_INCIDENTS)
        return open_incident(g, *cause, cause->kind == KBN_CAUSE_OTHER ? KBN_INCIDENT_GATHER_MS : YOUTH_MS);
    kbn_cause overflow = {.kind = KBN_CAUSE_OTHER, .about = KBN_OVERFLOW_CAUSE};
    for (size_t i = g->open->count; i--;)
        if (is_same_cause(&g->open->items[i]->cause, &overflow))
            return g->open->items[i];
    return open_incident(g, overflow, 0);
}

/* An incident that is past its youth keeps the alert in its history, which ends with its other alerts. */
static int64_t end_on_leaving(const grouping *g, const kbn_incident *incident,
                              const kbn_incident_alert *listed) {
    if (kbn_incident_is_young(incident, g->now))
        return MOVED_OUT;
    int64_t latest_wall_ms = kbn_incident_latest_end(incident);
    return latest_wall_ms ? KBN_MAX(latest_wall_ms, listed->facts.since_wall_ms) : g->now.wall_ms;
}

static void leave(const grouping *g, const kbn_alert_finding *finding, const kbn_incident *next) {
    kbn_incident *incident = finding->alert->incident;
    kbn_incident_alert *listed = kbn_incident_find_alert(incident, finding->facts.id);
    if (listed)
        listed->until_wall_ms = end_on_leaving(g, incident, listed);
    incident->needs_saving = true;
    if (finding->symptom == KBN_SYMPTOM_ECHO)
        return;
    incident->firing--;
    incident->merged_into = next->id;
}

static void list(grouping *g, kbn_incident *incident, const kbn_alert_finding *finding) {
    int64_t until_wall_ms = finding->alert ? 0 : g->now.wall_ms;
    kbn_incident_alert *listed = kbn_incident_find_alert(incident, finding->facts.id);
    bool has_room = incident->alerts.count < KBN_MAX_INCIDENT_ALERTS &&
                    (g->listed < KBN_MAX_ALERTS_OF_OPEN_INCIDENTS || !incident->alerts.count);
    if (listed) {
        listed->until_wall_ms = until_wall_ms;
        listed->ending = KBN_ENDED_BY_RECOVERY;
    } else if (has_room) {
        KBN_APPEND(incident->alerts, (kbn_incident_alert){.facts = finding->facts,
                                                          .symptom = finding->symptom,
                                                          .until_wall_ms = until_wall_ms});
        g->listed++;
    } else if (incident->firing > incident->alerts.count) {
        incident->unlisted = KBN_MAX(incident->unlisted, incident->firing - incident->alerts.count);
    }
}

static void enter(grouping *g, const kbn_alert_finding *finding, kbn_incident *incident) {
    if (finding->alert && finding->alert->incident == incident)
        return;
    if (finding->alert && finding->alert->incident)
        leave(g, finding, incident);
    if (finding->alert) {
        finding->alert->incident = incident;
        incident->firing += finding->symptom != KBN_SYMPTOM_ECHO;
    }
    list(g, incident, finding);
    if (finding->symptom != KBN_SYMPTOM_ECHO)
        incident->since_wall_ms = KBN_MIN(incident->since_wall_ms, finding->facts.since_wall_ms);
    incident->needs_saving = true;
    /* A site that reports seldom falls silent minutes after its link, and only then is the cause clear. */
    if (finding->symptom == KBN_SYMPTOM_SILENCE && incident->cause.kind == KBN_CAUSE_LINK)
        incident->settles_ms = KBN_MAX(incident->settles_ms, g->now.steady_ms + SECOND_LOOK_MS);
}

static bool has_more_than_echoes(const group *each) {
    KBN_EACH (finding, each->findings)
        if ((*finding)->symptom != KBN_SYMPTOM_ECHO)
            return true;
    return false;
}

/* The incident is young, so all its alerts are among the findings. */
static void fill_list(grouping *g, const kbn_alert_findings *findings, kbn_incident *incident) {
    incident->unlisted = 0;
    KBN_EACH (finding, *findings)
        if (finding->alert && finding->alert->incident == incident)
            list(g, incident, finding);
}

/* A merged incident keeps its alerts, for the receivers that know it. */
static void tidy(grouping *g, const kbn_alert_findings *findings, kbn_incident *incident) {
    size_t moved = 0, kept = 0;
    KBN_EACH (alert, incident->alerts)
        moved += alert->until_wall_ms == MOVED_OUT;
    if (!moved)
        return;
    incident->is_merged = incident->is_closed = incident->firing == 0;
    KBN_EACH (alert, incident->alerts) {
        if (alert->until_wall_ms == MOVED_OUT && !incident->is_merged)
            continue;
        if (incident->is_merged)
            incident->until_wall_ms = alert->until_wall_ms = g->now.wall_ms;
        incident->alerts.items[kept++] = *alert;
    }
    g->listed -= incident->alerts.count - kept;
    incident->alerts.count = kept;
    if (incident->unlisted && !incident->is_merged)
        fill_list(g, findings, incident);
    incident->since_wall_ms = incident->opened_wall_ms;
    KBN_EACH (alert, incident->alerts)
        if (alert->symptom != KBN_SYMPTOM_ECHO)
            incident->since_wall_ms = KBN_MIN(incident->since_wall_ms, alert->facts.since_wall_ms);
}

void kbn_incidents_group(kbn_engine *engine, const kbn_alert_findings *findings, kbn_open_incidents *open,
                         kbn_instant now) {
    grouping g = {.engine = engine, .open = open, .now = now};
    KBN_EACH (incident, *open)
        g.listed += (*incident)->alerts.count;
    KBN_EACH (finding, *findings)
        if (finding->has_cause && !finding->joins)
            add_to_group(&g, finding);
    match_by_cause(&g);
    KBN_TABLE_EACH (group, each, g.groups) {
        if (!each->incident && has_more_than_echoes(each))
            match_by_alerts(&g, each);
        if (!each->incident && has_more_than_echoes(each))
            each->incident = open_for(&g, &each->cause);
    }
    KBN_EACH (finding, *findings)
        if (finding->joins)
            enter(&g, finding, finding->joins);
    KBN_TABLE_EACH (group, each, g.groups)
        for (size_t i = 0; each->incident && i < each->findings.count; i++)
            enter(&g, each->findings.items[i], each->incident);
    KBN_EACH (incident, *open)
        tidy(&g, findings, *incident);
    kbn_table_clear(&g.groups, free_group);
    kbn_table_clear(&g.taken, NULL);
}
