/* [flow NAME], and the flow that a broker's `topics` stand for. */
#include <string.h>

#include "../flow/index.h"
#include "../flow/template.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "schema.h"

/* ---- Values ---- */

/* Each of these is a valid filter, but none would do what its author meant. */
static bool check_not_negated(const char *filter, kbn_error *err) {
    return *filter != '!' ||
           kbn_fail(err,
                    "\"%.60s\" would match topics that start with \"!\"; to leave topics out, use \"except\" "
                    "in a [flow], or \"private\" in a [broker]",
                    filter);
}

static bool check_forwardable(const char *filter, kbn_error *err) {
    if (kbn_text_starts_with(filter, "$share/") || kbn_text_starts_with(filter, "$queue/"))
        return kbn_fail(err,
                        "\"%.60s\" is a shared subscription, and no topic; name the topics themselves, and "
                        "let the clients share them",
                        filter);
    if (kbn_topic_is_local(filter))
        return kbn_fail(err,
                        "\"%.60s\" can never be forwarded, because topics under kbn/ and $ stay on their "
                        "broker; remove it",
                        filter);
    return check_not_negated(filter, err);
}

/* A broker's `topics` may be a list that its clients use too, so kbn/ is only named by a review. */
static bool read_wanted(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return kbn_as_topic_filter.read(value, slot, err) &&
           (kbn_text_starts_with(value->text, "kbn/") || check_forwardable(value->text, err));
}

/* A filter that keeps topics back lets them out if it is mistyped, and nothing would tell of that. */
static bool check_guard(const kbn_mesh_value *value, kbn_error *err) {
    const char *filter = value->text, *cure = NULL;
    if (strpbrk(filter, " \t;"))
        cure = "is one filter, with a blank or a semicolon in it; put commas between filters";
    else if (strchr(filter, '*'))
        cure = "has a *, which is no wildcard in MQTT; write + for one level or # for the rest";
    else if (filter[strlen(filter) - 1] == '/')
        cure = "matches none of the topics below it; add # at its end";
    if (cure && !value->is_quoted)
        return kbn_fail(err, "\"%.60s\" %s, or put it in quotes if it is meant so", filter, cure);
    return check_not_negated(filter, err);
}

static bool read_kept(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    if (strstr(value->text, "{from}") || strstr(value->text, "{to}"))
        return kbn_fail(err, "only a [flow] knows {from} and {to}; in \"%.60s\", write the name itself",
                        value->text);
    return kbn_as_topic_filter.read(value, slot, err) && check_guard(value, err);
}

static bool read_template(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return (*(const char **)slot = kbn_template_parse(value->text, value->arena, err));
}

static bool read_topics(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return kbn_as_topic_filter.read(value, slot, err) && check_forwardable(value->text, err) &&
           read_template(value, slot, err);
}

static bool read_except(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return kbn_as_topic_filter.read(value, slot, err) && check_guard(value, err) &&
           read_template(value, slot, err);
}

static bool read_prefix(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    if (strpbrk(value->text, "+#"))
        return kbn_fail(err, "\"%.60s\" has a wildcard, and a prefix is plain text; write one such as site/",
                        value->text);
    if (!value->is_quoted &&
        (strstr(value->text, " ;") || strstr(value->text, "${from}") || strstr(value->text, "${to}") ||
         strstr(value->text, "{{from}}") || strstr(value->text, "{{to}}")))
        return kbn_fail(err,
                        "all of \"%.60s\" would be in the topics; write one such as site/{from}/, or put it "
                        "in quotes if it is meant so",
                        value->text);
    const char *template;
    if (!read_template(value, &template, err))
        return false;
    *(const char **)slot = template;
    return true;
}

static bool read_priority(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    size_t found = kbn_word_find(kbn_priority_names, KBN_PRIORITY_COUNT, value->text);
    if (found == KBN_PRIORITY_COUNT)
        return kbn_fail(err, "\"%.60s\" is no priority; write high, normal or low", value->text);
    *(kbn_priority *)slot = (kbn_priority)found;
    return true;
}

