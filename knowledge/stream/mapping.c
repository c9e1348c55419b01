#include "mapping.h"

#include <string.h>

#include "kbn/base/text.h"

#define BLANKS " \t\n"

typedef struct {
    const kbn_rdf_graph *prefixes;
    kbn_arena *arena;
    kbn_error err;
} compiler;

static bool split(compiler *self, const char *text, kbn_form *form) {
    size_t most = 1;
    for (const char *at = text; *at; at++)
        most += *at == '{';
    form->pieces = kbn_arena_alloc(self->arena, most, sizeof *form->pieces);
    while (*text) {
        kbn_form_piece *piece = &form->pieces[form->count++];
        size_t length = strcspn(text, "{");
        piece->text = kbn_arena_strndup(self->arena, text, length);
        if (!*(text += length))
            break;
        length = strcspn(++text, "{}");
        if (!length || text[length] != '}')
            return kbn_fail(&self->err, "braces hold the name of a field, such as {value}");
        piece->field = kbn_arena_strndup(self->arena, text, length);
        text += length + 1;
    }
    return true;
}

static bool is_one_field(const kbn_form *form) {
    return form->count == 1 && !*form->pieces->text;
}

/* Values are percent-encoded, so any one shows whether the form gives IRIs. */
static bool check_iri(compiler *self, const kbn_form *form) {
    KBN_AUTO_BUFFER sample = {0}, resolved = {0};
    for (size_t i = 0; i < form->count; i++)
        kbn_buffer_printf(&sample, "%s%s", form->pieces[i].text, form->pieces[i].field ? "_" : "");
    return kbn_iri_resolve(NULL, kbn_buffer_text(&sample), &resolved, &self->err);
}

static bool read_prefixed(compiler *self, const char *text, kbn_form *form) {
    size_t length = strcspn(text, ":{");
    if (text[length] != ':')
        return kbn_fail(&self->err, "\"%.60s\" is not a term; write PREFIX:NAME, <IRI> or {FIELD}", text);
    const char *space = kbn_rdf_graph_space(self->prefixes, text, length);
    if (!space)
        return kbn_fail(&self->err,
                        "the prefix of %.100s is unknown; declare it in an ontology or in [knowledge]", text);
    KBN_AUTO_FREE char *iri = kbn_format("%s%s", space, text + length + 1);
    return split(self, iri, form) && check_iri(self, form);
}

static bool read_form(compiler *self, const char *text, kbn_form *form) {
    size_t length = strlen(text);
    *form = (kbn_form){.kind = *text == '{' ? KBN_FORM_VALUE : KBN_FORM_IRI};
    if (*text == '{')
        return split(self, text, form) &&
               (is_one_field(form) || kbn_fail(&self->err, "nothing may follow the field in %.60s", text));
    if (*text != '<' || text[length - 1] != '>')
        return read_prefixed(self, text, form);
    if (!split(self, kbn_arena_strndup(self->arena, text + 1, length - 2), form))
        return false;
    form->kind = is_one_field(form) ? KBN_FORM_NAMED : KBN_FORM_IRI;
    return is_one_field(form) || check_iri(self, form);
}

bool kbn_form_is_fixed(const kbn_form *form) {
    return form->kind == KBN_FORM_IRI && !form->pieces->field;
}

static bool read_subject(compiler *self, const char *text, kbn_form *form) {
    return read_form(self, text, form) &&
           (form->kind != KBN_FORM_VALUE ||
            kbn_fail(&self->err, "a subject is an IRI; write <%.60s> or PREFIX:%.60s", text, text));
}

static bool read_time(compiler *self, const char *text, kbn_form *form) {
    return read_form(self, text, form) &&
           (form->kind == KBN_FORM_VALUE || kbn_form_is_fixed(form) ||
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
    if (!read_form(self, strcmp(property, "a") == 0 ? "<" KBN_RDF_NS "type>" : property, &triple->property))
        return false;
    if (!kbn_form_is_fixed(&triple->property))
        return kbn_fail(&self->err, "the property %.60s cannot have a field in it", property);
    return read_form(self, object, &triple->object);
}

static void complain(const compiler *self, const char *key, const kbn_placed_text *setting,
                     kbn_problems *problems) {
    kbn_problems_add(problems, setting->file, setting->line, "%s: %s", key, self->err.text);
}

kbn_mapping kbn_mapping_compile(const kbn_mapping_spec *spec, const kbn_rdf_graph *prefixes, kbn_arena *arena,
                                kbn_problems *problems) {
    compiler self = {prefixes, .arena = arena};
    kbn_mapping mapping = {
        spec->topic, .triples = kbn_arena_alloc(arena, spec->triples.count + 1, sizeof *mapping.triples)};
    if (spec->subject.text && !read_subject(&self, spec->subject.text, &mapping.subject)) {
        complain(&self, "subject", &spec->subject, problems);
        mapping.subject.kind = KBN_FORM_NONE;
    }
    if (spec->time.text && !read_time(&self, spec->time.text, &mapping.time)) {
        complain(&self, "time", &spec->time, problems);
        mapping.time.kind = KBN_FORM_NONE;
    }
    KBN_EACH (triple, spec->triples) {
        if (read_triple(&self, triple->text, &mapping.triples[mapping.count]))
            mapping.count++;
        else
            complain(&self, "triples", triple, problems);
    }
    return mapping;
}
