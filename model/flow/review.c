/* Finds flows that are valid, but cannot do what their author meant. */
#include <string.h>

#include "filters.h"
#include "kbn/model/topic.h"
#include "template.h"

#define problem_at(problems, setting, ...)                                                                   \
    kbn_problems_add(problems, (setting).file, (setting).line, __VA_ARGS__)

static bool can_have_router(const kbn_mesh_broker *site) {
    return kbn_urls_allow_router(&site->urls);
}

/* ---- Sites ---- */

static void review_selectors(const kbn_mesh *mesh, const kbn_site_set *set, const char *key,
                             kbn_problems *problems) {
    KBN_EACH (selector, set->selectors) {
        if (selector->hint)
            problem_at(problems, set->setting, "%s: %s matches no site; %s", key, selector->text,
                       selector->hint);
        const kbn_mesh_broker *named =
            selector->name ? kbn_mesh_find_broker(mesh, selector->name, NULL) : NULL;
        if (named && !can_have_router(named))
            problem_at(
                problems, set->setting,
                "%s: %s can have no router, because its \"url\" is not mqtt://, mqtts:// or nats://; give it "
                "such a url, or leave it out here",
                key, named->name);
    }
}

/* ---- Topics ---- */

static bool is_ever_forwarded(const kbn_mesh *mesh, const kbn_flow *flow, const char *template,
                              bool *has_pair) {
    KBN_AUTO_BUFFER scratch = {0};
    KBN_EACH (from, flow->from.names) {
        const kbn_mesh_broker *origin = kbn_mesh_find_broker(mesh, *from, NULL);
        KBN_EACH (to, flow->to.names) {
            if (strcmp(*from, *to) == 0)
                continue;
            *has_pair = true;
            if (!kbn_flow_keeps_back(flow, origin, *to, kbn_template_text(template, *from, *to, &scratch)))
                return true;
        }
    }
    return false;
}

static void review_topics(const kbn_mesh *mesh, const kbn_flow *flow, kbn_problems *problems) {
    KBN_EACH (template, flow->topics) {
        if (kbn_topic_is_local(*template)) {
            problem_at(problems, flow->topics_setting,
                       "topics: %.100s can never be forwarded, because topics under kbn/ stay on their "
                       "broker; remove it",
                       *template);
            continue;
        }
        bool has_pair = false;
        if (is_ever_forwarded(mesh, flow, *template, &has_pair))
            continue;
        if (!has_pair) {
            if (flow->from.names.count && flow->to.names.count && !flow->is_of_broker)
                problem_at(problems, flow->topics_setting,
                           "the flow %s leads only from %s to itself, and so carries nothing; name another "
                           "site in \"from\" or \"to\"",
                           flow->name, flow->to.names.items[0]);
            return;
        }
        KBN_AUTO_BUFFER written = {0};
        kbn_template_write(*template, &written);
        problem_at(problems, flow->topics_setting,
                   "topics: %.100s can never be forwarded, because \"except\" or the origins' \"private\" "
                   "covers all of it; remove it, or narrow those",
                   written.data);
    }
}

static bool overlaps_topics(const kbn_flow *flow, const char *exception) {
    KBN_AUTO_BUFFER kept = {0}, filter = {0};
    kbn_template_widen(exception, &kept);
    KBN_EACH (template, flow->topics) {
        kbn_buffer_truncate(&filter, 0);
        kbn_template_widen(*template, &filter);
        if (kbn_topic_filters_overlap(kept.data, filter.data))
            return true;
    }
    return false;
}

/* It was probably written as the topic arrives, or as if it followed `topics`. */
static void review_exceptions(const kbn_flow *flow, kbn_problems *problems) {
    KBN_EACH (template, flow->except) {
        if (overlaps_topics(flow, *template))
            continue;
        KBN_AUTO_BUFFER written = {0};
        kbn_template_write(*template, &written);
        problem_at(problems, flow->except_setting,
                   "except: %.100s keeps nothing back, because \"topics\" has none of it; write the whole "
                   "topic, as it is published at the origin",
                   written.data);
    }
}

/* With site/{from}, the site mill could publish 2/x and have it arrive among the topics of mill2. */
static void review_prefix(const kbn_flow *flow, kbn_problems *problems) {
    size_t length = strlen(flow->add_prefix);
    if (!length || !strchr(KBN_TEMPLATE_NAMES, flow->add_prefix[length - 1]))
        return;
    KBN_EACH (template, flow->topics) {
        char next = (*template)[strlen(flow->strip_prefix)];
        if (next && next != '/') {
            problem_at(problems, flow->add_prefix_setting,
                       "add_prefix: the topic would follow the site's name directly, so that nobody could "
                       "tell where the name ends; add a / to the prefix");
            return;
        }
    }
}

/* ---- Paths ---- */

static bool lacks_path(const void *context, const char *from, const char *to, bool has_path) {
    (void)context, (void)from, (void)to;
    return !has_path;
}

static bool has_any_origin(const kbn_mesh *mesh, const kbn_mesh_broker *site) {
    KBN_EACH (link, site->links)
        if (can_have_router(kbn_mesh_find_broker(mesh, link->key.to, NULL)))
            return true;
    return false;
}

static void review_paths(const kbn_mesh *mesh, kbn_problems *problems) {
    KBN_AUTO_FREE kbn_flow_gaps *by_flow = kbn_flows_find_gaps(mesh, lacks_path, NULL);
    KBN_ARRAY(const kbn_mesh_broker *) isolated = {0};
    KBN_EACH (site, mesh->brokers)
        if (site->needs_router && mesh->brokers.count > 1 && !has_any_origin(mesh, site))
            KBN_APPEND(isolated, site);
    KBN_EACH (flow, mesh->flows) {
        const kbn_flow_gaps *missing = &by_flow[flow - mesh->flows.items];
        KBN_AUTO_BUFFER others = {0};
        if (missing->count > 1)
            kbn_buffer_printf(&others, ", nor for %zu more pair%s of sites", missing->count - 1,
                              missing->count > 2 ? "s" : "");
        if (missing->count) {
            problem_at(problems, flow->topics_setting,
                       "the flow %s has no path from %s to %s%s; add a link with \"peers\", give \"transit\" "
                       "to a site between them, or narrow \"from\" and \"to\"",
                       flow->name, missing->from, missing->to, kbn_buffer_text(&others));
            continue;
        }
        KBN_EACH (each, isolated) {
            const kbn_mesh_broker *site = *each;
            if (kbn_site_set_find(&flow->to, site->name))
                problem_at(
                    problems, flow->topics_setting,
                    "the flow %s has no path to %s, which has no link with an MQTT or NATS broker; add one "
                    "with \"peers\"",
                    flow->name, site->name);
        }
    }
    free(isolated.items);
}

void kbn_flows_review(const kbn_mesh *mesh, kbn_problems *problems) {
    review_selectors(mesh, &mesh->router.transit, "transit", problems);
    KBN_EACH (flow, mesh->flows) {
        review_selectors(mesh, &flow->from, "from", problems);
        review_selectors(mesh, &flow->to, flow->is_of_broker ? "topics" : "to", problems);
        review_topics(mesh, flow, problems);
        review_exceptions(flow, problems);
        review_prefix(flow, problems);
    }
    review_paths(mesh, problems);
}
