/* Where one message goes, under which topic, and why not elsewhere. */
#include <string.h>

#include "index.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "template.h"

const char *const kbn_priority_names[KBN_PRIORITY_COUNT] = {
    [KBN_PRIORITY_NORMAL] = "normal", [KBN_PRIORITY_HIGH] = "high", [KBN_PRIORITY_LOW] = "low"};

kbn_flow_service kbn_flow_service_join(kbn_flow_service a, kbn_flow_service b) {
    bool is_b_higher = b.priority == KBN_PRIORITY_HIGH || a.priority == KBN_PRIORITY_LOW;
    return (kbn_flow_service){.max_age_ms = KBN_MAX(a.max_age_ms, b.max_age_ms),
                              .priority = is_b_higher ? b.priority : a.priority,
                              .redundant = a.redundant || b.redundant,
                              .metered = a.metered || b.metered};
}

static const char *first_match(const kbn_strings *templates, const char *from, const char *to,
                               const char *topic, kbn_buffer *scratch) {
    KBN_EACH (template, *templates)
        if (kbn_topic_matches(kbn_template_text(*template, from, to, scratch), topic))
            return *template;
    return NULL;
}

static bool any_matches(const kbn_strings *filters, const char *topic) {
    KBN_EACH (filter, *filters)
        if (kbn_topic_matches(*filter, topic))
            return true;
    return false;
}

bool kbn_mesh_is_private(const kbn_mesh_broker *site, const char *topic) {
    return any_matches(&site->private_topics, topic);
}

static bool is_subscribable_at(const kbn_mesh_broker *site, const char *topic) {
    return site && (!site->narrows_subscribable || any_matches(&site->subscribable, topic));
}

bool kbn_mesh_lets_subscribe(const kbn_mesh *mesh, const kbn_mesh_broker *from, const kbn_mesh_broker *to,
                             const char *topic) {
    return any_matches(&mesh->knowledge.subscribable, topic) && is_subscribable_at(from, topic) &&
           is_subscribable_at(to, topic) && (from == to || !kbn_mesh_is_private(from, topic));
}

bool kbn_flow_joins(const kbn_flow *flow, const char *from, const char *to) {
    return strcmp(from, to) != 0 && kbn_site_set_find(&flow->from, from) && kbn_site_set_find(&flow->to, to);
}

/* ---- Finding ---- */

/* One filter of one flow. */
typedef struct {
    const kbn_flow *flow;
    const char *filter;
    bool has_names, names_destination;
} indexed_filter;

void kbn_flows_build_index(kbn_mesh *mesh) {
    KBN_AUTO_BUFFER widened = {0};
    KBN_EACH (flow, mesh->flows) {
        kbn_table_put_text(&mesh->flows_by_name, flow->name, flow);
        KBN_EACH (filter, flow->topics) {
            indexed_filter *entry = kbn_arena_alloc(&mesh->arena, 1, sizeof *entry);
            *entry = (indexed_filter){.flow = flow,
                                      .filter = *filter,
                                      .has_names = strpbrk(*filter, KBN_TEMPLATE_NAMES),
                                      .names_destination = strstr(*filter, KBN_TEMPLATE_TO)};
            kbn_buffer_truncate(&widened, 0);
            kbn_template_widen(*filter, &widened);
            kbn_topic_index_add(&mesh->flow_index, kbn_buffer_text(&widened), entry);
        }
    }
}

typedef struct {
    const char *from, *to, *topic;
    kbn_flow_matches *matches;
    size_t filters_used;
} search;

/* The filter a/# also matches the topic a, which lacks the prefix a/. */
static bool has_prefix(const kbn_flow *flow, const char *from, const char *to, const char *topic,
                       kbn_buffer *scratch) {
    return !*flow->strip_prefix ||
           kbn_text_starts_with(topic, kbn_template_text(flow->strip_prefix, from, to, scratch));
}