const kbn_value_kind kbn_as_wanted_filter = {.read = read_wanted, .size = sizeof(char *)};
const kbn_value_kind kbn_as_private_filter = {.read = read_kept, .size = sizeof(char *)};
static const kbn_value_kind as_topics = {.read = read_topics, .size = sizeof(char *)};
static const kbn_value_kind as_except = {.read = read_except, .size = sizeof(char *)};
static const kbn_value_kind as_prefix = {.read = read_prefix, .size = sizeof(char *)};
static const kbn_value_kind as_priority = {
    .read = read_priority, .size = sizeof(kbn_priority), .allows_comment = true};

/* ---- The section ---- */

#define FLOW(field) offsetof(kbn_flow, field)
static const kbn_setting_row rows[] = {
    {"from", &kbn_as_sites, .offset = FLOW(from)},
    {"to", &kbn_as_sites, .offset = FLOW(to)},
    {"topics", &as_topics, FLOW(topics), .list = true, .required = true},
    {"except", &as_except, FLOW(except), .list = true},
    {"strip_prefix", &as_prefix, .offset = FLOW(strip_prefix)},
    {"add_prefix", &as_prefix, .offset = FLOW(add_prefix)},
    {"max_age", &kbn_as_duration, FLOW(service.max_age_ms), .least = 100, .most = 3650 * KBN_DAY_MS},
    {"priority", &as_priority, .offset = FLOW(service.priority)},
    {"redundant", &kbn_as_switch, .offset = FLOW(service.redundant)},
    {"metered", &kbn_as_switch, .offset = FLOW(service.metered)},
};

static const kbn_flow plain_flow = {
    .strip_prefix = "",
    .add_prefix = "",
    .service = {.max_age_ms = KBN_ANY_AGE, .priority = KBN_PRIORITY_NORMAL, .metered = true}};

#define OF_BROKER "topics of "

static const char *open_flow(kbn_mesh_reader *reader, const char *names, void *target, kbn_error *err) {
    kbn_flow *flow = target;
    *flow = plain_flow;
    flow->name = kbn_read_name(reader, names, err);
    if (flow->name && kbn_text_starts_with(flow->name, OF_BROKER)) {
        kbn_error_set(err, KBN_FAULT_INVALID,
                      "a name that starts with \"%s\" stands for a broker's \"topics\"; choose another",
                      OF_BROKER);
        return NULL;
    }
    return flow->name;
}

static void close_flow(kbn_mesh_reader *reader, const kbn_section *section) {
    const kbn_flow *flow = section->target;
    const kbn_ini_line *topics = kbn_section_find(section, "topics");
    if (topics && !topics->value[strspn(topics->value, " \t,\"")])
        kbn_problem_at(reader, topics->location, "topics: the list is empty; name a filter such as plant/#");
    if (topics && flow->topics.count)
        KBN_APPEND(reader->flows, section);
}

const kbn_section_kind kbn_flow_section = {
    .name = "flow",
    .form = "[flow NAME]",
    .size = sizeof(kbn_flow),
    .limit = KBN_MAX_FLOWS,
    KBN_ROWS(rows),
    .open = open_flow,
    .close = close_flow,
};

/* ---- Checks that need the sites ---- */

static bool any_has(const kbn_strings *templates, const char *name_byte) {
    KBN_EACH (template, *templates)
        if (strstr(*template, name_byte))
            return true;
    return false;
}

static bool uses_name(const kbn_flow *flow, const char *name_byte) {
    return any_has(&flow->topics, name_byte) || any_has(&flow->except, name_byte) ||
           strstr(flow->strip_prefix, name_byte) || strstr(flow->add_prefix, name_byte);
}

