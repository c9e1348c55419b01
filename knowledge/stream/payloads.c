#include "kbn/knowledge/payloads.h"

#include <ctype.h>
#include <string.h>

#include "filter/fields.h"
#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "mapping.h"
#include "xsd.h"

struct kbn_payloads {
    const kbn_ontology *ontology;
    KBN_ARRAY(kbn_mapping) mappings;
    kbn_arena arena;

    /* The rest is for the message that is being read. */
    const kbn_payload *payload;
    kbn_error *err;
    kbn_rdf_terms terms;
    KBN_ARRAY(kbn_stream_triple) triples;
    kbn_buffer iri, checked;
};

kbn_payloads *kbn_payloads_new(const kbn_mesh *mesh, const kbn_ontology *ontology, kbn_problems *problems) {
    kbn_payloads *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_payloads){.ontology = ontology, .terms = kbn_rdf_terms_make()};
    KBN_EACH (spec, mesh->mappings)
        KBN_APPEND(self->mappings,
                   kbn_mapping_compile(spec, kbn_ontology_graph(ontology), &self->arena, problems));
    return self;
}

void kbn_payloads_free(kbn_payloads *reader) {
    if (!reader)
        return;
    free(reader->mappings.items);
    free(reader->triples.items);
    kbn_arena_free(&reader->arena);
    kbn_rdf_terms_free(&reader->terms);
    kbn_buffer_free(&reader->iri);
    kbn_buffer_free(&reader->checked);
    free(reader);
}

bool kbn_payloads_are_timed(const kbn_payloads *reader, const char *topic_filter) {
    KBN_EACH (mapping, reader->mappings)
        if (mapping->time.kind != KBN_TEMPLATE_NONE &&
            kbn_topic_filters_overlap(mapping->topic, topic_filter))
            return true;
    return false;
}

static void list_iri(const kbn_term_template *term_template, kbn_strings *iris) {
    if (kbn_template_is_fixed(term_template))
        kbn_strings_add(iris, term_template->segments->text);
}

void kbn_payloads_list_iris(const kbn_payloads *reader, kbn_strings *iris) {
    KBN_EACH (mapping, reader->mappings) {
        list_iri(&mapping->subject, iris);
        list_iri(&mapping->time, iris);
        for (size_t i = 0; i < mapping->count; i++) {
            list_iri(&mapping->triples[i].property, iris);
            list_iri(&mapping->triples[i].object, iris);
        }
    }
}

static bool add_triple(void *context, kbn_triple triple, kbn_error *err) {
    kbn_payloads *self = context;
    if (self->triples.count == KBN_MAX_EVENT_TRIPLES || self->terms.lexicon.bytes > KBN_MAX_EVENT_TEXT)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "it makes over %d triples, or %d MiB of terms",
                           KBN_MAX_EVENT_TRIPLES, KBN_MAX_EVENT_TEXT >> 20);
    KBN_APPEND(self->triples, kbn_stream_triple_of(&self->terms, triple));
    return true;
}

/* ---- Fields ---- */

/* One value of a field. Without a text, there is none. */
typedef struct {
    const char *text;
    size_t length;
    const char *datatype;
} value;

static value value_of(const kbn_content *content, const kbn_datum *datum) {
    value found = {.text = kbn_buffer_text(&content->texts) + datum->content.start,
                   .length = datum->content.length};
    if (datum->type == KBN_DATUM_TRUTH)
        return datum->number > 0 ? (value){.text = "true", .length = 4, .datatype = KBN_XSD_NS "boolean"}
                                 : (value){.text = "false", .length = 5, .datatype = KBN_XSD_NS "boolean"};
    if (datum->type == KBN_DATUM_NUMBER)
        found.datatype = kbn_xsd_datatype_of_number(found.text, found.length);
    return datum->type == KBN_DATUM_NUMBER || datum->type == KBN_DATUM_TEXT ? found : (value){0};
}

