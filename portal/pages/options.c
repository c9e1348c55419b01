#include "options.h"

#include <string.h>

#include "kbn/base/text.h"
#include "typed.h"

enum { MAX_BROKER_CHOICES = 400, MAX_CUSTOM_CHOICES = 64 };

static const kbn_quantity derived[] = {
    {.name = "cost", .title = "Cost", .unit = "ms"},
    {.name = "baseline_rtt_ms", .title = "Usual", .unit = "ms"},
    {.name = "forecast_rtt_ms", .title = "Forecast", .unit = "ms"},
};

void kbn_add_broker_choices(const kbn_panel *panel) {
    xmlNode *choices = kbn_element_add(panel->view, "choices");
    size_t count = 0;
    KBN_EACH_BROKER (broker, panel->reader)
        if (count++ < MAX_BROKER_CHOICES)
            kbn_set_text(kbn_element_add(choices, "choice"), "name", kbn_visible_broker_name(broker));
}

bool kbn_find_quantity(const kbn_panel *panel, const char *name, kbn_quantity *quantity, kbn_error *err) {
    kbn_metric metric = kbn_metric_find(name);
    *quantity = (kbn_quantity){.name = kbn_metric_is_custom(name) ? name : NULL, .title = name, .unit = ""};
    if (metric < KBN_METRIC_COUNT)
        *quantity = (kbn_quantity){
            .name = name, .title = kbn_metrics[metric].title, .unit = kbn_metrics[metric].unit->symbol};
    for (size_t i = 0; i < KBN_COUNT(derived); i++)
        if (strcmp(derived[i].name, name) == 0)
            *quantity = derived[i];
    return (quantity->name && kbn_reader_link_attribute(panel->reader, name).visible) ||
           kbn_fail_as(err, KBN_FAULT_MISSING, "there is no metric \"%.80s\"", name);
}

const char *kbn_default_quantity(const kbn_reader *reader) {
    if (!kbn_reader_metric(reader, KBN_RTT).visible) {
        KBN_EACH (name, *kbn_reader_metric_limit(reader))
            if (kbn_broker_metric_find(*name) == KBN_BROKER_METRIC_COUNT)
                return *name;
    }
    return kbn_metrics[KBN_RTT].name;
}

/* An account that sees only brokers' metrics gets the links' states, since its default reads as absent. */
bool kbn_choose_quantity(kbn_panel *panel, kbn_quantity *quantity, kbn_error *err) {
    const char *name = kbn_fields_get(&panel->options, "metric"),
               *usual = kbn_default_quantity(panel->reader);
    if (!kbn_find_quantity(panel, name ? name : usual, quantity, err) && name && strcmp(name, usual) != 0)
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
    KBN_AUTO(kbn_strings_free)
    kbn_strings custom = kbn_reader_custom_metric_names(panel->reader, MAX_CUSTOM_CHOICES);
    KBN_EACH (name, custom)
        add_metric_choice(panel, *name);
}

static void add_attribute(const kbn_panel *panel, const char *owner, const char *name) {
    xmlNode *element = kbn_element_add(panel->view, "attribute");
    kbn_set_text(element, "of", owner);
    kbn_set_text(element, "name", name);
}

void kbn_add_attribute_choices(const kbn_panel *panel) {
    kbn_add_metric_choices(panel);
    for (size_t i = 0; kbn_link_attribute_name(i); i++) {
        const char *name = kbn_link_attribute_name(i);
        kbn_quantity quantity;
        if (kbn_reader_link_attribute(panel->reader, name).visible &&
            !kbn_find_quantity(panel, name, &quantity, NULL))
            add_attribute(panel, "link", name);
    }
    for (size_t i = 0; kbn_broker_attribute_name(i); i++)
        add_attribute(panel, "broker", kbn_broker_attribute_name(i));
    KBN_AUTO(kbn_strings_free) kbn_strings labels = {0};
    KBN_EACH_BROKER (broker, panel->reader) {
        kbn_labels own = kbn_visible_broker_facts(broker).labels;
        KBN_EACH (label, own)
            if (labels.count < MAX_CUSTOM_CHOICES && !kbn_strings_has(&labels, label->name))
                kbn_strings_add(&labels, label->name);
    }
    KBN_EACH (label, labels)
        add_attribute(panel, "broker", *label);
}

bool kbn_choose_broker(kbn_panel *panel, const char **from, kbn_error *err) {
    if (!kbn_take_name(panel->reader, &panel->options, "from", KBN_NAME_OF_BROKER, err))
        return false;
    *from = kbn_fields_get(&panel->options, "from");
    if (*from)
        return true;
    *from = kbn_reader_first_broker_name(panel->reader);
    kbn_fields_set(&panel->options, "from", *from);
    return true;
}

bool kbn_take_subject(kbn_panel *panel, kbn_error *err) {
    /* The subject of a compact panel is that of its page, which may be a link that is gone. */
    return panel->compact ||
           (kbn_take_name(panel->reader, &panel->options, "from", KBN_NAME_OF_BROKER, err) &&
            kbn_take_name(panel->reader, &panel->options, "to", KBN_NAME_OF_FAR_END, err) &&
            kbn_take_name(panel->reader, &panel->options, "broker", KBN_NAME_OF_FAR_END, err));
}

void kbn_panel_set_link(kbn_panel *panel, const kbn_link_key *key) {
    kbn_fields_set(&panel->options, "from", key->from);
    kbn_fields_set(&panel->options, "to", key->to);
    kbn_fields_set(&panel->options, "name", key->name);
}

bool kbn_panel_selects(const kbn_panel *panel, const kbn_link_key *subject) {
    const char *from = kbn_fields_get(&panel->options, "from"), *to = kbn_fields_get(&panel->options, "to");
    const char *name = kbn_fields_get(&panel->options, "name");
    const char *either = kbn_fields_get(&panel->options, "broker");
    if (either && !kbn_text_equal(either, subject->from) && !kbn_text_equal(either, subject->to))
        return false;
    return (!from || kbn_text_equal(from, subject->from)) && (!to || kbn_text_equal(to, subject->to)) &&
           (!name || kbn_text_equal(name, subject->name));
}
