#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/net/mqtt_logged.h"

bool kbn_logged_mqtt_connect(kbn_logged_mqtt *client, uv_loop_t *loop, const kbn_mqtt_target *target,
                             kbn_mqtt_hooks hooks) {
    if (client->mqtt && kbn_mqtt_has_target(client->mqtt, target))
        return false;
    kbn_logged_mqtt_close(client);
    client->mqtt = kbn_mqtt_open(loop, target, hooks);
    return true;
}

bool kbn_logged_mqtt_is_up(const kbn_logged_mqtt *client) {
    return client->mqtt && kbn_mqtt_is_up(client->mqtt);
}

void kbn_logged_mqtt_log_up(kbn_logged_mqtt *client, const char *what) {
    kbn_log_info("%s: connected to %s%s", what, kbn_mqtt_url(client->mqtt),
                 kbn_mqtt_is_311(client->mqtt) ? " in MQTT 3.1.1" : "");
    kbn_string_set(&client->failure, NULL);
}

void kbn_logged_mqtt_log_down(kbn_logged_mqtt *client, const char *what, const kbn_error *failure) {
    if (!kbn_text_equal(client->failure, failure->text))
        kbn_log_warning("%s: %s; trying again", what, failure->text);
    kbn_string_set(&client->failure, failure->text);
}

void kbn_logged_mqtt_close(kbn_logged_mqtt *client) {
    kbn_mqtt_close(client->mqtt);
    free(client->failure);
    *client = (kbn_logged_mqtt){0};
}
