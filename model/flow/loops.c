/* Looks for a topic that is both delivered to a site and taken from it.
 *
 * Filters cannot express exceptions, so an overlap of two only gives candidates. Each candidate is a topic in
 * which the wildcards stand for a word that no filter has, and the flows themselves judge it. An exception
 * that matches such a topic has a wildcard there too, and so matches all others of that length. */
#include <string.h>

#include "filters.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "template.h"

#define OTHER_WORD "\xe2\x80\xa6" /* an ellipsis, which reads well in the error */

typedef struct {
    const kbn_mesh *mesh;
    const kbn_mesh_broker *site;
    kbn_strings taken; /* One may cover another, since each has exceptions of its own. */
    size_t max_levels; /* of any exception */
    /* The delivery under trial. */
    const kbn_flow *flow;
    const kbn_mesh_broker *origin;
    kbn_buffer prefix, topic;
} search;

bool kbn_flows_take(const kbn_mesh *mesh, const kbn_mesh_broker *site, const char *topic) {
    KBN_AUTO(kbn_flow_matches_free) kbn_flow_matches matches = {0};
    kbn_flows_find(mesh, site, NULL, topic, &matches);
    return matches.count || (!kbn_topic_is_local(topic) && kbn_mesh_lets_subscribe(mesh, site, site, topic));
}

static size_t count_slashes(const char *text) {
    size_t count = 0;
    for (; (text = strchr(text, '/')); text++)
        count++;
    return count;
}

static void add_taken(search *job, const char *filter) {
    if (filter && !kbn_strings_has(&job->taken, filter))
        kbn_strings_add(&job->taken, filter);
}

static void list_taken(search *job) {
    const kbn_mesh_broker *site = job->site;
    KBN_AUTO_BUFFER scratch = {0};
    KBN_EACH (flow, job->mesh->flows)
        KBN_EACH (to, flow->to.names)
            if (kbn_flow_joins(flow, site->name, *to))
                KBN_EACH (template, flow->topics)
                    add_taken(job, kbn_template_text(*template, site->name, *to, &scratch));
    KBN_EACH (filter, job->mesh->knowledge.subscribable) {
        if (!site->narrows_subscribable)
            add_taken(job, *filter);
        KBN_EACH (own, site->subscribable) {
            KBN_AUTO_FREE char *both = kbn_topic_filters_intersect(*filter, *own);
            add_taken(job, both);
        }
    }
}

static void note_levels(search *job, const kbn_strings *exceptions) {
    KBN_EACH (exception, *exceptions)
        job->max_levels = KBN_MAX(job->max_levels, 1 + count_slashes(*exception));
}

/* A prefix such as "a/b-" runs into the level that follows it. */
static void add_word(search *job) {
    const char *prefix = kbn_buffer_text(&job->prefix);
    if (job->topic.size < job->prefix.size && kbn_text_starts_with(prefix, kbn_buffer_text(&job->topic)) &&
        !strchr(prefix + job->topic.size, '/'))
        kbn_buffer_add_text(&job->topic, prefix + job->topic.size);
    kbn_buffer_add_text(&job->topic, OTHER_WORD);
}

/* Sets the candidate in which a "#" stands for so many levels. */
static void make_candidate(search *job, const char *filter, size_t levels) {
    kbn_buffer_truncate(&job->topic, 0);
    for (const char *at = filter; *at && *at != '#'; at++) {
        if (*at == '+')
            add_word(job);
        else
            kbn_buffer_add_char(&job->topic, *at);
    }
    if (!strchr(filter, '#'))
        return;
    for (size_t level = 0; level < levels; level++) {
        add_word(job);
        kbn_buffer_add_char(&job->topic, '/');
    }
    if (job->topic.size)
        kbn_buffer_truncate(&job->topic, job->topic.size - 1);
}

static bool is_delivered(const search *job, const char *topic) {
    if (!kbn_text_starts_with(topic, job->prefix.size ? job->prefix.data : ""))
        return false;
    KBN_AUTO_BUFFER original = {0};
    kbn_template_expand(job->flow->strip_prefix, job->origin->name, job->site->name, &original);
    kbn_buffer_add_text(&original, topic + job->prefix.size);
    KBN_AUTO(kbn_flow_matches_free) kbn_flow_matches matches = {0};
    kbn_flows_find(job->mesh, job->origin, job->site->name, kbn_buffer_text(&original), &matches);
    KBN_EACH (match, matches)
        if (match->flow == job->flow)
            return true;
    return false;
}

/* Leaves the topic that loops in `job->topic`. */
static bool find_in(search *job, const char *overlap) {
    size_t lengths = strchr(overlap, '#') ? job->max_levels + 2 : 1;
    for (size_t i = 1; i <= lengths; i++) {
        make_candidate(job, overlap, i % lengths);
        const char *topic = kbn_buffer_text(&job->topic);
        if (*topic && is_delivered(job, topic) && kbn_flows_take(job->mesh, job->site, topic))
            return true;
    }
    return false;
}

static bool find_from_origin(search *job) {
    kbn_buffer_truncate(&job->prefix, 0);
    kbn_template_expand(job->flow->add_prefix, job->origin->name, job->site->name, &job->prefix);
    KBN_EACH (template, job->flow->topics) {
        KBN_AUTO(kbn_strings_free) kbn_strings delivered = {0};
        kbn_flow_add_renamed(job->flow, *template, job->origin->name, job->site->name, &delivered);
        for (size_t i = 0; delivered.count && i < job->taken.count; i++) {
            KBN_AUTO_FREE char *overlap =
                kbn_topic_filters_intersect(delivered.items[0], job->taken.items[i]);
            if (overlap && find_in(job, overlap))
                return true;
        }
    }
    return false;
}

static bool find_loop(search *job) {
    KBN_EACH (flow, job->mesh->flows) {
        KBN_EACH (from, flow->from.names) {
            job->flow = flow;
            job->origin = kbn_mesh_find_broker(job->mesh, *from, NULL);
            if (kbn_flow_joins(flow, *from, job->site->name) && find_from_origin(job))
                return true;
        }
    }
    return false;
}

static void explain(const search *job, kbn_error *err) {
    KBN_AUTO(kbn_flow_matches_free) kbn_flow_matches takers = {0};
    kbn_flows_find(job->mesh, job->site, NULL, job->topic.data, &takers);
    if (takers.count)
        kbn_fail(
            err,
            "%.60s would loop at %.40s: the flow \"%.40s\" brings it and \"%.40s\" takes it; give one of "
            "them other topics, an except or an add_prefix",
            job->topic.data, job->site->name, job->flow->name, takers.items->flow->name);
    else
        kbn_fail(
            err,
            "%.60s would loop at %.40s: the flow \"%.40s\" brings it and it is subscribable; give the flow "
            "an add_prefix, or narrow that site's subscribable",
            job->topic.data, job->site->name, job->flow->name);
}

bool kbn_flows_check_loops(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_error *err) {
    search job = {.mesh = mesh, .site = site};
    list_taken(&job);
    KBN_EACH (flow, mesh->flows)
        note_levels(&job, &flow->except);
    KBN_EACH (broker, mesh->brokers)
        note_levels(&job, &broker->private_topics);
    bool loops = find_loop(&job);
    if (loops)
        explain(&job, err);
    kbn_strings_free(&job.taken);
    kbn_buffer_free(&job.prefix);
    kbn_buffer_free(&job.topic);
    return !loops;
}
