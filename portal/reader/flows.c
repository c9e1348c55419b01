#include "flows.h"

#include <string.h>

#include "kbn/aggregator/routers.h"
#include "kbn/base/text.h"
#include "uncut.h"

enum { QUICK_SITES = 100, QUICK_FLOWS = 200, NAMES_IN_WORDS = 4 };

static const kbn_mesh *mesh_of(const kbn_reader *reader) {
    return engine_of(reader)->mesh;
}

/* ---- Who sees which ---- */

static bool sees_any(const kbn_reader *reader, const kbn_site_set *sites) {
    KBN_EACH (name, reader->grant->brokers)
        if (kbn_site_set_find(sites, *name))
            return true;
    return kbn_sees_all_brokers(reader->grant);
}

static bool sees(const kbn_reader *reader, const kbn_flow *flow) {
    return kbn_sees_all_metrics(reader->grant) &&
           (sees_any(reader, &flow->to) || (!flow->is_of_broker && sees_any(reader, &flow->from)));
}

/* A broker that is only monitored sends nothing, even to a flow from all sites. */
static bool involves(const kbn_reader *reader, const kbn_flow *flow, const char *broker) {
    const kbn_mesh_broker *site = kbn_mesh_find_broker(mesh_of(reader), broker, NULL);
    return site && kbn_urls_allow_router(&site->urls) &&
           (kbn_site_set_find(&flow->from, broker) || kbn_site_set_find(&flow->to, broker));
}

bool kbn_reader_has_flows(const kbn_reader *reader, const char *broker) {
    KBN_EACH (flow, mesh_of(reader)->flows)
        if (involves(reader, flow, broker) && sees(reader, flow))
            return true;
    return false;
}

bool kbn_reader_sees_flow(const kbn_reader *reader, const char *name) {
    if (kbn_reader_is_unlimited(reader))
        return true;
    const kbn_flow *flow = kbn_table_get_text(&mesh_of(reader)->flows_by_name, name);
    return flow && sees(reader, flow);
}

bool kbn_reader_flows_are_quick(const kbn_reader *reader) {
    return mesh_of(reader)->brokers.count <= QUICK_SITES && mesh_of(reader)->flows.count <= QUICK_FLOWS;
}

/* ---- What the file says ---- */

static void add_word(kbn_buffer *list, const char *word) {
    kbn_buffer_printf(list, "%s%s", list->size ? ", " : "", word);
}

/* Labels are shorter than many names, but they tell of other brokers. */
static void write_sites(const kbn_reader *reader, const kbn_site_set *uncut, const kbn_visible_sites *sites,
                        kbn_buffer *out) {
    bool by_selectors = kbn_sees_all_brokers(reader->grant) && uncut->selectors.count <= NAMES_IN_WORDS &&
                        (sites->names.count > NAMES_IN_WORDS || !sites->names.count);
    if (sites->is_all) {
        add_word(out, "all");
    } else if (by_selectors) {
        KBN_EACH (selector, uncut->selectors)
            add_word(out, selector->text);
    } else {
        for (size_t i = 0; i < KBN_MIN(sites->names.count, NAMES_IN_WORDS); i++)
            add_word(out, sites->names.items[i]);
        if (sites->names.count > NAMES_IN_WORDS)
            kbn_buffer_printf(out, " and %zu more", sites->names.count - NAMES_IN_WORDS);
        if (sites->has_hidden)
            add_word(out, "hidden sites");
    }
}

static kbn_visible_sites cut_sites(const kbn_reader *reader, const kbn_site_set *uncut, kbn_arena *arena) {
    kbn_visible_sites sites = {.is_all = uncut->is_all};
    size_t count = uncut->is_all ? 0 : uncut->names.count;
    sites.names.items = kbn_arena_alloc(arena, count + 1, sizeof(char *));
    for (size_t i = 0; i < count; i++)
        if (kbn_sees_broker(reader->grant, uncut->names.items[i]))
            sites.names.items[sites.names.count++] = uncut->names.items[i];
    sites.has_hidden = sites.names.count < count;
    KBN_AUTO_BUFFER text = {0};
    write_sites(reader, uncut, &sites, &text);
    sites.text = kbn_arena_strdup(arena, kbn_buffer_text(&text));
    return sites;
}

static char *written(const char *template, kbn_arena *arena) {
    KBN_AUTO_BUFFER text = {0};
    kbn_template_write(template, &text);
    return text.size ? kbn_arena_strdup(arena, text.data) : NULL;
}

static kbn_strings all_written(const kbn_strings *templates, kbn_arena *arena) {
    kbn_strings texts = {.items = kbn_arena_alloc(arena, templates->count + 1, sizeof(char *))};
    KBN_EACH (template, *templates)
        texts.items[texts.count++] = written(*template, arena);
    return texts;
}

