/* inbox.h: the client that gets the neighbours' frames and the state of the broker's own bridges, and posts
 * the router's unacknowledged messages. It never waits for the disk, so heartbeats do not either. Its
 * functions are the adapter's of the same name. */
#pragma once

#include "kbn/base/table.h"
#include "trials.h"

/* Set `env` and `trials`, and zero the rest. */
typedef struct {
    kbn_mqtt_env *env;
    const kbn_mqtt_trials *trials; /* the session's */
    kbn_logged_mqtt client;
    kbn_strings bridges; /* those that are connected, each by the topic of its state */
    const char *filter;  /* for the frames */
    int packet_id;       /* of the subscription to it, until that is answered */
    int64_t overdue_ms;
    kbn_error problem; /* Its text is empty unless the latest subscription went wrong. */
    /* Each router retains its run's word when it connects. Finding another's again and again shows a second
     * router. */
    bool may_claim; /* Its owner sets this once the broker is known to allow it. */
    bool saw_other_owner;
    int other_owners;
    int64_t other_owner_ms;
    kbn_table retained; /* It has the messages of retain(), by topic. */
    bool has_unsent;
    bool has_own_topics; /* Its owner sets this once the broker is known to allow kbn/router/#. */
    bool takes_traces;   /* It has subscribed to the requests on this connection. */
} kbn_mqtt_inbox;

void kbn_mqtt_inbox_configure(kbn_mqtt_inbox *inbox);
bool kbn_mqtt_inbox_post(kbn_mqtt_inbox *inbox, const char *topic, kbn_cursor payload);
void kbn_mqtt_inbox_retain(kbn_mqtt_inbox *inbox, const char *topic, const char *text);
void kbn_mqtt_inbox_flush(kbn_mqtt_inbox *inbox);
/* Whether another router has lately taken turns with this one at the broker. */
bool kbn_mqtt_inbox_has_rival(const kbn_mqtt_inbox *inbox);
void kbn_mqtt_inbox_close(kbn_mqtt_inbox *inbox);
