/* mosquitto.h: reads a Mosquitto configuration, with the folders that it includes. */
#pragma once

#include "kbn/model/mesh.h"

enum { KBN_MAX_MOSQUITTO_FILES = 1000 };

typedef struct {
    const char *key, *value;
} kbn_mosquitto_option;

typedef struct {
    const char *name;
    kbn_urls urls;
    const kbn_mosquitto_option *options; /* They run from its "connection" line to the next one. */
    size_t option_count;
} kbn_mosquitto_bridge;

/* A zeroed configuration is empty. Its strings live in `arena`. */
typedef struct {
    KBN_ARRAY(kbn_mosquitto_option) options; /* They are in the order in which Mosquitto reads them. */
    KBN_ARRAY(kbn_mosquitto_bridge) bridges;
    kbn_arena arena;
} kbn_mosquitto_config;

/* Reads the file into an empty `config`. The caller frees `config`, even after a failure. */
bool kbn_mosquitto_read(const char *path, kbn_mosquitto_config *config, kbn_error *err);
void kbn_mosquitto_free(kbn_mosquitto_config *config);
