/* [knowledge]. The ontology files are named here, and opened by whoever reasons over them. */
#include <ctype.h>
#include <string.h>

#include "schema.h"

static bool read_prefix(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    for (const char *at = value->suffix; *at; at++) {
        unsigned char letter = (unsigned char)*at;
        if (letter < 0x80 && !isalpha(letter) && (at == value->suffix || !strchr("0123456789_-.", letter)))
            return kbn_fail(err, "a prefix is a letter, and then letters, digits, '_', '-' and '.'");
    }
    const char *iri = value->text;
    size_t length = strlen(iri);
    if (length > 2 && iri[0] == '<' && iri[length - 1] == '>')
        iri = kbn_arena_strndup(value->arena, iri + 1, length - 2);
    if (!isalpha((unsigned char)*iri) || !strchr(iri, ':') || strpbrk(iri, " \t<>\"{}|^`\\"))
        return kbn_fail(err, "\"%.60s\" is not an absolute IRI, such as http://example.org/", iri);
    *(kbn_prefix *)slot = (kbn_prefix){.name = kbn_arena_strdup(value->arena, value->suffix), .iri = iri};
    return true;
}

static const kbn_value_kind as_prefix = {
    .read = read_prefix, .size = sizeof(kbn_prefix), .allows_comment = false};

#define KNOWLEDGE(field) offsetof(kbn_knowledge_settings, field)
static const kbn_setting_row rows[] = {
    {"ontologies", &kbn_as_path, KNOWLEDGE(ontologies), .list = true},
    {"prefix.", &as_prefix, .offset = KNOWLEDGE(prefixes)},
    {"subscribable", &kbn_as_topic_filter, KNOWLEDGE(subscribable), .list = true},
    {"channels", &kbn_as_switch, KNOWLEDGE(channels), .fallback = "on"},
    {"max_queries", &kbn_as_integer, KNOWLEDGE(max_queries), "16", .most = 1000},
    {"query_memory", &kbn_as_size, KNOWLEDGE(query_bytes), "64MiB", .least = 1 << 20,
     .most = INT64_C(4) << 30},
};

const kbn_section_kind kbn_knowledge_section = {
    .name = "knowledge", .offset = offsetof(kbn_mesh, knowledge), KBN_ROWS(rows)};
