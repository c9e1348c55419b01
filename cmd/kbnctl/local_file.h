/* local_file.h: writes a local file, or adds what one lacks. Whatever a person has written there stays. */
#pragma once

#include <sys/types.h>

#include "kbn/base/arena.h"
#include "kbn/base/error.h"

typedef struct {
    const char *section, *key, *value;
    const char *comment; /* It stands above the setting, and may be NULL. */
    bool is_off;         /* The setting is written as a comment. */
    bool follows_mesh; /* The value derives from the mesh file, so another one in the file earns a warning. */
} kbnctl_local_setting;

/* Set the first three fields, and zero the rest. */
typedef struct {
    const char *path, *heading;
    mode_t mode;
    KBN_ARRAY(kbnctl_local_setting) settings;
    kbn_arena arena;
} kbnctl_local_file;

/* Adds a setting, and copies its value. Those of one section must follow each other. */
void kbnctl_local_file_add(kbnctl_local_file *file, kbnctl_local_setting setting);
/* Writes the file, or appends each setting that it does not mention, and prints what it did after `title`. */
bool kbnctl_local_file_write(const kbnctl_local_file *file, const char *title, kbn_error *err);
void kbnctl_local_file_free(kbnctl_local_file *file);

/* Returns whether the file has the setting, or has it as a comment, which is how a person turns one off. */
bool kbnctl_file_mentions(const char *path, const char *section, const char *key);
