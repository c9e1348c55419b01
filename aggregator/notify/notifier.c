#include "notify/notifier.h"

#include <inttypes.h>
#include <string.h>

#include "engine/local_state.h"
#include "kbn/base/log.h"
#include "kbn/net/backoff.h"
#include "kbn/net/http.h"
#include "notify/payload.h"

enum { TIMEOUT_MS = 10000, MAX_ANSWER_BYTES = 1 << 20 };
/* Alertmanager takes an alert for resolved when so many resends in a row have not come. */
enum { MISSED_RESENDS = 4 };

typedef enum { ALERTMANAGER, WEBHOOK, WATCHDOG, KIND_COUNT } receiver_kind;
static const char *const kind_names[KIND_COUNT] = {"Alertmanager", "webhook", "watchdog"};

typedef struct {
    kbn_notifier *notifier;
    receiver_kind kind;
    char *url, *origin;
    kbn_uuid id; /* This digest stands for the URL in the store, because the URL may hold a secret. */
    /* The receiver has accepted the events up to the first, and gets them up to the second. A webhook gets
     * only those that a store of version 1 still owed it. */
    uint64_t accepted, last_event;
    /* No call is owed before this time, unless the engine's revisions or our turn change. */
    int64_t call_due_ms;
    /* A resend lists all firing alerts and open incidents, and starts when nothing else waits. */
    int64_t resend_ms;
    KBN_ARRAY(kbn_uuid) resend;
    bool resend_has_watchdog;
    /* These hold by an incident's id the alert that Alertmanager has of it, and the one that it is being
     * sent. */
    json_t *known_incidents, *sending_incidents;
    /* These describe the request under way. */
    kbn_http_call *call;
    kbn_incident_call about_incident;
    uint64_t sending;
    size_t sending_of_resend;
    kbn_backoff backoff;
    int64_t retry_ms;
    bool failing, configured;
} receiver;

typedef struct {
    uint64_t number;
    kbn_buffer record;
} unsent_event;

struct kbn_notifier {
    kbn_engine *engine;
    kbn_http *http;
    kbn_random random;
    int64_t started_wall_ms;
    uint64_t rules_revision, seen, revisions;
    kbn_turn turn;
    size_t silences;
    KBN_ARRAY(receiver *) receivers;
    KBN_ARRAY(unsent_event) unsent; /* These are in the order of their numbers. */
};

static int64_t resend_interval_ms(const receiver *r) {
    return r->notifier->engine->mesh->notify.resend_interval_ms;
}

/* Alertmanager merges what a pair sends, and has reminders of its own. */
static kbn_callee callee_of(const receiver *r) {
    if (r->kind != WEBHOOK)
        return (kbn_callee){.id = r->id};
    return (kbn_callee){.id = r->id,
                        .repeat_ms = r->notifier->engine->mesh->notify.repeat_interval_ms,
                        .turn = r->notifier->turn};
}

static bool gets_events(const receiver *r) {
    return r->accepted < r->last_event;
}

static void save_cursor(const receiver *r, bool gone) {
    KBN_AUTO_FREE char *number = kbn_format("%" PRIu64, r->accepted);
    kbn_local_state_set(r->notifier->engine, KBN_LOCAL_NOTIFY_CURSOR, kbn_uuid_format(r->id).text,
                        gone || !gets_events(r) ? NULL : number, kbn_now(), NULL);
}

static void free_receiver(receiver *r) {
    kbn_http_cancel(r->call);
    free(r->url);
    free(r->origin);
    free(r->resend.items);
    json_decref(r->known_incidents);
    json_decref(r->sending_incidents);
    free(r);
}

static char *url_of(receiver_kind kind, const char *given) {
    static const char path[] = "/api/v2/alerts";
    size_t length = strlen(given);
    if (kind != ALERTMANAGER || strstr(given, path))
        return kbn_strdup(given);
    return kbn_format("%.*s%s", (int)(length - (given[length - 1] == '/')), given, path);
}