/* Counts the values of an array. Any other field has one. */
static size_t count_values(const kbn_content_field *field) {
    return field && field->datum.type == KBN_DATUM_BAG ? field->datum.content.length : 1;
}

static value value_at(const kbn_content *content, const kbn_content_field *field, size_t index) {
    return value_of(content, field->datum.type == KBN_DATUM_BAG
                                 ? &content->elements.items[field->datum.content.start + index]
                                 : &field->datum);
}

static const kbn_content_field *find_field(const kbn_payloads *self, const char *name) {
    return kbn_content_find(self->payload->content, name, strlen(name), kbn_field_hash(name, strlen(name)));
}

/* For the name topic.N, returns that level of the topic, counting from 1. */
static value level_of(const char *topic, const char *name) {
    char *end = NULL;
    unsigned long level =
        kbn_text_starts_with(name, "topic.") ? strtoul(name + strlen("topic."), &end, 10) : 0;
    if (!level || *end)
        return (value){0};
    while (--level && (topic = strchr(topic, '/')))
        topic++;
    return (value){.text = topic, .length = topic ? strcspn(topic, "/") : 0};
}

static value find_value(const kbn_payloads *self, const char *name, size_t index) {
    value level = level_of(self->payload->topic, name);
    const kbn_content_field *field = level.text ? NULL : find_field(self, name);
    return field && index < count_values(field) ? value_at(self->payload->content, field, index) : level;
}

/* ---- Terms: each function fails for a bad value, and gives 0 for a missing one. ---- */

static void add_encoded(kbn_buffer *iri, const char *text, size_t length) {
    for (const unsigned char *at = (const unsigned char *)text; length--; at++) {
        if (isalnum(*at) || *at >= 0x80 || (*at && strchr("-._~", *at)))
            kbn_buffer_add_char(iri, (char)*at);
        else
            kbn_buffer_printf(iri, "%%%02X", *at);
    }
}

static bool finish_iri(kbn_payloads *self, kbn_rdf_id *id) {
    if (!kbn_iri_resolve(NULL, kbn_buffer_text(&self->iri), &self->checked, self->err))
        return false;
    *id = kbn_rdf_iri(&self->terms, self->checked.data);
    return true;
}

static bool make_literal(kbn_payloads *self, value given, kbn_rdf_id *id) {
    if (!kbn_utf8_valid(given.text, given.length))
        return kbn_fail(self->err, "a string is not valid Unicode");
    kbn_rdf_id datatype = given.datatype ? kbn_rdf_iri(&self->terms, given.datatype) : 0;
    *id = kbn_rdf_intern(&self->terms, (kbn_rdf_term){.kind = KBN_RDF_LITERAL,
                                                      .text = given.text,
                                                      .length = given.length,
                                                      .datatype = datatype});
    return true;
}

static bool make_named(kbn_payloads *self, value given, kbn_rdf_id *id) {
    size_t brackets = given.length > 2 && given.text[0] == '<' && given.text[given.length - 1] == '>';
    KBN_AUTO_FREE char *name = kbn_strndup(given.text + brackets, given.length - 2 * brackets);
    size_t prefix = strcspn(name, ":");
    const char *space = brackets || !name[prefix] || kbn_text_starts_with(name + prefix, "://")
                            ? NULL
                            : kbn_rdf_graph_space(kbn_ontology_graph(self->ontology), name, prefix);
    kbn_buffer_truncate(&self->iri, 0);
    kbn_buffer_printf(&self->iri, "%s%s", space ? space : "", space ? name + prefix + 1 : name);
    return finish_iri(self, id);
}

