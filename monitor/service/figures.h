/* figures.h: turns readings of a broker's gauges and counters into its values. No clock or I/O. */
#pragma once

#include "kbn/model/service.h"

/* The rate of drops covers this long, so that bursts make one alert and no report misses one. */
enum { KBN_DROP_WINDOW_MS = 60000, KBN_MAX_DROP_INTERVALS = 64 };

typedef struct {
    char name[KBN_MAX_CUSTOM_NAME + 1];
    double value;     /* For a rate, this is its counter. */
    bool is_new_base; /* The counter cannot be compared with its last value. */
} kbn_read_value;

/* What a broker has said at one moment. A zeroed reading is empty. */
typedef struct {
    kbn_read_value items[KBN_MAX_SERVICE_VALUES];
    size_t count;
} kbn_reading;

/* Each name may be added once. The result is valid as long as the reading. */
kbn_read_value *kbn_reading_add(kbn_reading *reading, const char *name, double value);

/* A zeroed value knows nothing. */
typedef struct {
    kbn_reading last;
    int64_t last_ms;
    double
        rates[KBN_MAX_SERVICE_VALUES]; /* These belong to the items of `last`, and are negative if unknown. */
    struct {
        int64_t length_ms;
        double count;
    } drops[KBN_MAX_DROP_INTERVALS]; /* The newest interval comes first. */
    bool has_rates;                  /* There have been two readings. */
} kbn_figures;

/* `at_ms` may be on any clock that never goes back. A counter that has gone back has no rate this time. */
void kbn_figures_add(kbn_figures *figures, const kbn_reading *reading, int64_t at_ms);
void kbn_figures_report(const kbn_figures *figures, kbn_service *service);
