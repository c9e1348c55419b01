/* [metrics NAME], and the setting that names one. */
#include "kbn/base/text.h"
#include "schema.h"

typedef struct {
    kbn_metric_mapping *mapping; /* Brokers may point to it before the section is read. */
    kbn_mapped_value built_in[KBN_BROKER_METRIC_COUNT];
    KBN_ARRAY(kbn_mapped_value) custom;
} mapping_draft;

static bool read_mapped(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    KBN_AUTO_FREE char *name = kbn_format("%s%s", value->row->key, value->suffix);
    if (!kbn_metric_info_of(name) && !kbn_metric_is_custom(name))
        return kbn_fail(err, "a custom metric's name is x_ and then letters, digits, _, - or ., in %d bytes",
                        KBN_MAX_CUSTOM_NAME);
    return kbn_mapped_value_parse(kbn_arena_strdup(value->arena, name), value->text, value->arena, slot, err);
}

static const kbn_value_kind as_mapped = {
    .read = read_mapped, .size = sizeof(kbn_mapped_value), .allows_comment = false};

#define BUILT_IN(metric) offsetof(mapping_draft, built_in[metric])
static const kbn_setting_row rows[] = {
    {"clients", &as_mapped, .offset = BUILT_IN(KBN_CLIENTS)},
    {"messages_in_per_s", &as_mapped, .offset = BUILT_IN(KBN_MESSAGES_IN)},
    {"messages_out_per_s", &as_mapped, .offset = BUILT_IN(KBN_MESSAGES_OUT)},
    {"queued", &as_mapped, .offset = BUILT_IN(KBN_QUEUED)},
    {"dropped_per_s", &as_mapped, .offset = BUILT_IN(KBN_DROPPED)},
    {"bridges_down", &as_mapped, .offset = BUILT_IN(KBN_BRIDGES_DOWN)},
    {"x_", &as_mapped, .offset = offsetof(mapping_draft, custom)},
};

static const char *open_metrics(kbn_mesh_reader *reader, const char *names, void *target, kbn_error *err) {
    const char *name = kbn_read_name(reader, names, err);
    if (name && !kbn_table_get_text(&reader->metric_mappings, name)) {
        mapping_draft *draft = target;
        draft->mapping = kbn_arena_alloc(&reader->mesh->arena, 1, sizeof *draft->mapping);
        kbn_table_put_text(&reader->metric_mappings, name, draft->mapping);
    }
    return name;
}

static void close_metrics(kbn_mesh_reader *reader, const kbn_section *section) {
    const mapping_draft *draft = section->target;
    if (!section->settings.count)
        kbn_problem_at(reader, section->header->location,
                       "this section maps nothing; add a line such as \"clients = SERIES\"");
    if (draft->custom.count > KBN_MAX_CUSTOM_METRICS) {
        kbn_problem_at(reader, section->header->location, "a broker can have at most %d custom metrics",
                       KBN_MAX_CUSTOM_METRICS);
        return;
    }
    kbn_metric_mapping *mapping = draft->mapping;
    mapping->values.items =
        kbn_arena_alloc(&reader->mesh->arena, section->settings.count, sizeof(kbn_mapped_value));
    for (kbn_broker_metric metric = 0; metric < KBN_BROKER_METRIC_COUNT; metric++)
        if (draft->built_in[metric].name)
            mapping->values.items[mapping->values.count++] = draft->built_in[metric];
    KBN_EACH (value, draft->custom)
        mapping->values.items[mapping->values.count++] = *value;
}

const kbn_section_kind kbn_metrics_section = {
    .name = "metrics",
    .form = "[metrics NAME]",
    .size = sizeof(mapping_draft),
    .limit = KBN_MAX_METRIC_MAPPINGS,
    KBN_ROWS(rows),
    .open = open_metrics,
    .close = close_metrics,
};

/* A shipped mapping is made once, however many brokers name it. */
static bool read_mapping_name(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    kbn_table *known = &value->reader->metric_mappings;
    const kbn_metric_mapping *mapping = kbn_table_get_text(known, value->text);
    if (!mapping && (mapping = kbn_metric_mapping_shipped(value->text, value->arena)))
        kbn_table_put_text(known, value->text, (void *)mapping);
    *(const kbn_metric_mapping **)slot = mapping;
    return mapping ||
           kbn_fail(err, "there is no [metrics %.128s]; add that section, or write nats or rabbitmq",
                    value->text);
}

const kbn_value_kind kbn_as_metric_mapping = {
    .read = read_mapping_name, .size = sizeof(const kbn_metric_mapping *), .allows_comment = false};