static bool make_iri(kbn_payloads *self, const kbn_term_template *term_template, size_t index,
                     kbn_rdf_id *id) {
    kbn_buffer_truncate(&self->iri, 0);
    for (const kbn_template_segment *segment = term_template->segments;
         segment < term_template->segments + term_template->count; segment++) {
        kbn_buffer_add_text(&self->iri, segment->text);
        if (!segment->field)
            continue;
        value given = find_value(self, segment->field, segment == term_template->segments ? index : 0);
        if (!given.text)
            return true;
        add_encoded(&self->iri, given.text, given.length);
    }
    return finish_iri(self, id);
}

/* `index` counts the values of the template's first field. */
static bool make_term(kbn_payloads *self, const kbn_term_template *term_template, size_t index,
                      kbn_rdf_id *id) {
    *id = 0;
    if (term_template->kind == KBN_TEMPLATE_IRI || !term_template->segments->field)
        return make_iri(self, term_template, index, id);
    value given = find_value(self, term_template->segments->field, index);
    if (!given.text)
        return true;
    bool made = term_template->kind == KBN_TEMPLATE_NAMED ? make_named(self, given, id)
                                                          : make_literal(self, given, id);
    return made || kbn_fail_within(self->err, "%.60s", term_template->segments->field);
}

/* ---- JSON ---- */

static bool add_mapped(kbn_payloads *self, kbn_rdf_id subject, const kbn_mapped_triple *mapped) {
    kbn_triple triple = {subject, .predicate = kbn_rdf_iri(&self->terms, mapped->property.segments->text)};
    const char *field = mapped->object.segments->field;
    for (size_t i = 0, count = count_values(field ? find_field(self, field) : NULL); i < count; i++)
        if (!make_term(self, &mapped->object, i, &triple.object) ||
            (triple.object && !add_triple(self, triple, self->err)))
            return false;
    return true;
}

/* As in a filter, a string that names a term of the ontology stands for that term. */
static bool add_field(kbn_payloads *self, kbn_rdf_id subject, const kbn_content_field *field) {
    const kbn_content *content = self->payload->content;
    kbn_triple triple = {.subject = subject};
    kbn_buffer_truncate(&self->iri, 0);
    kbn_buffer_add_text(&self->iri, KBN_FIELD_NS);
    add_encoded(&self->iri, content->texts.data + field->name.start, field->name.length);
    if (!finish_iri(self, &triple.predicate))
        return false;
    for (size_t i = 0; i < count_values(field); i++) {
        value given = value_at(content, field, i);
        if (!given.text)
            continue;
        kbn_term term = kbn_ontology_find(self->ontology, given.text, given.length);
        if (term)
            triple.object = kbn_rdf_iri(&self->terms, kbn_ontology_iri(self->ontology, term));
        if ((!term && !make_literal(self, given, &triple.object)) || !add_triple(self, triple, self->err))
            return false;
    }
    return true;
}

static bool is_batch(const kbn_payloads *self, const char *text) {
    if (text[strspn(text, " \t\r\n")] == '[')
        KBN_EACH (element, self->payload->content->elements)
            if (element->type == KBN_DATUM_OTHER)
                return true;
    return false;
}

static bool read_json(kbn_payloads *self, const kbn_mapping *mapping, const char *text) {
    kbn_rdf_id subject;
    if (is_batch(self, text))
        return kbn_fail(self->err, "it is an array of objects or arrays; send each as a message");
    if (mapping->subject.kind == KBN_TEMPLATE_NONE)
        subject = kbn_rdf_new_blank(&self->terms);
    else if (!make_term(self, &mapping->subject, 0, &subject))
        return false;
    if (!subject)
        return kbn_fail(self->err, "it lacks a field that the mapping's subject needs");
    for (size_t i = 0; i < mapping->count; i++)
        if (!add_mapped(self, subject, &mapping->triples[i]))
            return false;
    if (!mapping->count)
        KBN_EACH (field, self->payload->content->fields)
            if (!add_field(self, subject, field))
                return false;
    return self->triples.count || kbn_fail(self->err, "it has none of the fields of its mapping");
}

/* ---- RDF ---- */

