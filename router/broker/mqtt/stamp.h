/* stamp.h: a session of MQTT 3.1.1 has one more subscription, to a topic that stands for all its others.
 *
 * If a message on that topic comes back, the broker still has those subscriptions. The stamp is saved among
 * the filters, and also tells by which kind of connection they were made. */
#pragma once

#include "env.h"

/* The caller frees it. */
KBN_NONNULL char *kbn_mqtt_stamp_topic(const kbn_mqtt_env *env, bool as_bridge, const kbn_strings *filters);
/* Returns the stamp among the filters, or NULL. */
const char *kbn_mqtt_stamp_find(const kbn_strings *filters);
/* Whether the filters were made by the kind of connection that has brought this CONNACK. */
bool kbn_mqtt_stamp_fits(const kbn_strings *filters, const kbn_mqtt_connack *broker);
