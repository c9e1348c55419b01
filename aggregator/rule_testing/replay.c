#include "rule_testing/replay.h"

#include <string.h>

#include "engine/schedule.h"
#include "engine/snapshot.h"
#include "records.h"

static kbn_labels copy_labels(kbn_labels labels, kbn_arena *arena) {
    kbn_labels copy = {.items = kbn_arena_alloc(arena, labels.count, sizeof(kbn_label))};
    KBN_EACH (label, labels)
        copy.items[copy.count++] = (kbn_label){.name = kbn_arena_strdup(arena, label->name),
                                               .value = kbn_arena_strdup(arena, label->value)};
    return copy;
}

static void copy_labelled_links(const kbn_mesh_broker *broker, kbn_mesh_broker *copy, kbn_arena *arena) {
    size_t count = 0;
    KBN_EACH (link, broker->links)
        count += link->labels.count > 0;
    copy->links.items = kbn_arena_alloc(arena, count, sizeof(kbn_mesh_link));
    KBN_EACH (link, broker->links)
        if (link->labels.count)
            copy->links.items[copy->links.count++] =
                (kbn_mesh_link){.key = {.from = copy->name,
                                        .to = kbn_arena_strdup(arena, link->key.to),
                                        .name = kbn_arena_strdup(arena, link->key.name),
                                        .kind = link->key.kind},
                                .labels = copy_labels(link->labels, arena)};
}

kbn_mesh *kbn_mesh_of_labels(const kbn_mesh_broker *brokers, size_t count) {
    kbn_mesh *mesh = kbn_alloc(1, sizeof *mesh);
    kbn_arena *arena = &mesh->arena;
    for (size_t i = 0; i < count; i++) {
        kbn_mesh_broker copy = {.name = kbn_arena_strdup(arena, brokers[i].name)};
        copy.labels = copy_labels(brokers[i].labels, arena);
        copy_labelled_links(&brokers[i], &copy, arena);
        KBN_APPEND(mesh->brokers, copy);
    }
    return mesh;
}

static kbn_instant instant(int64_t wall_ms) {
    return (kbn_instant){.steady_ms = wall_ms, .wall_ms = wall_ms};
}

static void collect(kbn_replay *replay) {
    kbn_snapshot_run_now(replay->engine, instant(replay->wall_ms));
    for (kbn_event event; kbn_event_log_get(&replay->engine->events, replay->collected + 1, &event);
         replay->collected++) {
        KBN_AUTO_BUFFER record = {0};
        kbn_event_encode(&event, &record);
        kbn_record_append(replay->events, KBN_RECORD_EVENT, &record);
    }
}

static void advance(kbn_replay *replay, int64_t wall_ms) {
    if (!replay->engine) {
        kbn_rules rules = {0};
        KBN_APPEND(rules, replay->rule);
        replay->engine = kbn_engine_new(replay->mesh, rules, instant(wall_ms));
        replay->wall_ms = wall_ms;
    }
    while (replay->wall_ms < wall_ms) {
        collect(replay);
        replay->wall_ms =
            KBN_MAX(replay->wall_ms + 1, KBN_MIN(replay->engine->schedule->next_tick_ms, wall_ms));
        /* What is due just now waits for this moment's reports. */
        if (replay->wall_ms < wall_ms)
            kbn_engine_tick(replay->engine, instant(replay->wall_ms));
    }
}

typedef struct {
    int64_t wall_ms;
    const kbn_link_history *link;
    size_t row;
} sample;

static int by_time(const void *left, const void *right) {
    const sample *a = left, *b = right;
    if (a->wall_ms != b->wall_ms)
        return KBN_ORDER(a->wall_ms, b->wall_ms);
    return a->link != b->link ? kbn_link_key_compare(&a->link->key, &b->link->key)
                              : KBN_ORDER(a->row, b->row);
}

