#include "engine/inventory.h"

#include "engine/alerts.h"
#include "engine/change_log.h"
#include "engine/full_links.h"
#include "engine/network_edit.h"
#include "engine/schedule.h"

void kbn_inventory_set_broker_state(kbn_engine *engine, kbn_broker *broker, kbn_broker_state state,
                                    kbn_instant now) {
    kbn_change_log_add_broker_state(engine, broker, state, now);
    broker->listed = true;
    broker->state = state;
    broker->since_wall_ms = now.wall_ms;
    KBN_EACH (link, broker->links)
        if ((*link)->reported_state != KBN_LINK_UNKNOWN)
            (*link)->since_wall_ms = now.wall_ms;
    kbn_schedule_snapshot_rules(engine->schedule);
}

void kbn_inventory_retire_link(kbn_engine *engine, kbn_broker *from, size_t position, kbn_alert_ending ending,
                               kbn_instant now) {
    kbn_link *link = from->links.items[position];
    kbn_alerts_end_on(engine, (kbn_target){.broker = from, .link = link}, ending, now);
    if (link->to)
        kbn_schedule_routes(engine->schedule, KBN_ROUTES_URGENT);
    kbn_full_links_forget(engine, link, now);
    kbn_network_remove_link(&engine->network, from, position);
}
