/* settings.h: what people set while the aggregator runs: accounts, silences, drains, pins, saved rules.
 * Each is a text under a kind and a key, with the time of its last change. A removal is kept as a change,
 * so that of two copies the newer can win. */
#pragma once

#include "kbn/base/error.h"
#include "kbn/base/table.h"

enum { KBN_MAX_SETTINGS = 50000, KBN_MAX_SETTING_BYTES = 128 << 10 };

typedef struct {
    char *kind, *key;
    char *value; /* JSON by convention; NULL once removed */
    int64_t changed_wall_ms;
} kbn_setting;

/* Zeroed means empty. */
typedef struct {
    kbn_table all;     /* of kbn_setting, the removed ones too */
    uint64_t revision; /* rises with each change, so that what was derived can be rebuilt */
} kbn_settings;

/* NULL if it is not set. */
const char *kbn_settings_get(const kbn_settings *settings, const char *kind, const char *key);
