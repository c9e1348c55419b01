#include "incidents/diagnosis.h"

#include <string.h>

#include "incidents/blame.h"
#include "incidents/separation.h"
#include "incidents/symptom.h"
#include "kbn/aggregator/routers.h"
#include "kbn/base/text.h"

/* An effect may show this long after its cause: a bridge waits for its keep-alive, and a router for a message
 * to send. It may also seem to come earlier, since its rule may be quicker than the cause's. */
enum { LATEST_EFFECT_MS = 300000, EARLIEST_EFFECT_MS = 60000 };
/* A site that a fault has cut off is not heard of later than this after the fault has shown. */
enum { LAST_WORD_MS = 5000 };
/* A pending alert that is younger than the first may be one odd sample. One that is older than the second
 * says nothing about a new fault. */
enum { CONFIRMED_MS = 1500, FRESH_MS = 120000 };
/* So many sites do not fall silent at once for reasons of their own. */
enum { MANY_SILENCES = 3 };

/* A fault is a cause that is known to have effects, from a settled incident or from this diagnosis. */
typedef struct {
    kbn_cause cause;
    int64_t since_wall_ms;
    bool is_outage;
    kbn_incident *incident; /* This is NULL unless it is settled. */
} fault;

typedef struct {
    const kbn_diagnosis_input *input;
    kbn_alert_findings *findings;
    /* These hold faults by a site's name: one that is the site or its broker, and the newest that reaches it.
     * The third holds by a provider's name the newest fault on one of its links. */
    kbn_table at_site, near_site, near_provider;
    kbn_table
        without_router; /* This holds by a site's name the settled fault that has its router's absence. */
    const fault *newest_outage, *newest_absence; /* The second is of a router. */
    kbn_table
        resolved; /* This holds the settled incidents by the ids of their alerts that have just resolved. */
    kbn_arena arena;
} diagnosis;

static void set_cause(kbn_alert_finding *finding, kbn_cause cause) {
    finding->has_cause = true;
    finding->cause = cause;
}

/* An alert that has outlasted its incident and has been given another must not go back. */
static bool has_left(const kbn_alert_finding *finding, const kbn_incident *incident) {
    return incident && finding->alert && finding->alert->incident &&
           kbn_incident_find_alert(incident, finding->facts.id);
}

static void join(kbn_alert_finding *finding, kbn_incident *incident) {
    set_cause(finding, incident->cause);
    finding->joins = incident;
}

static void follow_fault(kbn_alert_finding *finding, const fault *f) {
    set_cause(finding, f->cause);
    finding->joins = f->incident;
}

static kbn_cause cause_at(kbn_cause_kind kind, const kbn_alert_finding *finding) {
    return (kbn_cause){.kind = kind, .subject.from = finding->facts.subject.from};
}

static bool can_follow(int64_t cause_wall_ms, int64_t effect_wall_ms) {
    return effect_wall_ms >= cause_wall_ms - EARLIEST_EFFECT_MS &&
           effect_wall_ms <= cause_wall_ms + LATEST_EFFECT_MS;
}

/* ---- Alerts on links ---- */

/* An outage is news even where there was loss before, and so is a provider's next failure an hour later. */
static bool explains_link(const kbn_incident *incident, const kbn_network *network,
                          const kbn_alert_finding *finding) {
    kbn_cause_kind kind = incident->cause.kind;
    if (!kbn_link_depends_on(network, finding->link, &incident->cause) || has_left(finding, incident))
        return false;
    if (kbn_incident_find_alert(incident, finding->facts.id))
        return true;
    if ((kbn_symptom_is_outage(finding->symptom) || kind == KBN_CAUSE_BROKER) && !incident->level.is_outage)
        return false;
    bool is_shared = kind == KBN_CAUSE_PROVIDER || kind == KBN_CAUSE_HOP;
    return kind == KBN_CAUSE_LINK || can_follow(incident->since_wall_ms, finding->facts.since_wall_ms) ||
           (!is_shared && incident->level.is_outage);
}

static void join_settled_incident(const diagnosis *d, kbn_alert_finding *finding) {
    KBN_EACH (incident, d->input->settled) {
        if (explains_link(*incident, d->input->network, finding)) {
            join(finding, *incident);
            return;
        }
    }
}

