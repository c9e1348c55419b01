/* work.h: what the engine's parts share, and what the daemon needs to run them in the background. */
#pragma once

#include <jansson.h>

#include "kbn/aggregator/engine.h"
#include "records.h"
#include "rules/program.h"

typedef enum { KBN_ROUTES_CURRENT, KBN_ROUTES_DRIFTED, KBN_ROUTES_URGENT } kbn_route_need;

typedef struct {
    kbn_guard guard;
    kbn_rule *rule;
} kbn_guarded_rule;

/* Rules that bound the same metrics. A link that fails this guard fails all of theirs. */
typedef struct {
    kbn_guard guard;
    KBN_ARRAY(kbn_guarded_rule) rules;
} kbn_rule_family;

typedef struct kbn_chronicle kbn_chronicle;
typedef struct kbn_pattern_run kbn_pattern_run;

struct kbn_engine_work {
    bool keeps_records; /* without a store it does not */
    kbn_buffer records; /* for the store to take */
    kbn_buffer scratch;
    bool wants_checkpoint; /* something has changed that records do not tell */

    int64_t due_ms;   /* no tick has anything to do before then */
    uint64_t changes; /* rises whenever the document may have changed */
    kbn_route_need route_need;
    int64_t way_grace_ms; /* how much later than usual a report may come, for the way that it takes */

    size_t configured_rules; /* the saved ones follow them */
    uint64_t rules_revision;
    KBN_ARRAY(kbn_rule_family) link_rules; /* the native ones */
    kbn_rules broker_rules;
    kbn_rules snapshot_rules;
    KBN_ARRAY(kbn_pattern_run *) patterns;
    kbn_chronicle *chronicle; /* NULL without patterns */
    kbn_alert *network_alerts;
    bool cost_uses_broker_rtt;
    kbn_arena reads_arena;
};

/* engine.c */
KBN_NONNULL kbn_engine *kbn_engine_blank(void); /* With no mesh yet. */
/* kbn_engine_configure(), but for running the rules. */
void kbn_engine_adopt(kbn_engine *engine, kbn_mesh *mesh, kbn_rules rules, kbn_instant now);
void kbn_engine_run_snapshot_rules(kbn_engine *engine, kbn_instant now);
void kbn_engine_due(kbn_engine *engine, int64_t due_ms);
/* After our own absence: no monitor or router is missed before then. */
void kbn_engine_await_senders(kbn_engine *engine, int64_t until_ms);
void kbn_engine_need_routes(kbn_engine *engine, kbn_route_need need);
void kbn_engine_retire_link(kbn_engine *engine, kbn_broker *from, size_t position, kbn_instant now);
void kbn_engine_set_broker_state(kbn_engine *engine, kbn_broker *broker, kbn_broker_state state,
                                 kbn_instant now);
/* Returns the emptied scratch buffer. kbn_engine_keep() makes a record of what it then holds. */
kbn_buffer *kbn_engine_scratch(kbn_engine *engine);
void kbn_engine_keep(kbn_engine *engine, kbn_record_kind kind);

/* ingest.c. Returns false for a repeat. */
bool kbn_engine_apply(kbn_engine *engine, const kbn_report_record *record);
void kbn_engine_note_cost_source(kbn_engine *engine, const kbn_link *link);

/* event_log.c */
void kbn_engine_emit(kbn_engine *engine, kbn_event *event, kbn_instant now);
void kbn_event_log_add(kbn_event_log *log, uint64_t number, kbn_cursor record);
void kbn_event_log_free(kbn_event_log *log);

/* rule_set.c. The rules that they replace are freed. */
void kbn_engine_install_rules(kbn_engine *engine, kbn_rules configured, kbn_instant now);
void kbn_engine_reload_saved_rules(kbn_engine *engine, kbn_instant now);
void kbn_engine_derive_reads(kbn_engine *engine);
void kbn_engine_free_link_rules(kbn_engine_work *work);
void kbn_engine_run_native_rules(kbn_engine *engine, kbn_instant now);

/* saved_rules.c */
#define KBN_RULE_SETTING "rule"
void kbn_saved_rules_compile(const kbn_engine *engine, kbn_rules *rules);

/* overrides.c */
#define KBN_OVERRIDE_SETTING "override"
void kbn_engine_reload_overrides(kbn_engine *engine, kbn_instant now);
void kbn_engine_expire_overrides(kbn_engine *engine, kbn_instant now);
/* Records that a peer changed the setting `before`, which may be NULL, into `after`. */
void kbn_engine_record_shared_override(kbn_engine *engine, const char *before, const char *after,
                                       kbn_instant now);
bool kbn_overrides_drain(const kbn_overrides *overrides, const kbn_link_key *subject);
void kbn_overrides_free(kbn_overrides *overrides);

/* routers.c */
void kbn_routers_compare(kbn_engine *engine, kbn_instant now); /* Runs no rules. */
void kbn_router_tick(kbn_engine *engine, kbn_broker *broker, kbn_instant now);
void kbn_router_forget(kbn_engine *engine, kbn_broker *broker, kbn_instant now);

/* settings.c */
kbn_setting *kbn_settings_find(const kbn_settings *settings, const char *kind, const char *key);
const kbn_setting *kbn_settings_put(kbn_settings *settings, const kbn_setting *setting);
/* Stores it with the time that it has. It takes effect with kbn_engine_follow_settings(). */
bool kbn_engine_put_setting(kbn_engine *engine, const kbn_setting *setting, kbn_error *err);
void kbn_engine_follow_settings(kbn_engine *engine, const char *kind, kbn_instant now);
/* For what changes often and is of no kind that is shared or that anything derives from: the settings'
 * revision stays, so that no cache is rebuilt. */
bool kbn_engine_set_quietly(kbn_engine *engine, const char *kind, const char *key, json_t *value,
                            kbn_instant now, kbn_error *err);
/* Removes it as of its last change, so that a later one at another aggregator still wins. */
void kbn_engine_lapse(kbn_engine *engine, const char *kind, const char *key, kbn_instant now);
/* Takes over `value`, which is NULL if jansson refused some text. */
bool kbn_engine_set_json(kbn_engine *engine, const char *kind, const char *key, json_t *value,
                         kbn_instant now, kbn_error *err);
void kbn_settings_free(kbn_settings *settings);
