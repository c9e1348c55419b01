/* Reads reports element by element, into a batch that nobody sees until all of it is good. */
#include <libxml/parser.h>
#include <libxml/parserInternals.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "kbn/base/text.h"
#include "kbn/model/report.h"
#include "kbn/model/xml_encoding.h"
#include "plain_xml.h"
#include "traceroute/parse.h"

enum { MAX_ATTRIBUTES = 128, MAX_DEPTH = 16, MAX_VALUE = 1024 };

typedef struct {
    xmlParserCtxt *parser; /* It is NULL while the plain reader runs. */
    int line;
    /* These cache the name and metric of each attribute of the last link, since links mostly look alike. */
    const char *names[MAX_ATTRIBUTES];
    uint8_t metrics[MAX_ATTRIBUTES];
    kbn_report_batch *batch;
    kbn_error *err;
    bool failed;
    int depth;
    int report_depth; /* This is the depth of the open <report>, or 0. */
    bool wrapped;     /* The root element is <reports>. */
    KBN_ARRAY(kbn_link_report) links;
    kbn_custom_value custom[KBN_MAX_CUSTOM_METRICS];
    int link_depth;       /* This is the depth of the open <link>, or 0. */
    int traceroute_depth; /* This is the same for the open <traceroute>. */
    kbn_traceroute_reader traceroute;
} reading;

typedef kbn_xml_attribute attribute;

static bool named(const char *name, const char *known) {
    return (name[0] | 0x20) == known[0] && strcasecmp(name, known) == 0;
}

static const char *copy_value(reading *r, attribute a) {
    return kbn_arena_strndup(&r->batch->arena, a.value, KBN_MIN(a.length, MAX_VALUE));
}

static bool read_name(reading *r, attribute a, const char **name) {
    *name = copy_value(r, a);
    return kbn_name_check(*name, r->err);
}

static bool read_word(reading *r, attribute a, const char *const *words, size_t count, const char *choices,
                      unsigned *index) {
    for (*index = 0; *index < count; ++*index)
        if (strlen(words[*index]) == a.length && strncasecmp(words[*index], a.value, a.length) == 0)
            return true;
    return kbn_fail(r->err, "\"%.60s\" is not %s", copy_value(r, a), choices);
}

static inline bool read_number(reading *r, attribute a, kbn_milli most, kbn_milli *number) {
    kbn_milli value;
    if (!kbn_milli_parse(a.value, a.length, &value))
        return kbn_fail(r->err, "\"%.60s\" is not a number such as 17.2; leave out what was not measured",
                        copy_value(r, a));
    if (value < 0)
        return kbn_fail(r->err, "%s is negative", copy_value(r, a));
    if (value > most)
        return kbn_fail(r->err, "%s is over %s", copy_value(r, a), kbn_milli_format(most).text);
    *number = value;
    return true;
}

static bool read_metric(reading *r, attribute a, kbn_metric metric, kbn_values *values) {
    if (kbn_values_has(values, metric))
        return kbn_fail(r->err, "it is given twice");
    values->present |= KBN_METRIC_BIT(metric);
    return read_number(r, a, kbn_metrics[metric].unit->most, &values->of[metric]);
}

/* Returns whether text that kbn_milli_parse() has refused is a number that is merely too large. */
static bool is_huge(const char *text) {
    char *end;
    return strtod(text, &end) != 0 && !*end && !text[strspn(text, " +-.0123456789eE")];
}

/* Adds the value to the `*count` in `r->custom`. An attribute that is no number is ignored. */
static bool read_custom(reading *r, attribute a, const char *owner, uint32_t *count) {
    kbn_milli value;
    if (!kbn_milli_parse(a.value, a.length, &value)) {
        r->batch->ignored++;
        return !is_huge(copy_value(r, a)) ||
               kbn_fail(r->err, "%.60s is too large; a custom metric lies between -1e15 and 1e15",
                        copy_value(r, a));
    }
    if (!kbn_metric_is_custom(a.name))
        return kbn_fail(r->err,
                        "a custom metric's name is x_ and then letters, digits, _, - or ., in %d bytes",
                        KBN_MAX_CUSTOM_NAME);
    if (kbn_values_find_custom(&(kbn_values){.custom = r->custom, .custom_count = *count}, a.name))
        return kbn_fail(r->err, "it is given twice");
    if (*count == KBN_MAX_CUSTOM_METRICS)
        return kbn_fail(r->err, "a %s can have at most %d custom metrics", owner, KBN_MAX_CUSTOM_METRICS);
    kbn_custom_value *custom = &r->custom[(*count)++];
    snprintf(custom->name, sizeof custom->name, "%s", a.name);
    custom->value = value;
    return true;
}

