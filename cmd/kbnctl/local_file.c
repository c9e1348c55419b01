#include "local_file.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/model/mesh.h"

#define BLANKS " \t"

void kbnctl_local_file_add(kbnctl_local_file *file, kbnctl_local_setting setting) {
    setting.value = kbn_arena_strdup(&file->arena, setting.value);
    KBN_APPEND(file->settings, setting);
}

void kbnctl_local_file_free(kbnctl_local_file *file) {
    free(file->settings.items);
    kbn_arena_free(&file->arena);
}

/* Returns whether the text is the word and then the mark, with any blanks before each. */
static bool starts_with_word(const char *text, const char *word, char mark) {
    text += strspn(text, BLANKS);
    if (strncasecmp(text, word, strlen(word)) != 0)
        return false;
    text += strlen(word);
    return text[strspn(text, BLANKS)] == mark;
}

/* Returns the last line that has the setting, even as a comment, or NULL. */
static const char *find_mention(const char *text, const char *section, const char *key) {
    bool in_section = false;
    const char *found = NULL;
    for (const char *line = text; *line; line += strcspn(line, "\n")) {
        line += strspn(line, BLANKS "\n");
        if (*line == '[')
            in_section = starts_with_word(line + 1, section, ']');
        else if (in_section && starts_with_word(line + strspn(line, "#;"), key, '='))
            found = line;
    }
    return found;
}

bool kbnctl_file_mentions(const char *path, const char *section, const char *key) {
    KBN_AUTO_BUFFER text = {0};
    return kbn_file_read_text(path, KBN_MAX_MESH_BYTES, &text, NULL) &&
           find_mention(kbn_buffer_text(&text), section, key);
}

static void warn_if_outdated(const kbnctl_local_file *file, const kbnctl_local_setting *setting,
                             const char *line) {
    const char *start = strchr(line, '=') + 1;
    KBN_AUTO_FREE char *value = kbn_strndup(start, strcspn(start, "#;\n"));
    if (!strchr("#;", *line) && strcmp(kbn_text_trim(value), setting->value) != 0)
        fprintf(stderr, "%s: the mesh file now calls for \"%s = %s\"; change that line, unless it is meant\n",
                file->path, setting->key, setting->value);
}

/* Appends the settings that `present` does not mention to `out`, and lists those in force in `keys`. */
static void add_missing(const kbnctl_local_file *file, const char *present, kbn_buffer *out,
                        kbn_buffer *keys) {
    const char *section = NULL;
    KBN_EACH (setting, file->settings) {
        const char *line = find_mention(present, setting->section, setting->key);
        if (line && setting->follows_mesh)
            warn_if_outdated(file, setting, line);
        if (line || (*present && setting->is_off))
            continue;
        if (!kbn_text_equal(section, setting->section))
            kbn_buffer_printf(out, "\n[%s]\n", setting->section);
        section = setting->section;
        if (setting->comment)
            kbn_buffer_printf(out, "# %s\n", setting->comment);
        kbn_buffer_printf(out, "%s%s = %s\n", setting->is_off ? "# " : "", setting->key, setting->value);
        kbn_buffer_printf(keys, "%s%s", keys->size ? ", " : "", setting->key);
    }
}

/* The file keeps its owner and mode, and a link to it stays a link. */
static bool append(const char *path, const kbn_buffer *text, kbn_error *err) {
    FILE *file = fopen(path, "ae");
    bool written = file && fputs(text->data, file) >= 0;
    if (file && fclose(file) != 0)
        written = false;
    return written || kbn_fail_errno(err, "cannot add to %s", path);
}

bool kbnctl_local_file_write(const kbnctl_local_file *file, const char *title, kbn_error *err) {
    KBN_AUTO_BUFFER present = {0};
    KBN_AUTO_BUFFER out = {0};
    KBN_AUTO_BUFFER keys = {0};
    bool is_new = access(file->path, F_OK) != 0;
    if (is_new)
        kbn_buffer_add_text(&out, file->heading);
    else if (!kbn_file_read_text(file->path, KBN_MAX_MESH_BYTES, &present, err))
        return false;
    add_missing(file, kbn_buffer_text(&present), &out, &keys);
    if (!out.size)
        return true;
    if (is_new ? !kbn_file_create(file->path, out.data, out.size, file->mode, err)
               : !append(file->path, &out, err))
        return false;
    if (is_new)
        printf("%s: wrote %s\n", title, file->path);
    else
        printf("%s: added %s to %s; copy it to its host again\n", title, keys.data, file->path);
    return true;
}
