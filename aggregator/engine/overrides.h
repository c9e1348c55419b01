/* overrides.h: the stored form of silences, drains and pins, and look-ups among the active ones. */
#pragma once

#include <jansson.h>

#include "kbn/aggregator/overrides.h"
#include "kbn/aggregator/settings.h"

/* Returns the value of the override's setting, which the caller owns. */
json_t *kbn_override_to_json(kbn_override override);
/* Reads such a value, and puts its strings in `arena`. Returns false if it is damaged. */
bool kbn_override_from_json(const char *text, kbn_arena *arena, kbn_override *override);
/* Checks that the override has the fields that its kind needs, and no others. */
bool kbn_override_check_form(kbn_override override, kbn_instant now, kbn_error *err);

/* Replaces the active overrides by those in the settings. */
void kbn_overrides_load(kbn_overrides *overrides, const kbn_settings *settings);
void kbn_overrides_free(kbn_overrides *overrides);
