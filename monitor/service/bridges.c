#include "service/bridges.h"

#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/topic.h"

#define STATE_TOPIC_START "$SYS/broker/connection/"

typedef enum { OWN, FOREIGN, SOMETIMES_CLOSED } bridge_role;
typedef enum { UNSEEN, CONNECTED, DOWN } bridge_state;

typedef struct {
    bridge_role role;
    bridge_state state;
    char name[];
} bridge;

static bridge *add_bridge(kbn_bridge_states *states, const char *topic, const char *name, size_t name_length,
                          bridge_role role) {
    bridge *added = kbn_alloc(1, sizeof *added + name_length + 1);
    added->role = role;
    memcpy(added->name, name, name_length);
    kbn_table_put_text(&states->by_topic, topic, added);
    return added;
}

static char *topic_of(const kbn_mosquitto_bridge *configured, const char *host_name) {
    const kbn_mosquitto_option *topic = kbn_mosquitto_find(configured, "notification_topic");
    if (topic)
        return kbn_strdup(topic->value);
    const kbn_mosquitto_option *id = kbn_mosquitto_find(configured, "remote_clientid");
    if (!id)
        id = kbn_mosquitto_find(configured, "clientid");
    return id ? kbn_format(STATE_TOPIC_START "%s/state", id->value)
              : kbn_format(STATE_TOPIC_START "%s.%s/state", host_name, configured->name);
}

void kbn_bridge_states_begin(kbn_bridge_states *states, const kbn_mosquitto_config *config, bool is_certain,
                             const char *host_name, kbn_strings *filters) {
    kbn_bridge_states_free(states);
    states->own_prefix = is_certain ? NULL : kbn_format("%s.", host_name);
    KBN_EACH (configured, config->bridges) {
        KBN_AUTO_FREE char *topic = topic_of(configured, host_name);
        if (kbn_table_get_text(&states->by_topic, topic))
            continue;
        const kbn_mosquitto_option *start = kbn_mosquitto_find(configured, "start_type");
        bool stays_open = !start || kbn_mosquitto_says(start, "automatic");
        add_bridge(states, topic, configured->name, strlen(configured->name),
                   stays_open ? OWN : SOMETIMES_CLOSED);
        if (!kbn_topic_matches(KBN_BRIDGE_STATES, topic) && !strpbrk(topic, "+#"))
            kbn_strings_add(filters, topic);
    }
}

/* A hub hears of the bridges of all its spokes, which must leave room for its own. */
static bridge *add_announced(kbn_bridge_states *states, const char *topic) {
    const char *id = topic + strlen(STATE_TOPIC_START);
    bool is_own = kbn_text_starts_with(id, states->own_prefix);
    if (kbn_table_count(&states->by_topic) >= (is_own ? KBN_MAX_BRIDGES : KBN_MAX_BRIDGES / 2) ||
        strlen(topic) > KBN_MAX_BRIDGE_TOPIC) {
        states->has_overflowed |= is_own;
        return NULL;
    }
    const char *name = is_own ? id + strlen(states->own_prefix) : id;
    return add_bridge(states, topic, name, strcspn(name, "/"), is_own ? OWN : FOREIGN);
}

void kbn_bridge_states_take(kbn_bridge_states *states, const kbn_message *message) {
    bridge *known = kbn_table_get_text(&states->by_topic, message->topic);
    if (!known && states->own_prefix && kbn_topic_matches(KBN_BRIDGE_STATES, message->topic))
        known = add_announced(states, message->topic);
    if (!known)
        return;
    const char *payload = message->payload;
    known->state = UNSEEN;
    if (payload && message->payload_size == 1 && (*payload == '0' || *payload == '1'))
        known->state = *payload == '1' ? CONNECTED : DOWN;
}

bool kbn_bridge_states_report(const kbn_bridge_states *states, kbn_service *service, kbn_buffer *names,
                              kbn_error *err) {
    bool is_whole = !states->has_overflowed || kbn_fail(err, "only %d bridges are followed", KBN_MAX_BRIDGES);
    size_t down = 0;
    KBN_TABLE_EACH (bridge, each, states->by_topic) {
        if (each->role == OWN && each->state == DOWN)
            kbn_buffer_printf(names, "%s%s", down++ ? ", " : "", each->name);
        else if (is_whole && each->role == FOREIGN && each->state == DOWN)
            is_whole = kbn_fail(err,
                                "the bridge \"%.60s\" is down, and is taken for another broker's; set "
                                "mosquitto_config under [monitor] to make sure",
                                each->name);
        else if (is_whole && each->role == OWN && each->state == UNSEEN && !states->own_prefix)
            is_whole = kbn_fail(err,
                                "the bridge \"%.60s\" shows no state; turn its notifications on, let the "
                                "monitor read them, and in a container set its remote_clientid",
                                each->name);
    }
    kbn_service_measure(service, KBN_BRIDGES_DOWN, (double)down);
    return is_whole;
}

void kbn_bridge_states_free(kbn_bridge_states *states) {
    kbn_table_clear(&states->by_topic, free);
    free(states->own_prefix);
    *states = (kbn_bridge_states){0};
}
