#include "patterns/vocabulary.h"

#include <string.h>

#include "kbn/base/text.h"

#define BROKER_NS "urn:kbn:broker:"
static const char *const link_spaces[KBN_LINK_KIND_COUNT] = {"urn:kbn:link:", "urn:kbn:client:"};

const char *kbn_subject_iri(const kbn_link_key *subject, kbn_arena *arena) {
    KBN_AUTO_BUFFER iri = {0};
    kbn_buffer_add_text(&iri, subject->to ? link_spaces[subject->kind] : BROKER_NS);
    const char *names[] = {subject->from, subject->to, subject->name};
    for (size_t i = 0; i < KBN_COUNT(names) && names[i]; i++) {
        kbn_buffer_add_text(&iri, i ? "/" : "");
        kbn_buffer_add_url(&iri, names[i]);
    }
    return kbn_arena_strndup(arena, iri.data, iri.size);
}

/* Decodes up to the next slash, and moves past it. NULL at the end. */
static const char *take_name(const char **rest, kbn_arena *arena) {
    const char *at = *rest, *end = at + strcspn(at, "/");
    char *name = kbn_arena_strndup(arena, at, (size_t)(end - at));
    kbn_percent_decode(name, (size_t)(end - at));
    *rest = end + (*end == '/');
    return *name ? name : NULL;
}

static const char *after(const kbn_stream_term *term, const char *space) {
    return term->text && term->kind == KBN_RDF_IRI && kbn_text_starts_with(term->text, space)
               ? term->text + strlen(space)
               : NULL;
}

bool kbn_subject_of_term(const kbn_stream_term *term, kbn_arena *arena, kbn_link_key *subject) {
    *subject = (kbn_link_key){0};
    const char *rest = after(term, BROKER_NS);
    if (rest)
        return (subject->from = take_name(&rest, arena));
    for (kbn_link_kind kind = 0; kind < KBN_LINK_KIND_COUNT; kind++) {
        if ((rest = after(term, link_spaces[kind]))) {
            subject->kind = kind;
            subject->from = take_name(&rest, arena);
            subject->to = take_name(&rest, arena);
            subject->name = take_name(&rest, arena);
        }
    }
    return subject->from && subject->to;
}

void kbn_term_describe(const kbn_stream_term *term, kbn_buffer *out) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_link_key subject;
    const char *word = after(term, KBN_NS);
    if (kbn_subject_of_term(term, &arena, &subject))
        kbn_buffer_add_text(out, subject.to ? kbn_link_describe(&subject).text : subject.from);
    else if (term->text)
        kbn_buffer_add_text(out, word ? word : term->text);
}

void kbn_triple_write(const kbn_stream_triple *triple, kbn_buffer *out) {
    const kbn_stream_term *object = &triple->object;
    kbn_buffer_printf(out, "<%s> <%s> ", triple->subject.text, triple->predicate.text);
    if (object->kind == KBN_RDF_IRI)
        kbn_buffer_printf(out, "<%s>", object->text);
    else
        kbn_buffer_add_json(out, object->text); /* N-Triples has the same escapes */
    if (object->datatype)
        kbn_buffer_printf(out, "^^<%s>", object->datatype);
    kbn_buffer_add_text(out, " .\n");
}

static void write_text(const char *property, const char *text, kbn_buffer *out) {
    if (text) {
        kbn_buffer_printf(out, " ; kbn:%s ", property);
        kbn_buffer_add_json(out, text);
    }
}

static void write_labels(const kbn_labels *labels, kbn_buffer *out) {
    KBN_EACH (label, *labels) {
        kbn_buffer_printf(out, " ; <" KBN_LABEL_NS "%s> ", label->name);
        kbn_buffer_add_json(out, label->value);
    }
    kbn_buffer_add_text(out, " .\n");
}

static void write_link(const kbn_mesh_link *link, kbn_arena *arena, kbn_buffer *out) {
    const kbn_link_key *key = &link->key;
    kbn_buffer_printf(out, "<%s> a kbn:Link ; kbn:from <%s> ; kbn:to <%s>", kbn_subject_iri(key, arena),
                      kbn_subject_iri(&(kbn_link_key){.from = key->from}, arena),
                      kbn_subject_iri(&(kbn_link_key){.from = key->to}, arena));
    bool forward = strcmp(key->from, key->to) < 0;
    KBN_AUTO_BUFFER circuit = {0};
    kbn_buffer_printf(&circuit, "%s <-> %s", forward ? key->from : key->to, forward ? key->to : key->from);
    if (key->name)
        kbn_buffer_printf(&circuit, " (%s)", key->name);
    write_text("circuit", circuit.data, out);
    write_text("name", key->name, out);
    write_labels(&link->labels, out);
}

void kbn_background_graph_write(const kbn_mesh *mesh, kbn_buffer *out) {
    kbn_buffer_printf(out, "%s\n", kbn_ontology_text);
    if (!mesh)
        return;
    KBN_EACH (broker, mesh->brokers) {
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        kbn_buffer_printf(out, "<%s> a kbn:Broker",
                          kbn_subject_iri(&(kbn_link_key){.from = broker->name}, &arena));
        write_text("name", broker->name, out);
        write_labels(&broker->labels, out);
        KBN_EACH (link, broker->links)
            if (link->labels.count)
                write_link(link, &arena, out);
    }
}

bool kbn_background_graph_load(const kbn_mesh *mesh, kbn_rdf_graph *graph, kbn_error *err) {
    KBN_AUTO_BUFFER text = {0};
    kbn_background_graph_write(mesh, &text);
    return kbn_rdf_graph_parse(graph, "background.ttl", NULL, text.data, text.size, err) &&
           kbn_rdf_graph_close(graph, KBN_ENTAIL_FULL, err);
}