/* An old outage shows that a site has no other link left. Old loss or delay does not: that link works. */
static void add_background(const diagnosis *d, kbn_evidence *evidence) {
    KBN_TABLE_EACH (const kbn_alert, alert, *d->input->alerts) {
        if (!alert->link || alert->is_being_diagnosed)
            continue;
        kbn_symptom symptom = kbn_symptom_of(&alert->facts, alert->rule, alert->link);
        int64_t age_ms = d->input->now_wall_ms - alert->facts.since_wall_ms;
        bool is_fresh = alert->facts.state == KBN_PENDING && age_ms >= CONFIRMED_MS && age_ms <= FRESH_MS;
        if (kbn_symptom_is_on_link(symptom) && (is_fresh || kbn_symptom_is_outage(symptom)))
            kbn_evidence_add(evidence, d->input->network, alert->link, symptom, alert->facts.since_wall_ms,
                             is_fresh);
    }
}

static void diagnose_links(const diagnosis *d) {
    KBN_AUTO(kbn_evidence_free) kbn_evidence evidence = {0};
    KBN_EACH (finding, *d->findings) {
        if (!kbn_symptom_is_on_link(finding->symptom))
            continue;
        if (finding->link)
            join_settled_incident(d, finding);
        else
            set_cause(finding, (kbn_cause){.kind = KBN_CAUSE_LINK, .subject = finding->facts.subject});
        if (!finding->has_cause)
            kbn_evidence_add(&evidence, d->input->network, finding->link, finding->symptom,
                             finding->facts.since_wall_ms, true);
    }
    if (!evidence.circuits.count)
        return;
    add_background(d, &evidence);
    kbn_evidence_weigh(&evidence, d->input->network, d->input->names);
    kbn_blame(&evidence);
    KBN_EACH (finding, *d->findings)
        if (kbn_symptom_is_on_link(finding->symptom) && !finding->has_cause)
            set_cause(finding, kbn_evidence_circuit(&evidence, finding->link)->blamed->cause);
}

/* ---- Where the faults reach ---- */

static bool outweighs(const fault *a, const fault *b) {
    return !b || a->is_outage > b->is_outage ||
           (a->is_outage == b->is_outage && a->since_wall_ms > b->since_wall_ms);
}

static void offer(kbn_table *table, const char *name, const fault *f) {
    if (name && outweighs(f, kbn_table_get_text(table, name)))
        kbn_table_put_text(table, name, (void *)f);
}

static const fault *add_fault(diagnosis *d, fault given) {
    fault *f = kbn_arena_alloc(&d->arena, 1, sizeof *f);
    *f = given;
    if (f->cause.kind == KBN_CAUSE_SITE || f->cause.kind == KBN_CAUSE_BROKER)
        offer(&d->at_site, f->cause.subject.from, f);
    if (f->is_outage && f->cause.kind != KBN_CAUSE_OTHER && outweighs(f, d->newest_outage))
        d->newest_outage = f;
    return f;
}

static const fault *add_fault_of(diagnosis *d, const kbn_alert_finding *finding) {
    return add_fault(d, (fault){.cause = finding->cause,
                                .since_wall_ms = finding->facts.since_wall_ms,
                                .is_outage = kbn_symptom_is_outage(finding->symptom),
                                .incident = finding->joins});
}

static void add_reach(diagnosis *d, const fault *f, const kbn_link_key *subject, const kbn_link *link) {
    offer(&d->near_site, subject->from, f);
    offer(&d->near_site, subject->to, f);
    if (link)
        offer(&d->near_provider, kbn_link_provider(d->input->network, link), f);
}

