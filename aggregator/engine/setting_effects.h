/* setting_effects.h: changes a setting, and rebuilds what the engine derives from it.
 * kbn_engine_set() is here too. */
#pragma once

#include <jansson.h>

#include "kbn/aggregator/engine.h"

/* Puts the settings of one kind into effect, after some were stored with kbn_settings_store(). */
void kbn_engine_apply_settings(kbn_engine *engine, const char *kind, kbn_instant now);
/* Rebuilds the active overrides and the steering from the settings. It runs no rule. */
void kbn_engine_reload_overrides(kbn_engine *engine, kbn_instant now);
/* Is like kbn_engine_set(), and takes over `value`. A NULL value means that Jansson refused some text. */
bool kbn_engine_set_json(kbn_engine *engine, const char *kind, const char *key, json_t *value,
                         kbn_instant now, kbn_error *err);
/* Removes a setting as of its last change, so that a later change at a peer still wins. */
void kbn_engine_expire_setting(kbn_engine *engine, const char *kind, const char *key, kbn_instant now);
