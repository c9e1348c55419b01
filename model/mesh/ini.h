/* ini.h: the syntax of the mesh file: sections, settings, quotes and lists. It knows no setting by name. */
#pragma once

#include "kbn/base/arena.h"
#include "kbn/base/error.h"

typedef struct {
    const char *file;
    int line;
} kbn_ini_location;

/* A section's header or a setting, with its continuation lines joined. */
typedef struct {
    kbn_ini_location location;
    bool is_header;
    const char *key;     /* A header has its first word here, or NULL if it could not be read. */
    const char *value;   /* A header has the rest here. It is trimmed, and keeps its quotes. */
    const char *written; /* This is the whole text, with its line breaks and indentation. */
} kbn_ini_line;
typedef KBN_ARRAY(kbn_ini_line) kbn_ini_lines;

/* Appends the lines of `text`, which it changes. Their strings live in `arena`. */
void kbn_ini_parse(char *text, const char *file, kbn_arena *arena, kbn_ini_lines *lines,
                   kbn_problems *problems);

/* If `*at` starts with a quoted string, returns its content and moves on to the next word. Otherwise it
 * returns NULL. */
char *kbn_ini_take_quoted(const char **at, kbn_arena *arena);
/* Returns the value without the quotes that enclose all of it. A comment may follow the quotes. */
KBN_NONNULL char *kbn_ini_unquote(const char *value, kbn_arena *arena);
/* Returns the first '#' or ';' that starts a word, or NULL. */
const char *kbn_ini_find_comment(const char *value);
