/* [broker NAME] and [link FROM -> TO], as they are written. */
#include <string.h>

#include "drafts.h"
#include "kbn/base/text.h"
#include "kbn/model/report.h"

/* macOS writes the accents of file names as combining characters, U+0300 to U+037F. */
static bool has_combining_accent(const char *name) {
    return strpbrk(name, "\xcc\xcd");
}

static bool no_such_broker(const kbn_suggestion *near, kbn_error *err) {
    if (has_combining_accent(near->word) != (near->best && has_combining_accent(near->best)))
        return kbn_fail_as(err, KBN_FAULT_MISSING,
                           "there is no [broker %.128s]; a header may have its accents in another Unicode "
                           "form, so copy the name from there",
                           near->word);
    if (near->best)
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no [broker %.128s]; did you mean \"%s\"?",
                           near->word, near->best);
    return kbn_fail_as(err, KBN_FAULT_MISSING,
                       "there is no [broker %.128s]; add that section to the mesh file", near->word);
}

static kbn_broker_draft *find_draft(const kbn_mesh_reader *reader, const char *name, kbn_error *err) {
    kbn_broker_draft *found = kbn_table_get_text(&reader->brokers, name);
    if (found || !err)
        return found;
    kbn_suggestion near = {.word = name};
    /* Each search reads every name, so none is made for a problem that will not be shown. */
    if (reader->problems->count < KBN_MAX_PROBLEMS) {
        KBN_TABLE_EACH (kbn_broker_draft, draft, reader->brokers)
            kbn_suggestion_offer(&near, draft->broker.name);
    }
    no_such_broker(&near, err);
    return NULL;
}

static bool read_peer(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return (*(kbn_broker_draft **)slot = find_draft(value->reader, value->text, err));
}

static const kbn_value_kind as_peer = {
    .read = read_peer, .size = sizeof(kbn_broker_draft *), .allows_comment = false};

static bool read_former_name(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    if (find_draft(value->reader, value->text, NULL))
        return kbn_fail(err, "there is still a [broker %.128s]; remove that section, or this line",
                        value->text);
    KBN_TABLE_EACH (kbn_broker_draft, other, value->reader->brokers)
        if (&other->broker.formerly != slot && kbn_text_equal(other->broker.formerly, value->text))
            return kbn_fail(err, "\"%s\" has that earlier name too, and only one can go on with its history",
                            other->broker.name);
    *(const char **)slot = kbn_arena_strdup(&value->reader->mesh->arena, value->text);
    return kbn_name_check(value->text, err);
}

static const kbn_value_kind as_former_name = {
    .read = read_former_name, .size = sizeof(const char *), .allows_comment = false};

#define BROKER(field) offsetof(kbn_broker_draft, field)
static const kbn_setting_row broker_rows[] = {
    {"host", &kbn_as_endpoint, BROKER(addressing.host), .required = true},
    {"probe_port", &kbn_as_port, .offset = BROKER(addressing.probe_port)},
    {"url", &kbn_as_url, BROKER(addressing.urls), .list = true, .schemes = KBN_LINK_SCHEMES},
    {"router_port", &kbn_as_port, .offset = BROKER(broker.router_port)},
    {"peers", &as_peer, BROKER(peers), .list = true},
    {"topics", &kbn_as_wanted_filter, BROKER(broker.topics), .list = true},
    {"private", &kbn_as_private_filter, BROKER(broker.private_topics), .list = true},
    {"subscribable", &kbn_as_topic_filter, BROKER(broker.subscribable), .list = true},
    {"label.", &kbn_as_label, .offset = BROKER(broker.labels)},
    {"dial_only", &kbn_as_switch, .offset = BROKER(broker.dial_only)},
    {"planned", &kbn_as_switch, .offset = BROKER(broker.planned)},
    {"formerly", &as_former_name, .offset = BROKER(broker.formerly)},
    {"domain", &kbn_as_domain, .offset = BROKER(broker.domain)},
    {"metrics_url", &kbn_as_url, BROKER(broker.metrics_url), .schemes = KBN_WEB_SCHEMES},
    {"metrics_mapping", &kbn_as_metric_mapping, .offset = BROKER(broker.metrics_mapping)},
    KBN_LOGIN_ROWS(BROKER(broker.login)),
    KBN_NATS_LOGIN_ROWS(BROKER(broker.login)),
};

