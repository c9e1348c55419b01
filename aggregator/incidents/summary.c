/* Puts an incident into words. The words follow from its fields alone, so those of an incident that is cut to
 * a role tell nothing more. */
#include <assert.h>
#include <string.h>

#include "kbn/aggregator/incidents.h"
#include "kbn/base/text.h"

enum { MOST_NAMED_SITES = 5 };

typedef struct {
    const kbn_incident *incident;
    const kbn_incident_alert *lead;
    size_t count;    /* So many alerts count for the words. */
    bool is_one_way; /* Every alert on a link is on the same direction. */
    kbn_table sites; /* It holds the names that the alerts are about, as both keys and values. */
} survey;

static bool counts(const survey *s, const kbn_incident_alert *alert) {
    return alert == s->lead || !kbn_incident_is_past(s->incident, alert);
}

static survey survey_of(const kbn_incident *incident) {
    survey s = {.incident = incident, .lead = kbn_incident_lead(incident), .is_one_way = true};
    assert(s.lead);
    KBN_EACH (alert, incident->alerts) {
        const kbn_link_key *subject = &alert->facts.subject;
        if (!counts(&s, alert))
            continue;
        s.count++;
        if (subject->from && alert->symptom != KBN_SYMPTOM_ECHO)
            kbn_table_put_text(&s.sites, subject->from, (void *)subject->from);
        if (!kbn_symptom_is_on_link(alert->symptom) || !subject->from || !subject->to)
            continue;
        kbn_table_put_text(&s.sites, subject->to, (void *)subject->to);
        s.is_one_way &= kbn_text_equal(subject->from, incident->cause.subject.from);
    }
    return s;
}

static void free_survey(survey *s) {
    kbn_table_clear(&s->sites, NULL);
}

static const char *condition_of(kbn_symptom symptom) {
    static const char *const conditions[KBN_SYMPTOM_COUNT] = {
        [KBN_SYMPTOM_LINK_DOWN] = "down",
        [KBN_SYMPTOM_LINK_LOSS] = "losing packets",
        [KBN_SYMPTOM_LINK_MTU] = "losing large packets",
        [KBN_SYMPTOM_LINK_DELAY] = "slow",
        [KBN_SYMPTOM_BROKER_DOWN] = "down",
        [KBN_SYMPTOM_SILENCE] = "silent",
        [KBN_SYMPTOM_DROPPING] = "dropping messages",
        [KBN_SYMPTOM_BRIDGE_DOWN] = "without one of its bridges",
        [KBN_SYMPTOM_ROUTER_ABSENT] = "silent",
    };
    return conditions[symptom] ? conditions[symptom] : "in trouble";
}

static bool site_is_silent(const survey *s) {
    KBN_EACH (alert, s->incident->alerts)
        if (alert->symptom == KBN_SYMPTOM_SILENCE &&
            kbn_text_equal(alert->facts.subject.from, s->incident->cause.subject.from))
            return true;
    return false;
}

/* A clause reads "SUBJECT is CONDITION", in any tense. */
typedef struct {
    kbn_buffer subject, condition;
    bool is_plural;
} clause;

static void describe_site(const survey *s, kbn_symptom worst, clause *c) {
    const char *name = s->incident->cause.subject.from;
    if (worst == KBN_SYMPTOM_LINK_DOWN && site_is_silent(s)) {
        kbn_buffer_printf(&c->subject, "The site %s", name);
        kbn_buffer_add_text(&c->condition, "down or cut off");
        return;
    }
    c->is_plural = kbn_symptom_is_on_link(worst);
    kbn_buffer_printf(&c->subject, c->is_plural ? "The links of the site %s" : "The site %s", name);
    kbn_buffer_add_text(&c->condition, condition_of(worst));
}

static void describe_link(const survey *s, kbn_buffer *out) {
    const kbn_link_key *key = &s->incident->cause.subject;
    kbn_buffer_printf(out, s->is_one_way ? "The link from %s to %s" : "The link between %s and %s", key->from,
                      key->to);
    if (key->name)
        kbn_buffer_printf(out, " (%s)", key->name);
}

