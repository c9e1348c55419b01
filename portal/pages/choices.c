/* What panels let their reader choose from, and how they read the choice. */
#include <string.h>

#include "kbn/base/text.h"
#include "pages.h"

enum { MAX_BROKER_CHOICES = 400 };

static const kbn_quantity derived[] = {
    {"cost", "Cost", "ms"},
    {"baseline_rtt_ms", "Usual", "ms"},
    {"forecast_rtt_ms", "Forecast", "ms"},
};

void kbn_add_broker_choices(const kbn_panel *panel) {
    xmlNode *choices = kbn_element_add(panel->view, "choices");
    size_t count = 0;
    KBN_EACH (broker, panel->engine->network.brokers)
        if (kbn_sees_broker(panel->grant, (*broker)->name) && count++ < MAX_BROKER_CHOICES)
            kbn_set_text(kbn_element_add(choices, "choice"), "name", (*broker)->name);
}

bool kbn_find_quantity(const kbn_panel *panel, const char *name, kbn_quantity *quantity, kbn_error *err) {
    kbn_metric metric = kbn_metric_find(name);
    *quantity = (kbn_quantity){kbn_metric_is_custom(name) ? name : NULL, name, ""};
    if (metric < KBN_METRIC_COUNT)
        *quantity = (kbn_quantity){name, kbn_metrics[metric].title, kbn_metrics[metric].unit->symbol};
    for (size_t i = 0; i < KBN_COUNT(derived); i++)
        if (strcmp(derived[i].name, name) == 0)
            *quantity = derived[i];
    return (quantity->name &&
            kbn_sees_attribute(panel->grant, kbn_link_attribute(name), &panel->engine->network)) ||
           kbn_fail_as(err, KBN_FAULT_MISSING, "there is no metric \"%.80s\"", name);
}

const char *kbn_default_quantity(const kbn_grant *grant) {
    return kbn_sees_metric(grant, "rtt_ms") ? "rtt_ms" : grant->metrics.items[0];
}

bool kbn_choose_quantity(kbn_panel *panel, kbn_quantity *quantity, kbn_error *err) {
    const char *name = kbn_fields_get(&panel->options, "metric");
    if (!kbn_find_quantity(panel, name ? name : kbn_default_quantity(panel->grant), quantity, err))
        return false;
    kbn_set_text(panel->view, "metric", quantity->name);
    kbn_set_text(panel->view, "metric_title", quantity->title);
    kbn_set_text(panel->view, "unit", quantity->unit);
    return true;
}

static void add_metric_choice(const kbn_panel *panel, const char *name) {
    kbn_quantity quantity;
    if (!kbn_find_quantity(panel, name, &quantity, NULL))
        return;
    xmlNode *choice = kbn_element_add(panel->view, "metric");
    kbn_set_text(choice, "name", quantity.name);
    kbn_set_text(choice, "title", quantity.title);
    kbn_set_text(choice, "unit", quantity.unit);
}

void kbn_add_metric_choices(const kbn_panel *panel) {
    for (size_t metric = 0; metric < KBN_METRIC_COUNT; metric++)
        add_metric_choice(panel, kbn_metrics[metric].name);
    for (size_t i = 0; i < KBN_COUNT(derived); i++)
        add_metric_choice(panel, derived[i].name);
    enum { MAX_CUSTOM_CHOICES = 64 };
    KBN_AUTO(kbn_strings_free) kbn_strings custom = {0};
    KBN_EACH (broker, panel->engine->network.brokers) {
        if (!kbn_sees_broker(panel->grant, (*broker)->name))
            continue;
        KBN_EACH (link, (*broker)->links)
            for (size_t i = 0; i < (*link)->values.custom_count && custom.count < MAX_CUSTOM_CHOICES; i++)
                if (!kbn_strings_has(&custom, (*link)->values.custom[i].name))
                    kbn_strings_add(&custom, (*link)->values.custom[i].name);
    }
    KBN_EACH (name, custom)
        add_metric_choice(panel, *name);
}

void kbn_panel_set_link(kbn_panel *panel, const kbn_link_key *key) {
    kbn_fields_set(&panel->options, "from", key->from);
    kbn_fields_set(&panel->options, "to", key->to);
    kbn_fields_set(&panel->options, "name", key->name);
}

bool kbn_panel_covers(const kbn_panel *panel, const kbn_link_key *subject) {
    const char *from = kbn_fields_get(&panel->options, "from"), *to = kbn_fields_get(&panel->options, "to");
    const char *name = kbn_fields_get(&panel->options, "name");
    return (!from || kbn_text_equal(from, subject->from)) && (!to || kbn_text_equal(to, subject->to)) &&
           (!name || kbn_text_equal(name, subject->name));
}