static kbn_custom_value *keep_custom(reading *r, uint32_t count) {
    size_t size = count * sizeof *r->custom;
    return size ? memcpy(kbn_arena_alloc(&r->batch->arena, size, 1), r->custom, size) : NULL;
}

static bool read_note(reading *r, attribute a, const char **note) {
    if (a.length > KBN_MAX_NOTE)
        return kbn_fail(r->err, "it has %zu bytes, and the limit is %d", a.length, KBN_MAX_NOTE);
    char *text = kbn_arena_strndup(&r->batch->arena, a.value, a.length);
    kbn_text_make_plain(text);
    *note = *text ? text : NULL;
    return true;
}

static bool read_link_attribute(reading *r, attribute a, kbn_link_report *link) {
    if (named(a.name, "to"))
        return read_name(r, a, &link->to);
    if (named(a.name, "state"))
        return read_word(r, a, kbn_link_state_names, KBN_LINK_STATE_COUNT, "up, down or unknown",
                         &link->state);
    if (named(a.name, "kind"))
        return read_word(r, a, kbn_link_kind_names, KBN_LINK_KIND_COUNT, "broker or client", &link->kind);
    if (named(a.name, "name"))
        return a.length == 0 || read_name(r, a, &link->name);
    if (kbn_text_starts_with(a.name, "x_"))
        return read_custom(r, a, "link", &link->values.custom_count);
    for (kbn_note note = 0; note < KBN_NOTE_COUNT; note++)
        if (named(a.name, kbn_notes[note].name))
            return read_note(r, a, &link->notes[note]);
    for (kbn_metric metric = 0; metric < KBN_METRIC_COUNT; metric++)
        if (named(a.name, kbn_metrics[metric].name))
            return read_metric(r, a, metric, &link->values);
    for (size_t purpose = 0; purpose < KBN_MONITOR_PURPOSE_COUNT; purpose++)
        if (named(a.name, kbn_purposes[purpose].attribute))
            return kbn_parse_integer(copy_value(r, a), 0, KBN_MOST_USAGE_BYTES, &link->used_bytes[purpose],
                                     r->err);
    r->batch->ignored++;
    return true;
}

static kbn_report *open_report(const reading *r) {
    return &r->batch->reports.items[r->batch->reports.count - 1];
}

static bool start_link(reading *r, const attribute *attributes, size_t count) {
    if (r->links.count == KBN_MAX_LINKS_PER_BROKER)
        return kbn_fail(r->err, "a report can have at most %d links", KBN_MAX_LINKS_PER_BROKER);
    kbn_link_report link = {.line = r->line};
    for (size_t i = 0; i < count; i++) {
        attribute a = attributes[i];
        if (r->names[i] != a.name)
            r->metrics[i] = (uint8_t)kbn_metric_find(r->names[i] = a.name);
        if (r->metrics[i] < KBN_METRIC_COUNT ? !read_metric(r, a, r->metrics[i], &link.values)
                                             : !read_link_attribute(r, a, &link))
            return kbn_fail_within(r->err, "%.80s", a.name);
    }
    if (!link.to)
        return kbn_fail(r->err, "<link> needs to=\"NAME\"");
    if (link.kind == KBN_KIND_BROKER && strcmp(link.to, open_report(r)->broker) == 0)
        return kbn_fail(r->err, "\"%s\" cannot have a link to itself", link.to);
    link.values.custom = keep_custom(r, link.values.custom_count);
    KBN_APPEND(r->links, link);
    r->link_depth = r->depth;
    return true;
}

static bool start_traceroute(reading *r, const attribute *attributes, size_t count) {
    if (r->links.items[r->links.count - 1].traceroute)
        return kbn_fail(r->err, "a link can have only one <traceroute>");
    r->traceroute_depth = r->depth;
    return kbn_traceroute_read_start(&r->traceroute, attributes, count, &r->batch->ignored, r->err);
}

