#include "new_flows.h"

#include <string.h>

#include "kbn/model/flow.h"
#include "kbn/model/topic.h"

enum { MAX_LISTS = 64 };

/* The topics that this site may send to one other. */
typedef struct {
    kbn_buffer present; /* a list as by write_topics() */
    /* Such lists, each as bytes: that of the last agreement, and those that only some sites have had since. A
     * topic is agreed if all of them have it. */
    kbn_buffer agreed;
    bool is_known;    /* The journal or an earlier file has said what is agreed. */
    bool has_changed; /* The present list is not the only one that is agreed. */
    uint64_t agreed_end;
} site_topics;

static site_topics *topics_to(kbn_new_flows *flows, const kbn_site *site) {
    return kbn_per_site_get(&flows->by_site, site, sizeof(site_topics));
}

static void free_topics(void *entry) {
    site_topics *topics = entry;
    kbn_buffer_free(&topics->agreed);
    kbn_buffer_free(&topics->present);
}

void kbn_new_flows_free(kbn_new_flows *flows) {
    kbn_per_site_free(&flows->by_site, free_topics);
}

/* ---- Lists of topics ---- */

static void write_filters(const kbn_strings *templates, const char *from, const char *to, kbn_buffer *out) {
    KBN_AUTO_BUFFER filter = {0};
    KBN_EACH (template, *templates) {
        kbn_buffer_truncate(&filter, 0);
        kbn_template_expand(*template, from, to, &filter);
        kbn_put_string(out, kbn_buffer_text(&filter));
    }
}

/* Each flow has a count and its filters, and a count and the filters that it leaves out. */
static void write_topics(const kbn_mesh *mesh, const kbn_mesh_broker *from, const char *to, kbn_buffer *out) {
    KBN_EACH (flow, mesh->flows) {
        if (!kbn_flow_joins(flow, from->name, to))
            continue;
        kbn_put_uint(out, flow->topics.count);
        write_filters(&flow->topics, from->name, to, out);
        kbn_put_uint(out, flow->except.count + from->private_topics.count);
        write_filters(&flow->except, from->name, to, out);
        KBN_EACH (filter, from->private_topics)
            kbn_put_string(out, *filter);
    }
}

static bool read_and_match(kbn_cursor *in, const char *topic) {
    bool matches = false;
    for (size_t left = kbn_get_count(in); left; left--)
        matches |= kbn_topic_matches(kbn_get_text(in), topic);
    return matches;
}

static bool list_has(kbn_cursor list, const char *topic) {
    while (kbn_cursor_more(&list) && !list.failed) {
        bool is_taken = read_and_match(&list, topic);
        bool is_left_out = read_and_match(&list, topic);
        if (is_taken && !is_left_out)
            return true;
    }
    return false;
}

bool kbn_new_flows_have(kbn_new_flows *flows, const kbn_site *to, const char *topic) {
    if (!flows->has_changes || !topics_to(flows, to)->has_changed)
        return false;
    for (kbn_cursor in = kbn_cursor_of(&topics_to(flows, to)->agreed); kbn_cursor_more(&in) && !in.failed;)
        if (!list_has(kbn_get_bytes(&in), topic))
            return true;
    return false;
}

/* Returns the number of agreed lists, and sets whether the present one is among them. */
static size_t count_lists(const site_topics *topics, bool *has_present) {
    size_t count = 0, size = topics->present.size;
    *has_present = false;
    for (kbn_cursor in = kbn_cursor_of(&topics->agreed); kbn_cursor_more(&in) && !in.failed; count++) {
        kbn_cursor list = kbn_get_bytes(&in);
        *has_present |=
            kbn_cursor_left(list) == size && (!size || memcmp(list.at, topics->present.data, size) == 0);
    }
    return count;
}

/* ---- The journal ---- */

static void save(kbn_new_flows *flows, const kbn_site *site) {
    const site_topics *topics = topics_to(flows, site);
    kbn_buffer *out = kbn_router_journal_begin(flows->journal, KBN_JOURNAL_AGREED_TOPICS);
    kbn_put_string(out, site->name);
    kbn_put_uint(out, topics->agreed_end);
    kbn_put_bytes(out, topics->agreed.data, topics->agreed.size);
    kbn_router_journal_end(flows->journal);
}

void kbn_new_flows_save_all(kbn_new_flows *flows) {
    KBN_EACH (site, flows->sites->all)
        if ((*site)->config)
            save(flows, *site);
}

