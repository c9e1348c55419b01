/* Serves the flows, with their counts and rates. */
#include "api.h"

static void add_sites(xmlNode *flow, const char *name, const char *all, const kbn_visible_sites *sites) {
    kbn_set_flag(flow, all, sites->is_all);
    KBN_EACH (site, sites->names)
        kbn_set_text(kbn_element_add(flow, name), "site", *site);
}

static void add_filters(xmlNode *flow, const char *name, const kbn_strings *filters) {
    KBN_EACH (filter, *filters)
        kbn_set_text(kbn_element_add(flow, name), "filter", *filter);
}

static void describe_flow(const kbn_visible_flow *flow, xmlNode *element) {
    kbn_set_text(element, "name", flow->name);
    kbn_set_text(element, "state", kbn_health_names[flow->health]);
    kbn_set_text(element, "trouble", flow->trouble);
    kbn_set_text(element, "strip_prefix", flow->strip_prefix);
    kbn_set_text(element, "add_prefix", flow->add_prefix);
    kbn_set_text(element, "priority", kbn_priority_names[flow->service.priority]);
    if (flow->service.max_age_ms != KBN_ANY_AGE)
        kbn_set_integer(element, "max_age_ms", flow->service.max_age_ms);
    kbn_set_flag(element, "redundant", flow->service.redundant);
    kbn_set_flag(element, "metered", flow->service.metered);
    for (size_t i = 0; i < KBN_FLOW_COUNTER_COUNT; i++) {
        KBN_AUTO_FREE char *rate = kbn_format("%s_per_s", kbn_flow_counters[i].name);
        kbn_set_integer(element, kbn_flow_counters[i].name, flow->counts[i]);
        if (flow->has_rate[i])
            kbn_set_milli(element, rate, kbn_milli_from_double(flow->rates[i]));
    }
    kbn_element_lists(element, "origin destination topic exception");
    add_sites(element, "origin", "from_all", &flow->from);
    add_sites(element, "destination", "to_all", &flow->to);
    add_filters(element, "topic", &flow->topics);
    add_filters(element, "exception", &flow->except);
}

static bool write_flows(void *context, kbn_buffer *out, kbn_error *err) {
    const kbn_request *request = context;
    const char *broker = kbn_fields_get(&request->fields, "broker");
    if (broker && !kbn_reader_find_broker(&request->reader, broker, err))
        return false;
    KBN_AUTO(kbn_visible_flows_free) kbn_visible_flows flows = kbn_reader_flows(&request->reader, broker);
    KBN_AUTO_DOCUMENT *root = kbn_document_new("flows");
    kbn_element_lists(root, "flow");
    KBN_EACH (flow, flows)
        describe_flow(flow, kbn_element_add(root, "flow"));
    kbn_media_write(request->media, root, out);
    return true;
}

bool kbn_get_flows(kbn_request *request, kbn_error *err) {
    bool is_quick = kbn_reader_flows_are_quick(&request->reader);
    return kbn_answer_job(request, write_flows, is_quick, KBN_WHOLE_VIEW_LIMIT_MS, err);
}