static kbn_link_report report_of(const sample *s, kbn_arena *arena) {
    const kbn_series *series = &s->link->series;
    kbn_link_report link = {.to = s->link->key.to,
                            .name = s->link->key.name,
                            .kind = s->link->key.kind,
                            .state = (kbn_link_state)series->states[s->row]};
    kbn_values *values = &link.values;
    KBN_EACH (column, series->columns) {
        kbn_milli value = column->values[s->row];
        if (value != KBN_NO_VALUE && column->metric < KBN_METRIC_COUNT) {
            kbn_values_set(values, column->metric, value);
        } else if (value != KBN_NO_VALUE && values->custom_count < KBN_MAX_CUSTOM_METRICS) {
            if (!values->custom)
                values->custom = kbn_arena_alloc(arena, KBN_MAX_CUSTOM_METRICS, sizeof *values->custom);
            memcpy(values->custom[values->custom_count].name, column->name, sizeof column->name);
            values->custom[values->custom_count++].value = value;
        }
    }
    return link;
}

static const kbn_service *service_of(const sample *s, kbn_arena *arena) {
    const kbn_series *series = &s->link->series;
    kbn_service *service = kbn_arena_alloc(arena, 1, sizeof *service);
    service->custom = kbn_arena_alloc(arena, KBN_MAX_CUSTOM_METRICS, sizeof *service->custom);
    if (series->states[s->row] != KBN_LINK_UNKNOWN)
        service->state = series->states[s->row] == KBN_LINK_UP ? KBN_SERVICE_UP : KBN_SERVICE_DOWN;
    KBN_EACH (column, series->columns)
        if (column->values[s->row] != KBN_NO_VALUE)
            kbn_service_put(service, column->name, column->values[s->row]);
    return service;
}

/* Reports the samples that came in one report, and returns their number. */
static size_t report(kbn_replay *replay, const sample *samples, size_t most) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    KBN_ARRAY(kbn_link_report) links = {0};
    const char *broker = samples->link->key.from;
    const kbn_service *service = NULL;
    for (const sample *s = samples; s < samples + most && s->wall_ms == samples->wall_ms; s++) {
        if (s > samples && (s->link == s[-1].link || strcmp(s->link->key.from, broker) != 0))
            break;
        if (kbn_is_broker_series(&s->link->key))
            service = service_of(s, &arena);
        else
            KBN_APPEND(links, report_of(s, &arena));
    }
    int64_t interval_ms = KBN_MAX(replay->interval_ms, samples->link->series.summarised &&
                                                               samples->link->series.samples[samples->row] > 1
                                                           ? KBN_SUMMARY_STEP_MS
                                                           : 0);
    kbn_report partial = {.broker = broker,
                          .seq = KBN_NOT_GIVEN,
                          .time_ms = KBN_NOT_GIVEN,
                          .interval_ms = interval_ms,
                          .partial = true,
                          .service = service,
                          .links = links.items,
                          .link_count = links.count};
    advance(replay, samples->wall_ms);
    kbn_engine_ingest(replay->engine, &partial, 1, KBN_NOT_GIVEN, instant(replay->wall_ms), NULL);
    free(links.items);
    return links.count + (service != NULL);
}

void kbn_replay_add(kbn_replay *replay, const kbn_histories *past) {
    KBN_ARRAY(sample) samples = {0};
    KBN_TABLE_EACH (kbn_link_history, link, past->links)
        for (size_t row = 0; row < link->series.rows; row++)
            KBN_APPEND(samples, (sample){.wall_ms = link->series.wall_ms[row], .link = link, .row = row});
    KBN_SORT(samples, by_time);
    for (size_t at = 0; at < samples.count;)
        at += report(replay, samples.items + at, samples.count - at);
    replay->samples += samples.count;
    free(samples.items);
}

void kbn_replay_finish(kbn_replay *replay, int64_t end_wall_ms) {
    advance(replay, end_wall_ms);
    kbn_engine_tick(replay->engine, instant(replay->wall_ms));
    collect(replay);
    kbn_engine_free(replay->engine);
}