static void add_settled_faults(diagnosis *d) {
    KBN_EACH (entry, d->input->settled) {
        kbn_incident *incident = *entry;
        const fault *f = add_fault(d, (fault){.cause = incident->cause,
                                              .since_wall_ms = incident->since_wall_ms,
                                              .is_outage = incident->level.is_outage,
                                              .incident = incident});
        KBN_EACH (alert, incident->alerts) {
            const kbn_link_key *subject = &alert->facts.subject;
            if (alert->until_wall_ms &&
                alert->until_wall_ms >= d->input->now_wall_ms - KBN_INCIDENT_RECOVERY_MS)
                kbn_table_put(&d->resolved, &alert->facts.id, sizeof alert->facts.id, incident);
            if (alert->symptom == KBN_SYMPTOM_ROUTER_ABSENT && !alert->until_wall_ms) {
                offer(&d->without_router, subject->from, f);
                if (outweighs(f, d->newest_absence))
                    d->newest_absence = f;
            }
            if (incident->cause.kind == KBN_CAUSE_OTHER)
                continue;
            if (kbn_symptom_is_on_link(alert->symptom))
                add_reach(d, f, subject, kbn_network_find_link(d->input->network, subject));
            else if (alert->symptom == KBN_SYMPTOM_SILENCE)
                add_reach(d, f, subject, NULL);
        }
    }
}

static void add_new_faults(diagnosis *d) {
    KBN_EACH (finding, *d->findings)
        if (finding->has_cause)
            add_reach(d, add_fault_of(d, finding), &finding->facts.subject, finding->link);
}

/* ---- Sites that are not heard ---- */

static bool is_unheard(const kbn_broker *site, int64_t now_wall_ms) {
    return site->state == KBN_BROKER_SILENT ||
           (site->reported_wall_ms && now_wall_ms - site->reported_wall_ms > 2 * site->interval_ms);
}

static bool is_about_silence(const diagnosis *d, const kbn_alert_finding *finding) {
    return finding->broker &&
           (finding->symptom == KBN_SYMPTOM_SILENCE || (finding->symptom == KBN_SYMPTOM_ROUTER_ABSENT &&
                                                        is_unheard(finding->broker, d->input->now_wall_ms)));
}

/* A silence shows only after three reports are missed, so it is the last report that dates it. */
static bool has_silenced(const fault *f, const kbn_broker *site) {
    return f && site->reported_wall_ms <= f->since_wall_ms + LAST_WORD_MS &&
           site->reported_wall_ms >= f->since_wall_ms - site->interval_ms - EARLIEST_EFFECT_MS;
}

/* Nobody reports on the links between silent sites, so an outage reaches all those that lie behind it. */
static void reach_silent_regions(diagnosis *d) {
    KBN_ARRAY(const kbn_broker *) frontier = {0};
    KBN_EACH (site, d->input->network->brokers)
        if (is_unheard(*site, d->input->now_wall_ms) && kbn_table_get_text(&d->near_site, (*site)->name))
            KBN_APPEND(frontier, *site);
    for (size_t i = 0; i < frontier.count; i++) {
        const fault *f = kbn_table_get_text(&d->near_site, frontier.items[i]->name);
        KBN_EACH (link, frontier.items[i]->links) {
            const kbn_broker *next = (*link)->to;
            if (!next || !f->is_outage || !is_unheard(next, d->input->now_wall_ms) ||
                !has_silenced(f, next) || kbn_table_get_text(&d->near_site, next->name))
                continue;
            kbn_table_put_text(&d->near_site, next->name, (void *)f);
            KBN_APPEND(frontier, next);
        }
    }
    free(frontier.items);
}

static const fault *fault_behind_silence(const diagnosis *d, const kbn_broker *site) {
    const fault *own = kbn_table_get_text(&d->at_site, site->name);
    const fault *near = kbn_table_get_text(&d->near_site, site->name);
    if (own && own->cause.kind == KBN_CAUSE_SITE && own->is_outage)
        return own;
    return has_silenced(near, site) && near->cause.kind != KBN_CAUSE_BROKER ? near : NULL;
}

/* Sites report at intervals of their own, so those that are not due yet count for neither side. */
static bool aggregator_is_cut_off(const diagnosis *d, int64_t since_wall_ms) {
    size_t unheard = 0, heard = 0;
    KBN_EACH (entry, d->input->network->brokers) {
        const kbn_broker *site = *entry;
        if (!site->listed || site->planned)
            continue;
        int64_t silent_wall_ms =
            site->state == KBN_BROKER_SILENT ? site->since_wall_ms : d->input->now_wall_ms;
        if (!is_unheard(site, d->input->now_wall_ms))
            heard += site->reported_wall_ms >= since_wall_ms - site->interval_ms;
        else if (silent_wall_ms >= since_wall_ms - EARLIEST_EFFECT_MS && !fault_behind_silence(d, site))
            unheard++;
    }
    return unheard >= 2 && (unheard > heard || (unheard >= MANY_SILENCES && 10 * unheard >= heard));
}

