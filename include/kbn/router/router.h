/* router.h: carries messages between one site's broker and the others, on the event loop. */
#pragma once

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
} kbn_router_config;

/* NULL if there are problems. The options' strings must outlive the result. Any thread may call it. */
kbn_router_config *kbn_router_config_load(const kbn_router_options *options, kbn_problems *problems);
void kbn_router_config_free(kbn_router_config *config); /* Accepts NULL. */

/* Where Mosquitto says, at both ends of each native bridge, whether that is connected. */
#define KBN_BRIDGE_STATES "$SYS/broker/connection/+/state"

/* Appends kbn/in/FROM, or with `held` kbn/out/TO[/LINK]: where envelopes wait for a site that cannot be
 * dialed. */
void kbn_router_topic(const kbn_link_key *link, bool held, kbn_buffer *out);

typedef struct kbn_router kbn_router;

/* Both take `config`, also when starting fails. Connections that a reload leaves as they were stay up. */
kbn_router *kbn_router_start(uv_loop_t *loop, kbn_router_config *config, kbn_error *err);
void kbn_router_reload(kbn_router *router, kbn_router_config *config);
/* Finishes what is under way, within a few seconds, and then frees itself. */
void kbn_router_stop(kbn_router *router);
