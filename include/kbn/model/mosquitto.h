/* mosquitto.h: reads a Mosquitto configuration, with the folders that it includes. */
#pragma once

#include "kbn/model/mesh.h"

enum { KBN_MAX_MOSQUITTO_FILES = 1000 };

/* Where Mosquitto says, at both ends of each of its own bridges, whether that is connected. */
#define KBN_BRIDGE_STATES "$SYS/broker/connection/+/state"

typedef struct {
    const char *key, *value;
    const char *file;
    int line;
} kbn_mosquitto_option;

typedef struct {
    const char *name;
    kbn_urls urls;
    /* They run from its "connection" line to the next one, or to the end of that file. */
    const kbn_mosquitto_option *options;
    size_t option_count;
} kbn_mosquitto_bridge;

/* An "include_dir" line, and the folder that was read for it. */
typedef struct {
    kbn_mosquitto_option option;
    const char *folder;
    const char *real_path; /* Two includes of one folder have the same. */
} kbn_mosquitto_include;

/* A zeroed configuration is empty. Its strings live in `arena`. */
typedef struct {
    KBN_ARRAY(kbn_mosquitto_option) options; /* They are in the order in which Mosquitto reads them. */
    KBN_ARRAY(kbn_mosquitto_bridge) bridges;
    KBN_ARRAY(kbn_mosquitto_include) includes;
    kbn_arena arena;
} kbn_mosquitto_config;

/* Reads the file into an empty `config`. The caller frees `config`, even after a failure. */
bool kbn_mosquitto_read(const char *path, kbn_mosquitto_config *config, kbn_error *err);
/* Does the same for a file that may have been copied from another host. An absolute include_dir would name
 * a folder of the wrong host, so the end of its path must be found beside the file. */
bool kbn_mosquitto_read_copy(const char *path, kbn_mosquitto_config *config, kbn_error *err);
void kbn_mosquitto_free(kbn_mosquitto_config *config);

/* Returns the bridge's last option with this key, or NULL. */
const kbn_mosquitto_option *kbn_mosquitto_find(const kbn_mosquitto_bridge *bridge, const char *key);
/* Returns whether the first word of the option's value is `word`. `option` may be NULL. */
bool kbn_mosquitto_says(const kbn_mosquitto_option *option, const char *word);
/* Returns a truth value, or `otherwise` if `option` is NULL or is neither true nor false. */
bool kbn_mosquitto_is_on(const kbn_mosquitto_option *option, bool otherwise);
/* Cuts the next word off `*rest`, in place. It returns "" when there is none. */
KBN_NONNULL const char *kbn_mosquitto_take_word(char **rest);
