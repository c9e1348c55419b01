/* [domain NAME] and [jetstream]: how reports travel where one aggregator is not enough. */
#include <ctype.h>
#include <string.h>

#include "kbn/base/text.h"
#include "schema.h"

/* It must be one token of a NATS subject, and a part of a consumer's name. */
static bool check_word(const char *text, kbn_error *err) {
    bool plain = isalnum((unsigned char)*text) && strlen(text) <= KBN_MAX_DOMAIN_NAME;
    for (const char *at = text; plain && *at; at++)
        plain = isalnum((unsigned char)*at) || *at == '-' || *at == '_';
    return plain || kbn_fail(err,
                             "\"%.70s\" will not do as a name; use up to %d ASCII letters, digits, '-' and "
                             "'_', starting with a letter or a digit",
                             text, KBN_MAX_DOMAIN_NAME);
}

static bool read_domain(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    *(const char **)slot = value->text;
    if (kbn_table_get_text(&value->reader->domains, value->text))
        return true;
    kbn_suggestion near = {.word = value->text};
    KBN_TABLE_EACH (kbn_domain, domain, value->reader->domains)
        kbn_suggestion_offer(&near, domain->name);
    if (near.best)
        return kbn_fail(err, "there is no [domain %.70s]; did you mean \"%s\"?", near.word, near.best);
    return kbn_fail(err, "there is no [domain %.70s]; add that section to the mesh file", near.word);
}

const kbn_value_kind kbn_as_domain = {.read = read_domain, .size = sizeof(char *), .allows_comment = true};

static const kbn_setting_row domain_rows[] = {
    {"url", &kbn_as_url, offsetof(kbn_domain, urls), .list = true, .required = true,
     .schemes = KBN_WEB_SCHEMES},
};

static const char *open_domain(kbn_mesh_reader *reader, const char *names, void *target, kbn_error *err) {
    const char *name = kbn_read_name(reader, names, err);
    if (!name || !check_word(name, err))
        return NULL;
    kbn_table_put_text(&reader->domains, name, target);
    return ((kbn_domain *)target)->name = name;
}

/* An aggregator that is its own parent would pass its reports around for ever. */
static void close_domain(kbn_mesh_reader *reader, const kbn_section *section) {
    const kbn_domain *domain = section->target;
    const kbn_ini_line *line = kbn_section_find(section, "url");
    if (line && !domain->urls.count && !reader->problems->count)
        kbn_problem_at(reader, line->location, "url: name the domain's aggregator");
    KBN_EACH (url, domain->urls)
        if (line && kbn_urls_has(&reader->mesh->aggregator.urls, url->text))
            kbn_problem_at(reader, line->location,
                           "url: %s is the parent, by [aggregator]; a domain needs an aggregator of its own",
                           url->text);
    KBN_APPEND(reader->mesh->domains, *domain);
}

const kbn_section_kind kbn_domain_section = {
    .name = "domain",
    .form = "[domain NAME]",
    .size = sizeof(kbn_domain),
    .limit = KBN_MAX_DOMAINS,
    KBN_ROWS(domain_rows),
    .open = open_domain,
    .close = close_domain,
};

const kbn_urls *kbn_mesh_aggregators_of(const kbn_mesh *mesh, const char *domain) {
    KBN_EACH (each, mesh->domains)
        if (kbn_text_equal(each->name, domain))
            return &each->urls;
    return &mesh->aggregator.urls;
}

void kbn_mesh_keep_own_domains(kbn_mesh *mesh) {
    const kbn_strings *own = &mesh->aggregator.domains;
    size_t kept = 0;
    KBN_EACH (broker, mesh->brokers)
        if (!own->count || (broker->domain && kbn_strings_has(own, broker->domain)))
            mesh->brokers.items[kept++] = *broker;
    mesh->brokers.count = kept;
}

static bool read_stream_name(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    *(const char **)slot = value->text;
    return check_word(value->text, err);
}

static const kbn_value_kind as_stream_name = {
    .read = read_stream_name, .size = sizeof(char *), .allows_comment = true};

#define STREAM(field) offsetof(kbn_jetstream_settings, field)
static const kbn_setting_row stream_rows[] = {
    {"url", &kbn_as_url, STREAM(urls), .list = true, .schemes = KBN_SCHEME_BIT(KBN_NATS)},
    {"name", &as_stream_name, STREAM(name), .fallback = "kbn-reports"},
    {"replicas", &kbn_as_integer, STREAM(replicas), .least = 1, .most = 5},
    {"keep", &kbn_as_duration, STREAM(keep_ms), "24h", .least = 120000, .most = KBN_LONGEST_KEEP_MS},
    {"max_disk", &kbn_as_size, STREAM(max_disk_bytes), "1GB", .least = 4000000, .most = KBN_MOST_DISK_BYTES},
    {"tls", &kbn_as_switch, STREAM(tls), .fallback = "off"},
    {"credentials_file", &kbn_as_path, STREAM(credentials_file), .local_only = true},
    KBN_LOGIN_ROWS(STREAM(login)),
};

static void close_stream(kbn_mesh_reader *reader, const kbn_section *section) {
    enum { USUAL_REPLICAS = 3 };
    kbn_jetstream_settings *stream = section->target;
    kbn_section_check_login(reader, section);
    if (section->settings.count)
        kbn_section_require(reader, section, section->settings.items[0]->key, "url");
    if (!stream->replicas)
        stream->replicas = stream->urls.count >= USUAL_REPLICAS ? USUAL_REPLICAS : 1;
    stream->tls |= stream->login.ca_file || stream->login.tls_certificate;
}

const kbn_section_kind kbn_jetstream_section = {
    .name = "jetstream",
    .offset = offsetof(kbn_mesh, jetstream),
    KBN_ROWS(stream_rows),
    .close = close_stream,
};
