/* service.h: what a monitor knows of the broker beside it, and of their host. Enums are stored by number. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/model/link.h"

typedef enum {
    KBN_SERVICE_UNKNOWN, /* The broker has no url, or the monitor cannot tell. */
    KBN_SERVICE_UP,
    KBN_SERVICE_DOWN,
    KBN_SERVICE_STATE_COUNT
} kbn_service_state;
extern const char *const kbn_service_state_names[KBN_SERVICE_STATE_COUNT];

typedef enum {
    KBN_SERVICE_REASON,       /* This says why the broker counts as down. */
    KBN_SERVICE_PROBLEM,      /* This says why values are absent, and what would bring them. */
    KBN_SERVICE_LOST_BRIDGES, /* This names the bridges that are down. */
    KBN_SERVICE_NOTE_COUNT
} kbn_service_note;
extern const char *const kbn_service_note_names[KBN_SERVICE_NOTE_COUNT];

enum { KBN_MAX_SERVICE_VALUES = KBN_BROKER_METRIC_COUNT + KBN_MAX_CUSTOM_METRICS };

/* It borrows all that it points to. A zeroed struct says nothing. */
typedef struct {
    kbn_service_state state;
    bool partial; /* The monitor has just started, so what is left out stays as it was. */
    const char *notes[KBN_SERVICE_NOTE_COUNT]; /* A note that is absent is NULL. */
    kbn_metric_set present;
    uint32_t custom_count;
    kbn_custom_value *custom; /* Whoever adds custom values gives it room for KBN_MAX_CUSTOM_METRICS. */
    kbn_milli of[KBN_BROKER_METRIC_COUNT];
} kbn_service;

static inline bool kbn_service_has(const kbn_service *service, kbn_broker_metric metric) {
    return service->present & KBN_METRIC_BIT(metric);
}

bool kbn_service_is_empty(const kbn_service *service);
/* Rounds `value`, and keeps it within what a report may carry. */
void kbn_service_measure(kbn_service *service, kbn_broker_metric metric, double value);

/* These three know built-in and custom values alike by name. The first keeps the value within what a report
 * may carry, and leaves out a custom one for which there is no room. The last returns their number. */
void kbn_service_put(kbn_service *service, const char *name, kbn_milli value);
bool kbn_service_get(const kbn_service *service, const char *name, kbn_milli *value);
size_t kbn_service_list(const kbn_service *service, kbn_custom_value values[KBN_MAX_SERVICE_VALUES]);

/* Returns a copy that borrows nothing, and that one free() releases. If `service` is partial, `earlier` fills
 * its gaps. `earlier` may be NULL. */
KBN_NONNULL kbn_service *kbn_service_copy(const kbn_service *service, const kbn_service *earlier);

/* The compact form on disk. A decoded service points into `in` and `arena`. */
void kbn_service_encode(const kbn_service *service, kbn_buffer *out);
KBN_NONNULL kbn_service *kbn_service_decode(kbn_cursor *in, kbn_arena *arena);
