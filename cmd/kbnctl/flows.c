/* kbnctl flows: where messages go by a mesh file, and why they do not. */
#include <string.h>

#include "commands.h"
#include "kbn/base/text.h"
#include "kbn/model/flow.h"
#include "kbn/model/topic.h"
#include "output.h"

static const kbnctl_column columns[] = {
    {"from", "FROM", KBNCTL_TEXT, false},
    {"to", "TO", KBNCTL_TEXT, false},
    {"topic", "TOPIC", KBNCTL_TEXT, false},
    {"except", "EXCEPT", KBNCTL_TEXT, true},
    {"arrives_as", "ARRIVES AS", KBNCTL_TEXT, true},
    {"flow", "FLOW", KBNCTL_TEXT, true},
    {"priority", "PRIORITY", KBNCTL_TEXT, true},
    {"max_age", "MAX AGE", KBNCTL_TEXT, true},
    {"via", "VIA", KBNCTL_TEXT, true},
    {"why_not", "WHY NOT", KBNCTL_TEXT, true},
};

typedef struct {
    const kbn_mesh *mesh;
    const kbn_mesh_broker *from, *to; /* NULL means every site. */
    const char *topic;                /* NULL asks for the flows' filters. */
    xmlNode *rows;
} question;

typedef struct {
    const kbn_mesh_broker *from, *to;
} site_pair;

static xmlNode *add_row(const question *asked, site_pair pair, const char *topic) {
    xmlNode *row = kbn_element_add(asked->rows, "delivery");
    kbn_set_text(row, "from", pair.from->name);
    kbn_set_text(row, "to", pair.to->name);
    kbn_set_text(row, "topic", topic);
    return row;
}

static void add_to_list(kbn_buffer *list, const char *separator, const char *text) {
    kbn_buffer_printf(list, "%s%s", list->size ? separator : "", text);
}

/* Says how a flow's messages get there, or why they cannot. */
static void describe_path(const question *asked, site_pair pair, xmlNode *row) {
    KBN_AUTO(kbn_strings_free) kbn_strings sites = {0};
    KBN_AUTO_BUFFER via = {0}, why_not = {0};
    const kbn_mesh_broker *ends[] = {pair.from, pair.to};
    for (size_t i = 0; i < KBN_COUNT(ends) && !why_not.size; i++)
        if (!kbn_urls_have_mqtt(&ends[i]->urls))
            kbn_buffer_printf(&why_not, "%s has no MQTT \"url\", and so no router", ends[i]->name);
    if (!why_not.size && !kbn_mesh_find_path(asked->mesh, pair.from, pair.to, &sites))
        kbn_buffer_add_text(&why_not,
                            "it would wait, since no path leads there through sites with \"transit\"");
    KBN_EACH (site, sites)
        add_to_list(&via, " > ", *site);
    kbn_set_text(row, "via", via.data);
    kbn_set_text(row, "why_not", why_not.data);
    kbn_set_flag(row, "delivered", !why_not.size);
}

static void describe_service(kbn_flow_service service, xmlNode *row) {
    if (service.priority != KBN_PRIORITY_NORMAL)
        kbn_set_text(row, "priority", kbn_priority_names[service.priority]);
    if (service.max_age_ms != KBN_ANY_AGE)
        kbn_set_text(row, "max_age", kbn_duration_format(service.max_age_ms).text);
}

static void refuse(xmlNode *row, const char *why_not) {
    kbn_set_text(row, "why_not", why_not);
    kbn_set_flag(row, "delivered", false);
}

/* ---- One topic ---- */

static void add_arrival(const question *asked, site_pair pair, const kbn_flow_arrival *arrival,
                        const kbn_flow_arrivals *arrivals) {
    KBN_AUTO_BUFFER flows = {0};
    KBN_EACH (match, arrivals->matches) {
        KBN_AUTO_BUFFER renamed = {0};
        kbn_flow_rename(*match, pair.from->name, asked->topic, &renamed, NULL);
        if (strcmp(kbn_buffer_text(&renamed), arrival->topic) == 0)
            add_to_list(&flows, ", ", match->flow->name);
    }
    xmlNode *row = add_row(asked, pair, asked->topic);
    kbn_set_text(row, "flow", flows.data);
    if (arrival->flaw) {
        refuse(row, arrival->flaw);
        return;
    }
    kbn_set_text(row, "arrives_as", arrival->topic);
    describe_service(arrival->service, row);
    describe_path(asked, pair, row);
}

static bool add_topic(const question *asked, site_pair pair) {
    KBN_AUTO(kbn_flow_arrivals_free) kbn_flow_arrivals arrivals = {0};
    kbn_flows_find_arrivals(asked->mesh, pair.from, pair.to->name, asked->topic, &arrivals);
    KBN_EACH (arrival, arrivals)
        add_arrival(asked, pair, arrival, &arrivals);
    return arrivals.count;
}

/* ---- All topics ---- */

