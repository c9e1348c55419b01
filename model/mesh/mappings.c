/* [mapping TOPIC]. Its terms are read by whoever has the ontologies, which declare their prefixes. */
#include "kbn/model/topic.h"
#include "schema.h"

static bool read_placed(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    (void)err;
    *(kbn_located_text *)slot =
        (kbn_located_text){.text = value->text, .file = value->location.file, .line = value->location.line};
    return true;
}

static const kbn_value_kind as_placed = {
    .read = read_placed, .size = sizeof(kbn_located_text), .allows_comment = false};

#define MAPPING(field) offsetof(kbn_mapping_spec, field)
static const kbn_setting_row rows[] = {
    {"subject", &as_placed, .offset = MAPPING(subject)},
    {"triples", &as_placed, MAPPING(triples), .list = true},
    {"time", &as_placed, .offset = MAPPING(time)},
};

static const char *open_mapping(kbn_mesh_reader *reader, const char *names, void *target, kbn_error *err) {
    const char *topic = kbn_read_name(reader, names, err);
    return ((kbn_mapping_spec *)target)->topic = topic && kbn_topic_filter_check(topic, err) ? topic : NULL;
}

static void close_mapping(kbn_mesh_reader *reader, const kbn_section *section) {
    const kbn_mapping_spec *mapping = section->target;
    if (mapping->triples.count > KBN_MAX_MAPPED_TRIPLES) {
        kbn_problem_at(reader, section->header->location, "a mapping may have at most %d triples",
                       KBN_MAX_MAPPED_TRIPLES);
        return;
    }
    KBN_EACH (earlier, reader->mesh->mappings) {
        if (kbn_topic_filter_covers(earlier->topic, mapping->topic)) {
            kbn_problem_at(reader, section->header->location,
                           "[mapping %s] takes all of these topics first; move this section above it",
                           earlier->topic);
            return;
        }
    }
    KBN_APPEND(reader->mesh->mappings, *mapping);
}

const kbn_section_kind kbn_mapping_section = {
    .name = "mapping",
    .form = "[mapping TOPIC]",
    .size = sizeof(kbn_mapping_spec),
    .limit = KBN_MAX_MAPPINGS,
    KBN_ROWS(rows),
    .open = open_mapping,
    .close = close_mapping,
};
