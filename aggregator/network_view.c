/* Builds the <network> document, or parts of it, with what one reader may see. */
#include "attribute_table.h"

_Static_assert(KBN_LINK_ATTRIBUTE_COUNT <= 64, "a lens has one bit for each");

kbn_lens kbn_lens_make(const kbn_network *network, const kbn_grant *grant) {
    kbn_lens lens = {.network = network, .grant = grant, .visible = 0};
    for (size_t i = 0; i < KBN_LINK_ATTRIBUTE_COUNT; i++)
        lens.visible |= (uint64_t)kbn_sees_attribute(grant, kbn_link_attribute_at(i), network) << i;
    return lens;
}

static void add_attribute(xmlNode *element, kbn_attribute attribute, const kbn_subject *subject) {
    kbn_value value;
    kbn_attribute_read(attribute, subject, &value);
    if (value.type == KBN_NUMBER_VALUE)
        kbn_set_milli(element, attribute.name, value.number);
    else if (value.type == KBN_TEXT_VALUE && value.text == kbn_flag_set)
        kbn_set_flag(element, attribute.name, true);
    else if (value.type == KBN_TEXT_VALUE)
        kbn_set_text(element, attribute.name, value.text);
}

static void add_labels(xmlNode *element, kbn_labels labels) {
    KBN_EACH (label, labels)
        kbn_set_text(element, label->name, label->value);
}

static void add_custom(const kbn_lens *lens, const kbn_custom_value *custom, size_t count, xmlNode *element) {
    for (size_t i = 0; i < count; i++)
        if (kbn_sees_metric(lens->grant, custom[i].name))
            kbn_set_milli(element, custom[i].name, custom[i].value);
}

xmlNode *kbn_view_broker(const kbn_lens *lens, const kbn_broker *broker, xmlNode *parent) {
    xmlNode *element = kbn_element_add(parent, "broker");
    kbn_subject subject = {.network = lens->network, .broker = broker, .link = NULL};
    for (size_t i = 0; i < KBN_BROKER_ATTRIBUTE_COUNT; i++)
        if (kbn_sees_attribute(lens->grant, kbn_broker_attribute_at(i), lens->network))
            add_attribute(element, kbn_broker_attribute_at(i), &subject);
    const kbn_service *service = kbn_broker_service_now(broker);
    if (service)
        add_custom(lens, service->custom, service->custom_count, element);
    add_labels(element, kbn_labels_of(broker, NULL));
    return element;
}

xmlNode *kbn_view_link(const kbn_lens *lens, const kbn_link *link, xmlNode *parent) {
    xmlNode *element = kbn_element_add(parent, "link");
    kbn_subject subject = {.network = lens->network, .broker = link->from, .link = link};
    for (size_t i = 0; i < KBN_LINK_ATTRIBUTE_COUNT; i++)
        if (lens->visible >> i & 1)
            add_attribute(element, kbn_link_attribute_at(i), &subject);
    add_custom(lens, link->values.custom, link->values.custom_count, element);
    add_labels(element, kbn_labels_of(link->from, &link->key));
    return element;
}

static void add_days_left(xmlNode *root, const char *name, int64_t ends_wall_ms, int64_t wall_ms) {
    if (ends_wall_ms)
        kbn_set_integer(root, name, kbn_days_until(ends_wall_ms, wall_ms));
}

xmlNode *kbn_view_root(const kbn_network *network, int64_t wall_ms) {
    xmlNode *root = kbn_document_new("network");
    kbn_set_time(root, "time", wall_ms);
    add_days_left(root, "aggregator_certificate_days", network->certificate_ends_wall_ms, wall_ms);
    add_days_left(root, "authority_days", network->authority_ends_wall_ms, wall_ms);
    kbn_set_text(root, "store", network->store_is_failing ? "failing" : NULL);
    return root;
}

xmlNode *kbn_view_network(const kbn_lens *lens, int64_t wall_ms) {
    xmlNode *root = kbn_view_root(lens->network, wall_ms);
    kbn_element_lists(root, "broker");
    KBN_EACH (broker, lens->network->brokers) {
        if (!(*broker)->listed || !kbn_sees_broker(lens->grant, (*broker)->name))
            continue;
        xmlNode *element = kbn_view_broker(lens, *broker, root);
        kbn_element_lists(element, "link");
        KBN_EACH (link, (*broker)->links)
            kbn_view_link(lens, *link, element);
    }
    return root;
}
