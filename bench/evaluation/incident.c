#include "incident.h"

#include <string.h>

#include "kbn/base/arena.h"
#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/model/document.h"
#include "records.h"

typedef struct {
    int64_t time_ms;
    const xmlNode *broker, *link;
    size_t repeat; /* It counts the link's earlier samples of the same millisecond. */
    size_t number; /* It gives the order in which the samples were fetched. */
    const char *element;
} sample;

typedef struct {
    const kbn_api *api;
    int64_t start_ms, end_ms;
    KBN_ARRAY(sample) samples;
    size_t bytes;
    kbn_arena arena;
} incident;

static void add_attribute(kbn_buffer *out, const xmlNode *element, const char *name, const char *as) {
    const char *value = kbn_element_get(element, name);
    if (!value)
        return;
    kbn_buffer_printf(out, " %s=\"", as);
    kbn_buffer_add_xml(out, value);
    kbn_buffer_add_char(out, '"');
}

static bool add_sample(incident *self, const xmlNode *link, const xmlNode *found, kbn_error *err) {
    KBN_AUTO_BUFFER element = {0};
    kbn_buffer_add_text(&element, "<link");
    static const char *const keys[] = {"to", "kind", "name"};
    for (size_t i = 0; i < KBN_COUNT(keys); i++)
        add_attribute(&element, link, keys[i], keys[i]);
    for (const xmlAttr *attribute = found->properties; attribute; attribute = attribute->next) {
        const char *name = (const char *)attribute->name;
        if (strcmp(name, "time") != 0 && strcmp(name, "kind") != 0 && strcmp(name, "name") != 0)
            add_attribute(&element, found, name, name);
    }
    kbn_buffer_add_text(&element, "/>");
    sample kept = {.broker = link->parent,
                   .link = link,
                   .number = self->samples.count,
                   .element = kbn_arena_strdup(&self->arena, element.data)};
    const char *time = kbn_element_get(found, "time");
    if (!kbn_time_parse(time ? time : "", &kept.time_ms, err))
        return false;
    const sample *previous = kept.number ? &self->samples.items[kept.number - 1] : NULL;
    if (previous && previous->link == link && previous->time_ms == kept.time_ms)
        kept.repeat = previous->repeat + 1;
    KBN_APPEND(self->samples, kept);
    self->bytes += element.size + sizeof kept;
    return self->bytes <= KBN_MAX_INCIDENT_BYTES ||
           kbn_fail(err, "that is over %d MiB; choose a shorter time or fewer brokers",
                    KBN_MAX_INCIDENT_BYTES >> 20);
}

static bool fetch_link(incident *self, xmlNode *link, kbn_error *err) {
    KBN_AUTO_BUFFER query = {0};
    static const char *const keys[] = {"from", "to", "kind", "name"};
    for (size_t i = 0; i < KBN_COUNT(keys); i++)
        kbn_form_add(&query, keys[i], kbn_element_get(link, keys[i]));
    kbn_form_add(&query, "start", kbn_time_format(self->start_ms).text);
    kbn_form_add(&query, "end", kbn_time_format(self->end_ms).text);
    KBN_AUTO_DOCUMENT *history =
        kbn_api_document(self->api, &(kbn_api_request){.path = "/api/v1/history", .query = query.data}, err);
    bool kept = history;
    for (xmlNode *found = xmlFirstElementChild(history); kept && found; found = xmlNextElementSibling(found))
        kept = add_sample(self, link, found, err);
    return kept;
}

static int by_time(const void *left, const void *right) {
    const sample *a = left, *b = right;
    if (a->time_ms != b->time_ms)
        return KBN_ORDER(a->time_ms, b->time_ms);
    if (a->repeat != b->repeat)
        return KBN_ORDER(a->repeat, b->repeat);
    return KBN_ORDER(a->number, b->number);
}

/* A broker can send several reports in one millisecond. Each link's first sample of that millisecond then
 * belongs to the first of them, its second to the second, and so on. */
static bool in_one_report(const sample *a, const sample *b) {
    return a->broker == b->broker && a->time_ms == b->time_ms && a->repeat == b->repeat;
}

/* The reports are partial, because a link that has no sample at some time was not retired then. */
static void print_reports(const incident *self) {
    KBN_AUTO_BUFFER report = {0};
    KBN_EACH (s, self->samples) {
        if (!report.size) {
            kbn_buffer_add_text(&report, "<report partial=\"true\"");
            add_attribute(&report, s->broker, "id", "broker");
            add_attribute(&report, s->broker, "interval_ms", "interval_ms");
            kbn_buffer_add_char(&report, '>');
        }
        kbn_buffer_add_text(&report, s->element);
        const sample *next = s + 1 < self->samples.items + self->samples.count ? s + 1 : NULL;
        if (next && in_one_report(s, next))
            continue;
        kbn_buffer_add_text(&report, "</report>");
        kbn_records_print(s->time_ms, report.data);
        kbn_buffer_truncate(&report, 0);
    }
}

static bool has_broker(xmlNode *network, const char *name) {
    xmlNode *broker = xmlFirstElementChild(network);
    while (broker && !kbn_text_equal(kbn_element_get(broker, "id"), name))
        broker = xmlNextElementSibling(broker);
    return broker;
}

static bool fetch_brokers(incident *self, xmlNode *network, const kbn_strings *brokers, kbn_error *err) {
    KBN_EACH (name, *brokers)
        if (!has_broker(network, *name))
            return kbn_fail(err, "there is no broker \"%s\"", *name);
    for (xmlNode *broker = xmlFirstElementChild(network); broker; broker = xmlNextElementSibling(broker)) {
        const char *name = kbn_element_get(broker, "id");
        if (!name || (brokers->count && !kbn_strings_has(brokers, name)))
            continue;
        for (xmlNode *link = xmlFirstElementChild(broker); link; link = xmlNextElementSibling(link))
            if (kbn_text_equal((const char *)link->name, "link") && !fetch_link(self, link, err))
                return false;
    }
    return true;
}

bool kbn_incident_print(const kbn_api *api, const kbn_strings *brokers, int64_t start_ms, int64_t end_ms,
                        kbn_error *err) {
    incident self = {.api = api, .start_ms = start_ms, .end_ms = end_ms};
    KBN_AUTO_DOCUMENT *network = kbn_api_document(api, &(kbn_api_request){.path = "/api/v1/network"}, err);
    bool fetched = network && fetch_brokers(&self, network, brokers, err);
    if (fetched && !self.samples.count)
        fetched = kbn_fail(err, "history has no report from %s to %s", kbn_time_format(start_ms).text,
                           kbn_time_format(end_ms).text);
    KBN_SORT(self.samples, by_time);
    if (fetched)
        print_reports(&self);
    free(self.samples.items);
    kbn_arena_free(&self.arena);
    return fetched;
}
