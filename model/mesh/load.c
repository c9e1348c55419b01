/* Reads both files, lays the local one over the other, and has each section read. */
#include <string.h>
#include <strings.h>

#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "schema.h"

static const kbn_section_kind *const kinds[] = {
    &kbn_aggregator_section, &kbn_portal_section,  &kbn_monitor_section, &kbn_router_section,
    &kbn_broker_section,     &kbn_link_section,    &kbn_rule_section,    &kbn_notify_section,
    &kbn_knowledge_section,  &kbn_command_section, &kbn_domain_section,  &kbn_jetstream_section,
    &kbn_pattern_section,    &kbn_mapping_section, &kbn_flow_section,    &kbn_identity_section,
    &kbn_metrics_section,
};

typedef struct {
    kbn_mesh_reader reader;
    kbn_ini_lines lines;
    KBN_ARRAY(kbn_section *) sections;
} loader;

/* Returns the copy of `path` that the file's locations point to. */
static const char *read_file(loader *load, const char *path) {
    if (!path)
        return NULL;
    const char *file = kbn_arena_strdup(&load->reader.mesh->arena, path);
    KBN_AUTO_BUFFER bytes = {0};
    kbn_error err;
    int line = 0;
    if (!kbn_file_read(path, KBN_MAX_MESH_BYTES, &bytes, &err) ||
        !kbn_text_check(bytes.data, bytes.size, &line, &err)) {
        kbn_problems_add(load->reader.problems, file, line, "%s", err.text);
        return file;
    }
    KBN_AUTO_BUFFER text = {0};
    kbn_text_normalize(bytes.data, bytes.size, &text);
    kbn_ini_parse(text.data, file, &load->reader.scratch, &load->lines, load->reader.problems);
    return file;
}

static void explain_unknown_section(loader *load, const kbn_ini_line *header) {
    kbn_suggestion near = {.word = header->key};
    KBN_AUTO_BUFFER known = {0};
    for (size_t i = 0; i < KBN_COUNT(kinds); i++) {
        if (strcasecmp(kinds[i]->name, header->key) == 0)
            return;
        kbn_suggestion_offer(&near, kinds[i]->name);
        kbn_buffer_printf(&known, "%s%s", i ? ", " : "", kinds[i]->name);
    }
    if (near.best)
        kbn_problem_at(&load->reader, header->location, "unknown section \"%.60s\"; did you mean \"%s\"?",
                       header->key, near.best);
    else
        kbn_problem_at(&load->reader, header->location,
                       "unknown section \"%.60s\"; a header starts with one of %s", header->key, known.data);
}

static void check_outline(loader *load) {
    const char *file_with_header = NULL;
    KBN_EACH (line, load->lines) {
        if (line->is_header && line->key)
            explain_unknown_section(load, line);
        if (line->is_header)
            file_with_header = line->location.file;
        else if (file_with_header != line->location.file)
            kbn_problem_at(
                &load->reader, line->location,
                "\"%.60s\" stands before the first section; put a header such as [monitor] above it",
                line->key);
    }
}

static void explain_unknown_setting(const kbn_section_kind *kind, const char *key, kbn_buffer *fix) {
    kbn_suggestion near = {.word = key};
    for (size_t i = 0; i < kind->row_count; i++)
        kbn_suggestion_offer(&near, kind->rows[i].key);
    if (near.best) {
        kbn_buffer_printf(fix, "did you mean \"%s\"?", near.best);
        return;
    }
    for (size_t i = 0; i < KBN_COUNT(kinds); i++) {
        if (kbn_section_kind_find(kinds[i], key)) {
            kbn_buffer_printf(fix, "it belongs in [%s]", kinds[i]->name);
            return;
        }
    }
    for (size_t i = 0; i < kind->row_count; i++) {
        const char *known = kind->rows[i].key;
        kbn_buffer_printf(fix, "%s%s%s", i ? ", " : "there are ", known,
                          strchr("._", known[strlen(known) - 1]) ? "NAME" : "");
    }
}

static bool add_setting(const loader *load, kbn_section *section, const kbn_ini_line *line, kbn_error *err) {
    const kbn_setting_row *row = kbn_section_kind_find(section->kind, line->key);
    if (!row) {
        KBN_AUTO_BUFFER fix = {0};
        explain_unknown_setting(section->kind, line->key, &fix);
        return kbn_fail(err, "unknown setting \"%.60s\" in [%s]; %s", line->key, section->kind->name,
                        kbn_buffer_text(&fix));
    }
    if (row->local_only && line->location.file != load->reader.local_file)
        return kbn_fail(err,
                        "\"%s\" belongs to one host, and every host reads this file; move it to the file "
                        "given with --local",
                        line->key);
    KBN_EACH (earlier, section->settings) {
        if (strcasecmp((*earlier)->key, line->key) != 0)
            continue;
        if ((*earlier)->location.file == line->location.file)
            return kbn_fail(err, "\"%s\" is already set on line %d; %s", line->key, (*earlier)->location.line,
                            row->list ? "list all on one line, with commas between"
                                      : "remove one of the two");
        *earlier = line;
        return true;
    }
    if (section->settings.count == KBN_MAX_SECTION_SETTINGS)
        return kbn_fail(err, "a section may have at most %d settings", KBN_MAX_SECTION_SETTINGS);
    KBN_APPEND(section->settings, line);
    return true;
}

