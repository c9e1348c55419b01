/* settings.h: what people set while the aggregator runs: accounts, silences, drains, pins, saved rules.
 * Each is a text under a kind and a key, with the time of its last change. A removal is kept as a change,
 * so that of two copies the newer can win. */
#pragma once

#include "kbn/base/error.h"
#include "kbn/base/table.h"

/* The kinds of the settings that the engine itself puts into effect. */
#define KBN_RULE_SETTING "rule"
#define KBN_OVERRIDE_SETTING "override"
#define KBN_ACKNOWLEDGEMENT_SETTING "acknowledgement"
/* Peers tell each other under this kind what they have told a webhook. */
#define KBN_CALL_SETTING "call"
/* Each aggregator writes its own first token to its own disk, so this one is never shared. */
#define KBN_FIRST_TOKEN "admin"
/* The audit log names this actor when another aggregator passes on a change. */
#define KBN_PEER_NAME "a peer"

enum { KBN_MAX_SETTINGS = 50000, KBN_MAX_SETTING_BYTES = 128 << 10 };

typedef struct {
    char *kind, *key;
    char *value;             /* This is JSON by convention, and NULL once the setting is removed. */
    int64_t changed_wall_ms; /* This is later than the change before, whatever the clock says. */
    uint64_t revision;       /* The settings had this revision after the change. It is not stored. */
} kbn_setting;

/* A zeroed value has no settings. */
typedef struct {
    kbn_table all; /* This holds each kbn_setting, including the removed ones. */
    /* This rises with each change, and when a session or a router's record changes, so that caches can be
     * rebuilt. */
    uint64_t revision;
    uint64_t shared_revision; /* This is the revision of the last change that peers should get. */
} kbn_settings;

/* Returns the value, which is valid until the setting next changes, or NULL. */
const char *kbn_settings_get(const kbn_settings *settings, const char *kind, const char *key);
