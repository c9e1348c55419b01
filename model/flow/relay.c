/* A delivered message is never forwarded again. This finds where it would get to if it were. */
#include <string.h>

#include "kbn/base/text.h"
#include "template.h"

bool kbn_flow_arrivals_have(const kbn_flow_arrivals *arrivals, const char *topic) {
    KBN_EACH (arrival, *arrivals)
        if (strcmp(arrival->topic, topic) == 0)
            return true;
    return false;
}

typedef struct {
    const kbn_mesh *mesh;
    const kbn_mesh_broker *site;
    const char *topic;
    kbn_flow_matches onward; /* from that site */
    kbn_flow_arrivals arrivals;
} relay;

/* Sets the topic at `author` that the flow would publish as the relay's. Returns false if there is none. */
static bool find_original(relay *job, const kbn_flow *flow, const kbn_mesh_broker *author,
                          kbn_buffer *original) {
    KBN_AUTO_BUFFER scratch = {0};
    const char *added = kbn_template_text(flow->add_prefix, author->name, job->site->name, &scratch);
    if (!kbn_text_starts_with(job->topic, added))
        return false;
    kbn_template_expand(flow->strip_prefix, author->name, job->site->name, original);
    kbn_buffer_add_text(original, job->topic + strlen(added));
    kbn_flows_find_arrivals(job->mesh, author, job->site->name, kbn_buffer_text(original), &job->arrivals);
    return kbn_flow_arrivals_have(&job->arrivals, job->topic);
}

static bool would_overreach(relay *job, const kbn_mesh_broker *author, const char *original) {
    KBN_EACH (match, job->onward) {
        KBN_AUTO_BUFFER renamed = {0};
        if (!kbn_flow_rename(*match, job->site->name, job->topic, &renamed, NULL) ||
            (strcmp(match->to, author->name) == 0 && strcmp(renamed.data, original) == 0))
            continue;
        kbn_flows_find_arrivals(job->mesh, author, match->to, original, &job->arrivals);
        if (!kbn_flow_arrivals_have(&job->arrivals, renamed.data))
            return true;
    }
    return false;
}

static bool would_overreach_by(relay *job, const kbn_flow *flow) {
    if (!kbn_site_set_find(&flow->to, job->site->name) ||
        (!kbn_flow_renames(flow) && kbn_flows_are_open(&job->onward)))
        return false;
    KBN_EACH (name, flow->from.names) {
        const kbn_mesh_broker *author = kbn_mesh_find_broker(job->mesh, *name, NULL);
        KBN_AUTO_BUFFER original = {0};
        if (find_original(job, flow, author, &original) &&
            would_overreach(job, author, kbn_buffer_text(&original)))
            return true;
    }
    return false;
}

bool kbn_flows_are_open(const kbn_flow_matches *matches) {
    KBN_EACH (match, *matches)
        if (!match->flow->from.is_all || kbn_flow_renames(match->flow))
            return false;
    return true;
}

bool kbn_flows_would_leak(const kbn_mesh *mesh, const kbn_mesh_broker *site, const char *topic) {
    relay job = {.mesh = mesh, .site = site, .topic = topic};
    kbn_flows_find(mesh, site, NULL, topic, &job.onward);
    bool leaks = false;
    KBN_EACH (flow, mesh->flows)
        leaks = leaks || would_overreach_by(&job, flow);
    kbn_flow_matches_free(&job.onward);
    kbn_flow_arrivals_free(&job.arrivals);
    return leaks;
}