static void ensure_receiver(kbn_notifier *notifier, receiver_kind kind, const kbn_receiver *given,
                            kbn_instant now) {
    const char *parts[] = {kind_names[kind], given->url};
    kbn_uuid id = kbn_uuid_of(parts, KBN_COUNT(parts));
    KBN_EACH (known, notifier->receivers) {
        if (kbn_uuid_equal((*known)->id, id)) {
            (*known)->configured = true;
            return;
        }
    }
    receiver *r = kbn_alloc(1, sizeof *r);
    *r = (receiver){.notifier = notifier,
                    .kind = kind,
                    .url = url_of(kind, given->url),
                    .origin = kbn_strdup(given->origin),
                    .id = id,
                    .known_incidents = json_object(),
                    .sending_incidents = json_object(),
                    .configured = true};
    const char *cursor =
        kbn_local_state_get(notifier->engine, KBN_LOCAL_NOTIFY_CURSOR, kbn_uuid_format(id).text);
    r->accepted = cursor ? strtoull(cursor, NULL, 10) : notifier->seen;
    r->last_event = kind == ALERTMANAGER ? UINT64_MAX : notifier->seen;
    r->resend_ms = now.steady_ms;
    if (!cursor || !gets_events(r))
        save_cursor(r, false);
    KBN_APPEND(notifier->receivers, r);
}

static void follow_mesh(kbn_notifier *notifier, kbn_instant now) {
    const kbn_notify_settings *settings = &notifier->engine->mesh->notify;
    const kbn_receivers *lists[KIND_COUNT] = {&settings->alertmanagers, &settings->webhooks,
                                              &settings->watchdogs};
    notifier->rules_revision = notifier->engine->rules_revision;
    KBN_EACH (r, notifier->receivers)
        (*r)->configured = false;
    for (receiver_kind kind = 0; kind < KIND_COUNT; kind++)
        KBN_EACH (given, *lists[kind])
            ensure_receiver(notifier, kind, given, now);
    for (size_t i = notifier->receivers.count; i--;) {
        receiver *r = notifier->receivers.items[i];
        r->resend_ms = KBN_MIN(r->resend_ms, now.steady_ms + resend_interval_ms(r));
        if (!r->configured) {
            save_cursor(r, true);
            free_receiver(r);
            KBN_REMOVE(notifier->receivers, i);
        }
    }
}

static uint64_t accepted_by_all(const kbn_notifier *notifier) {
    uint64_t accepted = notifier->seen;
    KBN_EACH (r, notifier->receivers)
        if (gets_events(*r))
            accepted = KBN_MIN(accepted, (*r)->accepted);
    return accepted;
}

static void queue(kbn_notifier *notifier, const kbn_event *event) {
    unsent_event unsent = {.number = event->number};
    if (event->kind == KBN_EVENT_ALERT) {
        kbn_event_encode(event, &unsent.record);
        KBN_APPEND(notifier->unsent, unsent);
    }
}

static void skip_through(kbn_notifier *notifier, uint64_t number) {
    KBN_EACH (entry, notifier->receivers) {
        receiver *r = *entry;
        if (!gets_events(r) || r->accepted >= number)
            continue;
        if (r->resend_ms != 0)
            kbn_log_warning("the %s at %s is more than %d alerts behind; skipping the oldest",
                            kind_names[r->kind], r->origin, KBN_MAX_UNSENT_ALERTS);
        r->accepted = number;
        r->resend_ms = 0;
    }
}

static void trim(kbn_notifier *notifier) {
    if (notifier->unsent.count > KBN_MAX_UNSENT_ALERTS)
        skip_through(notifier,
                     notifier->unsent.items[notifier->unsent.count - KBN_MAX_UNSENT_ALERTS - 1].number);
    size_t done = 0;
    for (uint64_t accepted = accepted_by_all(notifier);
         done < notifier->unsent.count && notifier->unsent.items[done].number <= accepted; done++)
        kbn_buffer_free(&notifier->unsent.items[done].record);
    notifier->unsent.count -= done;
    if (done)
        memmove(notifier->unsent.items, notifier->unsent.items + done,
                notifier->unsent.count * sizeof *notifier->unsent.items);
}

static bool queue_stored(void *context, const kbn_event *event) {
    kbn_notifier *notifier = context;
    if (event->number <= accepted_by_all(notifier) || notifier->unsent.count > KBN_MAX_UNSENT_ALERTS)
        return false;
    queue(notifier, event);
    return true;
}

static int by_number(const void *left, const void *right) {
    return KBN_ORDER(((const unsent_event *)left)->number, ((const unsent_event *)right)->number);
}

