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
    kbn_uuid_text key; /* the URL may hold a secret */
    uint64_t taken;    /* the last event that it has taken */
    /* A round tells it of all that fires, when no event waits. */
    int64_t round_ms;
    KBN_ARRAY(kbn_uuid) round;
    bool round_has_watchdog;
    /* What the call under way carries: */
    kbn_http_call *call;
    uint64_t sending;
    size_t sending_of_round;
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
    uint64_t rules_revision, seen;
    size_t silences;
    KBN_ARRAY(receiver *) receivers;
    KBN_ARRAY(unsent_event) unsent; /* rising */
};

static int64_t round_interval_ms(const receiver *r) {
    const kbn_notify_settings *settings = &r->notifier->engine->mesh->notify;
    return r->kind == WEBHOOK ? settings->repeat_interval_ms : settings->resend_interval_ms;
}

static void save_progress(const receiver *r, bool gone) {
    KBN_AUTO_FREE char *number = kbn_format("%" PRIu64, r->taken);
    if (r->kind != WATCHDOG)
        kbn_local_state_set(r->notifier->engine, KBN_LOCAL_NOTIFY_CURSOR, r->key.text, gone ? NULL : number,
                            kbn_now(), NULL);
}

static void free_receiver(receiver *r) {
    kbn_http_cancel(r->call);
    free(r->url);
    free(r->origin);
    free(r->round.items);
    free(r);
}

static char *url_of(receiver_kind kind, const char *given) {
    static const char path[] = "/api/v2/alerts";
    size_t length = strlen(given);
    if (kind != ALERTMANAGER || strstr(given, path))
        return kbn_strdup(given);
    return kbn_format("%.*s%s", (int)(length - (given[length - 1] == '/')), given, path);
}

static void need_receiver(kbn_notifier *n, receiver_kind kind, const kbn_receiver *given, kbn_instant now) {
    const char *parts[] = {kind_names[kind], given->url};
    kbn_uuid_text key = kbn_uuid_format(kbn_uuid_of(parts, KBN_COUNT(parts)));
    KBN_EACH (known, n->receivers) {
        if (strcmp((*known)->key.text, key.text) == 0) {
            (*known)->configured = true;
            return;
        }
    }
    receiver *r = kbn_alloc(1, sizeof *r);
    *r = (receiver){n, kind, url_of(kind, given->url), kbn_strdup(given->origin), key, .configured = true};
    const char *progress = kbn_local_state_get(n->engine, KBN_LOCAL_NOTIFY_CURSOR, key.text);
    r->taken = progress ? strtoull(progress, NULL, 10) : n->seen;
    /* A webhook that knows us needs no reminder just because we have restarted. */
    r->round_ms = now.steady_ms + (progress && kind == WEBHOOK ? round_interval_ms(r) : 0);
    if (!progress)
        save_progress(r, false);
    KBN_APPEND(n->receivers, r);
}

static void follow_mesh(kbn_notifier *n, kbn_instant now) {
    const kbn_notify_settings *settings = &n->engine->mesh->notify;
    const kbn_receivers *lists[KIND_COUNT] = {&settings->alertmanagers, &settings->webhooks,
                                              &settings->watchdogs};
    n->rules_revision = n->engine->rules_revision;
    KBN_EACH (r, n->receivers)
        (*r)->configured = false;
    for (receiver_kind kind = 0; kind < KIND_COUNT; kind++)
        KBN_EACH (given, *lists[kind])
            need_receiver(n, kind, given, now);
    for (size_t i = n->receivers.count; i--;) {
        receiver *r = n->receivers.items[i];
        r->round_ms = KBN_MIN(r->round_ms, now.steady_ms + round_interval_ms(r));
        if (!r->configured) {
            save_progress(r, true);
            free_receiver(r);
            KBN_REMOVE(n->receivers, i);
        }
    }
}

static uint64_t taken_by_all(const kbn_notifier *n) {
    uint64_t taken = n->seen;
    KBN_EACH (r, n->receivers)
        taken = (*r)->kind == WATCHDOG ? taken : KBN_MIN(taken, (*r)->taken);
    return taken;
}

static void queue(kbn_notifier *n, const kbn_event *event) {
    unsent_event unsent = {.number = event->number};
    if (event->kind == KBN_EVENT_ALERT) {
        kbn_event_encode(event, &unsent.record);
        KBN_APPEND(n->unsent, unsent);
    }
}

static void skip_through(kbn_notifier *n, uint64_t number) {
    KBN_EACH (entry, n->receivers) {
        receiver *r = *entry;
        if (r->kind == WATCHDOG || r->taken >= number)
            continue;
        if (r->round_ms != 0)
            kbn_log_warning("the %s at %s is more than %d alerts behind; skipping the oldest",
                            kind_names[r->kind], r->origin, KBN_MAX_UNSENT_ALERTS);
        r->taken = number;
        r->round_ms = 0;
    }
}

