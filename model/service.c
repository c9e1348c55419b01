#include "kbn/model/service.h"

#include <stdio.h>
#include <string.h>

const char *const kbn_service_state_names[KBN_SERVICE_STATE_COUNT] = {"unknown", "up", "down"};

const char *const kbn_service_note_names[KBN_SERVICE_NOTE_COUNT] = {
    [KBN_SERVICE_REASON] = "service_reason",
    [KBN_SERVICE_PROBLEM] = "service_problem",
    [KBN_SERVICE_LOST_BRIDGES] = "service_lost_bridges",
};

bool kbn_service_is_empty(const kbn_service *service) {
    for (kbn_service_note note = 0; note < KBN_SERVICE_NOTE_COUNT; note++)
        if (service->notes[note])
            return false;
    return service->state == KBN_SERVICE_UNKNOWN && !service->partial && !service->present &&
           !service->custom_count;
}

static void set_metric(kbn_service *service, kbn_broker_metric metric, kbn_milli value) {
    service->present |= KBN_METRIC_BIT(metric);
    service->of[metric] = KBN_MAX(0, KBN_MIN(value, kbn_broker_metrics[metric].unit->most));
}

void kbn_service_measure(kbn_service *service, kbn_broker_metric metric, double value) {
    set_metric(service, metric, kbn_milli_from_double(value));
}

static size_t custom_position(const kbn_service *service, const char *name) {
    size_t at = 0;
    while (at < service->custom_count && strcmp(service->custom[at].name, name) != 0)
        at++;
    return at;
}

static kbn_custom_value named_value(const char *name, kbn_milli value) {
    kbn_custom_value named = {.value = value};
    snprintf(named.name, sizeof named.name, "%s", name);
    return named;
}

void kbn_service_put(kbn_service *service, const char *name, kbn_milli value) {
    kbn_broker_metric metric = kbn_broker_metric_find(name);
    if (metric < KBN_BROKER_METRIC_COUNT) {
        set_metric(service, metric, value);
        return;
    }
    size_t at = custom_position(service, name);
    if (at == KBN_MAX_CUSTOM_METRICS)
        return;
    service->custom[at] =
        named_value(name, KBN_MAX(1 - KBN_MILLI_LIMIT, KBN_MIN(value, KBN_MILLI_LIMIT - 1)));
    service->custom_count += at == service->custom_count;
}

bool kbn_service_get(const kbn_service *service, const char *name, kbn_milli *value) {
    kbn_broker_metric metric = kbn_broker_metric_find(name);
    if (metric < KBN_BROKER_METRIC_COUNT) {
        *value = service->of[metric];
        return kbn_service_has(service, metric);
    }
    size_t at = custom_position(service, name);
    *value = at < service->custom_count ? service->custom[at].value : 0;
    return at < service->custom_count;
}

size_t kbn_service_list(const kbn_service *service, kbn_custom_value values[KBN_MAX_SERVICE_VALUES]) {
    size_t count = 0;
    for (kbn_broker_metric metric = 0; metric < KBN_BROKER_METRIC_COUNT; metric++)
        if (kbn_service_has(service, metric))
            values[count++] = named_value(kbn_broker_metrics[metric].name, service->of[metric]);
    for (size_t i = 0; i < service->custom_count; i++)
        values[count++] = service->custom[i];
    return count;
}

/* A note stays together with what it explains. */
static void fill_gaps(kbn_service *service, const kbn_service *earlier) {
    if (service->state == KBN_SERVICE_UNKNOWN) {
        service->state = earlier->state;
        service->notes[KBN_SERVICE_REASON] = earlier->notes[KBN_SERVICE_REASON];
    }
    if (!kbn_service_has(service, KBN_BRIDGES_DOWN))
        service->notes[KBN_SERVICE_LOST_BRIDGES] = earlier->notes[KBN_SERVICE_LOST_BRIDGES];
    kbn_custom_value values[KBN_MAX_SERVICE_VALUES];
    for (size_t i = 0, count = kbn_service_list(earlier, values); i < count; i++)
        if (!kbn_service_get(service, values[i].name, &(kbn_milli){0}))
            kbn_service_put(service, values[i].name, values[i].value);
}

kbn_service *kbn_service_copy(const kbn_service *service, const kbn_service *earlier) {
    kbn_custom_value custom[KBN_MAX_CUSTOM_METRICS] = {0};
    kbn_service whole = *service;
    whole.custom = custom;
    for (size_t i = 0; i < service->custom_count; i++)
        custom[i] = service->custom[i];
    if (service->partial && earlier)
        fill_gaps(&whole, earlier);

    size_t custom_size = whole.custom_count * sizeof *custom, size = sizeof whole + custom_size;
    for (kbn_service_note note = 0; note < KBN_SERVICE_NOTE_COUNT; note++)
        size += whole.notes[note] ? strlen(whole.notes[note]) + 1 : 0;
    kbn_service *copy = kbn_alloc(1, size);
    *copy = whole;
    copy->custom = memcpy(copy + 1, custom, custom_size);
    char *text = (char *)(copy + 1) + custom_size;
    for (kbn_service_note note = 0; note < KBN_SERVICE_NOTE_COUNT; note++) {
        if (!whole.notes[note])
            continue;
        size_t note_size = strlen(whole.notes[note]) + 1;
        copy->notes[note] = memcpy(text, whole.notes[note], note_size);
        text += note_size;
    }
    return copy;
}

void kbn_service_encode(const kbn_service *service, kbn_buffer *out) {
    kbn_put_uint(out, service->state);
    kbn_put_uint(out, service->partial);
    kbn_put_uint(out, KBN_SERVICE_NOTE_COUNT);
    for (kbn_service_note note = 0; note < KBN_SERVICE_NOTE_COUNT; note++)
        kbn_put_string(out, service->notes[note]);
    kbn_put_uint(out, service->present);
    for (kbn_metric_set left = service->present; left; left &= left - 1)
        kbn_put_int(out, service->of[__builtin_ctz(left)]);
    kbn_put_uint(out, service->custom_count);
    for (size_t i = 0; i < service->custom_count; i++) {
        kbn_put_string(out, service->custom[i].name);
        kbn_put_int(out, service->custom[i].value);
    }
}

kbn_service *kbn_service_decode(kbn_cursor *in, kbn_arena *arena) {
    kbn_service *service = kbn_arena_alloc(arena, 1, sizeof *service);
    service->state = kbn_get_below(in, KBN_SERVICE_STATE_COUNT);
    service->partial = kbn_get_below(in, 2);
    for (size_t note = 0, notes = kbn_get_below(in, KBN_SERVICE_NOTE_COUNT + 1); note < notes; note++)
        service->notes[note] = kbn_get_string(in);
    service->present = kbn_get_below(in, KBN_METRIC_BIT(KBN_BROKER_METRIC_COUNT));
    for (kbn_metric_set left = service->present; left; left &= left - 1)
        service->of[__builtin_ctz(left)] = kbn_get_int(in);
    service->custom_count = kbn_get_below(in, KBN_MAX_CUSTOM_METRICS + 1);
    service->custom = kbn_arena_alloc(arena, service->custom_count, sizeof *service->custom);
    for (size_t i = 0; i < service->custom_count; i++) {
        const char *name = kbn_get_text(in);
        service->custom[i] = named_value(name, kbn_get_int(in));
    }
    return service;
}
