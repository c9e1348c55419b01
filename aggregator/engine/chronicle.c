#include "engine/chronicle.h"

#include <inttypes.h>

#include "kbn/aggregator/triples.h"

/* Each ends well below where it begins, so that a link on the edge makes no run of events. */
static bool is_delayed(const kbn_link *link) {
    if (!kbn_values_has(&link->values, KBN_RTT) || !link->forecast.samples)
        return link->delayed;
    double rise_ms = (double)link->values.of[KBN_RTT] / 1000 - link->forecast.baseline;
    return rise_ms > KBN_MAX(link->forecast.baseline / 2, 10) / (link->delayed ? 2 : 1);
}

static bool is_losing(const kbn_link *link) {
    if (!kbn_values_has(&link->values, KBN_LOSS))
        return link->losing;
    return link->values.of[KBN_LOSS] > (link->losing ? 1000 : 2000);
}

kbn_chronicle *kbn_chronicle_new(kbn_network *network, kbn_instant now) {
    /* What is so already has not just happened. */
    KBN_EACH (broker, network->brokers) {
        KBN_EACH (link, (*broker)->links) {
            (*link)->delayed = is_delayed(*link);
            (*link)->losing = is_losing(*link);
        }
    }
    kbn_chronicle *chronicle = kbn_alloc(1, sizeof *chronicle);
    *chronicle = (kbn_chronicle){.clock_offset_ms = now.wall_ms - now.steady_ms,
                                 .whole_since_ms = now.wall_ms,
                                 .restate_ms = now.steady_ms};
    return chronicle;
}

void kbn_chronicle_free(kbn_chronicle *chronicle) {
    if (chronicle)
        kbn_buffer_free(&chronicle->happenings);
    free(chronicle);
}

static void note(kbn_engine *engine, kbn_happening happening, kbn_instant now) {
    kbn_chronicle *chronicle = engine->work->chronicle;
    const char *to = happening.subject.to;
    const kbn_broker *far = to ? kbn_network_find_broker(&engine->network, to) : NULL;
    happening.links_in = far ? far->inbound_links : 0;
    happening.time_ms = now.steady_ms + chronicle->clock_offset_ms;
    happening.number = happening.kind == KBN_ALERT_FIRING ? 0 : ++chronicle->count;
    kbn_happening_encode(&happening, &chronicle->happenings);
    kbn_engine_due(engine, now.steady_ms);
}

void kbn_chronicle_note_link(kbn_engine *engine, const kbn_link *link, kbn_link_state state,
                             kbn_instant now) {
    if (engine->work->chronicle && link->to && state != link->reported_state)
        note(engine, (kbn_happening){(kbn_happening_kind)state, .subject = link->key}, now);
}

void kbn_chronicle_note_broker(kbn_engine *engine, const kbn_broker *broker, kbn_broker_state state,
                               kbn_instant now) {
    bool silent = state == KBN_BROKER_SILENT;
    if (engine->work->chronicle && silent != (broker->state == KBN_BROKER_SILENT))
        note(engine,
             (kbn_happening){silent ? KBN_BROKER_FELL_SILENT : KBN_BROKER_RETURNED,
                             .subject = {.from = broker->name}},
             now);
}

void kbn_chronicle_look_at_values(kbn_engine *engine, kbn_link *link, kbn_instant now) {
    if (!link->to || link->reported_state != KBN_LINK_UP)
        return;
    if (is_delayed(link) != link->delayed) {
        link->delayed = !link->delayed;
        note(engine,
             (kbn_happening){link->delayed ? KBN_DELAY_ROSE : KBN_DELAY_FELL, .subject = link->key,
                             .value = link->values.of[KBN_RTT],
                             .baseline = kbn_milli_from_double(link->forecast.baseline)},
             now);
    }
    if (is_losing(link) != link->losing) {
        link->losing = !link->losing;
        note(engine,
             (kbn_happening){link->losing ? KBN_LOSS_BEGAN : KBN_LOSS_ENDED, .subject = link->key,
                             .value = link->values.of[KBN_LOSS]},
             now);
    }
}

