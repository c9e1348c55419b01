/* env.h: what the adapter's three clients share. */
#pragma once

#include "kbn/net/mqtt_logged.h"
#include "kbn/router/broker.h"

typedef struct {
    uv_loop_t *loop;
    kbn_broker_events events;
    const kbn_mesh *mesh;
    const kbn_mesh_broker *site;
} kbn_mqtt_env;

/* Connects to the site's broker as kbn-ROLE-SITE, unless `client` does so already. Returns whether it has
 * opened a new connection. A session expiry of 0 asks for a clean session. */
static inline bool kbn_mqtt_env_connect(const kbn_mqtt_env *env, kbn_logged_mqtt *client, const char *role,
                                        uint32_t session_expiry_s, kbn_mqtt_hooks hooks) {
    KBN_AUTO_FREE char *client_id = kbn_format("kbn-%s-%s", role, env->site->name);
    kbn_mqtt_target target = {.urls = env->site->urls,
                              .client_id = client_id,
                              .login = kbn_mesh_login(env->mesh, env->site),
                              .session_expiry_s = session_expiry_s,
                              .nearby = true,
                              .manual_acks = session_expiry_s > 0};
    return kbn_logged_mqtt_connect(client, env->loop, &target, hooks);
}