static kbn_incident *settled_on_aggregator(const diagnosis *d, const kbn_alert_finding *finding) {
    KBN_EACH (incident, d->input->settled) {
        fault f = {.since_wall_ms = (*incident)->since_wall_ms};
        if ((*incident)->cause.kind == KBN_CAUSE_AGGREGATOR && has_silenced(&f, finding->broker) &&
            !has_left(finding, *incident))
            return *incident;
    }
    return NULL;
}

static void diagnose_silences(diagnosis *d) {
    int64_t since_wall_ms = KBN_NEVER;
    reach_silent_regions(d);
    KBN_EACH (finding, *d->findings) {
        if (!is_about_silence(d, finding))
            continue;
        const fault *f = fault_behind_silence(d, finding->broker);
        kbn_incident *cut_off = f ? NULL : settled_on_aggregator(d, finding);
        if (f && !has_left(finding, f->incident))
            follow_fault(finding, f);
        else if (cut_off)
            join(finding, cut_off);
        else
            since_wall_ms = KBN_MIN(since_wall_ms, finding->facts.since_wall_ms);
    }
    if (since_wall_ms == KBN_NEVER)
        return;
    bool is_cut_off = aggregator_is_cut_off(d, since_wall_ms);
    KBN_EACH (finding, *d->findings) {
        if (finding->has_cause || !is_about_silence(d, finding))
            continue;
        set_cause(finding,
                  is_cut_off ? (kbn_cause){.kind = KBN_CAUSE_AGGREGATOR} : cause_at(KBN_CAUSE_SITE, finding));
        add_fault_of(d, finding);
    }
}

/* ---- All other alerts ---- */

/* A host that shuts down stops its broker first. */
static void diagnose_brokers(diagnosis *d) {
    KBN_EACH (finding, *d->findings) {
        if (finding->symptom != KBN_SYMPTOM_BROKER_DOWN)
            continue;
        const fault *own = kbn_table_get_text(&d->at_site, finding->facts.subject.from);
        bool is_gone = own && finding->broker && finding->broker->state == KBN_BROKER_SILENT;
        if (is_gone)
            follow_fault(finding, own);
        else
            set_cause(finding, cause_at(KBN_CAUSE_BROKER, finding));
        add_fault_of(d, finding);
    }
}

static const fault *if_recent(const fault *f, const kbn_alert_finding *finding) {
    return f && can_follow(f->since_wall_ms, finding->facts.since_wall_ms) ? f : NULL;
}

static const fault *if_outage(const fault *f) {
    return f && f->is_outage ? f : NULL;
}

static const fault *newer(const fault *a, const fault *b) {
    return a && (!b || a->since_wall_ms > b->since_wall_ms) ? a : b;
}

/* Returns the fault that keeps the site from taking or passing on messages, or NULL. */
static const fault *fault_stopping(const diagnosis *d, const char *site) {
    const fault *own = if_outage(kbn_table_get_text(&d->at_site, site));
    return own ? own : kbn_table_get_text(&d->without_router, site);
}

static bool is_stopped(const void *context, const char *site) {
    return fault_stopping(context, site);
}

/* Returns the latest recent fault that stands between the alert's site and another, or NULL. */
static const fault *fault_on_the_way(const diagnosis *d, const kbn_alert_finding *finding, const char *to) {
    const fault *found = if_recent(fault_stopping(d, to), finding);
    if (found)
        return found;
    kbn_separation_input input = {
        .mesh = d->input->mesh, .network = d->input->network, .is_dead = is_stopped, .context = d};
    kbn_strings barriers = {0};
    kbn_separation_find(&input, finding->facts.subject.from, to, &barriers);
    KBN_EACH (site, barriers) {
        const fault *f = fault_stopping(d, *site);
        if (!f)
            f = if_outage(kbn_table_get_text(&d->near_site, *site));
        found = newer(found, if_recent(f, finding));
    }
    free(barriers.items);
    return found;
}