#define LINK(field) offsetof(kbn_link_draft, field)
static const kbn_setting_row link_rows[] = {
    {"host", &kbn_as_endpoint, .offset = LINK(addressing.host)},
    {"probe_port", &kbn_as_port, .offset = LINK(addressing.probe_port)},
    {"url", &kbn_as_url, LINK(addressing.urls), .list = true, .schemes = KBN_LINK_SCHEMES},
    {"standby", &kbn_as_switch, .offset = LINK(standby)},
    {"metered", &kbn_as_switch, .offset = LINK(metered)},
    {"probe_interval", &kbn_as_duration, LINK(probe_interval_ms), .least = 1, .most = KBN_HOUR_MS},
    {"bandwidth_interval", &kbn_as_duration_or_off, LINK(bandwidth_interval_ms), .least = 100,
     .most = 30 * KBN_DAY_MS},
    {"source", &kbn_as_address, .offset = LINK(source)},
    {"monthly_budget", &kbn_as_size, LINK(monthly_budget_bytes), .least = 1000, .most = KBN_MOST_DISK_BYTES},
    {"label.", &kbn_as_link_label, .offset = LINK(labels)},
};

static const char *open_broker(kbn_mesh_reader *reader, const char *names, void *target, kbn_error *err) {
    const char *name = ((kbn_broker_draft *)target)->broker.name = kbn_read_name(reader, names, err);
    if (name && !find_draft(reader, name, NULL))
        kbn_table_put_text(&reader->brokers, name, target);
    return name;
}

/* Takes the longest broker's name that `*at` starts with, since a name without quotes may hold blanks. */
static kbn_broker_draft *take_broker(kbn_mesh_reader *reader, const char **at, kbn_error *err) {
    const char *quoted = kbn_ini_take_quoted(at, &reader->scratch);
    if (quoted)
        return find_draft(reader, quoted, err);
    size_t all = strlen(*at);
    for (size_t length = KBN_MIN(all, KBN_MAX_NAME); length; length--) {
        kbn_broker_draft *found = kbn_table_get(&reader->brokers, *at, length);
        size_t blanks = strspn(*at + length, " \t");
        if (found && (blanks || length == all || kbn_text_starts_with(*at + length, "->"))) {
            *at += length + blanks;
            return found;
        }
    }
    const char *arrow = strstr(*at, "->");
    char *name = kbn_arena_strndup(&reader->scratch, *at, arrow ? (size_t)(arrow - *at) : all);
    return find_draft(reader, kbn_text_trim(name), err);
}

static bool read_link_header(kbn_mesh_reader *reader, const char *at, kbn_link_draft *link, kbn_error *err) {
    static const char form[] = "write this header as [link FROM -> TO], or [link FROM -> TO NAME]";
    if (!strstr(at, "->"))
        return kbn_fail(err, "%s", form);
    if (!(link->from = take_broker(reader, &at, err)))
        return false;
    if (!kbn_text_starts_with(at, "->") || !at[2])
        return kbn_fail(err, "%s", form);
    at += 2 + strspn(at + 2, " \t");
    if (!(link->to = take_broker(reader, &at, err)))
        return false;
    if (link->from == link->to)
        return kbn_fail(err, "a link cannot lead from \"%s\" to itself; name another broker",
                        link->to->broker.name);
    link->key = (kbn_link_key){.from = link->from->broker.name, .to = link->to->broker.name};
    return !*at || (link->key.name = kbn_read_name(reader, at, err));
}

static const char *open_link(kbn_mesh_reader *reader, const char *names, void *target, kbn_error *err) {
    kbn_link_draft *link = target;
    if (!read_link_header(reader, names, link, err))
        return NULL;
    return kbn_arena_strdup(&reader->scratch, kbn_uuid_format(kbn_link_id(&link->key)).text);
}