static bool read_service_attribute(reading *r, attribute a, kbn_service *service) {
    if (named(a.name, "service"))
        return read_word(r, a, kbn_service_state_names, KBN_SERVICE_STATE_COUNT, "up, down or unknown",
                         &service->state);
    if (named(a.name, "service_partial"))
        return kbn_parse_switch(copy_value(r, a), &service->partial, r->err);
    if (kbn_text_starts_with(a.name, "x_"))
        return read_custom(r, a, "broker", &service->custom_count);
    for (kbn_service_note note = 0; note < KBN_SERVICE_NOTE_COUNT; note++)
        if (named(a.name, kbn_service_note_names[note]))
            return read_note(r, a, &service->notes[note]);
    for (kbn_broker_metric metric = 0; metric < KBN_BROKER_METRIC_COUNT; metric++) {
        if (!named(a.name, kbn_broker_metrics[metric].name))
            continue;
        if (kbn_service_has(service, metric))
            return kbn_fail(r->err, "it is given twice");
        service->present |= KBN_METRIC_BIT(metric);
        return read_number(r, a, kbn_broker_metrics[metric].unit->most, &service->of[metric]);
    }
    r->batch->ignored++;
    return true;
}

static bool read_report_attribute(reading *r, attribute a, kbn_report *report, kbn_service *service) {
    if (named(a.name, "broker"))
        return read_name(r, a, &report->broker);
    if (named(a.name, "run"))
        return read_name(r, a, &report->run);
    if (named(a.name, "seq"))
        return kbn_parse_integer(copy_value(r, a), 0, INT64_MAX - 1, &report->seq, r->err);
    if (named(a.name, "time"))
        return kbn_time_parse(copy_value(r, a), &report->time_ms, r->err);
    if (named(a.name, "interval_ms"))
        return kbn_parse_integer(copy_value(r, a), 1, KBN_MAX_INTERVAL_MS, &report->interval_ms, r->err);
    if (named(a.name, "certificate_ends"))
        return kbn_time_parse(copy_value(r, a), &report->certificate_ends_ms, r->err);
    if (named(a.name, "partial"))
        return kbn_parse_switch(copy_value(r, a), &report->partial, r->err);
    if (named(a.name, "backlog"))
        return kbn_parse_switch(copy_value(r, a), &report->backlog, r->err);
    kbn_milli version;
    if (!named(a.name, "version"))
        return read_service_attribute(r, a, service);
    if (!kbn_milli_parse(a.value, a.length, &version) || version / 1000 != KBN_REPORT_VERSION)
        return kbn_fail(r->err, "\"%.20s\" is not known here; send version %d", copy_value(r, a),
                        KBN_REPORT_VERSION);
    return true;
}

static bool start_report(reading *r, const attribute *attributes, size_t count) {
    if (r->batch->reports.count == KBN_MAX_REPORTS_PER_BATCH)
        return kbn_fail(r->err, "a request can have at most %d reports", KBN_MAX_REPORTS_PER_BATCH);
    kbn_report report = {
        .seq = KBN_NOT_GIVEN, .time_ms = KBN_NOT_GIVEN, .interval_ms = KBN_DEFAULT_INTERVAL_MS};
    kbn_service service = {0};
    for (size_t i = 0; i < count; i++) {
        attribute a = attributes[i];
        if (!read_report_attribute(r, a, &report, &service))
            return kbn_fail_within(r->err, "%.80s", a.name);
    }
    if (!report.broker)
        return kbn_fail(r->err, "<report> needs broker=\"NAME\"");
    service.custom = keep_custom(r, service.custom_count);
    if (!kbn_service_is_empty(&service))
        report.service =
            memcpy(kbn_arena_alloc(&r->batch->arena, 1, sizeof service), &service, sizeof service);
    KBN_APPEND(r->batch->reports, report);
    r->report_depth = r->depth;
    r->links.count = 0;
    return true;
}

static bool start_element(void *context, const char *name, const attribute *attributes, size_t count) {
    reading *r = context;
    if (++r->depth > MAX_DEPTH)
        return kbn_fail(r->err, "elements are nested more than %d deep", MAX_DEPTH);
    if (count > MAX_ATTRIBUTES)
        return kbn_fail(r->err, "an element can have at most %d attributes", MAX_ATTRIBUTES);
    /* Ignoring a misplaced <link> or <report> would silently retire links or lose a report. */
    if (r->depth > 1 && named(name, "link"))
        return r->report_depth && r->depth == r->report_depth + 1
                   ? start_link(r, attributes, count)
                   : kbn_fail(r->err, "<link> must stand directly inside <report>");
    if (named(name, "report"))
        return r->depth == 1 + r->wrapped
                   ? start_report(r, attributes, count)
                   : kbn_fail(r->err, "<report> must stand alone, or directly inside <reports>");
    if (r->link_depth && r->depth == r->link_depth + 1 && named(name, "traceroute"))
        return start_traceroute(r, attributes, count);
    if (r->traceroute_depth && r->depth == r->traceroute_depth + 1 && named(name, "hop"))
        return kbn_traceroute_read_hop(&r->traceroute, attributes, count, &r->batch->ignored, r->err);
    if (r->depth > 1) {
        r->batch->ignored++;
        return true;
    }
    r->wrapped = named(name, "reports");
    return r->wrapped || kbn_fail(r->err, "the root is <%.60s>; send <report> or <reports>", name);
}