static kbn_visible_flow cut_flow(const kbn_reader *reader, const kbn_flow *flow, kbn_arena *arena) {
    return (kbn_visible_flow){.name = flow->name,
                              .from = cut_sites(reader, &flow->from, arena),
                              .to = cut_sites(reader, &flow->to, arena),
                              .topics = all_written(&flow->topics, arena),
                              .except = all_written(&flow->except, arena),
                              .strip_prefix = written(flow->strip_prefix, arena),
                              .add_prefix = written(flow->add_prefix, arena),
                              .service = flow->service,
                              .health = KBN_HEALTH_UP};
}

/* ---- What the routers say ---- */

/* The routers that count, by what can be said of them. */
typedef struct {
    const kbn_reader *reader;
    const char *broker; /* Unless it is NULL, only this broker's router counts. */
    KBN_ARRAY(const char *) with_rates, silent, denying;
} survey;

static bool counts_broker(const survey *job, const char *name) {
    return kbn_sees_broker(job->reader->grant, name) && (!job->broker || strcmp(name, job->broker) == 0);
}

static void add_counts(const kbn_router_record *router, bool has_rates, const kbn_table *flows_by_name) {
    KBN_EACH (carried, router->status.flows) {
        kbn_visible_flow *flow = kbn_table_get_text(flows_by_name, carried->name);
        for (kbn_flow_counter i = 0; flow && i < KBN_FLOW_COUNTER_COUNT; i++) {
            flow->counts[i] = KBN_MIN(flow->counts[i] + carried->counters[i], KBN_MILLI_LIMIT / 1000 - 1);
            if (has_rates)
                flow->rates[i] += kbn_flow_rate(&router->flow_rates, carried, i);
        }
    }
}

static void survey_routers(survey *job, kbn_visible_flows *flows) {
    kbn_table by_name = {0};
    KBN_EACH (flow, *flows)
        kbn_table_put_text(&by_name, flow->name, flow);
    KBN_EACH (site, mesh_of(job->reader)->brokers) {
        const kbn_broker *broker = kbn_network_find_broker(network_of(job->reader), site->name);
        const kbn_router_record *router = broker ? broker->router : NULL;
        if (!counts_broker(job, site->name) || (!router && !site->needs_router))
            continue;
        if (!router || router->state != KBN_ROUTER_UP)
            KBN_APPEND(job->silent, site->name);
        if (!router)
            continue;
        bool has_rates = router->state == KBN_ROUTER_UP && kbn_flow_rates_are_known(&router->flow_rates);
        if (has_rates)
            KBN_APPEND(job->with_rates, site->name);
        if (router->troubles[KBN_ROUTER_DENIED].cause)
            KBN_APPEND(job->denying, site->name);
        add_counts(router, has_rates, &by_name);
    }
    kbn_table_clear(&by_name, NULL);
}

static const char *first_in(const kbn_site_set *sites, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (kbn_site_set_find(sites, names[i]))
            return names[i];
    return NULL;
}

#define FIRST_IN(sites, list) first_in(sites, (list).items, (list).count)

/* ---- Trouble ---- */

/* Routes tell nothing of a site whose links are not measured. */
static bool has_lost_route(const kbn_reader *reader, const char *from, const char *to) {
    const kbn_routes *routes = engine_of(reader)->routes;
    const kbn_graph *graph = kbn_routes_graph(routes);
    if (kbn_routes_next(routes, kbn_graph_find_node(graph, from), kbn_graph_find_node(graph, to)))
        return false;
    const kbn_broker *ends[] = {kbn_network_find_broker(network_of(reader), from),
                                kbn_network_find_broker(network_of(reader), to)};
    return ends[0] && ends[1] && ends[0]->reported_wall_ms && ends[1]->reported_wall_ms;
}

static bool is_gap(const void *context, const char *from, const char *to, bool has_path) {
    const survey *job = context;
    return (counts_broker(job, from) || counts_broker(job, to)) &&
           (!has_path || has_lost_route(job->reader, from, to));
}

static const char *name_for(const kbn_reader *reader, const char *site) {
    return kbn_sees_broker(reader->grant, site) ? site : "a hidden site";
}

