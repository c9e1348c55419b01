#include "mapping.h"

#include <string.h>

#include "kbn/base/text.h"

#define BLANKS " \t\n"

typedef struct {
    const kbn_rdf_graph *prefixes;
    kbn_arena *arena;
    kbn_error err;
} compiler;

static bool split(compiler *self, const char *text, kbn_term_template *term_template) {
    size_t most = 1;
    for (const char *at = text; *at; at++)
        most += *at == '{';
    term_template->segments = kbn_arena_alloc(self->arena, most, sizeof *term_template->segments);
    while (*text) {
        kbn_template_segment *segment = &term_template->segments[term_template->count++];
        size_t length = strcspn(text, "{");
        segment->text = kbn_arena_strndup(self->arena, text, length);
        if (!*(text += length))
            break;
        length = strcspn(++text, "{}");
        if (!length || text[length] != '}')
            return kbn_fail(&self->err, "braces hold the name of a field, such as {value}");
        segment->field = kbn_arena_strndup(self->arena, text, length);
        text += length + 1;
    }
    return true;
}

static bool is_one_field(const kbn_term_template *term_template) {
    return term_template->count == 1 && !*term_template->segments->text;
}

/* Values are percent-encoded, so any one shows whether the template gives IRIs. */
static bool check_iri(compiler *self, const kbn_term_template *term_template) {
    KBN_AUTO_BUFFER sample = {0}, resolved = {0};
    for (size_t i = 0; i < term_template->count; i++)
        kbn_buffer_printf(&sample, "%s%s", term_template->segments[i].text,
                          term_template->segments[i].field ? "_" : "");
    return kbn_iri_resolve(NULL, kbn_buffer_text(&sample), &resolved, &self->err);
}

static bool read_prefixed(compiler *self, const char *text, kbn_term_template *term_template) {
    size_t length = strcspn(text, ":{");
    if (text[length] != ':')
        return kbn_fail(&self->err, "\"%.60s\" is not a term; write PREFIX:NAME, <IRI> or {FIELD}", text);
    const char *space = kbn_rdf_graph_space(self->prefixes, text, length);
    if (!space)
        return kbn_fail(&self->err,
                        "the prefix of %.100s is unknown; declare it in an ontology or in [knowledge]", text);
    KBN_AUTO_FREE char *iri = kbn_format("%s%s", space, text + length + 1);
    return split(self, iri, term_template) && check_iri(self, term_template);
}

static bool read_template(compiler *self, const char *text, kbn_term_template *term_template) {
    size_t length = strlen(text);
    *term_template = (kbn_term_template){.kind = *text == '{' ? KBN_TEMPLATE_VALUE : KBN_TEMPLATE_IRI};
    if (*text == '{')
        return split(self, text, term_template) &&
               (is_one_field(term_template) ||
                kbn_fail(&self->err, "nothing may follow the field in %.60s", text));
    if (*text != '<' || text[length - 1] != '>')
        return read_prefixed(self, text, term_template);
    if (!split(self, kbn_arena_strndup(self->arena, text + 1, length - 2), term_template))
        return false;
    term_template->kind = is_one_field(term_template) ? KBN_TEMPLATE_NAMED : KBN_TEMPLATE_IRI;
    return is_one_field(term_template) || check_iri(self, term_template);
}

bool kbn_template_is_fixed(const kbn_term_template *term_template) {
    return term_template->kind == KBN_TEMPLATE_IRI && !term_template->segments->field;
}

static bool read_subject(compiler *self, const char *text, kbn_term_template *term_template) {
    return read_template(self, text, term_template) &&
           (term_template->kind != KBN_TEMPLATE_VALUE ||
            kbn_fail(&self->err, "a subject is an IRI; write <%.60s> or PREFIX:%.60s", text, text));
}

static bool read_time(compiler *self, const char *text, kbn_term_template *term_template) {
    return read_template(self, text, term_template) &&
           (term_template->kind == KBN_TEMPLATE_VALUE || kbn_template_is_fixed(term_template) ||
            kbn_fail(&self->err, "write a field, such as {at}, or a property, such as sosa:resultTime"));
}

static bool read_triple(compiler *self, const char *text, kbn_mapped_triple *triple) {
    size_t length = strcspn(text, BLANKS);
    const char *property = kbn_arena_strndup(self->arena, text, length),
               *object = text + length + strspn(text + length, BLANKS);
    if (!*object)
        return kbn_fail(&self->err, "\"%.60s\" is not a property and an object, such as ex:celsius {value}",
                        text);
    /* As in Turtle. The mark would become a part of an IRI. */
    if (strstr(object, "; ") || strchr(";.", object[strlen(object) - 1]))
        return kbn_fail(&self->err, "\"%.60s\": write commas between the pairs, and nothing after the last",
                        text);
    if (!read_template(self, strcmp(property, "a") == 0 ? "<" KBN_RDF_NS "type>" : property,
                       &triple->property))
        return false;
    if (!kbn_template_is_fixed(&triple->property))
        return kbn_fail(&self->err, "the property %.60s cannot have a field in it", property);
    return read_template(self, object, &triple->object);
}

static void report_error(const compiler *self, const char *key, const kbn_located_text *setting,
                         kbn_problems *problems) {
    kbn_problems_add(problems, setting->file, setting->line, "%s: %s", key, self->err.text);
}

kbn_mapping kbn_mapping_compile(const kbn_mapping_spec *spec, const kbn_rdf_graph *prefixes, kbn_arena *arena,
                                kbn_problems *problems) {
    compiler self = {.prefixes = prefixes, .arena = arena};
    kbn_mapping mapping = {.topic = spec->topic,
                           .triples =
                               kbn_arena_alloc(arena, spec->triples.count + 1, sizeof *mapping.triples)};
    if (spec->subject.text && !read_subject(&self, spec->subject.text, &mapping.subject)) {
        report_error(&self, "subject", &spec->subject, problems);
        mapping.subject.kind = KBN_TEMPLATE_NONE;
    }
    if (spec->time.text && !read_time(&self, spec->time.text, &mapping.time)) {
        report_error(&self, "time", &spec->time, problems);
        mapping.time.kind = KBN_TEMPLATE_NONE;
    }
    KBN_EACH (triple, spec->triples) {
        if (read_triple(&self, triple->text, &mapping.triples[mapping.count]))
            mapping.count++;
        else
            report_error(&self, "triples", triple, problems);
    }
    return mapping;
}