static void fail_at_line(reading *r, int line) {
    kbn_error_prefix(r->err, "line %d", line);
    r->failed = true;
    if (r->parser)
        xmlStopParser(r->parser);
}

static void end_traceroute(reading *r) {
    kbn_link_report *link = &r->links.items[r->links.count - 1];
    r->traceroute_depth = 0;
    link->traceroute = kbn_traceroute_read_end(&r->traceroute, &r->batch->arena, r->err);
    if (!link->traceroute)
        fail_at_line(r, r->line);
}

static void end_report(reading *r) {
    kbn_report *report = open_report(r);
    report->link_count = r->links.count;
    report->links = kbn_arena_alloc(&r->batch->arena, r->links.count, sizeof *report->links);
    if (r->links.count)
        memcpy(report->links, r->links.items, r->links.count * sizeof *report->links);
    kbn_report_sort(report);
    r->report_depth = 0;
    for (size_t i = 1; i < report->link_count; i++) {
        const kbn_link_report *a = &report->links[i - 1], *b = &report->links[i];
        if (strcmp(a->to, b->to) == 0 && a->kind == b->kind && kbn_text_equal(a->name, b->name)) {
            kbn_error_set(r->err, KBN_FAULT_INVALID,
                          "the link to \"%s\" is listed twice; give parallel links a name each", a->to);
            fail_at_line(r, KBN_MAX(a->line, b->line));
            return;
        }
    }
}

static void on_start(void *context, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri,
                     int namespace_count, const xmlChar **namespaces, int count, int defaulted,
                     const xmlChar **attributes) {
    (void)prefix, (void)uri, (void)namespaces, (void)defaulted;
    reading *r = context;
    attribute list[MAX_ATTRIBUTES];
    for (size_t i = 0; i < (size_t)KBN_MIN(count, MAX_ATTRIBUTES); i++) {
        const char *const *fields = (const char *const *)attributes + 5 * i;
        list[i] = (attribute){fields[0], fields[3], (size_t)(fields[4] - fields[3])};
    }
    size_t total = namespace_count > MAX_ATTRIBUTES ? (size_t)namespace_count : (size_t)count;
    r->line = r->parser->input->line;
    if (!r->failed && !start_element(r, (const char *)name, list, total))
        fail_at_line(r, r->line);
}

static bool end_element(void *context) {
    reading *r = context;
    if (!r->failed && r->depth == r->traceroute_depth)
        end_traceroute(r);
    if (r->depth == r->link_depth)
        r->link_depth = 0;
    if (!r->failed && r->depth-- == r->report_depth)
        end_report(r);
    return !r->failed;
}

static void on_end(void *context, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri) {
    (void)name, (void)prefix, (void)uri;
    end_element(context);
}

static void on_doctype(void *context, const xmlChar *name, const xmlChar *public_id,
                       const xmlChar *system_id) {
    (void)name, (void)public_id, (void)system_id;
    reading *r = context;
    kbn_error_set(r->err, KBN_FAULT_INVALID, "a DOCTYPE is not allowed in a report; remove it");
    fail_at_line(r, r->parser->input->line);
}

