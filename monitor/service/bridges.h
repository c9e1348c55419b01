/* bridges.h: which of a Mosquitto's own bridges are down. No clock or I/O.
 *
 * A bridge announces its state under the same topic at both of its ends, and nothing in the message tells the
 * ends apart. So a bridge is the broker's own if the broker's configuration has it, or if its identifier
 * starts with this host's name, as Mosquitto's default does. */
#pragma once

#include "kbn/model/message.h"
#include "kbn/model/mosquitto.h"
#include "kbn/model/service.h"

enum { KBN_MAX_BRIDGES = 2000, KBN_MAX_BRIDGE_TOPIC = 512 };

/* A zeroed value knows no bridge. */
typedef struct {
    kbn_table by_topic;
    char *own_prefix; /* This is NULL if the configuration alone decides. */
    bool has_overflowed;
} kbn_bridge_states;

/* Starts anew, and adds the topics of the bridges that announce elsewhere than in $SYS to `filters`.
 * `is_certain` says that `config` is known to be this broker's. */
void kbn_bridge_states_begin(kbn_bridge_states *states, const kbn_mosquitto_config *config, bool is_certain,
                             const char *host_name, kbn_strings *filters);
/* Ignores a message that is no bridge's state. */
void kbn_bridge_states_take(kbn_bridge_states *states, const kbn_message *message);
/* Sets bridges_down, and lists those bridges in `names`. Returns false if the count may be too low. */
bool kbn_bridge_states_report(const kbn_bridge_states *states, kbn_service *service, kbn_buffer *names,
                              kbn_error *err);
void kbn_bridge_states_free(kbn_bridge_states *states);
