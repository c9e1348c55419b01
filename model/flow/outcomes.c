#include "kbn/model/flow_outcomes.h"

#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "paths.h"

/* The work on one origin. */
typedef struct {
    const kbn_mesh *mesh;
    const kbn_flow_question *asked;
    kbn_flow_outcomes *out;
    const kbn_mesh_broker *from;
    const kbn_mesh_broker **before; /* It holds the paths from the origin, once one is needed. */
} search;

static const char *copy_of(const search *job, const kbn_buffer *text) {
    return text->size ? kbn_arena_strdup(&job->out->arena, text->data) : NULL;
}

static void add_to_list(kbn_buffer *list, const char *separator, const char *text) {
    kbn_buffer_printf(list, "%s%s", list->size ? separator : "", text);
}

/* Says how a flow's messages get there, or why they cannot. */
static void describe_path(search *job, const kbn_mesh_broker *to, kbn_flow_outcome *row) {
    KBN_AUTO(kbn_strings_free) kbn_strings sites = {0};
    KBN_AUTO_BUFFER via = {0}, why_not = {0};
    if (!job->before)
        job->before = kbn_mesh_paths_from(job->mesh, job->from);
    const kbn_mesh_broker *ends[] = {job->from, to};
    for (size_t i = 0; i < KBN_COUNT(ends) && !why_not.size; i++)
        if (!kbn_urls_allow_router(&ends[i]->urls))
            kbn_buffer_printf(&why_not, "%s has no MQTT or NATS \"url\", and so no router", ends[i]->name);
    if (!why_not.size && !kbn_mesh_trace_path(job->mesh, job->before, job->from, to, &sites))
        kbn_buffer_add_text(&why_not,
                            "it would wait, since no path leads there through sites with \"transit\"");
    KBN_EACH (site, sites)
        add_to_list(&via, " > ", *site);
    row->via = job->asked->only_sites ? NULL : copy_of(job, &via);
    row->why_not = copy_of(job, &why_not);
}

static void describe_service(const search *job, kbn_flow_service service, kbn_flow_outcome *row) {
    if (service.priority != KBN_PRIORITY_NORMAL)
        row->priority = kbn_priority_names[service.priority];
    if (service.max_age_ms != KBN_ANY_AGE)
        row->max_age = kbn_arena_strdup(&job->out->arena, kbn_duration_format(service.max_age_ms).text);
}

/* ---- One topic ---- */

static void add_arrival(search *job, const kbn_mesh_broker *to, const kbn_flow_arrival *arrival,
                        const kbn_flow_arrivals *arrivals) {
    KBN_AUTO_BUFFER flows = {0};
    KBN_EACH (match, arrivals->matches) {
        KBN_AUTO_BUFFER renamed = {0};
        kbn_flow_rename(*match, job->from->name, job->asked->topic, &renamed, NULL);
        if (strcmp(kbn_buffer_text(&renamed), arrival->topic) == 0)
            add_to_list(&flows, ", ", match->flow->name);
    }
    kbn_flow_outcome row = {.from = job->from->name,
                            .to = to->name,
                            .topic = job->asked->topic,
                            .flow = copy_of(job, &flows),
                            .why_not = kbn_arena_strdup(&job->out->arena, arrival->flaw)};
    if (!arrival->flaw) {
        row.arrives_as = kbn_arena_strdup(&job->out->arena, arrival->topic);
        describe_service(job, arrival->service, &row);
        describe_path(job, to, &row);
    }
    KBN_APPEND(*job->out, row);
}

static void add_topic(search *job, const kbn_mesh_broker *to) {
    KBN_AUTO(kbn_flow_arrivals_free) kbn_flow_arrivals arrivals = {0};
    kbn_flows_find_arrivals(job->mesh, job->from, to->name, job->asked->topic, &arrivals);
    KBN_EACH (arrival, arrivals)
        add_arrival(job, to, arrival, &arrivals);
}

/* ---- All topics ---- */

static void list_exceptions(const kbn_flow *flow, const kbn_mesh_broker *from, const char *to,
                            const char *filter, kbn_buffer *out) {
    KBN_EACH (template, flow->except) {
        KBN_AUTO_BUFFER exception = {0};
        kbn_template_expand(*template, from->name, to, &exception);
        if (kbn_topic_filters_overlap(exception.data, filter))
            add_to_list(out, ", ", exception.data);
    }
    KBN_EACH (kept, from->private_topics)
        if (kbn_topic_filters_overlap(*kept, filter))
            add_to_list(out, ", ", *kept);
}