/* The port may stand after the host, or in probe_port. */
static void settle_port(kbn_mesh_reader *reader, const kbn_section *section, kbn_addressing *given) {
    const kbn_ini_line *setting = kbn_section_find(section, "probe_port");
    if (setting && given->host.port && given->probe_port && given->host.port != given->probe_port)
        kbn_problem_at(reader, setting->location,
                       "probe_port is %u, but \"host\" ends in :%u; remove one of the two", given->probe_port,
                       given->host.port);
    given->probe_port = given->probe_port ? given->probe_port : given->host.port;
}

/* The domain becomes a label, so that rules, pages and notifications know it. */
static void label_with_domain(kbn_mesh_broker *broker, kbn_arena *arena) {
    size_t count = broker->labels.count;
    kbn_label *labels = kbn_arena_alloc(arena, count + 1, sizeof *labels);
    for (size_t i = 0; i < count; i++)
        labels[i] = broker->labels.items[i];
    labels[count] = (kbn_label){.name = "domain", .value = broker->domain};
    broker->labels.items = labels;
    broker->labels.count = broker->labels.capacity = count + 1;
}

static kbn_urls without_routers(const kbn_urls *urls, kbn_arena *arena) {
    kbn_urls brokers = {.items = kbn_arena_alloc(arena, urls->count, sizeof(kbn_url))};
    KBN_EACH (url, *urls)
        if (url->scheme != KBN_KBNS)
            brokers.items[brokers.count++] = *url;
    return brokers;
}

static void check_router_port(kbn_mesh_reader *reader, const kbn_section *section, const kbn_urls *urls,
                              const kbn_mesh_broker *far) {
    if (!far->router_port && kbn_urls_count(urls, KBN_SCHEME_BIT(KBN_KBNS)))
        kbn_problem_at(
            reader, kbn_section_find(section, "url")->location,
            "url: the router of \"%s\" does not listen for kbns://; set router_port in its [broker]",
            far->name);
}

static void close_broker(kbn_mesh_reader *reader, const kbn_section *section) {
    kbn_broker_draft *draft = section->target;
    kbn_addressing *given = &draft->addressing;
    settle_port(reader, section, given);
    kbn_section_check_login(reader, section);
    kbn_section_require(reader, section, "metrics_url", "metrics_mapping");
    kbn_section_require(reader, section, "metrics_mapping", "metrics_url");
    draft->broker.probe =
        (kbn_endpoint){.host = given->host.host ? given->host.host : "",
                       .port = given->probe_port ? given->probe_port : KBN_DEFAULT_PROBE_PORT};
    draft->broker.urls = without_routers(&given->urls, &reader->mesh->arena);
    check_router_port(reader, section, &given->urls, &draft->broker);
    draft->broker.narrows_subscribable = kbn_section_find(section, "subscribable");
    const kbn_ini_line *topics = kbn_section_find(section, "topics");
    if (topics)
        draft->broker.topics_setting =
            (kbn_located_text){.file = topics->location.file, .line = topics->location.line};
    if (draft->broker.domain && !kbn_section_find(section, "label.domain"))
        label_with_domain(&draft->broker, &reader->mesh->arena);
    const kbn_ini_line *peers = kbn_section_find(section, "peers");
    KBN_EACH (peer, draft->peers) {
        if (*peer != draft) {
            kbn_link_draft_put_plain(reader, draft, *peer);
            kbn_link_draft_put_plain(reader, *peer, draft);
        } else if (peers) {
            kbn_problem_at(reader, peers->location,
                           "peers: \"%s\" cannot be its own peer; remove it from the list",
                           draft->broker.name);
        }
    }
}