kbn_notifier *kbn_notifier_open(uv_loop_t *loop, kbn_engine *engine, kbn_store *store) {
    kbn_instant now = kbn_now();
    kbn_notifier *notifier = kbn_alloc(1, sizeof *notifier);
    *notifier = (kbn_notifier){.engine = engine,
                               .http = kbn_http_open(loop),
                               .random = kbn_random_from_system(),
                               .started_wall_ms = now.wall_ms,
                               .seen = engine->events.stored};
    follow_mesh(notifier, now);
    kbn_error err;
    if (accepted_by_all(notifier) < notifier->seen &&
        !kbn_store_read_events(store, notifier->seen + 1, queue_stored, notifier, &err))
        kbn_log_warning("alerts that were not yet sent cannot be read: %s", err.text);
    KBN_SORT(notifier->unsent, by_number);
    return notifier;
}

void kbn_notifier_close(kbn_notifier *notifier) {
    KBN_EACH (r, notifier->receivers)
        free_receiver(*r);
    KBN_EACH (event, notifier->unsent)
        kbn_buffer_free(&event->record);
    kbn_http_close(notifier->http);
    free(notifier->receivers.items);
    free(notifier->unsent.items);
    free(notifier);
}

static void mark_accepted(receiver *r) {
    r->resend.count -= r->sending_of_resend;
    if (r->sending) {
        r->accepted = KBN_MAX(r->accepted, r->sending);
        save_cursor(r, false);
    } else {
        r->resend_has_watchdog = false;
    }
}

static void note_incidents_sent(receiver *r, bool is_accepted) {
    const char *id;
    json_t *alert;
    json_object_foreach(r->sending_incidents, id, alert) {
        if (is_accepted && json_is_null(alert))
            json_object_del(r->known_incidents, id);
        else if (is_accepted)
            json_object_set(r->known_incidents, id, alert);
    }
    json_object_clear(r->sending_incidents);
}

static void on_answer(void *context, const kbn_http_answer *answer) {
    receiver *r = context;
    r->call = NULL;
    bool good = answer->status / 100 == 2;
    /* These statuses blame the message itself, which would block all behind it for ever. */
    bool permanent = answer->status == 400 || answer->status == 413 || answer->status == 422;
    KBN_AUTO_FREE char *cause =
        answer->status ? kbn_format("it answers %d %.200s", answer->status, kbn_buffer_text(&answer->body))
                       : kbn_strdup(answer->err.text);
    const char *kind = kind_names[r->kind];
    if (good && r->failing)
        kbn_log_info("the %s at %s takes alerts again", kind, r->origin);
    else if (permanent)
        kbn_log_warning("the %s at %s refused some alerts for good: %s", kind, r->origin, cause);
    else if (!good && !r->failing)
        kbn_log_warning("the %s at %s takes no alerts, and is tried again: %s", kind, r->origin, cause);
    /* An Alertmanager that was away may have forgotten everything. */
    if (good && r->failing && r->kind == ALERTMANAGER)
        r->resend_ms = KBN_MIN(r->resend_ms, kbn_steady_ms());
    r->failing = !good && !permanent;
    note_incidents_sent(r, !r->failing);
    bool was_about_incident = r->about_incident.kind != KBN_CALL_NONE;
    if (was_about_incident) {
        kbn_callee callee = callee_of(r);
        kbn_calls_end(r->notifier->engine, &callee, &r->about_incident, !r->failing, kbn_now());
        r->about_incident.kind = KBN_CALL_NONE;
    }
    if (r->failing) {
        r->retry_ms = kbn_steady_ms() + kbn_backoff_next_ms(&r->backoff, &r->notifier->random);
    } else {
        kbn_backoff_reset(&r->backoff);
        if (!was_about_incident)
            mark_accepted(r);
    }
}

static int64_t expiry_wall_ms(const receiver *r) {
    return kbn_wall_ms() + MISSED_RESENDS * resend_interval_ms(r);
}

static void add_alert(const receiver *r, json_t *alerts, const kbn_alert_facts *alert, int64_t wall_ms) {
    const kbn_engine *engine = r->notifier->engine;
    bool resolved = alert->state == KBN_RESOLVED;
    if (r->kind == ALERTMANAGER)
        json_array_append_new(alerts,
                              kbn_alertmanager_alert(engine, alert, resolved ? wall_ms : expiry_wall_ms(r)));
    else
        json_array_append_new(alerts, kbn_webhook_alert(engine, alert, resolved ? wall_ms : 0));
}

/* Whoever was notified before the silence began must hear of the end, or the alert stays open there. */
static bool should_notify(const kbn_notifier *notifier, const kbn_alert_facts *alert) {
    const kbn_override *silence = kbn_overrides_silencing(&notifier->engine->overrides, alert);
    return !silence || (alert->state == KBN_RESOLVED && alert->since_wall_ms < silence->since_wall_ms);
}

