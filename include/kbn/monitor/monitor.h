/* monitor.h: measures one broker's links on the event loop, and reports them. */
#pragma once

#include <uv.h>

#include "kbn/model/mesh.h"

/* These come from the command line. Only `config` and `broker` are required. */
typedef struct {
    const char *config, *local, *broker, *token_file;
    const char *data;     /* With NULL, all state is in memory. */
    bool data_is_default; /* The folder is the monitor's alone, so it can go to `capture_user` as a whole. */
} kbn_monitor_options;

/* This is all that the files say, read and checked. It never changes. */
typedef struct {
    kbn_monitor_options options;
    kbn_mesh *mesh;
    const kbn_mesh_broker *broker;
    char *token, *key;                /* Each may be NULL. */
    int64_t certificate_ends_wall_ms; /* See kbn_report. */
} kbn_monitor_config;

/* Reads the files, and returns NULL if there are problems. The options' strings must outlive the result. */
kbn_monitor_config *kbn_monitor_config_load(const kbn_monitor_options *options, kbn_problems *problems);
void kbn_monitor_config_free(kbn_monitor_config *config); /* Accepts NULL. */

typedef struct kbn_monitor kbn_monitor;

/* Both take over `config`, even when they fail. Links that a reload leaves as they were keep their
 * statistics. */
kbn_monitor *kbn_monitor_start(uv_loop_t *loop, kbn_monitor_config *config, kbn_error *err);
bool kbn_monitor_reload(kbn_monitor *monitor, kbn_monitor_config *config, kbn_error *err);
void kbn_monitor_stop(kbn_monitor *monitor);