#if LIBXML_VERSION >= 21200
static void on_error(void *context, const xmlError *error) {
#else
static void on_error(void *context, xmlError *error) {
#endif
    reading *r = context;
    if (r->failed || error->level != XML_ERR_FATAL)
        return;
    const xmlParserInput *input = r->parser->input;
    const char *message = error->message ? error->message : "";
    bool at_end = input && input->cur >= input->end;
    kbn_error_set(r->err, KBN_FAULT_INVALID, "line %d: %s: %.*s", error->line,
                  at_end ? "the XML is cut short" : "the XML is not well formed", (int)strcspn(message, "\n"),
                  message);
    r->failed = true;
    /* Otherwise libxml2 would search on for more errors, to the end of the input. */
    r->parser->instate = XML_PARSER_EOF;
}

/* libxml2 compares each attribute of a tag with all before it, and only then calls us. A tag cannot hold
 * a '<', so a long stretch between two of those is looked at first. */
static bool check_tag_sizes(const char *xml, size_t size, kbn_error *err) {
    enum { LONG_TAG = 4096, MOST_EQUALS_SIGNS = 1024 };
    for (const char *at = xml, *end = xml + size, *next; at < end; at = next) {
        next = memchr(at + 1, '<', (size_t)(end - at - 1));
        next = next ? next : end;
        if (next - at < LONG_TAG || at[1] == '!')
            continue;
        size_t signs = 0;
        for (const char *c = at; c < next; c++)
            signs += *c == '=';
        if (signs > MOST_EQUALS_SIGNS)
            return kbn_fail(err, "line %d: an element can have at most %d attributes",
                            kbn_text_line_at(xml, (size_t)(at - xml)), MAX_ATTRIBUTES);
    }
    return true;
}

/* Tries the fast reader. After any failure, libxml2 reads the input again and locates the error. */
static bool parse_plain(const char *xml, size_t size, kbn_report_batch *batch) {
    KBN_AUTO_FREE char *copy = kbn_strndup(xml, size);
    kbn_error ignored;
    reading r = {.batch = batch, .err = &ignored};
    bool good =
        kbn_plain_xml_read(copy, &(kbn_plain_xml_handlers){.start = start_element, .end = end_element}, &r);
    free(r.links.items);
    if (!good)
        kbn_report_batch_free(batch);
    return good;
}

static bool parse_utf8(const char *xml, size_t size, kbn_report_batch *batch, kbn_error *err) {
    /* A here-document leaves blanks before the declaration, where XML allows none. */
    size_t blanks = 0;
    while (blanks < size && xml[blanks] && strchr(" \t\r\n", xml[blanks]))
        blanks++;
    int first_line = kbn_text_line_at(xml, blanks);
    if (size == blanks)
        return kbn_fail(err, "line 1: the body is empty; send a <report>");
    /* libxml2 takes a NUL for the end, and would drop what follows it without a word. */
    const char *nul = memchr(xml, '\0', size);
    if (xml[blanks] != '<' && nul != xml + blanks)
        return kbn_fail(err, "line %d: this is not XML; send a <report>", first_line);
    if (nul)
        return kbn_fail(err, "line %d: XML cannot hold a NUL byte; UTF-16 needs a byte order mark",
                        kbn_text_line_at(xml, (size_t)(nul - xml)));
    if (parse_plain(xml, size, batch))
        return true;
    if (!check_tag_sizes(xml, size, err))
        return false;
    reading r = {
        .parser = xmlCreateMemoryParserCtxt(xml + blanks, (int)(size - blanks)), .batch = batch, .err = err};
    if (!r.parser)
        return kbn_fail_as(err, KBN_FAULT_SYSTEM, "cannot start the XML parser");
    /* With no DOCTYPE, NOENT only makes "&amp;" arrive as "&". */
    xmlCtxtUseOptions(r.parser, XML_PARSE_NONET | XML_PARSE_NOENT | XML_PARSE_IGNORE_ENC);
    *r.parser->sax = (xmlSAXHandler){.initialized = XML_SAX2_MAGIC,
                                     .startElementNs = on_start,
                                     .endElementNs = on_end,
                                     .internalSubset = on_doctype,
                                     .serror = on_error};
    r.parser->userData = &r;
    r.parser->input->line = first_line;
    xmlParseDocument(r.parser);
    bool good = !r.failed && (r.parser->wellFormed || kbn_fail(err, "line 1: the XML is not well formed"));
    xmlFreeParserCtxt(r.parser);
    free(r.links.items);
    return good;
}

bool kbn_report_parse(const char *xml, size_t size, kbn_report_batch *batch, kbn_error *err) {
    if (size > KBN_MAX_REPORT_BYTES)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "line 1: the body is over the limit of 4 MiB");
    KBN_AUTO_XML_TEXT utf8 = {0};
    int line;
    if (!kbn_xml_to_utf8(xml, size, &utf8, &line, err))
        return kbn_fail_within(err, "line %d", line);
    return parse_utf8(utf8.text, utf8.size, batch, err);
}
