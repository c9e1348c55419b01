#include "engine/change_log.h"

#include "engine/schedule.h"
#include "rules/program.h"

/* Delay and loss both clear well below the level that sets them, so that a link near a threshold does not
 * flap. */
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

kbn_change_log *kbn_change_log_new(kbn_network *network, kbn_instant now) {
    /* A link that is delayed or lossy already has not just become so. */
    KBN_EACH (broker, network->brokers) {
        KBN_EACH (link, (*broker)->links) {
            (*link)->delayed = is_delayed(*link);
            (*link)->losing = is_losing(*link);
        }
    }
    kbn_change_log *log = kbn_alloc(1, sizeof *log);
    *log = (kbn_change_log){.clock_offset_ms = now.wall_ms - now.steady_ms,
                            .complete_since_ms = now.wall_ms,
                            .restate_ms = now.steady_ms};
    return log;
}

void kbn_change_log_free(kbn_change_log *log) {
    if (log)
        kbn_buffer_free(&log->events);
    free(log);
}

static void append(kbn_engine *engine, kbn_change_event change, kbn_instant now) {
    kbn_change_log *log = engine->change_log;
    const char *to = change.subject.to;
    const kbn_broker *far = to ? kbn_network_find_broker(&engine->network, to) : NULL;
    change.links_in = far ? far->inbound_links : 0;
    change.time_ms = now.steady_ms + log->clock_offset_ms;
    change.number = change.kind == KBN_ALERT_FIRING ? 0 : ++log->count;
    kbn_change_event_encode(&change, &log->events);
    kbn_schedule_tick(engine->schedule, now.steady_ms);
}

void kbn_change_log_add_link_state(kbn_engine *engine, const kbn_link *link, kbn_link_state state,
                                   kbn_instant now) {
    if (engine->change_log && link->to && state != link->reported_state)
        append(engine, (kbn_change_event){.kind = (kbn_change_kind)state, .subject = link->key}, now);
}

void kbn_change_log_add_broker_state(kbn_engine *engine, const kbn_broker *broker, kbn_broker_state state,
                                     kbn_instant now) {
    bool silent = state == KBN_BROKER_SILENT;
    if (engine->change_log && silent != (broker->state == KBN_BROKER_SILENT))
        append(engine,
               (kbn_change_event){.kind = silent ? KBN_BROKER_FELL_SILENT : KBN_BROKER_RETURNED,
                                  .subject = {.from = broker->name}},
               now);
}

void kbn_change_log_add_threshold_crossings(kbn_engine *engine, kbn_link *link, kbn_instant now) {
    if (!link->to || link->reported_state != KBN_LINK_UP)
        return;
    if (is_delayed(link) != link->delayed) {
        link->delayed = !link->delayed;
        append(engine,
               (kbn_change_event){.kind = link->delayed ? KBN_DELAY_ROSE : KBN_DELAY_FELL,
                                  .subject = link->key,
                                  .value = link->values.of[KBN_RTT],
                                  .baseline = kbn_milli_from_double(link->forecast.baseline)},
               now);
    }
    if (is_losing(link) != link->losing) {
        link->losing = !link->losing;
        append(engine,
               (kbn_change_event){.kind = link->losing ? KBN_LOSS_BEGAN : KBN_LOSS_ENDED,
                                  .subject = link->key,
                                  .value = link->values.of[KBN_LOSS]},
               now);
    }
}

/* No pattern's alert enters the stream, so patterns cannot feed themselves or each other. */
static void append_alert(kbn_engine *engine, kbn_change_kind kind, const kbn_alert *alert, kbn_instant now) {
    const kbn_alert_facts *facts = &alert->facts;
    if (!alert->rule->spec.is_pattern)
        append(engine,
               (kbn_change_event){.kind = kind,
                                  .subject = facts->subject,
                                  .follows_cost = alert->rule->program->reads_cost,
                                  .rule = facts->rule,
                                  .severity = facts->severity,
                                  .alert = facts->id},
               now);
}

void kbn_change_log_add_event(kbn_engine *engine, const kbn_event *event, kbn_instant now) {
    if (!engine->change_log)
        return;
    const kbn_alert *alert = NULL;
    if (event->kind == KBN_EVENT_ALERT)
        alert = kbn_table_get(&engine->alerts, &event->alert.id, sizeof event->alert.id);
    if (alert && event->alert.state == KBN_FIRING) {
        append_alert(engine, KBN_ALERT_FIRED, alert, now);
        append_alert(engine, KBN_ALERT_FIRING, alert, now);
    } else if (alert) {
        append_alert(engine, KBN_ALERT_RESOLVED, alert, now);
    } else if (event->kind == KBN_EVENT_REROUTE) {
        kbn_reroute reroute = event->reroute;
        for (kbn_next_hop_change hop; kbn_reroute_next_change(&reroute, &hop);)
            append(engine,
                   (kbn_change_event){.kind = KBN_REROUTED,
                                      .subject = {.from = reroute.from},
                                      .follows_cost = true,
                                      .destination = hop.to,
                                      .old_next = hop.old_next,
                                      .next = hop.next},
                   now);
    }
}

void kbn_change_log_restate_alerts(kbn_engine *engine, kbn_instant now) {
    kbn_change_log *log = engine->change_log;
    if (now.steady_ms >= log->restate_ms) {
        log->restate_ms = now.steady_ms + KBN_RESTATE_MS;
        KBN_TABLE_EACH (kbn_alert, alert, engine->alerts)
            if (alert->facts.state == KBN_FIRING)
                append_alert(engine, KBN_ALERT_FIRING, alert, now);
    }
}

void kbn_change_log_mark_consumed(kbn_change_log *log) {
    kbn_buffer *all = &log->events;
    if (all->size > KBN_CHANGE_LOG_BYTES) {
        kbn_cursor rest = kbn_cursor_of(all);
        for (kbn_change_event old;
             rest.end - rest.at > KBN_CHANGE_LOG_BYTES / 2 && kbn_change_event_next(&rest, &old);)
            log->complete_since_ms = old.time_ms;
        kbn_buffer kept = {0};
        kbn_buffer_add(&kept, rest.at, (size_t)(rest.end - rest.at));
        kbn_buffer_free(all);
        *all = kept;
    }
    log->consumed = all->size;
}