static bool check_names(const kbn_site_set *sites, const char *key, kbn_error *err) {
    KBN_EACH (name, sites->names) {
        const char *special = strpbrk(*name, "/+#");
        if (special)
            return kbn_fail(
                err,
                "{%s} cannot stand for the site \"%s\", whose \"%c\" would make %s; rename it, or "
                "leave it out of \"%s\" and give it a flow of its own",
                key, *name, *special, *special == '/' ? "several levels" : "a wildcard", key);
    }
    return true;
}

static bool check_stripped(const kbn_flow *flow, kbn_error *err) {
    KBN_EACH (template, flow->topics) {
        if (kbn_text_starts_with(*template, flow->strip_prefix))
            continue;
        KBN_AUTO_BUFFER filter = {0}, prefix = {0};
        kbn_template_write(*template, &filter);
        kbn_template_write(flow->strip_prefix, &prefix);
        return kbn_fail(err,
                        "%.100s in \"topics\" does not start with %.100s; write it as it is published at the "
                        "origin, or give it a flow of its own",
                        filter.data, prefix.data);
    }
    return true;
}

/* Tries each filter as if it were a topic. What a wildcard lets in can only be checked message by message. */
static bool check_renamed_between(const kbn_flow *flow, const char *from, const char *to, kbn_error *err) {
    KBN_AUTO_BUFFER scratch = {0}, renamed = {0};
    KBN_EACH (template, flow->topics) {
        const char *filter = kbn_template_text(*template, from, to, &scratch);
        kbn_buffer_truncate(&renamed, 0);
        if (!check_forwardable(filter, err))
            return false;
        if (!kbn_flow_rename((kbn_flow_match){.flow = flow, .to = to}, from, filter, &renamed, err))
            return kbn_fail(err, "for %.60s, %s; choose other prefixes", filter, err->text);
    }
    return true;
}

/* Tries the sites of one side beside `other`. A name can spoil a topic only by its length, or by making it
 * start with kbn/ or $, so most need no try. */
static bool check_renamed_for(const kbn_flow *flow, const kbn_site_set *side, const char *other,
                              kbn_error *err) {
    size_t longest = 0;
    KBN_EACH (name, side->names) {
        size_t length = strlen(*name);
        if (length <= longest && **name != '$' && !strstr("kbn", *name))
            continue;
        longest = KBN_MAX(longest, length);
        bool is_origin = side == &flow->from;
        if (!check_renamed_between(flow, is_origin ? *name : other, is_origin ? other : *name, err))
            return false;
    }
    return true;
}

/* One name is enough to spoil a topic, so each is tried beside one of the other side. */
static bool check_renamed(const kbn_flow *flow, kbn_error *err) {
    const char *first_from = flow->from.names.count ? flow->from.names.items[0] : "from";
    const char *first_to = flow->to.names.count ? flow->to.names.items[0] : "to";
    return (!uses_name(flow, KBN_TEMPLATE_FROM) || check_renamed_for(flow, &flow->from, first_to, err)) &&
           (!uses_name(flow, KBN_TEMPLATE_TO) || check_renamed_for(flow, &flow->to, first_from, err)) &&
           check_renamed_between(flow, first_from, first_to, err);
}

/* Adds the error at the first of these settings that the section has. */
static void refuse(kbn_mesh_reader *reader, const kbn_section *section, const char *key, const char *other,
                   const kbn_error *err) {
    const kbn_ini_line *line = kbn_section_find(section, key);
    if (!line)
        line = kbn_section_find(section, other);
    if (!line)
        line = kbn_section_find(section, "topics");
    kbn_problem_at(reader, line->location, "%s: %s", line->key, err->text);
}

static kbn_located_text place_of(const kbn_section *section, const char *key) {
    const kbn_ini_line *line = kbn_section_find(section, key);
    if (!line)
        return (kbn_located_text){0};
    return (kbn_located_text){.file = line->location.file, .line = line->location.line};
}

