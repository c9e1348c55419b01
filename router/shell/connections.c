#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "shell/shell.h"

bool kbn_connection_aim(kbn_connection *connection, uv_loop_t *loop, const kbn_mqtt_target *target,
                        kbn_mqtt_hooks hooks) {
    if (connection->mqtt && kbn_mqtt_has_target(connection->mqtt, target))
        return false;
    kbn_connection_close(connection);
    connection->mqtt = kbn_mqtt_open(loop, target, hooks);
    return true;
}

void kbn_connection_tell(kbn_connection *connection, const char *what, const kbn_error *failure) {
    if (!failure)
        kbn_log_info("%s: connected to %s", what, kbn_mqtt_url(connection->mqtt));
    else if (!kbn_text_equal(connection->failure, failure->text))
        kbn_log_warning("%s: %s; trying again", what, failure->text);
    kbn_string_set(&connection->failure, failure ? failure->text : NULL);
}

void kbn_connection_close(kbn_connection *connection) {
    kbn_mqtt_close(connection->mqtt);
    free(connection->failure);
    *connection = (kbn_connection){0};
}

kbn_mqtt_target kbn_own_broker(const kbn_router *router, const char *client_id) {
    const kbn_router_config *config = router->config;
    return (kbn_mqtt_target){config->broker->urls, client_id,
                             .login = kbn_mesh_login(config->mesh, config->broker), .nearby = true};
}