/* `to` is one of the flow's own strings, or NULL. */
static void try_destination(const search *query, const indexed_filter *entry, const char *to) {
    kbn_buffer *scratch = &query->matches->scratch;
    const kbn_flow *flow = entry->flow;
    if (!to || strcmp(to, query->from) == 0)
        return;
    if (entry->has_names &&
        !kbn_topic_matches(kbn_template_text(entry->filter, query->from, to, scratch), query->topic))
        return;
    if (!first_match(&flow->except, query->from, to, query->topic, scratch) &&
        has_prefix(flow, query->from, to, query->topic, scratch))
        KBN_APPEND(*query->matches, (kbn_flow_match){.flow = flow, .to = to});
}

static void try_filter(void *context, const void *value) {
    search *query = context;
    const indexed_filter *entry = value;
    const kbn_site_set *destinations = &entry->flow->to;
    if (!kbn_site_set_find(&entry->flow->from, query->from))
        return;
    size_t before = query->matches->count;
    char name[KBN_MAX_NAME + 1];
    if (query->to) {
        try_destination(query, entry, kbn_site_set_find(destinations, query->to));
    } else if (!entry->names_destination) {
        KBN_EACH (to, destinations->names)
            try_destination(query, entry, *to);
    } else if (kbn_template_find_destination(entry->filter, query->from, query->topic, name)) {
        try_destination(query, entry, kbn_site_set_find(destinations, name));
    }
    query->filters_used += query->matches->count > before;
}

static int by_site_and_flow(const void *left, const void *right) {
    const kbn_flow_match *a = left, *b = right;
    return a->to == b->to ? KBN_ORDER(a->flow, b->flow) : strcmp(a->to, b->to);
}

static void sort_without_repeats(kbn_flow_matches *matches) {
    KBN_SORT(*matches, by_site_and_flow);
    size_t kept = 0;
    KBN_EACH (match, *matches)
        if (!kept || by_site_and_flow(&matches->items[kept - 1], match) != 0)
            matches->items[kept++] = *match;
    matches->count = kept;
}

void kbn_flows_find(const kbn_mesh *mesh, const kbn_mesh_broker *from, const char *to, const char *topic,
                    kbn_flow_matches *matches) {
    matches->count = 0;
    if (!from || kbn_topic_is_local(topic) || kbn_mesh_is_private(from, topic))
        return;
    search query = {.from = from->name, .to = to, .topic = topic, .matches = matches};
    kbn_topic_index_find(&mesh->flow_index, topic, try_filter, &query);
    if (query.filters_used > 1)
        sort_without_repeats(matches);
}

void kbn_flow_matches_free(kbn_flow_matches *matches) {
    free(matches->items);
    kbn_buffer_free(&matches->scratch);
}

/* ---- Renaming ---- */

bool kbn_flow_renames(const kbn_flow *flow) {
    return strcmp(flow->strip_prefix, flow->add_prefix) != 0;
}

bool kbn_flow_rename(kbn_flow_match match, const char *from, const char *topic, kbn_buffer *out,
                     kbn_error *err) {
    size_t start = out->size;
    kbn_template_expand(match.flow->strip_prefix, from, match.to, out);
    size_t stripped = out->size - start;
    kbn_buffer_truncate(out, start);
    kbn_template_expand(match.flow->add_prefix, from, match.to, out);
    kbn_buffer_add_text(out, topic + stripped);
    const char *renamed = kbn_buffer_text(out) + start;
    if (!*renamed)
        return kbn_fail(err, "the flow %s leaves nothing of its topic", match.flow->name);
    if (out->size - start > KBN_MAX_TOPIC)
        return kbn_fail(err, "the flow %s makes its topic longer than %d bytes", match.flow->name,
                        KBN_MAX_TOPIC);
    if (kbn_topic_is_local(renamed))
        return kbn_fail(err, "the flow %s makes its topic %.60s, and none may start with kbn/ or $",
                        match.flow->name, renamed);
    return true;
}