/* The router's status says for which sites its messages wait. One that only has a link refused names none. */
static const fault *fault_cutting_off(const diagnosis *d, const kbn_alert_finding *finding) {
    const fault *found = NULL;
    if (!finding->broker || !finding->broker->router || (!d->newest_outage && !d->newest_absence))
        return NULL;
    KBN_EACH (queue, finding->broker->router->status.whereabouts.queues)
        if (!found && queue->to && queue->state != KBN_QUEUE_SENDING && queue->state != KBN_QUEUE_OTHER_FLOWS)
            found = fault_on_the_way(d, finding, queue->to);
    return found;
}

/* Returns NULL if the alert is news of its own. Lost messages always are. */
static const fault *fault_behind(const diagnosis *d, const kbn_alert_finding *finding) {
    const char *site = finding->facts.subject.from;
    const fault *own = site ? kbn_table_get_text(&d->at_site, site) : NULL;
    const fault *near = site ? kbn_table_get_text(&d->near_site, site) : NULL;
    switch (finding->symptom) {
    case KBN_SYMPTOM_ECHO:
        if (!site)
            return finding->facts.about ? kbn_table_get_text(&d->near_provider, finding->facts.about) : NULL;
        return own ? own : near;
    case KBN_SYMPTOM_BRIDGE_DOWN:
        return if_outage(own) ? own : if_recent(if_outage(near), finding);
    case KBN_SYMPTOM_ROUTER_ABSENT:
        if (if_outage(own))
            return own;
        /* Where the monitor has been heard since, the router could have been too. */
        return finding->broker && has_silenced(if_outage(near), finding->broker) ? near : NULL;
    case KBN_SYMPTOM_CUT_OFF:
        if (if_outage(own))
            return own;
        if (strcmp(finding->facts.rule, "router-cut-off") == 0)
            return fault_cutting_off(d, finding);
        /* A second path may have led anywhere. */
        return newer(if_recent(d->newest_absence, finding),
                     if_recent(if_outage(near), finding) ? near : if_recent(d->newest_outage, finding));
    case KBN_SYMPTOM_OTHER:
        return finding->is_of_stock_rule ? NULL : if_recent(own, finding);
    default:
        return NULL;
    }
}

static void diagnose_rest(const diagnosis *d, kbn_alert_finding *finding) {
    const fault *f = fault_behind(d, finding);
    kbn_incident *earlier = kbn_table_get(&d->resolved, &finding->facts.id, sizeof finding->facts.id);
    if (f && !has_left(finding, f->incident))
        follow_fault(finding, f);
    else if (earlier && !has_left(finding, earlier))
        join(finding, earlier);
    else if (finding->symptom == KBN_SYMPTOM_DROPPING)
        set_cause(finding, (kbn_cause){.kind = KBN_CAUSE_BROKER,
                                       .subject.from = finding->facts.subject.from,
                                       .about = finding->facts.rule});
    else if (finding->symptom == KBN_SYMPTOM_BRIDGE_DOWN)
        set_cause(finding, cause_at(KBN_CAUSE_BROKER, finding));
    else if (finding->symptom != KBN_SYMPTOM_ECHO)
        set_cause(finding, (kbn_cause){.kind = KBN_CAUSE_OTHER,
                                       .subject = finding->facts.subject,
                                       .about = finding->facts.rule});
}

void kbn_diagnose(const kbn_diagnosis_input *input, kbn_alert_findings *findings) {
    diagnosis d = {.input = input, .findings = findings};
    diagnose_links(&d);
    add_settled_faults(&d);
    add_new_faults(&d);
    diagnose_silences(&d);
    diagnose_brokers(&d);
    KBN_EACH (finding, *findings)
        if (!finding->has_cause)
            diagnose_rest(&d, finding);
    kbn_table_clear(&d.at_site, NULL);
    kbn_table_clear(&d.near_site, NULL);
    kbn_table_clear(&d.near_provider, NULL);
    kbn_table_clear(&d.without_router, NULL);
    kbn_table_clear(&d.resolved, NULL);
    kbn_arena_free(&d.arena);
}
