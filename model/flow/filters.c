/* What all flows together take from one site, and bring to it. */
#include <string.h>

#include "filters.h"
#include "kbn/base/hash.h"
#include "kbn/model/topic.h"
#include "template.h"

bool kbn_flow_keeps_back(const kbn_flow *flow, const kbn_mesh_broker *from, const char *to,
                         const char *filter) {
    KBN_AUTO_BUFFER scratch = {0};
    KBN_EACH (exception, flow->except)
        if (kbn_topic_filter_covers(kbn_template_text(*exception, from->name, to, &scratch), filter))
            return true;
    KBN_EACH (kept, from->private_topics)
        if (kbn_topic_filter_covers(*kept, filter))
            return true;
    return false;
}

void kbn_flows_sent_filters(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_strings *filters) {
    KBN_AUTO_BUFFER scratch = {0};
    KBN_EACH (flow, mesh->flows) {
        if (!kbn_site_set_find(&flow->from, site->name))
            continue;
        KBN_EACH (template, flow->topics) {
            KBN_EACH (to, flow->to.names) {
                const char *filter = kbn_template_text(*template, site->name, *to, &scratch);
                if (strcmp(*to, site->name) == 0 || kbn_topic_is_local(filter) ||
                    kbn_flow_keeps_back(flow, site, *to, filter))
                    continue;
                kbn_topic_filters_add(filters, filter);
                if (filter == *template)
                    break;
            }
        }
    }
}

/* A wildcard must be a whole level, so one that follows a prefix such as "a/b-" takes in the "b-". */
void kbn_flow_add_renamed(const kbn_flow *flow, const char *template, const char *from, const char *to,
                          kbn_strings *filters) {
    const char *rest = template + strlen(flow->strip_prefix);
    KBN_AUTO_BUFFER filter = {0};
    kbn_template_expand(flow->add_prefix, from, to, &filter);
    while ((*rest == '+' || *rest == '#') && filter.size && filter.data[filter.size - 1] != '/')
        kbn_buffer_truncate(&filter, filter.size - 1);
    kbn_template_expand(rest, from, to, &filter);
    if (filter.size && !kbn_topic_is_local(filter.data))
        kbn_topic_filters_add(filters, filter.data);
}

void kbn_flows_delivered_filters(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_strings *filters) {
    KBN_EACH (flow, mesh->flows) {
        if (!kbn_site_set_find(&flow->to, site->name))
            continue;
        KBN_EACH (template, flow->topics) {
            bool names_origin =
                strstr(*template, KBN_TEMPLATE_FROM) || strstr(flow->add_prefix, KBN_TEMPLATE_FROM);
            KBN_EACH (from, flow->from.names) {
                if (strcmp(*from, site->name) == 0)
                    continue;
                kbn_flow_add_renamed(flow, *template, *from, site->name, filters);
                if (!names_origin)
                    break;
            }
        }
    }
}

/* ---- Hashes. They are sums, so that the order of the file does not count. ---- */

static uint64_t hash_texts(uint64_t seed, const kbn_strings *texts) {
    uint64_t sum = 0;
    KBN_EACH (text, *texts)
        sum += kbn_hash_text(seed, *text);
    return sum;
}

uint64_t kbn_flows_hash(const kbn_mesh *mesh, const kbn_mesh_broker *from, const char *to) {
    uint64_t sum = 0, kept = hash_texts(0, &from->private_topics);
    KBN_EACH (flow, mesh->flows) {
        if (!kbn_flow_joins(flow, from->name, to))
            continue;
        uint64_t prefixes = kbn_hash_text(kbn_hash_text(kept, flow->strip_prefix), flow->add_prefix);
        sum += hash_texts(kbn_hash_number(prefixes, hash_texts(0, &flow->except)), &flow->topics);
    }
    return sum;
}

uint64_t kbn_flows_rights_hash(const kbn_mesh *mesh) {
    uint64_t sum = 0, all_sites = 0;
    KBN_EACH (site, mesh->brokers) {
        all_sites += kbn_hash_text(0, site->name);
        sum += hash_texts(kbn_hash_text(0, site->name), &site->private_topics);
    }
    KBN_EACH (flow, mesh->flows) {
        uint64_t from = flow->from.is_all ? all_sites : hash_texts(0, &flow->from.names);
        uint64_t to = flow->to.is_all ? all_sites : hash_texts(0, &flow->to.names);
        uint64_t ends = kbn_hash_number(kbn_hash_number(0, from), to);
        sum += hash_texts(kbn_hash_number(ends, hash_texts(0, &flow->except)), &flow->topics);
    }
    return sum | 1;
}
