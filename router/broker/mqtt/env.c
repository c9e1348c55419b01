#include "env.h"

#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "kbn/router/broker/mqtt.h"

void kbn_mqtt_env_configure(kbn_mqtt_env *env, const kbn_mesh *mesh, const kbn_mesh_broker *site) {
    env->mesh = mesh;
    env->site = site;
    if (env->marker_topic)
        return;
    env->marker_topic = kbn_router_own_topic(site->name, "marker");
    env->probe_topic = kbn_router_own_topic(site->name, "probe");
    env->echo_topic = kbn_router_own_topic(site->name, "echo");
    env->owner_topic = kbn_router_own_topic(site->name, "owner");
    env->trace_topic = kbn_router_own_topic(site->name, KBN_TRACE_REQUESTS);
    env->traced_topic = kbn_router_own_topic(site->name, KBN_TRACE_ANSWERS);
}

void kbn_mqtt_env_free(kbn_mqtt_env *env) {
    free(env->run);
    free(env->marker_topic);
    free(env->probe_topic);
    free(env->echo_topic);
    free(env->owner_topic);
    free(env->trace_topic);
    free(env->traced_topic);
}

bool kbn_mqtt_env_connect(const kbn_mqtt_env *env, kbn_logged_mqtt *client, const char *role,
                          uint32_t session_expiry_s, kbn_mqtt_hooks hooks) {
    KBN_AUTO_FREE char *client_id = kbn_format("kbn-%s-%s", role, env->site->name);
    kbn_mqtt_target target = {.urls = env->site->urls,
                              .client_id = client_id,
                              .login = kbn_mesh_login(env->mesh, env->site),
                              .session_expiry_s = session_expiry_s,
                              .nearby = true,
                              .manual_acks = session_expiry_s > 0,
                              .allow_311 = true,
                              .as_bridge = session_expiry_s > 0};
    return kbn_logged_mqtt_connect(client, env->loop, &target, hooks);
}

bool kbn_mqtt_payload_is(const kbn_message *message, const char *text) {
    return message->payload_size == strlen(text) &&
           memcmp(message->payload, text, message->payload_size) == 0;
}