/* No pattern's alert enters the stream, so patterns cannot feed themselves or each other. */
static void note_alert(kbn_engine *engine, kbn_happening_kind kind, const kbn_alert *alert, kbn_instant now) {
    const kbn_alert_facts *facts = &alert->facts;
    if (!alert->rule->spec.is_pattern)
        note(engine,
             (kbn_happening){kind, .subject = facts->subject,
                             .follows_cost = alert->rule->program->reads_cost, .rule = facts->rule,
                             facts->severity, facts->id},
             now);
}

void kbn_chronicle_note_event(kbn_engine *engine, const kbn_event *event, kbn_instant now) {
    if (!engine->work->chronicle)
        return;
    const kbn_alert *alert = event->kind == KBN_EVENT_ALERT
                                 ? kbn_table_get(&engine->alerts, &event->alert.id, sizeof event->alert.id)
                                 : NULL;
    if (alert && event->alert.state == KBN_FIRING) {
        note_alert(engine, KBN_ALERT_FIRED, alert, now);
        note_alert(engine, KBN_ALERT_FIRING, alert, now);
    } else if (alert) {
        note_alert(engine, KBN_ALERT_RESOLVED, alert, now);
    } else if (event->kind == KBN_EVENT_REROUTE) {
        kbn_reroute reroute = event->reroute;
        for (kbn_next_hop_change change; kbn_reroute_next_change(&reroute, &change);)
            note(engine,
                 (kbn_happening){KBN_REROUTED, .subject = {.from = reroute.from}, .follows_cost = true,
                                 .destination = change.to, change.old_next, change.next},
                 now);
    }
}

void kbn_chronicle_tick(kbn_engine *engine, kbn_instant now) {
    kbn_chronicle *chronicle = engine->work->chronicle;
    if (now.steady_ms >= chronicle->restate_ms) {
        chronicle->restate_ms = now.steady_ms + KBN_RESTATE_MS;
        KBN_TABLE_EACH (kbn_alert, alert, engine->alerts)
            if (alert->facts.state == KBN_FIRING)
                note_alert(engine, KBN_ALERT_FIRING, alert, now);
    }
}

void kbn_chronicle_settle(kbn_chronicle *chronicle) {
    kbn_buffer *all = &chronicle->happenings;
    if (all->size > KBN_CHRONICLE_BYTES) {
        kbn_cursor rest = kbn_cursor_of(all);
        for (kbn_happening old;
             rest.end - rest.at > KBN_CHRONICLE_BYTES / 2 && kbn_happening_next(&rest, &old);)
            chronicle->whole_since_ms = old.time_ms;
        kbn_buffer kept = {0};
        kbn_buffer_add(&kept, rest.at, (size_t)(rest.end - rest.at));
        kbn_buffer_free(all);
        *all = kept;
    }
    chronicle->fed = all->size;
}

void kbn_engine_write_background(const kbn_engine *engine, kbn_buffer *out) {
    kbn_background_write(engine->mesh, out);
}

bool kbn_engine_write_triples(const kbn_engine *engine, kbn_buffer *out, kbn_error *err) {
    if (!engine->work->chronicle)
        return kbn_fail_as(err, KBN_FAULT_MISSING,
                           "no pattern runs, so there is no stream; add one, or set stock_rules = on");
    kbn_cursor in = kbn_cursor_of(&engine->work->chronicle->happenings);
    for (kbn_happening happening; kbn_happening_next(&in, &happening);) {
        KBN_AUTO(kbn_statements_free) kbn_statements statements = {0};
        kbn_happening_state(&happening, &statements);
        KBN_EACH (triple, statements.triples) {
            kbn_buffer_printf(out, "%" PRId64 " ", happening.time_ms);
            kbn_triple_write(triple, out);
        }
    }
    return true;
}
