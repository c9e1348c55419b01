#include "engine/steering.h"

#include "engine/overrides.h"
#include "engine/schedule.h"

static bool is_standby(const kbn_link *link) {
    if (link && link->from->settings)
        KBN_EACH (planned, link->from->settings->links)
            if (planned->standby && kbn_link_key_compare(&planned->key, &link->key) == 0)
                return true;
    return false;
}

/* While the store is recovered, the engine has no mesh file yet. */
bool kbn_steering_lacks_transit(const kbn_engine *engine, const kbn_broker *broker) {
    return engine->mesh && !kbn_mesh_has_transit(engine->mesh, broker->name);
}

static void recompute(kbn_engine *engine, kbn_target target) {
    kbn_link_key key = kbn_target_key(target);
    kbn_steering sum = {.drained = kbn_overrides_draining(&engine->overrides, &key) != NULL,
                        .standby = is_standby(target.link),
                        .lacks_transit = !target.link && kbn_steering_lacks_transit(engine, target.broker)};
    for (const kbn_alert *alert = *kbn_target_alerts(&engine->network, target); alert; alert = alert->next) {
        if (alert->facts.state == KBN_FIRING) {
            sum.strongest = KBN_MAX(sum.strongest, alert->facts.action.kind);
            sum.penalty_ms += alert->facts.action.penalty_ms;
        }
    }
    kbn_steering *steering = target.link ? &target.link->steering : &target.broker->steering;
    if (steering->strongest == sum.strongest && steering->penalty_ms == sum.penalty_ms &&
        steering->drained == sum.drained && steering->standby == sum.standby &&
        steering->lacks_transit == sum.lacks_transit)
        return;
    *steering = sum;
    target.broker->needs_rules = target.broker->cost_jumped = true;
    kbn_schedule_tick(engine->schedule, 0);
    kbn_schedule_snapshot_rules(engine->schedule);
    kbn_schedule_routes(engine->schedule, KBN_ROUTES_URGENT);
}

void kbn_steering_update(kbn_engine *engine, kbn_target target) {
    /* The whole network has no steering. */
    if (target.broker)
        recompute(engine, target);
}

void kbn_steering_update_all(kbn_engine *engine) {
    KBN_EACH (broker, engine->network.brokers) {
        recompute(engine, (kbn_target){.broker = *broker, .link = NULL});
        KBN_EACH (link, (*broker)->links)
            recompute(engine, (kbn_target){.broker = *broker, .link = *link});
    }
}
