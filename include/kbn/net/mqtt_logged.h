/* mqtt_logged.h: a daemon's MQTT client, which follows its settings through reloads and logs its state. */
#pragma once

#include "kbn/net/mqtt.h"

/* Zeroed means closed. */
typedef struct {
    kbn_mqtt *mqtt;
    char *failure; /* the latest, until it is connected again */
} kbn_logged_mqtt;

/* Opens a new client, unless the present one has this target. Returns whether it has opened one. */
bool kbn_logged_mqtt_connect(kbn_logged_mqtt *client, uv_loop_t *loop, const kbn_mqtt_target *target,
                             kbn_mqtt_hooks hooks);
bool kbn_logged_mqtt_is_up(const kbn_logged_mqtt *client);
/* `what` names the connection in the log. The same failure is not logged twice in a row. */
void kbn_logged_mqtt_log_up(kbn_logged_mqtt *client, const char *what);
void kbn_logged_mqtt_log_down(kbn_logged_mqtt *client, const char *what, const kbn_error *failure);
void kbn_logged_mqtt_close(kbn_logged_mqtt *client);