static void finish_flow(kbn_mesh_reader *reader, const kbn_section *section) {
    kbn_flow flow = *(const kbn_flow *)section->target;
    flow.topics_setting = place_of(section, "topics");
    flow.except_setting = place_of(section, "except");
    flow.add_prefix_setting = place_of(section, "add_prefix");
    kbn_site_set_resolve(reader, &flow.from, "from");
    kbn_site_set_resolve(reader, &flow.to, "to");
    kbn_error err;
    if (uses_name(&flow, KBN_TEMPLATE_FROM) && !check_names(&flow.from, "from", &err))
        refuse(reader, section, "from", "add_prefix", &err);
    else if (uses_name(&flow, KBN_TEMPLATE_TO) && !check_names(&flow.to, "to", &err))
        refuse(reader, section, "to", "strip_prefix", &err);
    else if (!check_stripped(&flow, &err))
        refuse(reader, section, "strip_prefix", "topics", &err);
    else if (!check_renamed(&flow, &err))
        refuse(reader, section, "add_prefix", "strip_prefix", &err);
    else
        KBN_APPEND(reader->mesh->flows, flow);
}

static void add_flow_of(kbn_mesh_reader *reader, const kbn_mesh_broker *site) {
    kbn_arena *arena = &reader->mesh->arena;
    KBN_AUTO_FREE char *name = kbn_format(OF_BROKER "%s", site->name);
    kbn_flow flow = plain_flow;
    flow.name = kbn_arena_strdup(arena, name);
    flow.is_of_broker = true;
    flow.topics = site->topics;
    flow.topics_setting = flow.to.setting = site->topics_setting;
    kbn_site_set_resolve(reader, &flow.from, "from");
    flow.to.names.items = kbn_arena_alloc(arena, 1, sizeof(char *));
    flow.to.names.items[flow.to.names.count++] = (char *)site->name;
    flow.to.selectors.items = kbn_arena_alloc(arena, 1, sizeof(kbn_site_selector));
    flow.to.selectors.items[flow.to.selectors.count++] =
        (kbn_site_selector){.text = site->name, .name = site->name};
    KBN_APPEND(reader->mesh->flows, flow);
}

/* A default of "all" would let a message that is meant for some sites pass through any other. */
static void require_transit(kbn_mesh_reader *reader) {
    if (reader->mesh->router.transit.setting.text)
        return;
    KBN_EACH (section, reader->flows) {
        const kbn_ini_line *line = kbn_section_find(*section, "from");
        if (!line && !(line = kbn_section_find(*section, "to")))
            continue;
        kbn_problem_at(
            reader, line->location,
            "this flow keeps sites apart, so the file must say which sites may carry other sites' "
            "messages, and so read them; add \"transit = SITES\", \"all\" or \"none\" to [router]");
        return;
    }
}

/* The names and the brokers are in the same order, so a long list needs no search. */
static void mark_routers(kbn_mesh *mesh, const kbn_site_set *sites) {
    kbn_mesh_broker *site = mesh->brokers.items;
    KBN_EACH (name, sites->names) {
        while (site->name != *name)
            site++;
        site->needs_router = site->needs_router || kbn_urls_allow_router(&site->urls);
    }
}

void kbn_flows_finish(kbn_mesh_reader *reader) {
    kbn_mesh *mesh = reader->mesh;
    kbn_site_set_resolve(reader, &mesh->router.transit, "transit");
    require_transit(reader);
    KBN_EACH (section, reader->flows)
        finish_flow(reader, *section);
    KBN_EACH (site, mesh->brokers)
        if (site->topics.count)
            add_flow_of(reader, site);
    KBN_EACH (flow, mesh->flows) {
        mark_routers(mesh, &flow->to);
        if (!flow->from.is_all)
            mark_routers(mesh, &flow->from);
    }
    kbn_flows_build_index(mesh);
    free(reader->flows.items);
}
