/* daemon.h: the router as a daemon, which runs the pipeline on an event loop with real brokers and files. */
#pragma once

#include <openssl/types.h>
#include <uv.h>

#include "kbn/client/api.h"
#include "kbn/knowledge/ontology.h"
#include "kbn/model/mesh.h"

/* From the command line. Only `config` and `broker` are required. */
typedef struct {
    const char *config, *local, *broker, *token_file, *data;
    bool watch_only;
} kbn_router_options;

/* All that the files say, read and checked. It never changes. */
typedef struct {
    kbn_router_options options;
    kbn_mesh *mesh;
    const kbn_mesh_broker *broker;
    kbn_api api;
    kbn_ontology *ontology;
    SSL_CTX *tls; /* This is the identity for direct links, or NULL if the site has none. */
} kbn_router_config;

/* NULL if there are problems. The options' strings must outlive the result. Any thread may call it. */
kbn_router_config *kbn_router_config_load(const kbn_router_options *options, kbn_problems *problems);
void kbn_router_config_free(kbn_router_config *config); /* Accepts NULL. */

typedef struct kbn_router kbn_router;

/* Only the broker's answer can show that it cannot carry the flows with which the router has started. This is
 * then called, once, with the cause and the cure. It should stop the router. */
typedef struct {
    void (*refused)(void *context, const kbn_error *why);
    void *context;
} kbn_router_hooks;

/* Fails if the broker is known to be unable to carry the flows of `config`. */
bool kbn_router_check_reload(const kbn_router *router, const kbn_router_config *config, kbn_error *err);
/* Both take `config`, also when starting fails. Connections that a reload leaves as they were stay up. */
kbn_router *kbn_router_start(uv_loop_t *loop, kbn_router_config *config, kbn_router_hooks hooks,
                             kbn_error *err);
void kbn_router_reload(kbn_router *router, kbn_router_config *config);
/* Finishes what is under way, within a few seconds, and then frees itself. */
void kbn_router_stop(kbn_router *router);