/* A message holds each alert once, as receivers take it for a set. */
static void gather_events(receiver *r, json_t *alerts) {
    const kbn_notifier *notifier = r->notifier;
    kbn_table listed = {0};
    KBN_EACH (unsent, notifier->unsent) {
        kbn_event event;
        if (unsent->number > r->last_event) {
            r->sending = r->last_event;
            break;
        }
        if (unsent->number <= r->accepted || !kbn_event_decode(kbn_cursor_of(&unsent->record), &event))
            continue;
        if (kbn_table_count(&listed) == KBN_ALERTS_PER_NOTIFICATION ||
            kbn_table_put(&listed, &event.alert.id, sizeof event.alert.id, r))
            break;
        r->sending = event.number;
        if (should_notify(notifier, &event.alert))
            add_alert(r, alerts, &event.alert, event.wall_ms);
    }
    kbn_table_clear(&listed, NULL);
}

static void begin_resend(receiver *r, kbn_instant now) {
    r->resend_ms = now.steady_ms + resend_interval_ms(r);
    r->resend_has_watchdog = r->kind != WEBHOOK;
    r->resend.count = 0;
    if (r->kind != ALERTMANAGER)
        return;
    KBN_TABLE_EACH (kbn_alert, alert, r->notifier->engine->alerts)
        if (alert->facts.state == KBN_FIRING)
            KBN_APPEND(r->resend, alert->facts.id);
}

/* Alertmanager tells alerts apart by their labels, so an incident that changes them must end the old set. */
static void add_incident(receiver *r, json_t *alerts, const kbn_incident *incident, bool is_over) {
    kbn_uuid_text id = kbn_uuid_format(incident->id);
    json_t *alert = kbn_alertmanager_incident(r->notifier->engine, incident,
                                              is_over ? incident->until_wall_ms : expiry_wall_ms(r));
    const json_t *known = json_object_get(r->known_incidents, id.text);
    if (known && !json_equal(json_object_get(known, "labels"), json_object_get(alert, "labels")))
        json_array_append_new(alerts, kbn_alertmanager_ended(known, kbn_wall_ms()));
    json_object_set(r->sending_incidents, id.text, is_over ? json_null() : alert);
    json_array_append_new(alerts, alert);
}

static void add_open_incidents(receiver *r, json_t *alerts) {
    const kbn_engine *engine = r->notifier->engine;
    kbn_callee callee = callee_of(r);
    KBN_EACH (incident, engine->incidents.all)
        if (!(*incident)->is_closed && kbn_callee_knows(&callee, *incident) &&
            !kbn_incident_is_silenced(*incident, &engine->overrides))
            add_incident(r, alerts, *incident, false);
}

static void gather_resend(receiver *r, json_t *alerts) {
    const kbn_engine *engine = r->notifier->engine;
    kbn_alert_facts watchdog = kbn_watchdog_alert(r->notifier->started_wall_ms);
    if (r->resend_has_watchdog)
        add_alert(r, alerts, &watchdog, 0);
    if (r->resend_has_watchdog && r->kind == ALERTMANAGER)
        add_open_incidents(r, alerts);
    r->sending_of_resend = KBN_MIN(r->resend.count, KBN_ALERTS_PER_NOTIFICATION);
    for (size_t i = r->resend.count - r->sending_of_resend; i < r->resend.count; i++) {
        const kbn_alert *alert = kbn_table_get(&engine->alerts, &r->resend.items[i], sizeof(kbn_uuid));
        if (alert && alert->facts.state == KBN_FIRING &&
            !kbn_overrides_silencing(&engine->overrides, &alert->facts))
            add_alert(r, alerts, &alert->facts, 0);
    }
}

/* Takes over the message. */
static void post(receiver *r, json_t *message) {
    static const char *const headers[] = {"Content-Type: application/json", NULL};
    const kbn_engine *engine = r->notifier->engine;
    KBN_AUTO_FREE char *body = json_dumps(message, JSON_COMPACT);
    json_decref(message);
    r->call = kbn_http_start(r->notifier->http, &(kbn_http_request){.url = r->url,
                                                                    .ca_file = engine->mesh->notify.ca_file,
                                                                    .headers = headers,
                                                                    .body = body,
                                                                    .body_size = body ? strlen(body) : 0,
                                                                    .timeout_ms = TIMEOUT_MS,
                                                                    .max_answer_bytes = MAX_ANSWER_BYTES,
                                                                    .on_done = on_answer,
                                                                    .context = r});
}

