/* settings.h: what people set while the aggregator runs: accounts, silences, drains, pins, saved rules.
 * Each is a text under a kind and a key, with the time of its last change. A removal is kept as a change,
 * so that of two copies the newer can win. */
#pragma once

#include "kbn/base/error.h"
#include "kbn/base/table.h"

/* Each aggregator writes its own first token to its own disk, so this one is never shared. */
#define KBN_FIRST_TOKEN "admin"
/* Who acts, in the audit log, when another aggregator passes on a change. */
#define KBN_PEER_NAME "a peer"

enum { KBN_MAX_SETTINGS = 50000, KBN_MAX_SETTING_BYTES = 128 << 10 };

typedef struct {
    char *kind, *key;
    char *value;             /* JSON by convention; NULL once removed */
    int64_t changed_wall_ms; /* later than the change before, whatever the clock says */
    uint64_t revision;       /* of all settings, after that change; not stored */
} kbn_setting;

/* Zeroed means empty. */
typedef struct {
    kbn_table all;            /* of kbn_setting, the removed ones too */
    uint64_t revision;        /* rises with each change, so that what was derived can be rebuilt */
    uint64_t shared_revision; /* of the last change that other aggregators should get */
} kbn_settings;

/* NULL if it is not set. */
const char *kbn_settings_get(const kbn_settings *settings, const char *kind, const char *key);