static clause clause_of(const survey *s) {
    const kbn_cause *cause = &s->incident->cause;
    kbn_symptom worst = s->lead->symptom;
    clause c = {0};
    if (cause->kind == KBN_CAUSE_SITE) {
        describe_site(s, worst, &c);
        return c;
    }
    if (cause->kind == KBN_CAUSE_AGGREGATOR) {
        kbn_buffer_add_text(&c.subject, "The aggregator");
        kbn_buffer_printf(&c.condition, "cut off from %zu site%s", kbn_table_count(&s->sites),
                          kbn_table_count(&s->sites) == 1 ? "" : "s");
        return c;
    }
    if (cause->kind == KBN_CAUSE_BROKER) {
        kbn_buffer_printf(&c.subject, "The broker at %s", cause->subject.from);
    } else if (cause->kind == KBN_CAUSE_LINK) {
        describe_link(s, &c.subject);
    } else {
        c.is_plural = true;
        kbn_buffer_printf(&c.subject,
                          cause->kind == KBN_CAUSE_HOP ? "Links through the hop %s"
                                                       : "Links of the provider %s",
                          cause->about);
    }
    kbn_buffer_add_text(&c.condition, condition_of(worst));
    return c;
}

static void free_clause(clause *c) {
    kbn_buffer_free(&c->subject);
    kbn_buffer_free(&c->condition);
}

static void write_other(const survey *s, kbn_buffer *out) {
    const kbn_incident *incident = s->incident;
    size_t count = s->count + incident->unlisted;
    if (kbn_text_equal(incident->cause.about, KBN_OVERFLOW_CAUSE))
        kbn_buffer_printf(out, "%zu alerts of %s", count, incident->cause.about);
    else if (count > 1)
        kbn_buffer_printf(out, "%s (and %zu more)", s->lead->facts.summary, count - 1);
    else
        kbn_buffer_add_text(out, s->lead->facts.summary);
}

/* Writes a time as in "2026-03-01 09:30:04 UTC". */
static void write_time(int64_t wall_ms, kbn_buffer *out) {
    kbn_time_text time = kbn_time_format(wall_ms);
    kbn_buffer_printf(out, "%.10s %.8s UTC", time.text, time.text + strlen("2026-03-01T"));
}

/* The words name the worst symptom, which may have come days after a lesser one. */
static void write_period(const survey *s, kbn_buffer *out) {
    const kbn_incident *incident = s->incident;
    int64_t since_wall_ms = KBN_NEVER, until_wall_ms = 0;
    KBN_EACH (alert, incident->alerts) {
        if (alert->symptom != s->lead->symptom || !counts(s, alert))
            continue;
        since_wall_ms = KBN_MIN(since_wall_ms, alert->facts.since_wall_ms);
        until_wall_ms = KBN_MAX(until_wall_ms, alert->until_wall_ms);
    }
    if (incident->unlisted)
        until_wall_ms = incident->until_wall_ms;
    if (incident->until_wall_ms)
        kbn_buffer_printf(out, " for %s from ",
                          kbn_age_format(KBN_MAX(0, until_wall_ms - since_wall_ms)).text);
    else
        kbn_buffer_add_text(out, " since ");
    write_time(since_wall_ms, out);
    kbn_buffer_add_char(out, '.');
}

