#include "engine/local_state.h"

#include <string.h>

#include "engine/setting_table.h"

/* These names are stored. */
static const char *const kind_names[KBN_LOCAL_KIND_COUNT] = {
    [KBN_LOCAL_SESSIONS] = "sessions",      [KBN_LOCAL_ROUTER] = "router",
    [KBN_LOCAL_NOTIFY_CURSOR] = "notified", [KBN_LOCAL_STREAM_CURSOR] = "jetstream",
    [KBN_LOCAL_FULL_LINK] = "full",
};

const char *kbn_local_state_get(const kbn_engine *engine, kbn_local_kind kind, const char *key) {
    const kbn_setting *entry = kbn_setting_table_find(&engine->local_state, kind_names[kind], key);
    return entry ? entry->value : NULL;
}

bool kbn_local_state_set(kbn_engine *engine, kbn_local_kind kind, const char *key, const char *value,
                         kbn_instant now, kbn_error *err) {
    kbn_setting change = {.kind = (char *)kind_names[kind],
                          .key = (char *)key,
                          .value = (char *)value,
                          .changed_wall_ms = now.wall_ms};
    if (!kbn_setting_table_stamp(&engine->local_state, &change))
        return true;
    if (!kbn_setting_table_store(engine, &engine->local_state, &change, err))
        return false;
    /* The portal watches this revision to end revoked sessions and to refresh its pages. The stream's cursor
     * moves with every batch and matters to neither. */
    if (kind != KBN_LOCAL_STREAM_CURSOR)
        engine->settings.revision++;
    return true;
}

bool kbn_local_state_restore(kbn_engine *engine, const kbn_setting *stored) {
    for (kbn_local_kind kind = 0; kind < KBN_LOCAL_KIND_COUNT; kind++) {
        if (strcmp(stored->kind, kind_names[kind]) == 0) {
            kbn_setting_table_put(&engine->local_state, stored);
            engine->settings.revision++;
            return true;
        }
    }
    return false;
}
