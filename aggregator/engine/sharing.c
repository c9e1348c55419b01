/* Both messages are JSON, with "version", "run", "notifies" and "settings". These reach "through" a
 * revision, and "more" says that others follow. A question asks for all "after" a revision "of_run". */
#include "engine/sharing.h"

#include <stdio.h>
#include <string.h>

#include "engine/override_commands.h"
#include "engine/setting_effects.h"
#include "engine/setting_table.h"
#include "engine/settings.h"
#include "kbn/base/text.h"
#include "kbn/model/json.h"

enum { SHARING_VERSION = 1, PAGE_BYTES = 512 << 10, BYTES_AROUND_A_SETTING = 64 };
/* This is the end of the year 9999. No later change could ever replace one with a greater time. */
#define LATEST_CHANGE_MS INT64_C(253402300799999)

typedef KBN_ARRAY(const kbn_setting *) setting_list;

static setting_list changed_after(const kbn_settings *settings, uint64_t revision) {
    setting_list changed = {0};
    if (revision < settings->shared_revision)
        KBN_TABLE_EACH (kbn_setting, setting, settings->all)
            if (setting->revision > revision && kbn_setting_is_shared(setting))
                KBN_APPEND(changed, setting);
    return changed;
}

static int by_revision(const void *a, const void *b) {
    return KBN_ORDER((*(const kbn_setting *const *)a)->revision, (*(const kbn_setting *const *)b)->revision);
}

static json_t *new_message(const kbn_sharer *self, uint64_t after, uint64_t *through) {
    const kbn_settings *settings = &self->engine->settings;
    setting_list changed = changed_after(settings, after);
    KBN_SORT(changed, by_revision);
    json_t *page = json_array();
    size_t count = 0;
    for (size_t bytes = 0; count < changed.count && bytes < PAGE_BYTES; count++) {
        const kbn_setting *each = changed.items[count];
        json_array_append_new(page, json_pack("{ss ss ss? sI}", "kind", each->kind, "key", each->key, "value",
                                              each->value, "changed_ms", (json_int_t)each->changed_wall_ms));
        bytes += BYTES_AROUND_A_SETTING + strlen(each->key) + (each->value ? strlen(each->value) : 0);
    }
    bool more = count < changed.count;
    *through = more ? changed.items[count - 1]->revision : settings->shared_revision;
    free(changed.items);
    return json_pack("{si ss sb sI sb so}", "version", SHARING_VERSION, "run", self->run.text, "notifies",
                     self->notifies, "through", (json_int_t)*through, "more", more, "settings", page);
}

static bool read_setting(json_t *json, kbn_setting *setting) {
    json_t *value;
    json_int_t changed_ms;
    if (json_unpack(json, "{ss ss so sI}", "kind", &setting->kind, "key", &setting->key, "value", &value,
                    "changed_ms", &changed_ms) != 0)
        return false;
    setting->value = (char *)json_string_value(value);
    setting->changed_wall_ms = changed_ms;
    return (setting->value || json_is_null(value)) && changed_ms >= 0 && changed_ms <= LATEST_CHANGE_MS &&
           *setting->key && kbn_text_is_plain(setting->key, strlen(setting->key));
}

/* A tie is decided by content, so that both sides decide alike. A removal loses a tie, as it may be an
 * expiry. */
static bool is_newer(const kbn_setting *theirs, const kbn_setting *ours) {
    if (!ours || theirs->changed_wall_ms != ours->changed_wall_ms)
        return !ours || theirs->changed_wall_ms > ours->changed_wall_ms;
    return theirs->value && (!ours->value || strcmp(theirs->value, ours->value) > 0);
}

static void audit(kbn_engine *engine, const kbn_setting *theirs, const char *before, kbn_instant now) {
    if (kbn_text_equal(before, theirs->value))
        return;
    if (strcmp(theirs->kind, KBN_OVERRIDE_SETTING) == 0)
        kbn_overrides_audit_peer_change(engine, before, theirs->value, now);
    if (!kbn_shared_kinds[kbn_shared_kind_find(theirs->kind)].audited)
        return;
    const char *verb = "removed";
    if (theirs->value)
        verb = before ? "changed" : "added";
    KBN_AUTO_FREE char *what = kbn_format("%s the %s %s", verb, theirs->kind, theirs->key);
    kbn_engine_audit(engine, &(kbn_operator_action){.who = KBN_PEER_NAME, .what = what}, now);
}

