/* inbox.h: the client that gets the neighbours' frames and the state of the broker's own bridges, and posts
 * the router's unacknowledged messages. It never waits for the disk, so heartbeats do not either. Its
 * functions are the adapter's of the same name. */
#pragma once

#include "env.h"

/* Set `env`, and zero the rest. */
typedef struct {
    const kbn_mqtt_env *env;
    kbn_logged_mqtt client;
    kbn_strings bridges; /* those that are connected, each by the topic of its state */
} kbn_mqtt_inbox;

void kbn_mqtt_inbox_configure(kbn_mqtt_inbox *inbox);
bool kbn_mqtt_inbox_post(kbn_mqtt_inbox *inbox, const char *topic, kbn_cursor payload);
void kbn_mqtt_inbox_close(kbn_mqtt_inbox *inbox);
