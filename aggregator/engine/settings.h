/* settings.h: stores settings and numbers their changes. Nothing here puts a setting into effect: for that,
 * the caller uses setting_effects.h. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Peers exchange the settings of these kinds. */
typedef struct {
    const char *name;
    bool audited; /* A peer's change is written to the audit log as "added", "changed" or "removed". */
} kbn_shared_kind;
enum { KBN_SHARED_KIND_COUNT = 8 };
extern const kbn_shared_kind kbn_shared_kinds[KBN_SHARED_KIND_COUNT];

/* Returns the index in kbn_shared_kinds, or KBN_SHARED_KIND_COUNT. */
size_t kbn_shared_kind_find(const char *kind);
bool kbn_setting_is_shared(const kbn_setting *setting);

/* Copies and journals the setting, with the time of change that it has. */
bool kbn_settings_store(kbn_engine *engine, const kbn_setting *given, kbn_error *err);
/* Takes back a stored setting. */
void kbn_settings_restore(kbn_settings *settings, const kbn_setting *stored);
