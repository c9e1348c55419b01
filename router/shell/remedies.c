/* What this router does about its site's alerts. An alert names only its rule; the remedy is in the mesh
 * file. */
#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "shell/shell.h"

enum { MOST_ALERTS = 10000 };

void kbn_link_remedies_free(kbn_link_remedies *remedies) {
    kbn_strings_free(&remedies->applied);
    kbn_strings_free(&remedies->standby);
}

static void drop(kbn_strings *ids, const char *id) {
    for (size_t i = ids->count; i--;) {
        if (strcmp(ids->items[i], id) == 0) {
            free(ids->items[i]);
            KBN_REMOVE(*ids, i);
        }
    }
}

static void move_links(kbn_router *router, const json_t *alert) {
    const char *to = kbn_json_text(alert, "to");
    KBN_EACH (link, *kbn_core_links(router->core)) {
        const kbn_mesh_link *spec = (*link)->spec;
        if (spec->urls.count > 1 && (!to || (kbn_text_equal(to, spec->key.to) &&
                                             kbn_text_equal(kbn_json_text(alert, "name"), spec->key.name))))
            kbn_link_next_url(*link, "an alert asks for the next url");
    }
}

/* `before` holds the alerts that were acted on already. */
static void apply(kbn_router *router, kbn_link_remedies *remedies, const json_t *alert,
                  const kbn_strings *before) {
    const kbn_mesh *mesh = router->config->mesh;
    const char *id = kbn_json_text(alert, "id"), *site = kbn_json_text(alert, "from");
    const kbn_rule_spec *rule = kbn_mesh_find_rule(mesh, kbn_json_text(alert, "rule"));
    if (!id || !rule || !kbn_text_equal(kbn_json_text(alert, "state"), "firing") ||
        remedies->applied.count >= MOST_ALERTS ||
        !kbn_text_equal(site ? site : kbn_json_text(alert, "broker"), router->config->broker->name) ||
        kbn_strings_has(&remedies->applied, id))
        return;
    bool fresh = !kbn_strings_has(before, id), watching = mesh->router.watch_only;
    kbn_strings_add(&remedies->applied, id);
    KBN_EACH (remedy, rule->remedies) {
        if (fresh && remedy->kind != KBN_REMEDY_RUN)
            kbn_log_info("%s the remedy %s for %s", watching ? "would apply" : "applying",
                         kbn_remedy_names[remedy->kind], rule->name);
        if (remedy->kind == KBN_REMEDY_STANDBY && !watching)
            kbn_strings_add(&remedies->standby, id);
        if (remedy->kind == KBN_REMEDY_NEXT_URL && fresh && !watching)
            move_links(router, alert);
    }
}

void kbn_link_remedies_take(kbn_router *router, kbn_link_remedies *remedies, const json_t *alert) {
    const char *id = kbn_json_text(alert, "id");
    if (id && kbn_text_equal(kbn_json_text(alert, "state"), "resolved")) {
        drop(&remedies->applied, id);
        drop(&remedies->standby, id);
    }
    apply(router, remedies, alert, &(kbn_strings){0});
    kbn_core_set_standby(router->core, remedies->standby.count);
}

void kbn_link_remedies_take_all(kbn_router *router, kbn_link_remedies *remedies, const json_t *alerts) {
    KBN_AUTO(kbn_link_remedies_free) kbn_link_remedies before = *remedies;
    *remedies = (kbn_link_remedies){0};
    size_t i;
    const json_t *alert;
    json_array_foreach(alerts, i, alert) {
        apply(router, remedies, alert, &before.applied);
    }
    kbn_core_set_standby(router->core, remedies->standby.count);
}