static kbn_flow_arrival arrival_of(kbn_flow_match match, const char *from, const char *topic,
                                   kbn_flow_arrivals *arrivals) {
    kbn_flow_arrival arrival = {.topic = topic, .service = match.flow->service};
    if (!kbn_flow_renames(match.flow))
        return arrival;
    kbn_buffer *renamed = &arrivals->matches.scratch;
    kbn_buffer_truncate(renamed, 0);
    kbn_error err;
    if (!kbn_flow_rename(match, from, topic, renamed, &err))
        arrival.flaw = kbn_arena_strdup(&arrivals->arena, err.text);
    arrival.topic = kbn_arena_strdup(&arrivals->arena, kbn_buffer_text(renamed));
    return arrival;
}

void kbn_flows_find_arrivals(const kbn_mesh *mesh, const kbn_mesh_broker *from, const char *to,
                             const char *topic, kbn_flow_arrivals *arrivals) {
    arrivals->count = 0;
    kbn_arena_free(&arrivals->arena);
    kbn_flows_find(mesh, from, to, topic, &arrivals->matches);
    KBN_EACH (match, arrivals->matches) {
        kbn_flow_arrival arrival = arrival_of(*match, from->name, topic, arrivals);
        size_t same = 0;
        while (same < arrivals->count && strcmp(arrivals->items[same].topic, arrival.topic) != 0)
            same++;
        if (same < arrivals->count)
            arrivals->items[same].service =
                kbn_flow_service_join(arrivals->items[same].service, arrival.service);
        else
            KBN_APPEND(*arrivals, arrival);
    }
}

void kbn_flow_arrivals_free(kbn_flow_arrivals *arrivals) {
    free(arrivals->items);
    kbn_flow_matches_free(&arrivals->matches);
    kbn_arena_free(&arrivals->arena);
}

/* ---- Why not ---- */

static bool explain_flow(const kbn_flow *flow, const char *from, const char *to, const char *topic,
                         kbn_buffer *out) {
    KBN_AUTO_BUFFER scratch = {0};
    /* Another site's `topics` say nothing of this one. */
    bool leads_there = kbn_site_set_find(&flow->to, to);
    if ((flow->is_of_broker && !leads_there) || !first_match(&flow->topics, from, to, topic, &scratch))
        return false;
    const char *exception = first_match(&flow->except, from, to, topic, &scratch);
    kbn_buffer_printf(out, "%sthe flow %s ", out->size ? "; " : "", flow->name);
    if (!kbn_site_set_find(&flow->from, from))
        kbn_buffer_printf(out, "has the topic, but %s is not in its \"from\"", from);
    else if (!leads_there)
        kbn_buffer_printf(out, "has the topic, but %s is not in its \"to\"", to);
    else if (exception)
        kbn_buffer_printf(out, "excepts %s", kbn_template_text(exception, from, to, &scratch));
    else
        kbn_buffer_printf(out, "strips %s, which the topic does not start with",
                          kbn_template_text(flow->strip_prefix, from, to, &scratch));
    return true;
}

void kbn_flows_explain(const kbn_mesh *mesh, const kbn_mesh_broker *from, const char *to, const char *topic,
                       kbn_buffer *out) {
    KBN_AUTO_BUFFER reasons = {0};
    if (strcmp(from->name, to) == 0) {
        kbn_buffer_add_text(out, "no flow leads from a site to itself");
    } else if (kbn_topic_is_local(topic)) {
        kbn_buffer_add_text(out, "topics under kbn/ and $ stay on their broker");
    } else if (kbn_mesh_is_private(from, topic)) {
        kbn_buffer_printf(out, "the topic is private at %s", from->name);
    } else {
        bool has_reason = false;
        KBN_EACH (flow, mesh->flows)
            has_reason |= explain_flow(flow, from->name, to, topic, &reasons);
        if (has_reason)
            kbn_buffer_add_text(out, kbn_buffer_text(&reasons));
        else
            kbn_buffer_printf(out, "no flow has this topic for %s", to);
        if (kbn_mesh_lets_subscribe(mesh, from, kbn_mesh_find_broker(mesh, to, NULL), topic))
            kbn_buffer_add_text(out, "; but it is \"subscribable\", so a subscription there can ask for it");
    }
}