/* A socket of one family cannot reach an address of the other. */
static void check_source(kbn_mesh_reader *reader, const kbn_section *section) {
    const kbn_link_draft *link = section->target;
    const char *host =
        link->addressing.host.host ? link->addressing.host.host : link->to->addressing.host.host;
    if (!link->source || !host || !kbn_host_is_address(host))
        return;
    if ((strchr(link->source, ':') != NULL) != (strchr(host, ':') != NULL))
        kbn_problem_at(
            reader, kbn_section_find(section, "source")->location,
            "source: %s cannot reach %s, since one is IPv4 and the other IPv6; name a local address "
            "of the same family",
            link->source, host);
}

static void close_link(kbn_mesh_reader *reader, const kbn_section *section) {
    kbn_link_draft *link = section->target;
    settle_port(reader, section, &link->addressing);
    link->own_urls = kbn_section_find(section, "url");
    link->own_bandwidth_interval = kbn_section_find(section, "bandwidth_interval");
    link->metered_setting = kbn_section_find(section, "metered");
    check_source(reader, section);
    check_router_port(reader, section, &link->addressing.urls, &link->to->broker);
    kbn_link_draft_put(link);
}

const kbn_section_kind kbn_broker_section = {
    .name = "broker",
    .form = "[broker NAME]",
    .size = sizeof(kbn_broker_draft),
    .limit = KBN_MAX_MESH_BROKERS,
    KBN_ROWS(broker_rows),
    .open = open_broker,
    .close = close_broker,
};

const kbn_section_kind kbn_link_section = {
    .name = "link",
    .form = "[link FROM -> TO]",
    .size = sizeof(kbn_link_draft),
    .limit = KBN_MAX_MESH_LINK_SECTIONS,
    KBN_ROWS(link_rows),
    .open = open_link,
    .close = close_link,
};

int kbn_mesh_links_by_key(const void *a, const void *b) {
    return kbn_link_key_compare(&((const kbn_mesh_link *)a)->key, &((const kbn_mesh_link *)b)->key);
}

int kbn_mesh_brokers_by_name(const void *a, const void *b) {
    return strcmp(((const kbn_mesh_broker *)a)->name, ((const kbn_mesh_broker *)b)->name);
}

const kbn_mesh_broker *kbn_mesh_find_broker(const kbn_mesh *mesh, const char *name, kbn_error *err) {
    kbn_mesh_broker wanted = {.name = name};
    const kbn_mesh_broker *found = mesh->brokers.count
                                       ? bsearch(&wanted, mesh->brokers.items, mesh->brokers.count,
                                                 sizeof wanted, kbn_mesh_brokers_by_name)
                                       : NULL;
    if (found || !err)
        return found;
    kbn_suggestion near = {.word = name};
    KBN_EACH (broker, mesh->brokers)
        kbn_suggestion_offer(&near, broker->name);
    no_such_broker(&near, err);
    return NULL;
}

const kbn_mesh_link *kbn_mesh_find_link(const kbn_mesh_broker *broker, const kbn_link_key *key) {
    kbn_mesh_link wanted = {.key = *key};
    return broker && broker->links.count ? bsearch(&wanted, broker->links.items, broker->links.count,
                                                   sizeof wanted, kbn_mesh_links_by_key)
                                         : NULL;
}

bool kbn_mesh_is_direct_only(const kbn_mesh_broker *from, const char *to) {
    bool has_link = false;
    for (size_t i = 0; from && i < from->links.count; i++) {
        const kbn_mesh_link *link = &from->links.items[i];
        if (strcmp(link->key.to, to) != 0)
            continue;
        if (!link->is_direct || kbn_urls_count(&link->urls, KBN_BROKER_SCHEMES))
            return false;
        has_link = true;
    }
    return has_link;
}

/* A site is taken to have the default interval, unless it may be reporting thriftily. */
int64_t kbn_mesh_first_report_ms(const kbn_mesh_broker *site) {
    int64_t interval_ms = KBN_DEFAULT_INTERVAL_MS;
    for (size_t i = 0; site && i < site->links.count; i++)
        if (site->links.items[i].metered)
            interval_ms = KBN_METERED_REPORT_INTERVAL_MS;
    return 3 * interval_ms;
}
