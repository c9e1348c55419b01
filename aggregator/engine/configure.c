#include "engine/configure.h"

#include "engine/alerts.h"
#include "engine/inventory.h"
#include "engine/journal_buffer.h"
#include "engine/native_rules.h"
#include "engine/network_edit.h"
#include "engine/routers.h"
#include "engine/rule_set.h"
#include "engine/runs.h"
#include "engine/schedule.h"
#include "engine/steering.h"

static void remove_broker(kbn_engine *engine, kbn_broker *gone, kbn_alert_ending ending, kbn_instant now) {
    gone->inbound_links++; /* This extra reference keeps the broker alive while its links go. */
    while (gone->links.count)
        kbn_inventory_retire_link(engine, gone, gone->links.count - 1, ending, now);
    KBN_EACH (broker, engine->network.brokers)
        for (size_t i = (*broker)->links.count; gone->inbound_links > 1 && i--;)
            if ((*broker)->links.items[i]->to == gone)
                kbn_inventory_retire_link(engine, *broker, i, ending, now);
    kbn_alerts_end_on(engine, (kbn_target){.broker = gone, .link = NULL}, ending, now);
    kbn_router_forget(engine, gone, now);
    kbn_runs_free(gone->runs);
    gone->runs = NULL;
    free(gone->service);
    gone->service = NULL;
    gone->listed = false;
    gone->inbound_links--;
    kbn_network_release_broker(&engine->network, gone);
    kbn_schedule_routes(engine->schedule, KBN_ROUTES_URGENT);
    engine->journal->wants_checkpoint = true;
    kbn_schedule_snapshot_rules(engine->schedule);
}

void kbn_engine_remove_renamed(kbn_engine *engine, kbn_instant now) {
    KBN_EACH (settings, engine->mesh->brokers) {
        kbn_broker *former =
            settings->formerly ? kbn_network_find_broker(&engine->network, settings->formerly) : NULL;
        if (former && former->listed && former->state != KBN_BROKER_UP)
            remove_broker(engine, former, KBN_ENDED_BY_RENAMING, now);
    }
}

/* A planned broker is never overdue. One that is planned no longer has the usual time for its first report.
 */
static void await_first_report(kbn_engine *engine, kbn_broker *broker, kbn_instant now) {
    bool is_awaited = broker->listed && broker->silent_at_ms != KBN_NEVER;
    broker->planned = broker->settings->planned;
    broker->in_service_ms = KBN_NEVER;
    if (is_awaited && !broker->planned)
        return;
    if (!broker->listed || broker->state != KBN_BROKER_UNKNOWN)
        kbn_inventory_set_broker_state(engine, broker, KBN_BROKER_UNKNOWN, now);
    broker->silent_at_ms =
        broker->planned ? KBN_NEVER : now.steady_ms + kbn_mesh_first_report_ms(broker->settings);
    kbn_schedule_tick(engine->schedule, broker->silent_at_ms);
}

static void sync_brokers_with_mesh(kbn_engine *engine, kbn_instant now) {
    KBN_AUTO(kbn_strings_free) kbn_strings gone = {0};
    KBN_EACH (broker, engine->network.brokers)
        if ((*broker)->in_mesh && !kbn_mesh_find_broker(engine->mesh, (*broker)->name, NULL))
            kbn_strings_add(&gone, (*broker)->name);
    KBN_EACH (name, gone)
        remove_broker(engine, kbn_network_find_broker(&engine->network, *name),
                      kbn_alert_ending_of_site(engine->mesh, *name), now);
    KBN_EACH (settings, engine->mesh->brokers) {
        kbn_broker *broker = kbn_network_ensure_broker(&engine->network, settings->name);
        broker->in_mesh = true;
        broker->settings = settings;
        broker->has_budgets = false;
        KBN_EACH (link, settings->links)
            broker->has_budgets |= link->monthly_budget_bytes > 0;
        if (!broker->listed || !broker->reported_wall_ms)
            await_first_report(engine, broker, now);
    }
    kbn_engine_remove_renamed(engine, now);
    kbn_routers_compare(engine, now);
    kbn_steering_update_all(engine);
}

void kbn_engine_swap_config(kbn_engine *engine, kbn_mesh *mesh, kbn_rules rules, kbn_instant now) {
    kbn_mesh *old = engine->mesh;
    engine->mesh = mesh;
    engine->reloads++;
    sync_brokers_with_mesh(engine, now);
    kbn_mesh_free(old);
    kbn_rule_set_install(engine, rules, now);
    kbn_schedule_routes(engine->schedule, KBN_ROUTES_URGENT);
    engine->journal->wants_checkpoint = true;
}

void kbn_engine_configure(kbn_engine *engine, kbn_mesh *mesh, kbn_rules rules, kbn_instant now) {
    kbn_engine_swap_config(engine, mesh, rules, now);
    kbn_native_rules_run_on_all(engine, now);
}

bool kbn_engine_forget(kbn_engine *engine, const char *who, const char *name, kbn_instant now,
                       kbn_error *err) {
    kbn_broker *broker = kbn_network_find_broker(&engine->network, name);
    if (!broker)
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no broker \"%s\"", name);
    if (broker->in_mesh)
        return kbn_fail(err, "\"%s\" is in the mesh file; take it out there, and reload", name);
    KBN_AUTO_FREE char *what = kbn_format("forgot the broker %s", name);
    kbn_engine_audit(engine, &(kbn_operator_action){.who = who, .what = what, .broker = name}, now);
    remove_broker(engine, broker, KBN_ENDED_BY_FORGETTING, now);
    return true;
}
