/* The <network> document of a reader, and XPath queries over it. network.h declares these functions. */
#include <string.h>

#include "uncut.h"

/* The most bytes of XPath times elements that run on the event loop. They take a few milliseconds. */
enum { MAX_NATIVE_QUERY_STEPS = 4 << 20 };

static kbn_lens lens_of(const kbn_reader *reader) {
    return kbn_lens_make(network_of(reader), reader->grant);
}

xmlNode *kbn_reader_add_broker(const kbn_reader *reader, const kbn_visible_broker *broker, xmlNode *parent) {
    kbn_lens lens = lens_of(reader);
    return kbn_view_broker(&lens, broker_of(broker), parent);
}

xmlNode *kbn_reader_add_link(const kbn_reader *reader, const kbn_visible_link *link, xmlNode *parent) {
    kbn_lens lens = lens_of(reader);
    return kbn_view_link(&lens, link_of(link), parent);
}

xmlNode *kbn_reader_network_document(const kbn_reader *reader) {
    kbn_lens lens = lens_of(reader);
    return kbn_view_network(&lens, kbn_wall_ms());
}

static bool check_length(const char *xpath, kbn_error *err) {
    return strlen(xpath) <= KBN_MAX_XPATH ||
           kbn_fail(err, "the expression is longer than the limit of %d bytes", KBN_MAX_XPATH);
}

bool kbn_reader_check_query(const kbn_reader *reader, const char *xpath, kbn_error *err) {
    /* The check reads nothing of a mesh but its brokers, which this one borrows. */
    kbn_mesh visible = {0};
    KBN_EACH (broker, engine_of(reader)->mesh->brokers)
        if (kbn_sees_broker(reader->grant, broker->name))
            KBN_APPEND(visible.brokers, *broker);
    bool good = check_length(xpath, err) && kbn_query_check(xpath, &visible, err);
    free(visible.brokers.items);
    return good;
}

xmlNode *kbn_reader_query(const kbn_reader *reader, const char *xpath, kbn_error *err) {
    if (!check_length(xpath, err))
        return NULL;
    kbn_lens lens = lens_of(reader);
    return kbn_view_query(&lens, xpath, kbn_wall_ms(), err);
}

/* Returns how many brokers and links the native rule selects. */
static size_t add_matches(const kbn_reader *reader, const kbn_rule *rule, size_t most, xmlNode *parent) {
    kbn_lens lens = lens_of(reader);
    size_t count = 0;
    KBN_EACH_LISTED_BROKER (visible, reader) {
        const kbn_broker *broker = broker_of(visible);
        if (kbn_rule_selects(rule, lens.network, broker, NULL) && count++ < most)
            kbn_view_broker(&lens, broker, kbn_element_add(parent, "match"));
        KBN_EACH (link, broker->links)
            if (kbn_rule_selects(rule, lens.network, broker, *link) && count++ < most)
                kbn_view_link(&lens, *link, kbn_element_add(parent, "match"));
    }
    return count;
}

bool kbn_reader_query_natively(const kbn_reader *reader, const char *xpath, size_t most, xmlNode *parent,
                               size_t *count) {
    const kbn_network *network = network_of(reader);
    /* A native rule reads every metric, so what it selects would reveal the hidden ones. */
    if (!kbn_sees_all_metrics(reader->grant))
        return false;
    /* The same goes for the attributes that can tell of other brokers. */
    if (!kbn_sees_all_brokers(reader->grant) &&
        (strstr(xpath, "router_cause_") || strstr(xpath, "router_problem")))
        return false;
    if (strlen(xpath) > KBN_MAX_XPATH ||
        strlen(xpath) * (network->link_count + network->brokers.count) > MAX_NATIVE_QUERY_STEPS)
        return false;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_rule_spec spec = {.name = "query", .when = xpath, .file = ""};
    kbn_rule *rule = kbn_rule_compile(&spec, engine_of(reader)->mesh, &problems);
    bool native = rule && rule->native;
    if (native)
        *count = add_matches(reader, rule, most, parent);
    kbn_rule_free(rule);
    return native;
}
