/* bridges.h: turns the Mosquitto bridges of several sites into a mesh file with the same deliveries. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/model/mosquitto.h"

enum {
    KBN_MAX_BRIDGE_TOPICS = 1000, /* These are the "topic" lines of one bridge. */
    KBN_MAX_BRIDGE_CHAINS = 250000,
    KBN_MAX_BRIDGE_STEPS = 50000000, /* A step is about one comparison of two short filters. */
    KBN_DEFAULT_BRIDGE_MAX_AGE_MS = 3000,
};

/* One site's name and its configuration. */
typedef struct {
    const char *name, *path;
    kbn_mosquitto_config config;
} kbn_site_file;

/* A zeroed conversion is empty. Each problem and note is one line, which starts with "FILE:LINE: ". */
typedef struct {
    kbn_buffer mesh;
    kbn_strings problems; /* The mesh does not deliver just what the bridges do. */
    kbn_strings notes;    /* The deliveries are the same, but there is something to know or to do. */
} kbn_conversion;

/* Converts the sites, whose names must differ. Messages that the bridges would not queue get `max_age_ms`.
 * It fails for input that Mosquitto would refuse, or that is over a limit. The caller frees `conversion`,
 * even after a failure. */
bool kbn_bridges_convert(const kbn_site_file *sites, size_t count, int64_t max_age_ms,
                         kbn_conversion *conversion, kbn_error *err);
void kbn_conversion_free(kbn_conversion *conversion);
