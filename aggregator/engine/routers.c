#include "kbn/aggregator/routers.h"

#include <string.h>

#include "engine/alerting.h"
#include "engine/network_edit.h"
#include "kbn/base/text.h"

/* What rules see of a router is kept as a setting, so that a restart resolves no alert. */
#define ROUTER_SETTING "router"
enum { FIRST_STATUS_DUE_MS = 90000, GRACE_MS = 2000 };

const char *const kbn_router_state_names[KBN_ROUTER_STATE_COUNT] = {"awaited", "up", "absent"};

static kbn_router *need_router(kbn_broker *broker, kbn_instant now) {
    if (!broker->router) {
        broker->router = kbn_alloc(1, sizeof *broker->router);
        broker->router->absent_at_ms = now.steady_ms + FIRST_STATUS_DUE_MS;
    }
    return broker->router;
}

void kbn_router_free(kbn_router *router) {
    if (!router)
        return;
    kbn_router_status_free(&router->status);
    free(router->mesh);
    free(router->ontology);
    free(router->problem);
    free(router->trouble);
    free(router);
}

static void save(kbn_engine *engine, const kbn_broker *broker, kbn_instant now) {
    const kbn_router *router = broker->router;
    json_auto_t *json =
        json_pack("{s:s, s:s*, s:s*, s:s*, s:s*}", "state", kbn_router_state_names[router->state], "mesh",
                  router->mesh, "ontology", router->ontology, "trouble", router->trouble, "problem",
                  router->trouble ? router->problem : NULL);
    KBN_AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);
    if (!kbn_text_equal(text, kbn_settings_get(&engine->settings, ROUTER_SETTING, broker->name)))
        kbn_engine_set(engine, ROUTER_SETTING, broker->name, text, now, NULL);
}

static void restore(kbn_router *router, const char *text, kbn_instant now) {
    json_auto_t *json = json_loads(text, 0, NULL);
    const char *state = "", *mesh = NULL, *ontology = NULL, *trouble = NULL, *problem = NULL;
    json_unpack(json, "{s:s, s?s, s?s, s?s, s?s}", "state", &state, "mesh", &mesh, "ontology", &ontology,
                "trouble", &trouble, "problem", &problem);
    router->state =
        kbn_word_find(kbn_router_state_names, KBN_ROUTER_STATE_COUNT, state) % KBN_ROUTER_STATE_COUNT;
    kbn_string_set(&router->mesh, mesh);
    kbn_string_set(&router->ontology, ontology);
    kbn_string_set(&router->problem, problem);
    kbn_string_set(&router->trouble, trouble);
    for (size_t i = 0; trouble && i < KBN_ROUTER_COUNTER_COUNT; i++)
        if (strstr(trouble, kbn_router_counters[i].name))
            router->trouble_until_ms[i] = now.steady_ms + KBN_ROUTER_TROUBLE_MS;
}

/* Returns whether rules see something new. */
static bool follow_time(kbn_engine *engine, kbn_router *router, kbn_instant now) {
    KBN_AUTO_BUFFER trouble = {0};
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        if (router->trouble_until_ms[i] > now.steady_ms) {
            kbn_buffer_printf(&trouble, "%s%s", trouble.size ? " " : "", kbn_router_counters[i].name);
            kbn_engine_due(engine, router->trouble_until_ms[i]);
        }
    }
    bool overdue = router->state != KBN_ROUTER_ABSENT && now.steady_ms >= router->absent_at_ms;
    bool changed = overdue || !kbn_text_equal(router->trouble, trouble.data);
    router->state = overdue ? KBN_ROUTER_ABSENT : router->state;
    if (router->state != KBN_ROUTER_ABSENT)
        kbn_engine_due(engine, router->absent_at_ms);
    kbn_string_set(&router->trouble, trouble.data);
    return changed;
}

static void publish(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    engine->work->changes++;
    save(engine, broker, now);
    kbn_alerts_run_on(engine, (kbn_target){broker, NULL}, now);
}

void kbn_router_tick(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    if (broker->router && follow_time(engine, broker->router, now))
        publish(engine, broker, now);
}

static const char *mesh_of(const kbn_router *router) {
    return router->mesh;
}

static const char *ontology_of(const kbn_router *router) {
    return router->ontology;
}