/* Kinds that only a newer release shares are skipped. It flags in `changed` the kind that it stores. */
static bool merge_setting(kbn_engine *engine, const kbn_setting *theirs, bool *changed, kbn_instant now,
                          kbn_error *err) {
    const kbn_setting *ours = kbn_setting_table_find(&engine->settings.all, theirs->kind, theirs->key);
    if (!kbn_setting_is_shared(theirs) || !is_newer(theirs, ours))
        return true;
    KBN_AUTO_FREE char *before = kbn_strdup(ours ? ours->value : NULL);
    changed[kbn_shared_kind_find(theirs->kind)] = true;
    if (!kbn_settings_store(engine, theirs, err))
        return false;
    audit(engine, theirs, before, now);
    return true;
}

static bool merge(kbn_engine *engine, const json_t *page, kbn_instant now, kbn_error *err) {
    bool changed[KBN_SHARED_KIND_COUNT] = {0}, good = true;
    for (size_t i = 0; good && i < json_array_size(page); i++) {
        kbn_setting theirs = {0};
        if (read_setting(json_array_get(page, i), &theirs))
            good = merge_setting(engine, &theirs, changed, now, err);
        else
            good = kbn_fail(err, "setting %zu of the message cannot be read", i + 1);
    }
    for (size_t i = 0; i < KBN_SHARED_KIND_COUNT; i++)
        if (changed[i])
            kbn_engine_apply_settings(engine, kbn_shared_kinds[i].name, now);
    return good;
}

static uint64_t number_of(const json_t *message, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(message, key));
}

static bool take_message(const kbn_sharer *self, const json_t *message, kbn_instant now, kbn_error *err) {
    const json_t *page = json_object_get(message, "settings");
    uint64_t version = number_of(message, "version");
    if (version > SHARING_VERSION)
        return kbn_fail(err, "the peer shares settings in a newer way; upgrade this aggregator");
    if (!version || !kbn_json_text(message, "run") || !json_is_array(page))
        return kbn_fail(err, "this is not an aggregator's exchange of settings");
    return merge(self->engine, page, now, err);
}

void kbn_sharing_ask(const kbn_sharer *self, kbn_peer_progress *peer, kbn_buffer *question) {
    json_auto_t *message = new_message(self, peer->has_ours, &peer->offered);
    json_object_set_new(message, "of_run", json_string(peer->run.text));
    json_object_set_new(message, "after", json_integer((json_int_t)peer->have_theirs));
    kbn_json_write(message, question);
}

bool kbn_sharing_answer(const kbn_sharer *self, const kbn_buffer *question, kbn_instant now,
                        kbn_buffer *answer, kbn_error *err) {
    json_auto_t *asked = json_loadb(kbn_buffer_text(question), question->size, 0, NULL);
    if (!take_message(self, asked, now, err))
        return false;
    uint64_t through;
    uint64_t after =
        kbn_text_equal(kbn_json_text(asked, "of_run"), self->run.text) ? number_of(asked, "after") : 0;
    json_auto_t *message = new_message(self, after, &through);
    kbn_json_write(message, answer);
    return true;
}

bool kbn_sharing_merge_answer(const kbn_sharer *self, kbn_peer_progress *peer, const kbn_buffer *answer,
                              kbn_instant now, kbn_error *err) {
    json_auto_t *message = json_loadb(kbn_buffer_text(answer), answer->size, 0, NULL);
    if (!take_message(self, message, now, err))
        return false;
    kbn_uuid_text run;
    snprintf(run.text, sizeof run.text, "%s", kbn_json_text(message, "run"));
    /* After a restart it may have another store, without what we sent before this question. */
    bool restarted = peer->has_ours && strcmp(run.text, peer->run.text) != 0;
    *peer = (kbn_peer_progress){.run = run,
                                .has_ours = restarted ? 0 : peer->offered,
                                .have_theirs = number_of(message, "through"),
                                .has_more = json_is_true(json_object_get(message, "more")),
                                .notifies = json_is_true(json_object_get(message, "notifies"))};
    return true;
}

bool kbn_sharing_has_changes(const kbn_sharer *self, const kbn_peer_progress *peer) {
    return peer->has_more || peer->has_ours < self->engine->settings.shared_revision;
}

size_t kbn_sharing_backlog(const kbn_sharer *self, const kbn_peer_progress *peer) {
    setting_list changed = changed_after(&self->engine->settings, peer->has_ours);
    free(changed.items);
    return changed.count;
}