static int by_text(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* The sites that the cause itself names go without saying. */
static void write_affected(const survey *s, kbn_buffer *out) {
    const kbn_cause *cause = &s->incident->cause;
    const kbn_link_key *named = cause->kind == KBN_CAUSE_OTHER ? &s->lead->facts.subject : &cause->subject;
    KBN_ARRAY(const char *) others = {0};
    KBN_TABLE_EACH (const char, name, s->sites)
        if (!kbn_text_equal(name, named->from) && !kbn_text_equal(name, named->to))
            KBN_APPEND(others, name);
    KBN_SORT(others, by_text);
    size_t shown = others.count > MOST_NAMED_SITES ? MOST_NAMED_SITES - 1 : others.count;
    if (shown)
        kbn_buffer_add_text(out, s->incident->until_wall_ms ? " This affected " : " This affects ");
    for (size_t i = 0; i < shown; i++) {
        if (i > 0)
            kbn_buffer_add_text(out, i + 1 == others.count ? " and " : ", ");
        kbn_buffer_add_text(out, others.items[i]);
    }
    if (shown < others.count)
        kbn_buffer_printf(out, " and %zu more sites", others.count - shown);
    if (shown)
        kbn_buffer_add_char(out, '.');
    free(others.items);
}

static void write_detour(const kbn_incident *incident, const char *is, kbn_buffer *out) {
    const kbn_incident_response *response = &incident->response;
    if (response->has_routers)
        kbn_buffer_add_text(out, " Routes went around");
    else
        kbn_buffer_printf(out, " There %s a way around", is);
    if (incident->cause.kind == KBN_CAUSE_LINK)
        kbn_buffer_printf(out, ", %s%s", response->example ? "through " : "by a parallel link",
                          response->example ? response->example : "");
    kbn_buffer_add_text(out, response->has_routers ? "." : ", but no router to take it.");
}

static void write_neighbours(const kbn_incident *incident, const char *is, kbn_buffer *out) {
    const kbn_incident_response *response = &incident->response;
    if (!response->cut_off) {
        kbn_buffer_printf(out, " They still %s each other.", incident->until_wall_ms ? "reached" : "reach");
        return;
    }
    kbn_buffer_printf(out, " No route %s left for %s", is, response->example);
    if (response->cut_off > 1)
        kbn_buffer_printf(out, " and %zu more of them", response->cut_off - 1);
    kbn_buffer_add_char(out, '.');
}

static void write_response(const kbn_incident *incident, kbn_buffer *out) {
    const kbn_incident_response *response = &incident->response;
    size_t all = response->detoured + response->in_use + response->cut_off;
    const char *is = incident->until_wall_ms ? "was" : "is";
    if (all == 0)
        return;
    if (response->counts_neighbours)
        write_neighbours(incident, is, out);
    else if (response->cut_off == all)
        kbn_buffer_printf(out, " No other route %s left.", is);
    else if (response->detoured == all)
        write_detour(incident, is, out);
    else if (response->cut_off)
        kbn_buffer_printf(out, " For %zu of the %zu links, no other route %s left.", response->cut_off, all,
                          is);
    else if (response->has_routers && response->detoured)
        kbn_buffer_printf(out, " Routes went around %zu of the %zu links.", response->detoured, all);
    else if (response->has_routers)
        kbn_buffer_add_text(out, " Routes found no better way.");
}

/* Of several causes it names the first, which is the widest. */
static void write_ending(const kbn_incident *incident, kbn_buffer *out) {
    size_t all = 0, unrecovered = 0;
    kbn_alert_ending ending = KBN_ALERT_ENDING_COUNT;
    KBN_EACH (alert, incident->alerts) {
        if (alert->symptom == KBN_SYMPTOM_ECHO)
            continue;
        all++;
        if (alert->ending != KBN_ENDED_BY_RECOVERY) {
            unrecovered++;
            ending = KBN_MIN(ending, alert->ending);
        }
    }
    if (!unrecovered)
        return;
    if (unrecovered == all)
        kbn_buffer_add_text(out, " It ended");
    else
        kbn_buffer_printf(out, " Of its alerts, %zu ended", unrecovered);
    kbn_buffer_printf(out, " without a recovery, because %s.", kbn_alert_ending_causes[ending]);
}

char *kbn_incident_summary(const kbn_incident *incident) {
    KBN_AUTO(free_survey) survey s = survey_of(incident);
    kbn_buffer out = {0};
    if (incident->cause.kind == KBN_CAUSE_OTHER) {
        write_other(&s, &out);
        kbn_buffer_add_char(&out, ',');
    } else {
        KBN_AUTO(free_clause) clause c = clause_of(&s);
        const char *const verbs[2][2] = {{"has been", "have been"}, {"was", "were"}};
        kbn_buffer_printf(&out, "%s %s %s", c.subject.data, verbs[incident->until_wall_ms != 0][c.is_plural],
                          c.condition.data);
    }
    write_period(&s, &out);
    write_affected(&s, &out);
    write_response(incident, &out);
    write_ending(incident, &out);
    return kbn_buffer_take(&out);
}

char *kbn_incident_title(const kbn_incident *incident) {
    KBN_AUTO(free_survey) survey s = survey_of(incident);
    kbn_buffer out = {0};
    if (incident->cause.kind == KBN_CAUSE_OTHER) {
        write_other(&s, &out);
    } else {
        KBN_AUTO(free_clause) clause c = clause_of(&s);
        const char *const verbs[2][2] = {{"is", "are"}, {"was", "were"}};
        kbn_buffer_printf(&out, "%s %s %s", c.subject.data, verbs[incident->until_wall_ms != 0][c.is_plural],
                          c.condition.data);
    }
    if (incident->until_wall_ms && s.lead->ending != KBN_ENDED_BY_RECOVERY)
        kbn_buffer_add_text(&out, ", and no recovery was seen");
    return kbn_buffer_take(&out);
}