static void list_exceptions(const kbn_flow *flow, site_pair pair, const char *filter, kbn_buffer *out) {
    KBN_EACH (template, flow->except) {
        KBN_AUTO_BUFFER exception = {0};
        kbn_template_expand(*template, pair.from->name, pair.to->name, &exception);
        if (kbn_topic_filters_overlap(exception.data, filter))
            add_to_list(out, ", ", exception.data);
    }
    KBN_EACH (kept, pair.from->private_topics)
        if (kbn_topic_filters_overlap(*kept, filter))
            add_to_list(out, ", ", *kept);
}

static void add_filter(const question *asked, site_pair pair, const kbn_flow *flow, const char *template) {
    KBN_AUTO_BUFFER filter = {0}, renamed = {0}, exceptions = {0};
    kbn_template_expand(template, pair.from->name, pair.to->name, &filter);
    kbn_flow_rename((kbn_flow_match){.flow = flow, .to = pair.to->name}, pair.from->name, filter.data,
                    &renamed, NULL);
    list_exceptions(flow, pair, filter.data, &exceptions);
    xmlNode *row = add_row(asked, pair, filter.data);
    kbn_set_text(row, "except", exceptions.data);
    kbn_set_text(row, "arrives_as", renamed.data);
    kbn_set_text(row, "flow", flow->name);
    describe_service(flow->service, row);
    describe_path(asked, pair, row);
}

static bool add_filters(const question *asked, site_pair pair) {
    bool has_any = false;
    KBN_EACH (flow, asked->mesh->flows) {
        if (!kbn_flow_joins(flow, pair.from->name, pair.to->name))
            continue;
        has_any = true;
        KBN_EACH (template, flow->topics)
            add_filter(asked, pair, flow, *template);
    }
    return has_any;
}

/* ---- The command ---- */

static void add_refusal(const question *asked, site_pair pair) {
    KBN_AUTO_BUFFER why_not = {0};
    if (asked->topic)
        kbn_flows_explain(asked->mesh, pair.from, pair.to->name, asked->topic, &why_not);
    else
        kbn_buffer_add_text(&why_not, "no flow leads there");
    refuse(add_row(asked, pair, asked->topic), why_not.data);
}

/* A site that is not asked about is listed only if it can have a router. */
static bool is_asked(const kbn_mesh_broker *named, const kbn_mesh_broker *site) {
    return named ? site == named : kbn_urls_have_mqtt(&site->urls);
}

static void answer(const question *asked, bool with_refusals) {
    KBN_EACH (from, asked->mesh->brokers) {
        KBN_EACH (to, asked->mesh->brokers) {
            if (!is_asked(asked->from, from) || !is_asked(asked->to, to) ||
                (from == to && !(asked->from && asked->to)))
                continue;
            site_pair pair = {.from = from, .to = to};
            bool has_rows = asked->topic ? add_topic(asked, pair) : add_filters(asked, pair);
            if (!has_rows && with_refusals)
                add_refusal(asked, pair);
        }
    }
}

static bool check_topic(const char *topic, kbn_error *err) {
    if (strpbrk(topic, "+#"))
        return kbn_fail(err, "--topic takes one topic, without wildcards; leave it out to see the filters");
    return kbn_topic_filter_check(topic, err);
}

static int show(const kbnctl *ctl, question asked, const char *from, const char *to) {
    kbn_error err;
    if ((from && !(asked.from = kbn_mesh_find_broker(asked.mesh, from, &err))) ||
        (to && !(asked.to = kbn_mesh_find_broker(asked.mesh, to, &err))) ||
        (asked.topic && !check_topic(asked.topic, &err)))
        return kbn_usage_error("kbnctl flows", "%s", err.text);
    KBN_AUTO_DOCUMENT *root = kbn_document_new("flows");
    kbn_element_lists(root, "delivery");
    asked.rows = root;
    /* Refusals between all pairs of sites would bury the deliveries, if there are any. */
    answer(&asked, (from && to) || (asked.topic && (from || to)));
    if (asked.topic && !xmlFirstElementChild(root))
        answer(&asked, true);
    kbnctl_print(ctl, root,
                 &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = "No flow carries anything."});
    return KBN_EXIT_OK;
}

int kbnctl_flows(kbnctl *ctl, int argc, char **argv) {
    const char *path = NULL, *local = NULL, *from = NULL, *to = NULL, *topic = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the same as the argument", .value = &path},
        {"local", "FILE", "a host's own file, read with it", .value = &local},
        {"from", "SITE", "only what is published there", .value = &from},
        {"to", "SITE", "only what would arrive there", .value = &to},
        {"topic", "TOPIC", "one topic, as it is published at the origin", .value = &topic},
    };
    kbn_command_line line = {
        .name = "kbnctl flows",
        .synopsis = "[OPTIONS] MESH_FILE",
        .about = "Says where a message would go, under which topic and by which flow, or why\n"
                 "it would not. It reads only the mesh file.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .most_arguments = 1};
    if (!kbnctl_parse(ctl, KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    if (!path == !ctl->arguments.count)
        return kbn_usage_error(line.name, "name one mesh file");
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(path ? path : kbnctl_argument(ctl, 0), local, &problems);
    kbn_problems_print(&problems);
    int exit_code =
        problems.count ? KBN_EXIT_USAGE : show(ctl, (question){.mesh = mesh, .topic = topic}, from, to);
    kbn_mesh_free(mesh);
    return exit_code;
}