static void trim(kbn_notifier *n) {
    if (n->unsent.count > KBN_MAX_UNSENT_ALERTS)
        skip_through(n, n->unsent.items[n->unsent.count - KBN_MAX_UNSENT_ALERTS - 1].number);
    size_t done = 0;
    for (uint64_t taken = taken_by_all(n); done < n->unsent.count && n->unsent.items[done].number <= taken;
         done++)
        kbn_buffer_free(&n->unsent.items[done].record);
    n->unsent.count -= done;
    if (done)
        memmove(n->unsent.items, n->unsent.items + done, n->unsent.count * sizeof *n->unsent.items);
}

static bool queue_stored(void *context, const kbn_event *event) {
    kbn_notifier *n = context;
    if (event->number <= taken_by_all(n) || n->unsent.count > KBN_MAX_UNSENT_ALERTS)
        return false;
    queue(n, event);
    return true;
}

static int by_number(const void *left, const void *right) {
    return KBN_ORDER(((const unsent_event *)left)->number, ((const unsent_event *)right)->number);
}

kbn_notifier *kbn_notifier_open(uv_loop_t *loop, kbn_engine *engine, kbn_store *store) {
    kbn_instant now = kbn_now();
    kbn_notifier *n = kbn_alloc(1, sizeof *n);
    *n = (kbn_notifier){engine, kbn_http_open(loop), kbn_random_from_system(), now.wall_ms,
                        .seen = engine->events.stored};
    follow_mesh(n, now);
    kbn_error err;
    if (taken_by_all(n) < n->seen && !kbn_store_read_events(store, n->seen + 1, queue_stored, n, &err))
        kbn_log_warning("alerts that were not yet sent cannot be read: %s", err.text);
    KBN_SORT(n->unsent, by_number);
    return n;
}

void kbn_notifier_close(kbn_notifier *n) {
    KBN_EACH (r, n->receivers)
        free_receiver(*r);
    KBN_EACH (event, n->unsent)
        kbn_buffer_free(&event->record);
    kbn_http_close(n->http);
    free(n->receivers.items);
    free(n->unsent.items);
    free(n);
}

static void mark_taken(receiver *r) {
    r->round.count -= r->sending_of_round;
    if (r->sending) {
        r->taken = KBN_MAX(r->taken, r->sending);
        save_progress(r, false);
    } else {
        r->round_has_watchdog = false;
    }
}

static void on_answer(void *context, const kbn_http_answer *answer) {
    receiver *r = context;
    r->call = NULL;
    bool good = answer->status / 100 == 2;
    /* These are about the message itself, which would block all behind it for ever. */
    bool hopeless = answer->status == 400 || answer->status == 413 || answer->status == 422;
    KBN_AUTO_FREE char *cause =
        answer->status ? kbn_format("it answers %d %.200s", answer->status, kbn_buffer_text(&answer->body))
                       : kbn_strdup(answer->err.text);
    if (good ? r->failing : hopeless || !r->failing)
        (good ? kbn_log_info : kbn_log_warning)("the %s at %s %s%s", kind_names[r->kind], r->origin,
                                                good       ? "takes alerts again"
                                                : hopeless ? "refused some alerts for good: "
                                                           : "takes no alerts, and is tried again: ",
                                                good ? "" : cause);
    /* An Alertmanager that was away may have forgotten everything. */
    if (good && r->failing && r->kind == ALERTMANAGER)
        r->round_ms = KBN_MIN(r->round_ms, kbn_steady_ms());
    r->failing = !good && !hopeless;
    if (r->failing) {
        r->retry_ms = kbn_steady_ms() + kbn_backoff_next_ms(&r->backoff, &r->notifier->random);
    } else {
        kbn_backoff_reset(&r->backoff);
        mark_taken(r);
    }
}

static void add_alert(const receiver *r, json_t *alerts, const kbn_alert_facts *alert, int64_t wall_ms) {
    const kbn_engine *engine = r->notifier->engine;
    bool resolved = alert->state == KBN_RESOLVED;
    if (r->kind == ALERTMANAGER)
        json_array_append_new(
            alerts,
            kbn_alertmanager_alert(
                engine, alert, resolved ? wall_ms : kbn_wall_ms() + MISSED_RESENDS * round_interval_ms(r)));
    else
        json_array_append_new(alerts, kbn_webhook_alert(engine, alert, resolved ? wall_ms : 0));
}

/* Whoever was called before the silence began must hear of the end, or the incident stays open there. */
static bool is_news(const kbn_notifier *n, const kbn_alert_facts *alert) {
    const kbn_override *silence = kbn_overrides_silencing(&n->engine->overrides, alert);
    return !silence || (alert->state == KBN_RESOLVED && alert->since_wall_ms < silence->since_wall_ms);
}

