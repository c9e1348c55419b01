#include "remedies.h"

#include "kbn/base/log.h"
#include "kbn/base/text.h"

enum { MAX_ALERTS = 10000 };

void kbn_link_remedies_free(kbn_link_remedies *remedies) {
    kbn_strings_free(&remedies->applied);
    kbn_strings_free(&remedies->standby);
}

/* An alert on a link moves that link, and one on the broker moves all of the site's links. */
static void move_to_next_url(const kbn_mesh_broker *site, kbn_core *core, const json_t *alert) {
    const char *to = kbn_json_text(alert, "to"), *name = kbn_json_text(alert, "name");
    KBN_EACH (link, site->links) {
        bool is_meant = !to || (kbn_text_equal(to, link->key.to) && kbn_text_equal(name, link->key.name));
        if (is_meant && link->urls.count > 1)
            kbn_core_reconnect_link(core, &link->key, "an alert asks for the next url");
    }
}

static bool fires_at(const json_t *alert, const kbn_mesh_broker *site) {
    const char *from = kbn_json_text(alert, "from");
    return kbn_text_equal(kbn_json_text(alert, "state"), "firing") &&
           kbn_text_equal(from ? from : kbn_json_text(alert, "broker"), site->name);
}

/* `before` has the alerts that were acted on before the list of all came. */
static void apply(kbn_link_remedies *remedies, const kbn_router_config *config, kbn_core *core,
                  const json_t *alert, const kbn_strings *before) {
    const char *id = kbn_json_text(alert, "id");
    const kbn_rule_spec *rule = kbn_mesh_find_rule(config->mesh, kbn_json_text(alert, "rule"));
    if (!id || !rule || !fires_at(alert, config->broker) || remedies->applied.count >= MAX_ALERTS ||
        kbn_strings_has(&remedies->applied, id))
        return;
    bool is_new = !kbn_strings_has(before, id), watching = config->mesh->router.watch_only;
    kbn_strings_add(&remedies->applied, id);
    KBN_EACH (remedy, rule->remedies) {
        if (is_new && remedy->kind != KBN_REMEDY_RUN)
            kbn_log_info("%s the remedy %s for %s", watching ? "would apply" : "applying",
                         kbn_remedy_names[remedy->kind], rule->name);
        if (remedy->kind == KBN_REMEDY_STANDBY && !watching)
            kbn_strings_add(&remedies->standby, id);
        if (remedy->kind == KBN_REMEDY_NEXT_URL && is_new && !watching)
            move_to_next_url(config->broker, core, alert);
    }
}

void kbn_link_remedies_take(kbn_link_remedies *remedies, const kbn_router_config *config, kbn_core *core,
                            const json_t *alert) {
    const char *id = kbn_json_text(alert, "id");
    if (id && kbn_text_equal(kbn_json_text(alert, "state"), "resolved")) {
        kbn_strings_remove(&remedies->applied, id);
        kbn_strings_remove(&remedies->standby, id);
    }
    apply(remedies, config, core, alert, &(kbn_strings){0});
    kbn_core_request_standby(core, remedies->standby.count > 0);
}

void kbn_link_remedies_take_all(kbn_link_remedies *remedies, const kbn_router_config *config, kbn_core *core,
                                const json_t *alerts) {
    KBN_AUTO(kbn_link_remedies_free) kbn_link_remedies before = *remedies;
    *remedies = (kbn_link_remedies){0};
    size_t i;
    const json_t *alert;
    json_array_foreach(alerts, i, alert) {
        apply(remedies, config, core, alert, &before.applied);
    }
    kbn_core_request_standby(core, remedies->standby.count > 0);
}
