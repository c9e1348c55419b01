/* setting_table.h: a durable table of kbn_setting, by kind and key.
 * The engine has two: the settings and the local state. They share one kind of record, one table in the
 * store, and the limits KBN_MAX_SETTINGS and KBN_MAX_SETTING_BYTES. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Returns the entry, even if it only marks a removal, or NULL. */
kbn_setting *kbn_setting_table_find(const kbn_table *table, const char *kind, const char *key);
/* Copies `given` into memory only, and returns the entry. An entry keeps its address when it changes. */
KBN_NONNULL kbn_setting *kbn_setting_table_put(kbn_table *table, const kbn_setting *given);
/* Checks the limits, puts `given` into one of the engine's tables and journals it. Returns NULL on failure.
 */
kbn_setting *kbn_setting_table_store(kbn_engine *engine, kbn_table *table, const kbn_setting *given,
                                     kbn_error *err);
/* Moves the time of a change made here past that of the entry's last change, whatever the clock says.
 * Returns false if there is nothing to store, because it removes what is not set. */
bool kbn_setting_table_stamp(const kbn_table *table, kbn_setting *change);
void kbn_setting_table_free(kbn_table *table);
