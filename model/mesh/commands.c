/* [command NAME], in a local file. */
#include <string.h>

#include "kbn/base/file.h"
#include "schema.h"

#define COMMAND(field) offsetof(kbn_command, field)
static const kbn_setting_row rows[] = {
    {"run", &kbn_as_text, COMMAND(run), .required = true, .local_only = true},
    {"timeout", &kbn_as_duration, COMMAND(timeout_ms), "30s", .local_only = true, .least = 10,
     .most = KBN_HOUR_MS},
};

static const char *open_command(kbn_mesh_reader *reader, const char *names, void *target, kbn_error *err) {
    const char *name = kbn_read_name(reader, names, err);
    if (!name || !strpbrk(name, " \t/"))
        return ((kbn_command *)target)->name = name;
    kbn_error_set(err, KBN_FAULT_INVALID, "a command's name is one word, without a slash");
    return NULL;
}

static void close_command(kbn_mesh_reader *reader, const kbn_section *section) {
    kbn_command *command = section->target;
    if (!command->run)
        return;
    KBN_AUTO_FREE char *folder = kbn_path_beside(reader->local_file, ".");
    command->folder = kbn_arena_strdup(&reader->mesh->arena, folder);
    KBN_APPEND(reader->mesh->commands, *command);
}

const kbn_section_kind kbn_command_section = {
    .name = "command",
    .form = "[command NAME]",
    .size = sizeof(kbn_command),
    .limit = KBN_MAX_COMMANDS,
    KBN_ROWS(rows),
    .open = open_command,
    .close = close_command,
};
