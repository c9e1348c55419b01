/* Both messages are JSON, with "version", "run", "notifies" and "settings". These reach "through" a
 * revision, and "more" says that others follow. A question asks for all "after" a revision "of_run". */
#include "engine/sharing.h"

#include <stdio.h>
#include <string.h>

#include "engine/work.h"
#include "kbn/base/text.h"

enum { SHARING_VERSION = 1, PAGE_BYTES = 512 << 10, BYTES_AROUND_A_SETTING = 64 };
/* The year 9999: a later time could not be outdone. */
#define LATEST_CHANGE_MS INT64_C(253402300799999)

/* Other kinds, such as sessions and how far a receiver has got, are about one aggregator. */
static const struct {
    const char *kind;
    bool audited;
} shared_kinds[] = {
    {KBN_OVERRIDE_SETTING, false},
    {KBN_RULE_SETTING, true},
    {"user", true},
    {"token", true},
    {"portlet", true},
    {"home", false},
};

static size_t find_kind(const char *kind) {
    size_t index = 0;
    while (index < KBN_COUNT(shared_kinds) && strcmp(shared_kinds[index].kind, kind) != 0)
        index++;
    return index;
}

bool kbn_setting_is_shared(const kbn_setting *setting) {
    return find_kind(setting->kind) < KBN_COUNT(shared_kinds) &&
           !(strcmp(setting->kind, "token") == 0 && strcmp(setting->key, KBN_FIRST_TOKEN) == 0);
}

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

static void write_message(const json_t *message, kbn_buffer *out) {
    KBN_AUTO_FREE char *text = json_dumps(message, JSON_COMPACT);
    kbn_buffer_add_text(out, text ? text : "");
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

/* A tie goes by content, so that both sides decide alike. A removal loses it, as it may be an expiry. */
static bool is_newer(const kbn_setting *theirs, const kbn_setting *ours) {
    if (!ours || theirs->changed_wall_ms != ours->changed_wall_ms)
        return !ours || theirs->changed_wall_ms > ours->changed_wall_ms;
    return theirs->value && (!ours->value || strcmp(theirs->value, ours->value) > 0);
}

static void audit(kbn_engine *engine, const kbn_setting *theirs, const char *before, kbn_instant now) {
    if (kbn_text_equal(before, theirs->value))
        return;
    if (strcmp(theirs->kind, KBN_OVERRIDE_SETTING) == 0)
        kbn_engine_record_shared_override(engine, before, theirs->value, now);
    if (!shared_kinds[find_kind(theirs->kind)].audited)
        return;
    KBN_AUTO_FREE char *what = kbn_format("%s the %s %s",
                                          !theirs->value ? "removed"
                                          : before       ? "changed"
                                                         : "added",
                                          theirs->kind, theirs->key);
    kbn_engine_record(engine, &(kbn_operator_action){.who = KBN_PEER_NAME, .what = what}, now);
}

/* Kinds that a newer release shares are passed over. */
static bool merge(kbn_engine *engine, const json_t *page, kbn_instant now, kbn_error *err) {
    bool changed[KBN_COUNT(shared_kinds)] = {0}, good = true;
    for (size_t i = 0; good && i < json_array_size(page); i++) {
        kbn_setting theirs = {0};
        good = read_setting(json_array_get(page, i), &theirs) ||
               kbn_fail(err, "setting %zu of the message cannot be read", i + 1);
        const kbn_setting *ours = good ? kbn_settings_find(&engine->settings, theirs.kind, theirs.key) : NULL;
        if (!good || !kbn_setting_is_shared(&theirs) || !is_newer(&theirs, ours))
            continue;
        KBN_AUTO_FREE char *before = kbn_strdup(ours ? ours->value : NULL);
        if ((good = kbn_engine_put_setting(engine, &theirs, err)))
            audit(engine, &theirs, before, now);
        changed[find_kind(theirs.kind)] = true;
    }
    for (size_t i = 0; i < KBN_COUNT(shared_kinds); i++)
        if (changed[i])
            kbn_engine_follow_settings(engine, shared_kinds[i].kind, now);
    return good;
}

static const char *text_of(const json_t *message, const char *key) {
    return json_string_value(json_object_get(message, key));
}

static uint64_t number_of(const json_t *message, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(message, key));
}

static bool take_message(const kbn_sharer *self, const json_t *message, kbn_instant now, kbn_error *err) {
    const json_t *page = json_object_get(message, "settings");
    uint64_t version = number_of(message, "version");
    if (version > SHARING_VERSION)
        return kbn_fail(err, "the peer shares settings in a newer way; upgrade this aggregator");
    if (!version || !text_of(message, "run") || !json_is_array(page))
        return kbn_fail(err, "this is not an aggregator's exchange of settings");
    return merge(self->engine, page, now, err);
}

void kbn_sharing_ask(const kbn_sharer *self, kbn_peer_progress *peer, kbn_buffer *question) {
    json_auto_t *message = new_message(self, peer->has_ours, &peer->offered);
    json_object_set_new(message, "of_run", json_string(peer->run.text));
    json_object_set_new(message, "after", json_integer((json_int_t)peer->have_theirs));
    write_message(message, question);
}

bool kbn_sharing_answer(const kbn_sharer *self, const kbn_buffer *question, kbn_instant now,
                        kbn_buffer *answer, kbn_error *err) {
    json_auto_t *asked = json_loadb(kbn_buffer_text(question), question->size, 0, NULL);
    if (!take_message(self, asked, now, err))
        return false;
    uint64_t through;
    uint64_t after = kbn_text_equal(text_of(asked, "of_run"), self->run.text) ? number_of(asked, "after") : 0;
    json_auto_t *message = new_message(self, after, &through);
    write_message(message, answer);
    return true;
}

bool kbn_sharing_take_answer(const kbn_sharer *self, kbn_peer_progress *peer, const kbn_buffer *answer,
                             kbn_instant now, kbn_error *err) {
    json_auto_t *message = json_loadb(kbn_buffer_text(answer), answer->size, 0, NULL);
    if (!take_message(self, message, now, err))
        return false;
    kbn_uuid_text run;
    snprintf(run.text, sizeof run.text, "%s", text_of(message, "run"));
    /* After a restart it may have another store, without what we sent before this question. */
    bool restarted = peer->has_ours && strcmp(run.text, peer->run.text) != 0;
    *peer = (kbn_peer_progress){run, .has_ours = restarted ? 0 : peer->offered,
                                .have_theirs = number_of(message, "through"),
                                .has_more = json_is_true(json_object_get(message, "more")),
                                .notifies = json_is_true(json_object_get(message, "notifies"))};
    return true;
}

bool kbn_sharing_has_news(const kbn_sharer *self, const kbn_peer_progress *peer) {
    return peer->has_more || peer->has_ours < self->engine->settings.shared_revision;
}

size_t kbn_sharing_backlog(const kbn_sharer *self, const kbn_peer_progress *peer) {
    setting_list changed = changed_after(&self->engine->settings, peer->has_ours);
    free(changed.items);
    return changed.count;
}