/* By Boyer and Moore's vote, which finds the digest of more than half if there is one. */
static const char *commonest_of(const kbn_network *network, const char *(*digest_of)(const kbn_router *)) {
    const char *leader = NULL;
    size_t lead = 0;
    KBN_EACH (broker, network->brokers) {
        const char *digest = (*broker)->router ? digest_of((*broker)->router) : NULL;
        leader = digest && lead == 0 ? digest : leader;
        if (digest)
            lead = kbn_text_equal(digest, leader) ? lead + 1 : lead - 1;
    }
    return leader;
}

static void restore_all(kbn_engine *engine, kbn_instant now) {
    KBN_EACH (broker, engine->network.brokers) {
        const char *saved = kbn_settings_get(&engine->settings, ROUTER_SETTING, (*broker)->name);
        if (saved && !(*broker)->router && (*broker)->listed)
            restore(need_router(*broker, now), saved, now);
    }
}

/* Once any site has a router, one is expected wherever the mesh file asks for topics. */
void kbn_routers_compare(kbn_engine *engine, kbn_instant now) {
    restore_all(engine, now);
    kbn_uuid_text own = kbn_mesh_digest(engine->mesh);
    const char *commonest = commonest_of(&engine->network, mesh_of);
    const char *ontology = commonest_of(&engine->network, ontology_of);
    const char *agreed = engine->mesh->brokers.count ? own.text : commonest;
    KBN_EACH (entry, engine->network.brokers) {
        kbn_broker *broker = *entry;
        if (commonest && broker->settings && broker->settings->topics.count)
            need_router(broker, now);
        if (broker->router) {
            broker->router->mesh_differs =
                broker->router->mesh && !kbn_text_equal(broker->router->mesh, agreed);
            broker->router->ontology_differs =
                broker->router->ontology && !kbn_text_equal(broker->router->ontology, ontology);
            kbn_engine_due(engine, now.steady_ms);
        }
    }
}

void kbn_router_forget(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    kbn_router_free(broker->router);
    broker->router = NULL;
    kbn_engine_set(engine, ROUTER_SETTING, broker->name, NULL, now, NULL);
}

static void note_trouble(kbn_router *router, const kbn_router_status *status, kbn_instant now) {
    for (size_t i = 0; i < KBN_ROUTER_COUNTER_COUNT; i++) {
        const kbn_counter_info *info = &kbn_router_counters[i];
        /* After our own restart, a count may be old news. */
        bool comparable = router->status.broker || !router->mesh;
        if (info->trouble && info->gauge)
            router->trouble_until_ms[i] = status->counters[i] ? KBN_NEVER : 0;
        else if (info->trouble && comparable && status->counters[i] &&
                 status->counters[i] != router->status.counters[i])
            router->trouble_until_ms[i] = now.steady_ms + KBN_ROUTER_TROUBLE_MS;
    }
}

bool kbn_engine_take_router_status(kbn_engine *engine, const kbn_grant *grant, const char *body, size_t size,
                                   kbn_instant now, kbn_error *err) {
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = {0};
    if (!kbn_router_status_parse(body, size, &status, err))
        return false;
    if (!kbn_may_report(grant, status.broker))
        return kbn_fail_as(err, KBN_FAULT_DENIED, "this token may not report for \"%s\"", status.broker);
    if (!kbn_network_find_broker(&engine->network, status.broker) &&
        engine->network.brokers.count >= KBN_MAX_BROKERS)
        return kbn_fail(err, "the network would have more than %d brokers; forget old ones", KBN_MAX_BROKERS);
    kbn_broker *broker = kbn_network_need_broker(&engine->network, status.broker);
    if (!broker->listed) {
        kbn_engine_set_broker_state(engine, broker, KBN_BROKER_UNKNOWN, now);
        engine->work->wants_checkpoint = true;
    }
    kbn_router *router = need_router(broker, now);
    bool new_files =
        !kbn_text_equal(router->mesh, status.mesh) || !kbn_text_equal(router->ontology, status.ontology);
    note_trouble(router, &status, now);
    router->state = KBN_ROUTER_UP;
    router->reported_wall_ms = now.wall_ms;
    router->absent_at_ms = now.steady_ms + 3 * status.interval_ms + GRACE_MS;
    kbn_string_set(&router->mesh, status.mesh);
    kbn_string_set(&router->ontology, status.ontology);
    kbn_string_set(&router->problem, status.problem);
    kbn_router_status earlier = router->status;
    router->status = status;
    status = earlier;
    follow_time(engine, router, now);
    if (new_files) {
        kbn_routers_compare(engine, now);
        KBN_EACH (other, engine->network.brokers)
            if ((*other)->router)
                kbn_alerts_run_on(engine, (kbn_target){*other, NULL}, now);
    }
    publish(engine, broker, now);
    return true;
}