static void add_settings(loader *load, kbn_section *section, const kbn_ini_line *header) {
    section->header = header;
    const kbn_ini_line *end = load->lines.items + load->lines.count;
    for (const kbn_ini_line *line = header + 1;
         line < end && !line->is_header && line->location.file == header->location.file; line++) {
        kbn_error err;
        if (!add_setting(load, section, line, &err))
            kbn_problem_at(&load->reader, line->location, "%s", err.text);
    }
}

static kbn_section *add_section(loader *load, const kbn_section_kind *kind, void *target) {
    kbn_section *section = kbn_arena_alloc(&load->reader.scratch, 1, sizeof *section);
    *section = (kbn_section){.kind = kind, .target = target};
    KBN_APPEND(load->sections, section);
    return section;
}

static kbn_section *open_named(loader *load, const kbn_section_kind *kind, const kbn_ini_line *header,
                               kbn_table *opened, kbn_error *err) {
    if (!*header->value) {
        kbn_error_set(err, KBN_FAULT_INVALID, "this section needs a name; write %s", kind->form);
        return NULL;
    }
    void *target = kbn_arena_alloc(&load->reader.scratch, 1, kind->size);
    const char *identity = kind->open(&load->reader, header->value, target, err);
    if (!identity)
        return NULL;
    kbn_section *section = kbn_table_get_text(opened, identity);
    if (section && section->header->location.file == header->location.file) {
        kbn_error_set(err, KBN_FAULT_INVALID,
                      "[%s %s] already stands on line %d; join the two, or rename one", kind->name,
                      header->value, section->header->location.line);
        return NULL;
    }
    if (!section) {
        section = add_section(load, kind, target);
        kbn_table_put_text(opened, identity, section);
    }
    return section;
}

static void open_sections(loader *load, const kbn_section_kind *kind) {
    kbn_section *only = kind->form ? NULL : add_section(load, kind, (char *)load->reader.mesh + kind->offset);
    kbn_table opened = {0};
    KBN_EACH (line, load->lines) {
        if (!line->is_header || !line->key || strcasecmp(line->key, kind->name) != 0)
            continue;
        kbn_error err;
        kbn_section *section = only ? only : open_named(load, kind, line, &opened, &err);
        if (section)
            add_settings(load, section, line);
        else
            kbn_problem_at(&load->reader, line->location, "%s", err.text);
        if (only && *line->value)
            kbn_problem_at(&load->reader, line->location, "[%s] takes no name; remove \"%.60s\"", kind->name,
                           line->value);
        if (kbn_table_count(&opened) > kind->limit) {
            kbn_problem_at(&load->reader, line->location, "there may be at most %zu [%s] sections",
                           kind->limit, kind->name);
            break;
        }
    }
    kbn_table_clear(&opened, NULL);
}

kbn_mesh *kbn_mesh_load(const char *path, const char *local_path, kbn_problems *problems) {
    kbn_mesh *mesh = kbn_alloc(1, sizeof *mesh);
    loader load = {.reader = {.mesh = mesh, .problems = problems}};
    read_file(&load, path);
    load.reader.local_file = read_file(&load, local_path);
    check_outline(&load);
    for (size_t i = 0; i < KBN_COUNT(kinds); i++)
        open_sections(&load, kinds[i]);
    KBN_EACH (section, load.sections)
        kbn_section_read(&load.reader, *section);
    KBN_EACH (section, load.sections)
        if ((*section)->kind->close)
            (*section)->kind->close(&load.reader, *section);
    kbn_brokers_finish(&load.reader);
    kbn_flows_finish(&load.reader);
    KBN_EACH (section, load.sections)
        free((*section)->settings.items);
    kbn_table_clear(&load.reader.domains, NULL);
    kbn_table_clear(&load.reader.metric_mappings, NULL);
    free(load.sections.items);
    free(load.lines.items);
    kbn_arena_free(&load.reader.scratch);
    return mesh;
}

void kbn_mesh_free(kbn_mesh *mesh) {
    if (!mesh)
        return;
    free(mesh->brokers.items);
    free(mesh->rules.items);
    free(mesh->commands.items);
    free(mesh->mappings.items);
    free(mesh->domains.items);
    free(mesh->flows.items);
    kbn_topic_index_free(&mesh->flow_index);
    kbn_table_clear(&mesh->flows_by_name, NULL);
    kbn_arena_free(&mesh->arena);
    free(mesh);
}
