/* Tells each subscriber, on kbn/status/OWNER/ID, how its subscription stands. */
#include <inttypes.h>

#include "core/parts.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "kbn/net/mqtt.h"

/* A first status waits so long for every site to apply the subscription, and then names those that do not. */
enum { PATIENCE_MS = 3000, STATUS_GAP_MS = 10 };

static bool tell(const kbn_core *core, const char *name, const char *json) {
    return core->hooks.status(core->hooks.context, name, json);
}

static void add_failure(const char *state, const kbn_error *why, kbn_buffer *json) {
    kbn_error plain = *why;
    kbn_text_make_plain(plain.text);
    kbn_buffer_printf(json, "{\"state\":\"%s\",\"error\":", state);
    kbn_buffer_add_json(json, plain.text);
    kbn_buffer_add_char(json, '}');
}

void kbn_status_refuse(kbn_core *core, const char *name, const kbn_error *why) {
    KBN_AUTO_BUFFER json = {0};
    add_failure("refused", why, &json);
    tell(core, name, json.data);
}

void kbn_status_expire(kbn_core *core, const char *name) {
    tell(core, name, "{\"state\":\"expired\"}");
}

void kbn_status_clear(kbn_core *core, const char *name) {
    tell(core, name, "");
}

/* The sites that do not yet apply one version of the table. */
typedef struct {
    uint64_t version;
    kbn_buffer names; /* the inside of a JSON array */
    size_t count;
    const char *first;
    bool any_reachable;
} laggards;

static bool could_have_a_router(const kbn_site *site) {
    return site->broker && !site->advert.watch_only &&
           (site->advert.site || kbn_mqtt_urls_usable(&site->broker->urls));
}

static void find_laggards(const kbn_core *core, uint64_t version, laggards *found) {
    *found = (laggards){version, .names = found->names};
    kbn_buffer_truncate(&found->names, 0);
    KBN_EACH (site, core->sites) {
        if (!could_have_a_router(*site) || kbn_tables_applied(core, *site) >= version)
            continue;
        kbn_buffer_add_text(&found->names, found->names.size ? "," : "");
        kbn_buffer_add_json(&found->names, (*site)->name);
        found->first = found->count++ ? found->first : (*site)->name;
        found->any_reachable |= kbn_site_is_reachable(core, *site);
    }
}

static void add_narrowing(const kbn_core *core, const char *topic, kbn_buffer *json) {
    KBN_EACH (filter, core->self->subscribable)
        if (kbn_topic_filter_covers(*filter, topic))
            return;
    const char *separator = ",\"narrowed_to\":[";
    KBN_EACH (filter, core->self->subscribable) {
        KBN_AUTO_FREE char *both = kbn_topic_filters_meet(*filter, topic);
        if (!both)
            continue;
        kbn_buffer_add_text(json, separator);
        kbn_buffer_add_json(json, both);
        separator = ",";
    }
    kbn_buffer_add_char(json, ']');
}

static void add_skipped(const kbn_query_standing *query, kbn_buffer *json) {
    if (!query->unreadable && !query->late)
        return;
    kbn_buffer_printf(json,
                      ",\"unreadable\":%" PRId64 ",\"late\":%" PRId64 ",\"problem\":", query->unreadable,
                      query->late);
    kbn_buffer_add_json(json, query->problem.text);
}

static void tell_until_taken(kbn_core *core, kbn_subscriber *subscriber, uint64_t status, const char *json) {
    kbn_subscribers *all = &core->subscribers;
    if (tell(core, subscriber->name, json))
        subscriber->told = status;
    else
        all->patience_ms = KBN_MIN(all->patience_ms, core->now.steady_ms + PATIENCE_MS);
}

static void tell_stopped(kbn_core *core, kbn_subscriber *subscriber) {
    KBN_AUTO_BUFFER json = {0};
    add_failure("stopped", &kbn_query_standing_of(subscriber->query)->problem, &json);
    tell_until_taken(core, subscriber, 1, json.data);
}

static void review(kbn_core *core, kbn_subscriber *subscriber, const laggards *pending) {
    kbn_subscribers *all = &core->subscribers;
    int64_t patience_ms = subscriber->since_ms + PATIENCE_MS;
    if (pending->names.size && !subscriber->active && core->now.steady_ms < patience_ms) {
        all->patience_ms = KBN_MIN(all->patience_ms, patience_ms);
        return;
    }
    bool was_active = subscriber->active;
    subscriber->active |= !pending->any_reachable;
    const char *warning = subscriber->warning ? subscriber->warning : "";
    uint64_t status = kbn_hash_text(2 * (uint64_t)subscriber->skipped + subscriber->active, warning);
    status = kbn_hash_text(status, kbn_buffer_text(&pending->names)) | 1;
    if (status == subscriber->told)
        return;
    all->revision += subscriber->active != was_active || subscriber->pending != pending->count ||
                     subscriber->first_pending != pending->first;
    subscriber->pending = pending->count;
    subscriber->first_pending = pending->first;
    KBN_AUTO_BUFFER json = {0};
    kbn_buffer_printf(&json, "{\"state\":\"%s\",\"pending_sites\":[%s]",
                      subscriber->active ? "active" : "pending", kbn_buffer_text(&pending->names));
    add_narrowing(core, subscriber->request.wish.topic, &json);
    if (*warning) {
        kbn_buffer_add_text(&json, ",\"warning\":");
        kbn_buffer_add_json(&json, warning);
    }
    if (subscriber->query)
        add_skipped(kbn_query_standing_of(subscriber->query), &json);
    kbn_buffer_add_char(&json, '}');
    tell_until_taken(core, subscriber, status, json.data);
}

void kbn_statuses_step(kbn_core *core) {
    kbn_subscribers *all = &core->subscribers;
    all->statuses_due |= kbn_core_due(core, all->patience_ms);
    if (!all->statuses_due || !kbn_core_due(core, all->statuses_ms))
        return;
    all->statuses_due = false;
    all->patience_ms = KBN_NEVER;
    all->statuses_ms = core->now.steady_ms + STATUS_GAP_MS + (int64_t)kbn_table_count(&all->by_name) / 50;
    laggards pending = {0};
    KBN_TABLE_EACH (kbn_subscriber, subscriber, all->by_name) {
        if (subscriber->stopped && !subscriber->told)
            tell_stopped(core, subscriber);
        if (!subscriber->version || (subscriber->query && !kbn_query_standing_of(subscriber->query)->begun))
            continue;
        if (subscriber->version != pending.version)
            find_laggards(core, subscriber->version, &pending);
        review(core, subscriber, &pending);
    }
    kbn_buffer_free(&pending.names);
    kbn_core_wake(core, all->patience_ms);
}
