/* env.h: what the adapter's four clients share. */
#pragma once

#include "kbn/base/clock.h"
#include "kbn/net/mqtt_logged.h"
#include "kbn/router/broker.h"

typedef struct {
    uv_loop_t *loop;
    kbn_broker_events events;
    const kbn_mesh *mesh;
    const kbn_mesh_broker *site;
    char *run; /* A random word that tells this process from any other. */
    char *marker_topic, *probe_topic, *echo_topic, *owner_topic, *trace_topic, *traced_topic;
    /* These are set at each flush. Hooks only note what has happened, and the flush that follows times it. */
    int64_t now_ms, wake_ms;
} kbn_mqtt_env;

void kbn_mqtt_env_configure(kbn_mqtt_env *env, const kbn_mesh *mesh, const kbn_mesh_broker *site);
void kbn_mqtt_env_free(kbn_mqtt_env *env);

/* Connects to the site's broker as kbn-ROLE-SITE, unless `client` does so already. Returns whether it has
 * opened a new connection. A session expiry of 0 asks for a clean session. */
bool kbn_mqtt_env_connect(const kbn_mqtt_env *env, kbn_logged_mqtt *client, const char *role,
                          uint32_t session_expiry_s, kbn_mqtt_hooks hooks);

/* A router that only watches writes nothing of its own to the broker. */
static inline bool kbn_mqtt_env_is_watching(const kbn_mqtt_env *env) {
    return env->mesh->router.watch_only;
}

/* Returns whether `at_ms` has come. If it has not, this asks for a flush at that time. */
static inline bool kbn_mqtt_env_is_due(kbn_mqtt_env *env, int64_t at_ms) {
    if (at_ms > env->now_ms)
        env->wake_ms = KBN_MIN(env->wake_ms, at_ms);
    return at_ms <= env->now_ms;
}

/* Whether the message's payload is just this text. */
bool kbn_mqtt_payload_is(const kbn_message *message, const char *text);
