#include "ini.h"

#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/mesh.h"

#define BLANKS " \t"

static bool is_comment(const char *text) {
    return *text == '#' || *text == ';';
}

const char *kbn_ini_find_comment(const char *value) {
    for (const char *at = value; *at; at++)
        if (is_comment(at) && (at == value || strchr(BLANKS, at[-1])))
            return at;
    return NULL;
}

/* Word processors and chat programs replace straight quotes with the last two. */
static const struct {
    const char *open, *close;
} quotes[] = {{"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}};

static const char *read_quoted(const char *at, const char *close, kbn_buffer *content) {
    for (; *at; at++) {
        bool doubled = at[0] == '"' && at[1] == '"',
             escaped = at[0] == '\\' && (at[1] == '"' || at[1] == '\\');
        if (*close == '"' && (doubled || escaped))
            at++;
        else if (kbn_text_starts_with(at, close))
            return at + strlen(close);
        kbn_buffer_add_char(content, *at);
    }
    return NULL;
}

char *kbn_ini_take_quoted(const char **at, kbn_arena *arena) {
    for (size_t i = 0; i < KBN_COUNT(quotes); i++) {
        if (!kbn_text_starts_with(*at, quotes[i].open))
            continue;
        KBN_AUTO_BUFFER content = {0};
        const char *end = read_quoted(*at + strlen(quotes[i].open), quotes[i].close, &content);
        /* An apostrophe inside a word closes nothing. */
        if (!end || (*end && !strchr(BLANKS ",]#;-", *end)))
            return NULL;
        *at = end + strspn(end, BLANKS);
        return kbn_arena_strdup(arena, kbn_buffer_text(&content));
    }
    return NULL;
}

char *kbn_ini_unquote(const char *value, kbn_arena *arena) {
    const char *rest = value;
    char *content = kbn_ini_take_quoted(&rest, arena);
    return content && (!*rest || is_comment(rest)) ? content : kbn_arena_strndup(arena, value, strlen(value));
}

bool kbn_list_parse(const char *value, kbn_arena *arena, kbn_strings *items, kbn_error *err) {
    for (const char *at = value; *(at += strspn(at, BLANKS ","));) {
        const char *start = at;
        char *item = kbn_ini_take_quoted(&at, arena);
        if (item && is_comment(at))
            at += strlen(at);
        if (item && *at && *at != ',')
            return kbn_fail(err, "a comma must follow \"%s\"", item);
        if (!item && *start == '"')
            return kbn_fail(err, "the quotes in %.60s do not pair up; write a quote inside a name as \\\"",
                            start);
        if (!item) {
            at += strcspn(at, ",");
            item = kbn_text_trim(kbn_arena_strndup(arena, start, (size_t)(at - start)));
        }
        KBN_APPEND(*items, item);
    }
    return true;
}

/* A name may hold brackets, so the header ends at the first one that only a comment follows. */
static char *find_header_end(char *text, kbn_arena *arena) {
    for (const char *at = text; *at;) {
        if (*at == '"' && kbn_ini_take_quoted(&at, arena))
            continue;
        const char *rest = at + 1 + strspn(at + 1, BLANKS);
        if (*at == ']' && (!*rest || is_comment(rest)))
            return text + (at - text);
        at++;
    }
    return NULL;
}

static bool read_header(char *text, kbn_arena *arena, kbn_ini_line *line, kbn_error *err) {
    char *end = find_header_end(text, arena);
    if (!end)
        return kbn_fail(err, "the header \"%.60s\" must end with \"]\", alone on its line", text);
    *end = '\0';
    char *kind = kbn_text_trim(text + 1);
    size_t length = strcspn(kind, BLANKS "\"\xc2");
    line->key = kbn_arena_strndup(arena, kind, length);
    line->value = kbn_text_trim(kind + length);
    return true;
}

static bool read_setting(char *text, kbn_ini_line *line, kbn_error *err) {
    char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return kbn_fail(err,
                        "\"%.60s\" is not a setting; write NAME = VALUE, start a comment with \"#\", or end "
                        "the line before with \"\\\" to continue it",
                        text);
    *equals = '\0';
    line->key = kbn_text_trim(text);
    line->value = kbn_text_trim(equals + 1);
    return true;
}

/* Joins the next line that says something with those that continue it. Returns its number, or 0. */
static int take_line(char **rest, int *lines_read, kbn_buffer *joined, kbn_buffer *written) {
    int first = 0;
    while (*rest) {
        char *start = strsep(rest, "\n"), *text = kbn_text_trim(start);
        ++*lines_read;
        kbn_buffer_add_text(written, first ? "\n" : "");
        if (is_comment(text) || (!*text && !first))
            continue;
        first = first ? first : *lines_read;
        size_t length = strlen(text);
        bool continues = length && text[length - 1] == '\\';
        text[length - continues] = '\0';
        kbn_buffer_printf(joined, "%s ", kbn_text_trim(text));
        kbn_buffer_add_text(written, start);
        if (!continues)
            break;
    }
    return first;
}

void kbn_ini_parse(char *text, const char *file, kbn_arena *arena, kbn_ini_lines *lines,
                   kbn_problems *problems) {
    KBN_AUTO_BUFFER joined = {0};
    KBN_AUTO_BUFFER written = {0};
    for (int number, lines_read = 0; (number = take_line(&text, &lines_read, &joined, &written));) {
        char *content = kbn_text_trim(kbn_arena_strndup(arena, kbn_buffer_text(&joined), joined.size));
        kbn_ini_line line = {.location = {.file = file, .line = number}, .is_header = *content == '['};
        line.written = kbn_arena_strdup(arena, kbn_buffer_text(&written));
        kbn_error err;
        bool good = strlen(content) <= KBN_MAX_MESH_LINE ||
                    kbn_fail(&err, "the line is longer than the limit of %d bytes", KBN_MAX_MESH_LINE);
        good = good && (line.is_header ? read_header(content, arena, &line, &err)
                                       : read_setting(content, &line, &err));
        if (!good)
            kbn_problems_add(problems, file, number, "%s", err.text);
        if (good || line.is_header)
            KBN_APPEND(*lines, line);
        kbn_buffer_truncate(&joined, 0);
        kbn_buffer_truncate(&written, 0);
    }
}

void kbn_name_write(kbn_buffer *out, const char *name) {
    bool quoted = strpbrk(name, " ,\"[]>\\;*") || strstr(name, "\u00a0");
    for (size_t i = 0; i < KBN_COUNT(quotes); i++)
        quoted |= kbn_text_starts_with(name, quotes[i].open);
    kbn_buffer_add_text(out, quoted ? "\"" : "");
    for (const char *at = name; *at; at++)
        kbn_buffer_printf(out, "%s%c", quoted && strchr("\"\\", *at) ? "\\" : "", *at);
    kbn_buffer_add_text(out, quoted ? "\"" : "");
}