static void add_filter(search *job, const kbn_mesh_broker *to, const kbn_flow *flow, const char *template) {
    KBN_AUTO_BUFFER filter = {0}, renamed = {0}, exceptions = {0};
    kbn_template_expand(template, job->from->name, to->name, &filter);
    kbn_flow_rename((kbn_flow_match){.flow = flow, .to = to->name}, job->from->name, filter.data, &renamed,
                    NULL);
    list_exceptions(flow, job->from, to->name, filter.data, &exceptions);
    kbn_flow_outcome row = {.from = job->from->name,
                            .to = to->name,
                            .topic = copy_of(job, &filter),
                            .except = copy_of(job, &exceptions),
                            .arrives_as = copy_of(job, &renamed),
                            .flow = flow->name};
    describe_service(job, flow->service, &row);
    describe_path(job, to, &row);
    KBN_APPEND(*job->out, row);
}

typedef KBN_ARRAY(const kbn_flow *) flow_list;

static void add_filters(search *job, const kbn_mesh_broker *to, const flow_list *outgoing) {
    KBN_EACH (flow, *outgoing)
        if (to != job->from && kbn_site_set_find(&(*flow)->to, to->name))
            KBN_EACH (template, (*flow)->topics)
                add_filter(job, to, *flow, *template);
}

/* ---- The answer ---- */

static void add_refusal(const search *job, const kbn_mesh_broker *to) {
    const char *topic = job->asked->topic;
    KBN_AUTO_BUFFER why_not = {0};
    if (!topic)
        kbn_buffer_add_text(&why_not, "no flow leads there");
    else if (job->asked->only_sites && !kbn_mesh_is_private(job->from, topic))
        kbn_buffer_add_text(&why_not, "no flow takes this topic there");
    else
        kbn_flows_explain(job->mesh, job->from, to->name, topic, &why_not);
    KBN_APPEND(*job->out, (kbn_flow_outcome){.from = job->from->name,
                                             .to = to->name,
                                             .topic = topic,
                                             .why_not = copy_of(job, &why_not)});
}

/* A site that is not asked about is listed only if it can have a router. */
static bool is_asked(const kbn_flow_question *asked, const kbn_mesh_broker *named,
                     const kbn_mesh_broker *site) {
    if (named ? site != named : !kbn_urls_allow_router(&site->urls))
        return false;
    return !asked->only_sites || kbn_strings_has(asked->only_sites, site->name);
}

static void answer_for_origin(search job, bool with_refusals) {
    const kbn_flow_question *asked = job.asked;
    flow_list outgoing = {0};
    KBN_EACH (flow, job.mesh->flows)
        if (!asked->topic && kbn_site_set_find(&flow->from, job.from->name))
            KBN_APPEND(outgoing, flow);
    KBN_EACH (to, job.mesh->brokers) {
        size_t before = job.out->count;
        if (before > KBN_MAX_FLOW_OUTCOMES || !is_asked(asked, asked->to, to) ||
            (job.from == to && !(asked->from && asked->to)))
            continue;
        if (asked->topic)
            add_topic(&job, to);
        else
            add_filters(&job, to, &outgoing);
        if (job.out->count == before && with_refusals)
            add_refusal(&job, to);
    }
    free(outgoing.items);
    free(job.before);
}

static void answer(const kbn_mesh *mesh, const kbn_flow_question *asked, bool with_refusals,
                   kbn_flow_outcomes *out) {
    KBN_EACH (from, mesh->brokers)
        if (out->count <= KBN_MAX_FLOW_OUTCOMES && is_asked(asked, asked->from, from))
            answer_for_origin((search){.mesh = mesh, .asked = asked, .out = out, .from = from},
                              with_refusals);
}

static bool check_topic(const char *topic, kbn_error *err) {
    if (strpbrk(topic, "+#"))
        return kbn_fail(err, "give one topic, without wildcards; leave it out to see the filters");
    return kbn_topic_filter_check(topic, err);
}

bool kbn_flow_outcomes_find(const kbn_mesh *mesh, kbn_flow_question question, kbn_flow_outcomes *deliveries,
                            kbn_error *err) {
    enum { FEW_SITES = 30 };
    if (question.topic && !check_topic(question.topic, err))
        return kbn_fail_within(err, "topic");
    /* Refusals between all pairs of sites would bury the deliveries, and are of use only in a small mesh. */
    bool names_a_site = question.from || question.to;
    answer(mesh, &question, question.topic ? names_a_site : question.from && question.to, deliveries);
    size_t sites = question.only_sites ? question.only_sites->count : mesh->brokers.count;
    if (question.topic && !deliveries->count && sites <= FEW_SITES)
        answer(mesh, &question, true, deliveries);
    return deliveries->count <= KBN_MAX_FLOW_OUTCOMES ||
           kbn_fail(err, "the answer has more than %d rows; name an origin, a destination or a topic",
                    KBN_MAX_FLOW_OUTCOMES);
}

void kbn_flow_outcomes_free(kbn_flow_outcomes *deliveries) {
    free(deliveries->items);
    kbn_arena_free(&deliveries->arena);
}