static bool read_turtle(kbn_payloads *self, const char *text, size_t size) {
    if (size && *text == '{')
        return kbn_fail(self->err, "it is not JSON, or passes the limits of a filter's message");
    if (!kbn_utf8_valid(text, size))
        return kbn_fail(self->err, "it is not UTF-8");
    kbn_rdf_reading reading = {.syntax = KBN_TURTLE,
                               .on_triple = add_triple,
                               .context = self,
                               .prefixes = kbn_ontology_graph(self->ontology)};
    int line;
    return kbn_rdf_parse(&self->terms, &reading, text, size, &line, self->err) ||
           kbn_fail_within(self->err, "it is neither JSON nor Turtle: line %d", line);
}

/* ---- Time ---- */

/* A number's size tells its unit: 10^11 is the year 5138 in seconds, and 1973 in ms. */
static bool read_time(value given, int64_t *time_ms, kbn_error *err) {
    KBN_AUTO_FREE char *text = kbn_strndup(given.text, given.length);
    char *end;
    double number = strtod(text, &end);
    if (*end || !isdigit((unsigned char)*text) || number >= 1e20)
        return kbn_time_parse(text, time_ms, err) || kbn_fail_within(err, "time");
    double scale = 1e-6;
    if (number < 1e11)
        scale = 1e3;
    else if (number < 1e14)
        scale = 1;
    else if (number < 1e17)
        scale = 1e-3;
    *time_ms = (int64_t)(number * scale + 0.001);
    return true;
}

/* Of several times, the latest counts. */
static bool find_time(const kbn_payloads *self, const kbn_term_template *term_template, int64_t *time_ms) {
    if (term_template->kind == KBN_TEMPLATE_VALUE) {
        value given = find_value(self, term_template->segments->field, 0);
        return !given.text || read_time(given, time_ms, self->err);
    }
    KBN_EACH (triple, self->triples) {
        int64_t stated_ms;
        if (strcmp(triple->predicate.text, term_template->segments->text) != 0)
            continue;
        if (!read_time((value){.text = triple->object.text, .length = triple->object.length}, &stated_ms,
                       self->err))
            return false;
        *time_ms = KBN_MAX(*time_ms, stated_ms);
    }
    return true;
}

static const kbn_mapping *mapping_for(const kbn_payloads *self, const char *topic) {
    static const kbn_mapping none;
    KBN_EACH (mapping, self->mappings)
        if (kbn_topic_matches(mapping->topic, topic))
            return mapping;
    return &none;
}

static void begin(kbn_payloads *self, const kbn_payload *payload, uint64_t blanks, kbn_error *err) {
    enum { MOST_KEPT_BYTES = 64 << 10 };
    /* A blank node that is still known from another stream only makes the count skip it. */
    if (self->terms.lexicon.bytes > MOST_KEPT_BYTES) {
        kbn_rdf_terms_free(&self->terms);
        self->terms = kbn_rdf_terms_make();
    }
    self->terms.blanks = blanks;
    self->triples.count = 0;
    self->payload = payload;
    self->err = err;
}

bool kbn_payloads_read(kbn_payloads *reader, const kbn_payload *payload, uint64_t *blanks,
                       kbn_payload_event *event, kbn_error *err) {
    begin(reader, payload, *blanks, err);
    const kbn_mapping *mapping = mapping_for(reader, payload->topic);
    size_t mark = payload->size >= 3 && memcmp(payload->bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    const char *text = (const char *)payload->bytes + mark;
    *event = (kbn_payload_event){.time_ms = -1};
    if (!(payload->content->is_json ? read_json(reader, mapping, text)
                                    : read_turtle(reader, text, payload->size - mark)) ||
        (mapping->time.kind != KBN_TEMPLATE_NONE && !find_time(reader, &mapping->time, &event->time_ms)))
        return false;
    *blanks = reader->terms.blanks;
    event->triples = reader->triples.items;
    event->count = reader->triples.count;
    return true;
}