void kbn_new_flows_load(kbn_new_flows *flows, kbn_cursor in, uint64_t log_end) {
    const kbn_site *site = kbn_sites_add(flows->sites, kbn_get_text(&in));
    uint64_t end = kbn_get_uint(&in);
    kbn_cursor agreed = kbn_get_bytes(&in);
    if (!site || in.failed)
        return;
    site_topics *topics = topics_to(flows, site);
    topics->agreed_end = KBN_MIN(end, log_end);
    kbn_buffer_truncate(&topics->agreed, 0);
    kbn_buffer_add(&topics->agreed, agreed.at, kbn_cursor_left(agreed));
    topics->is_known = true;
}

/* ---- Agreeing ---- */

static void agree(site_topics *topics) {
    kbn_buffer_truncate(&topics->agreed, 0);
    kbn_put_bytes(&topics->agreed, topics->present.data, topics->present.size);
    topics->is_known = true;
    topics->has_changed = false;
}

/* A site that has had the present file drops what that lacks, so such a topic is new if it is put back.
 * Returns whether that is news. */
static bool narrow(site_topics *topics) {
    bool has_present;
    if (count_lists(topics, &has_present) >= MAX_LISTS || has_present)
        return false;
    kbn_put_bytes(&topics->agreed, topics->present.data, topics->present.size);
    return true;
}

void kbn_new_flows_configure(kbn_new_flows *flows) {
    flows->has_changes = false;
    KBN_EACH (site, flows->sites->all) {
        site_topics *topics = topics_to(flows, *site);
        kbn_buffer_truncate(&topics->present, 0);
        write_topics(flows->context->mesh, flows->sites->self->config, (*site)->name, &topics->present);
        bool has_present;
        size_t lists = count_lists(topics, &has_present);
        topics->has_changed = topics->is_known && (lists != 1 || !has_present);
        /* A site that has left the file would never agree. */
        if ((*site)->config ? !topics->is_known : topics->has_changed) {
            agree(topics);
            save(flows, *site);
        }
        flows->has_changes |= topics->has_changed;
    }
}

static bool has_same_flows(const kbn_new_flows *flows, const kbn_site *site) {
    return site == flows->sites->self || site->advert.rights_hash == flows->sites->rights_hash;
}

/* Where every site has transit, only the destination checks. But a site's file may not say so yet. */
static bool may_check_transit(const kbn_new_flows *flows, const kbn_site *site) {
    return site->advert.checks_transit || (site->has_transit && !flows->context->mesh->router.transit.is_all);
}

const kbn_site *kbn_new_flows_find_obstacle(const kbn_new_flows *flows, const kbn_site_route *route) {
    for (size_t i = 0; i < route->edges.count; i++) {
        const kbn_site *site = flows->sites->all.items[route->edges.items[i]->to];
        bool checks = i + 1 == route->edges.count || may_check_transit(flows, site);
        if (checks && !has_same_flows(flows, site))
            return site;
    }
    return NULL;
}

/* A later route may pass through any site with transit, even one that is down now. */
static bool all_in_transit_agree(const kbn_new_flows *flows) {
    KBN_EACH (entry, flows->sites->all) {
        const kbn_site *site = *entry;
        if (may_check_transit(flows, site) && kbn_site_may_have_router(site) &&
            (site->advert.site || !site->config->planned) && !has_same_flows(flows, site))
            return false;
    }
    return true;
}

static bool any_in_transit_agrees(const kbn_new_flows *flows) {
    KBN_EACH (site, flows->sites->all)
        if (*site != flows->sites->self && may_check_transit(flows, *site) && has_same_flows(flows, *site))
            return true;
    return false;
}

void kbn_new_flows_review(kbn_new_flows *flows, uint64_t log_end) {
    if (!flows->has_changes)
        return;
    bool may_agree = all_in_transit_agree(flows), is_in_transit = any_in_transit_agrees(flows);
    flows->has_changes = false;
    KBN_EACH (site, flows->sites->all) {
        site_topics *topics = topics_to(flows, *site);
        if (!topics->has_changed)
            continue;
        bool is_there = has_same_flows(flows, *site), agrees = may_agree && is_there;
        if (agrees) {
            agree(topics);
            topics->agreed_end = log_end;
        }
        if (agrees || ((is_there || is_in_transit) && narrow(topics))) {
            save(flows, *site);
            kbn_router_journal_request_sync(flows->journal);
        }
        flows->has_changes |= topics->has_changed;
    }
}

uint64_t kbn_new_flows_agreed_end(kbn_new_flows *flows, const kbn_site *to) {
    return topics_to(flows, to)->agreed_end;
}