static bool has_events(const receiver *r) {
    const kbn_notifier *notifier = r->notifier;
    return gets_events(r) && notifier->unsent.count &&
           notifier->unsent.items[notifier->unsent.count - 1].number > r->accepted;
}

static void send_alerts(receiver *r) {
    json_t *alerts = json_array();
    r->sending = r->sending_of_resend = 0;
    if (has_events(r))
        gather_events(r, alerts);
    else
        gather_resend(r, alerts);
    if (json_array_size(alerts)) {
        post(r, r->kind == ALERTMANAGER ? alerts : kbn_webhook_message(r->notifier->engine, alerts));
    } else {
        json_decref(alerts);
        mark_accepted(r);
    }
}

static void call_about_incident(receiver *r, kbn_instant now) {
    kbn_engine *engine = r->notifier->engine;
    kbn_callee callee = callee_of(r);
    r->about_incident = kbn_calls_begin(engine, &callee, now, &r->call_due_ms);
    if (r->about_incident.kind == KBN_CALL_NONE)
        return;
    r->call_due_ms = now.steady_ms;
    const kbn_incident *incident = kbn_incidents_find(&engine->incidents, r->about_incident.incident);
    const kbn_notice *news = &r->about_incident.notice;
    if (r->kind == WEBHOOK) {
        post(r, kbn_webhook_incident(engine, incident, news));
        return;
    }
    json_t *alerts = json_array();
    add_incident(r, alerts, incident, news->is_over);
    post(r, alerts);
}

static int64_t poll_receiver(receiver *r, kbn_instant now) {
    if (r->call)
        return KBN_NEVER;
    if (now.steady_ms < r->retry_ms)
        return r->retry_ms;
    while (!r->call && has_events(r))
        send_alerts(r);
    if (r->kind == WATCHDOG)
        r->call_due_ms = KBN_NEVER;
    if (!r->call && now.steady_ms >= r->call_due_ms)
        call_about_incident(r, now);
    /* A resend describes the present, so it must not overtake events. */
    if (!r->call && now.steady_ms >= r->resend_ms)
        begin_resend(r, now);
    while (!r->call && (r->resend.count || r->resend_has_watchdog))
        send_alerts(r);
    return r->call ? KBN_NEVER : KBN_MIN(r->resend_ms, r->call_due_ms);
}

static void follow_incidents(kbn_notifier *notifier, kbn_turn turn, kbn_instant now) {
    const kbn_engine *engine = notifier->engine;
    uint64_t revisions =
        engine->incidents.revision + engine->settings.shared_revision + engine->rules_revision;
    bool has_changed = revisions != notifier->revisions || turn.place != notifier->turn.place ||
                       turn.peer_is_up != notifier->turn.peer_is_up;
    notifier->revisions = revisions;
    notifier->turn = turn;
    KBN_EACH (r, notifier->receivers) {
        if (!has_changed || (*r)->kind == WATCHDOG)
            continue;
        (*r)->call_due_ms = now.steady_ms;
        kbn_calls_enrol(notifier->engine, (*r)->id);
    }
}

/* An alert that fired under a silence is sent when the silence ends. */
static void follow_silences(kbn_notifier *notifier, kbn_instant now) {
    size_t silences = 0;
    KBN_EACH (override, notifier->engine->overrides.active)
        silences += override->kind == KBN_SILENCE;
    if (silences < notifier->silences)
        KBN_EACH (r, notifier->receivers)
            (*r)->resend_ms = now.steady_ms;
    notifier->silences = silences;
}

int64_t kbn_notifier_poll(kbn_notifier *notifier, kbn_turn turn, kbn_instant now) {
    const kbn_event_log *events = &notifier->engine->events;
    if (notifier->rules_revision != notifier->engine->rules_revision)
        follow_mesh(notifier, now);
    for (kbn_event event; notifier->seen < events->released;)
        if (kbn_event_log_get(events, ++notifier->seen, &event) && notifier->receivers.count)
            queue(notifier, &event);
    trim(notifier);
    follow_silences(notifier, now);
    follow_incidents(notifier, turn, now);
    int64_t next_ms = KBN_NEVER;
    KBN_EACH (r, notifier->receivers) {
        int64_t due_ms = poll_receiver(*r, now);
        next_ms = KBN_MIN(next_ms, due_ms);
    }
    return next_ms;
}