static void write_gaps(const kbn_reader *reader, const kbn_flow_gaps *gaps, kbn_buffer *out) {
    const kbn_mesh *mesh = mesh_of(reader);
    bool has_path = kbn_mesh_find_path(mesh, kbn_mesh_find_broker(mesh, gaps->from, NULL),
                                       kbn_mesh_find_broker(mesh, gaps->to, NULL), NULL);
    kbn_buffer_printf(out,
                      has_path ? "The monitors find no route from %s to %s"
                               : "No path through sites with transit leads from %s to %s",
                      name_for(reader, gaps->from), name_for(reader, gaps->to));
    if (gaps->count > 1 && kbn_sees_all_brokers(reader->grant))
        kbn_buffer_printf(out, ", nor for %zu more", gaps->count - 1);
    kbn_buffer_add_text(out, ". ");
}

static void assess(const survey *job, const kbn_flow *uncut, const kbn_flow_gaps *gaps,
                   kbn_visible_flow *flow, kbn_arena *arena) {
    bool is_sending_known = FIRST_IN(&uncut->from, job->with_rates);
    bool is_receiving_known = FIRST_IN(&uncut->to, job->with_rates);
    for (kbn_flow_counter i = 0; i < KBN_FLOW_COUNTER_COUNT; i++)
        flow->has_rate[i] =
            i == KBN_FLOW_SENT || i == KBN_FLOW_SENT_BYTES ? is_sending_known : is_receiving_known;
    const char *denying = FIRST_IN(&uncut->to, job->denying), *silent = FIRST_IN(&uncut->to, job->silent);
    if (!silent)
        silent = FIRST_IN(&uncut->from, job->silent);
    bool drops = flow->rates[KBN_FLOW_TOO_OLD] > 0;
    KBN_AUTO_BUFFER text = {0};
    if (gaps->count)
        write_gaps(job->reader, gaps, &text);
    if (drops)
        kbn_buffer_add_text(&text, "Messages are being dropped as too old. ");
    /* A message is denied because it belongs to no flow, so nobody can tell which it was meant for. */
    if (denying)
        kbn_buffer_printf(&text, "The router at %s has denied messages, perhaps meant for this flow. ",
                          denying);
    if (silent)
        kbn_buffer_printf(&text, "The router at %s does not report, so the rates leave it out. ", silent);
    if (gaps->count)
        flow->health = KBN_HEALTH_DOWN;
    else if (drops || denying)
        flow->health = KBN_HEALTH_WARNING;
    else if (silent)
        flow->health = KBN_HEALTH_UNKNOWN;
    if (text.size)
        flow->trouble = kbn_arena_strndup(arena, text.data, text.size - 1);
}

kbn_visible_flows kbn_reader_flows(const kbn_reader *reader, const char *broker) {
    const kbn_mesh *mesh = mesh_of(reader);
    kbn_visible_flows flows = {0};
    KBN_EACH (flow, mesh->flows)
        if (sees(reader, flow) && (!broker || involves(reader, flow, broker)))
            KBN_APPEND(flows, cut_flow(reader, flow, &flows.arena));
    if (!flows.count)
        return flows;
    survey job = {.reader = reader, .broker = broker};
    survey_routers(&job, &flows);
    KBN_AUTO_FREE kbn_flow_gaps *gaps = kbn_flows_find_gaps(mesh, is_gap, &job);
    KBN_EACH (flow, flows) {
        const kbn_flow *uncut = kbn_table_get_text(&mesh->flows_by_name, flow->name);
        assess(&job, uncut, &gaps[uncut - mesh->flows.items], flow, &flows.arena);
    }
    free(job.with_rates.items);
    free(job.silent.items);
    free(job.denying.items);
    return flows;
}

void kbn_visible_flows_free(kbn_visible_flows *flows) {
    free(flows->items);
    kbn_arena_free(&flows->arena);
}

/* ---- Where a message would go ---- */

/* The error suggests no other name, because that might be a hidden one. */
static bool find_site(const kbn_reader *reader, const char *field, const char *name,
                      const kbn_mesh_broker **site, kbn_error *err) {
    if (name && kbn_sees_broker(reader->grant, name))
        *site = kbn_mesh_find_broker(mesh_of(reader), name, NULL);
    return !name || *site ||
           kbn_fail_as(err, KBN_FAULT_MISSING, "%s: the aggregator's mesh file has no site \"%.130s\"", field,
                       name);
}

bool kbn_reader_find_deliveries(const kbn_reader *reader, const char *from, const char *to, const char *topic,
                                kbn_flow_outcomes *deliveries, kbn_error *err) {
    if (!kbn_sees_all_metrics(reader->grant))
        return true;
    kbn_flow_question question = {
        .topic = topic, .only_sites = kbn_sees_all_brokers(reader->grant) ? NULL : &reader->grant->brokers};
    return find_site(reader, "from", from, &question.from, err) &&
           find_site(reader, "to", to, &question.to, err) &&
           kbn_flow_outcomes_find(mesh_of(reader), question, deliveries, err);
}
