#include "engine/routers.h"

#include <jansson.h>

#include "engine/full_links.h"
#include "engine/inventory.h"
#include "engine/journal_buffer.h"
#include "engine/local_state.h"
#include "engine/native_rules.h"
#include "engine/network_edit.h"
#include "engine/router_troubles.h"
#include "engine/schedule.h"
#include "engine/usage.h"
#include "kbn/base/text.h"

enum { GRACE_MS = 2000 };

static kbn_router_record *ensure_record(kbn_broker *broker, kbn_instant now) {
    if (!broker->router) {
        broker->router = kbn_alloc(1, sizeof *broker->router);
        broker->router->has_counts = true;
        broker->router->absent_at_ms = now.steady_ms + kbn_mesh_first_report_ms(broker->settings);
    }
    return broker->router;
}

/* What rules see of a router is stored, so that our own restart resolves no alert. */
static void save(kbn_engine *engine, const kbn_broker *broker, kbn_instant now) {
    const kbn_router_record *router = broker->router;
    json_auto_t *json = json_pack("{s:s, s:s*, s:s*}", "state", kbn_router_state_names[router->state], "mesh",
                                  router->mesh, "ontology", router->ontology);
    kbn_router_troubles_save(router, json);
    KBN_AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);
    if (!kbn_text_equal(text, kbn_local_state_get(engine, KBN_LOCAL_ROUTER, broker->name)))
        kbn_local_state_set(engine, KBN_LOCAL_ROUTER, broker->name, text, now, NULL);
}

static void restore(kbn_router_record *router, const char *text, kbn_instant now) {
    json_auto_t *json = json_loads(text, 0, NULL);
    const char *state = "", *mesh = NULL, *ontology = NULL;
    json_unpack(json, "{s:s, s?s, s?s}", "state", &state, "mesh", &mesh, "ontology", &ontology);
    router->state =
        kbn_word_find(kbn_router_state_names, KBN_ROUTER_STATE_COUNT, state) % KBN_ROUTER_STATE_COUNT;
    kbn_string_set(&router->mesh, mesh);
    kbn_string_set(&router->ontology, ontology);
    kbn_router_troubles_restore(router, json, now.steady_ms);
}

/* Returns whether an attribute that rules can read has changed. */
static bool run_timers(kbn_engine *engine, kbn_router_record *router, kbn_instant now) {
    bool has_lapsed = kbn_router_troubles_lapse(router, now.steady_ms);
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++)
        if (router->troubles[i].cause)
            kbn_schedule_tick(engine->schedule, router->troubles[i].until_ms);
    bool overdue = router->state != KBN_ROUTER_ABSENT && now.steady_ms >= router->absent_at_ms;
    if (overdue)
        router->state = KBN_ROUTER_ABSENT;
    if (router->state != KBN_ROUTER_ABSENT)
        kbn_schedule_tick(engine->schedule, router->absent_at_ms);
    return overdue || has_lapsed;
}

static void apply_change(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    kbn_schedule_snapshot_rules(engine->schedule);
    save(engine, broker, now);
    kbn_native_rules_run(engine, (kbn_target){.broker = broker, .link = NULL}, now);
}

void kbn_router_tick(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    if (!broker->router || !run_timers(engine, broker->router, now))
        return;
    if (broker->router->state == KBN_ROUTER_ABSENT)
        kbn_full_links_take_status(engine, broker, now);
    apply_change(engine, broker, now);
}

static const char *mesh_of(const kbn_router_record *router) {
    return router->mesh;
}

static const char *ontology_of(const kbn_router_record *router) {
    return router->ontology;
}

/* This is Boyer and Moore's majority vote. It finds the digest that more than half have, if there is one. */
static const char *majority_digest(const kbn_network *network,
                                   const char *(*digest_of)(const kbn_router_record *)) {
    const char *leader = NULL;
    size_t lead = 0;
    KBN_EACH (broker, network->brokers) {
        const char *digest = (*broker)->router ? digest_of((*broker)->router) : NULL;
        if (!digest)
            continue;
        if (lead == 0)
            leader = digest;
        lead = kbn_text_equal(digest, leader) ? lead + 1 : lead - 1;
    }
    return leader;
}