/* A message holds each alert once, as receivers take it for a set. */
static void gather_events(receiver *r, json_t *alerts) {
    const kbn_notifier *n = r->notifier;
    kbn_table listed = {0};
    KBN_EACH (unsent, n->unsent) {
        kbn_event event;
        if (unsent->number <= r->taken || !kbn_event_decode(kbn_cursor_of(&unsent->record), &event))
            continue;
        if (kbn_table_count(&listed) == KBN_ALERTS_PER_NOTIFICATION ||
            kbn_table_put(&listed, &event.alert.id, sizeof event.alert.id, r))
            break;
        r->sending = event.number;
        if (is_news(n, &event.alert))
            add_alert(r, alerts, &event.alert, event.wall_ms);
    }
    kbn_table_clear(&listed, NULL);
}

static void begin_round(receiver *r, kbn_instant now) {
    r->round_ms = now.steady_ms + round_interval_ms(r);
    r->round_has_watchdog = r->kind != WEBHOOK;
    r->round.count = 0;
    if (r->kind != WATCHDOG)
        KBN_TABLE_EACH (kbn_alert, alert, r->notifier->engine->alerts)
            if (alert->facts.state == KBN_FIRING)
                KBN_APPEND(r->round, alert->facts.id);
}

static void gather_round(receiver *r, json_t *alerts) {
    const kbn_engine *engine = r->notifier->engine;
    kbn_alert_facts watchdog = kbn_watchdog_alert(r->notifier->started_wall_ms);
    if (r->round_has_watchdog)
        add_alert(r, alerts, &watchdog, 0);
    r->sending_of_round = KBN_MIN(r->round.count, KBN_ALERTS_PER_NOTIFICATION);
    for (size_t i = r->round.count - r->sending_of_round; i < r->round.count; i++) {
        const kbn_alert *alert = kbn_table_get(&engine->alerts, &r->round.items[i], sizeof(kbn_uuid));
        if (alert && alert->facts.state == KBN_FIRING &&
            !kbn_overrides_silencing(&engine->overrides, &alert->facts))
            add_alert(r, alerts, &alert->facts, 0);
    }
}

static void post(receiver *r, json_t *alerts) {
    static const char *const headers[] = {"Content-Type: application/json", NULL};
    const kbn_engine *engine = r->notifier->engine;
    json_auto_t *message = r->kind == ALERTMANAGER ? alerts : kbn_webhook_message(engine, alerts);
    KBN_AUTO_FREE char *body = json_dumps(message, JSON_COMPACT);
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
    const kbn_notifier *n = r->notifier;
    return r->kind != WATCHDOG && n->unsent.count && n->unsent.items[n->unsent.count - 1].number > r->taken;
}

static int64_t look_at(receiver *r, kbn_instant now) {
    if (r->call || now.steady_ms < r->retry_ms)
        return r->call ? KBN_NEVER : r->retry_ms;
    /* A round is of the present, so it must not overtake events, nor be followed by older ones. */
    bool current = r->notifier->seen == r->notifier->engine->events.newest || r->kind != WEBHOOK;
    if (now.steady_ms >= r->round_ms && !has_events(r) && current)
        begin_round(r, now);
    while (!r->call && (has_events(r) || r->round.count || r->round_has_watchdog)) {
        json_t *alerts = json_array();
        r->sending = r->sending_of_round = 0;
        (has_events(r) ? gather_events : gather_round)(r, alerts);
        if (json_array_size(alerts)) {
            post(r, alerts);
        } else {
            json_decref(alerts);
            mark_taken(r);
        }
    }
    return r->call || !current ? KBN_NEVER : r->round_ms;
}

/* What fired under a silence is news when that ends. */
static void follow_silences(kbn_notifier *n, kbn_instant now) {
    size_t silences = 0;
    KBN_EACH (override, n->engine->overrides.active)
        silences += override->kind == KBN_SILENCE;
    if (silences < n->silences)
        KBN_EACH (r, n->receivers)
            (*r)->round_ms = now.steady_ms;
    n->silences = silences;
}

int64_t kbn_notifier_poll(kbn_notifier *n, kbn_instant now) {
    const kbn_event_log *events = &n->engine->events;
    if (n->rules_revision != n->engine->rules_revision)
        follow_mesh(n, now);
    for (kbn_event event; n->seen < events->stored;)
        if (kbn_event_log_get(events, ++n->seen, &event) && n->receivers.count)
            queue(n, &event);
    trim(n);
    follow_silences(n, now);
    int64_t next_ms = KBN_NEVER;
    KBN_EACH (r, n->receivers) {
        int64_t due_ms = look_at(*r, now);
        next_ms = KBN_MIN(next_ms, due_ms);
    }
    return next_ms;
}