static void restore_all(kbn_engine *engine, kbn_instant now) {
    KBN_EACH (broker, engine->network.brokers) {
        const char *saved = kbn_local_state_get(engine, KBN_LOCAL_ROUTER, (*broker)->name);
        if (saved && !(*broker)->router && (*broker)->listed)
            restore(ensure_record(*broker, now), saved, now);
    }
}

/* Once any site has a router, one is expected wherever the mesh file has a flow for it. */
void kbn_routers_compare(kbn_engine *engine, kbn_instant now) {
    restore_all(engine, now);
    kbn_uuid_text own = kbn_mesh_digest(engine->mesh);
    const char *majority = majority_digest(&engine->network, mesh_of);
    const char *ontology = majority_digest(&engine->network, ontology_of);
    const char *agreed = engine->mesh->brokers.count ? own.text : majority;
    KBN_EACH (entry, engine->network.brokers) {
        kbn_broker *broker = *entry;
        if (majority && broker->settings && broker->settings->needs_router)
            ensure_record(broker, now);
        if (broker->router) {
            broker->router->mesh_differs =
                broker->router->mesh && !kbn_text_equal(broker->router->mesh, agreed);
            broker->router->ontology_differs =
                broker->router->ontology && !kbn_text_equal(broker->router->ontology, ontology);
            kbn_schedule_tick(engine->schedule, now.steady_ms);
        }
    }
}

void kbn_router_forget(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    kbn_router_record_free(broker->router);
    broker->router = NULL;
    kbn_local_state_set(engine, KBN_LOCAL_ROUTER, broker->name, NULL, now, NULL);
}

bool kbn_engine_ingest_router_status(kbn_engine *engine, const kbn_grant *grant, const char *body,
                                     size_t size, kbn_instant now, kbn_error *err) {
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = {0};
    if (!kbn_router_status_parse(body, size, &status, err))
        return false;
    if (!kbn_may_report(grant, status.broker))
        return kbn_fail_as(err, KBN_FAULT_DENIED, "this token may not report for \"%s\"", status.broker);
    if (!kbn_network_find_broker(&engine->network, status.broker) &&
        engine->network.brokers.count >= KBN_MAX_BROKERS)
        return kbn_fail(err, "the network would have more than %d brokers; forget old ones", KBN_MAX_BROKERS);
    kbn_broker *broker = kbn_network_ensure_broker(&engine->network, status.broker);
    if (!broker->listed) {
        kbn_inventory_set_broker_state(engine, broker, KBN_BROKER_UNKNOWN, now);
        engine->journal->wants_checkpoint = true;
    }
    kbn_router_record *router = ensure_record(broker, now);
    bool new_files =
        !kbn_text_equal(router->mesh, status.mesh) || !kbn_text_equal(router->ontology, status.ontology);
    if (router->state != KBN_ROUTER_UP || kbn_router_has_restarted(router, &status))
        kbn_flow_rates_clear(&router->flow_rates);
    kbn_flow_rates_take(&router->flow_rates, &status, now.steady_ms);
    kbn_usage_take_status(&engine->network, &status, now.wall_ms);
    kbn_router_troubles_take(router, &status, now.steady_ms);
    router->state = KBN_ROUTER_UP;
    router->reported_wall_ms = now.wall_ms;
    router->absent_at_ms = now.steady_ms + 3 * status.interval_ms + GRACE_MS;
    kbn_string_set(&router->mesh, status.mesh);
    kbn_string_set(&router->ontology, status.ontology);
    kbn_router_status earlier = router->status;
    router->status = status;
    status = earlier;
    run_timers(engine, router, now);
    if (new_files) {
        kbn_routers_compare(engine, now);
        KBN_EACH (other, engine->network.brokers)
            if ((*other)->router)
                kbn_native_rules_run(engine, (kbn_target){.broker = *other, .link = NULL}, now);
    }
    kbn_full_links_take_status(engine, broker, now);
    apply_change(engine, broker, now);
    return true;
}
