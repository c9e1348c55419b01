/* Moves envelopes. A link dials the far broker, and publishes to its inbox. While it cannot, its envelopes
 * are held on this site's broker, from where the neighbour's own connection fetches them. */
#include <string.h>

#include "kbn/base/log.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "shell/shell.h"

static const char inbox_prefix[] = "kbn/in/";

typedef struct {
    kbn_router *router;
    kbn_outlink *link;
    kbn_connection dialed;
    kbn_buffer inbox_topic, held_topic;
    bool open;
} line;

void kbn_router_topic(const kbn_link_key *link, bool held, kbn_buffer *out) {
    kbn_buffer_add_text(out, held ? "kbn/out/" : inbox_prefix);
    kbn_buffer_add_url(out, held ? link->to : link->from);
    if (held && link->name) {
        kbn_buffer_add_char(out, '/');
        kbn_buffer_add_url(out, link->name);
    }
}

static void decode_name(const char *text, char *name, size_t room) {
    size_t length = strnlen(text, room - 1);
    memcpy(name, text, length);
    /* A name with a NUL in it must not pass for the neighbour whose name it starts with. */
    size_t size = kbn_percent_decode(name, length);
    if (size != strlen(name))
        *name = '\0';
}

static void on_inbox_message(void *context, const kbn_message *message, uint32_t subscription) {
    (void)subscription;
    kbn_router *router = context;
    char name[3 * (KBN_MAX_NAME + 1) + 1];
    if (kbn_text_starts_with(message->topic, inbox_prefix)) {
        decode_name(message->topic + strlen(inbox_prefix), name, sizeof name);
        kbn_core_receive(router->core, name, message->payload, message->payload_size, kbn_now());
    } else if (kbn_topic_matches(KBN_BRIDGE_STATES, message->topic)) {
        kbn_core_bridge(router->core, message->topic,
                        message->payload_size && *(const char *)message->payload == '1');
    }
}

static void on_inbox_up(void *context, kbn_mqtt_greeting greeting) {
    (void)greeting;
    kbn_router *router = context;
    kbn_core_bridge(router->core, NULL, false);
    kbn_mqtt_subscribe(router->inbox.mqtt, (kbn_subscription){"kbn/in/+", .no_replay = true});
    kbn_mqtt_subscribe(router->inbox.mqtt, (kbn_subscription){.filter = KBN_BRIDGE_STATES});
}

void kbn_neighbours_configure(kbn_router *router) {
    KBN_AUTO_FREE char *id = kbn_format("kbn-inbox-%s", router->config->broker->name);
    kbn_mqtt_target target = kbn_own_broker(router, id);
    kbn_connection_aim(&router->inbox, router->loop, &target,
                       (kbn_mqtt_hooks){on_inbox_up, .message = on_inbox_message, .context = router});
    kbn_neighbours_dial(router, true);
}

void kbn_publish_event(kbn_router *router, const char *kind, const char *json) {
    KBN_AUTO_FREE char *topic = kbn_format("kbn/events/%s", kind);
    kbn_mqtt_publish(router->inbox.mqtt, &(kbn_message){topic, json, strlen(json), .qos = 0}, NULL, NULL);
}

static bool is_dialed(const line *self) {
    return self && self->dialed.mqtt && kbn_mqtt_is_up(self->dialed.mqtt);
}

static void on_line_up(void *context, kbn_mqtt_greeting greeting) {
    (void)greeting;
    line *self = context;
    const kbn_link_key *key = &self->link->spec->key;
    KBN_AUTO_BUFFER topic = {0};
    kbn_router_topic(&(kbn_link_key){key->to, key->from, key->name, key->kind}, true, &topic);
    kbn_mqtt_subscribe(self->dialed.mqtt, (kbn_subscription){topic.data, .no_replay = true});
    kbn_connection_tell(&self->dialed, kbn_link_describe(key).text, NULL);
    kbn_core_link_moved(self->link);
}

static void on_line_down(void *context, const kbn_error *err) {
    line *self = context;
    /* A failed attempt leaves the held envelopes as they were. */
    if (!self->dialed.failure)
        kbn_core_link_moved(self->link);
    self->router->answered = true;
    kbn_connection_tell(&self->dialed, kbn_link_describe(&self->link->spec->key).text, err);
}

static void on_held_envelope(void *context, const kbn_message *message, uint32_t subscription) {
    (void)subscription;
    const line *self = context;
    kbn_core_receive(self->router->core, self->link->spec->key.to, message->payload, message->payload_size,
                     kbn_now());
}

static void aim(line *self) {
    const kbn_mesh_link *spec = self->link->spec;
    const kbn_mesh *mesh = self->router->config->mesh;
    const kbn_mesh_broker *far = kbn_mesh_find_broker(mesh, spec->key.to, NULL);
    bool was_dialed = is_dialed(self);
    self->open = self->link->open;
    if (self->open && !far->dial_only && kbn_mqtt_urls_usable(&spec->urls)) {
        KBN_AUTO_FREE char *id = kbn_format("kbn-link-%s%s%s", spec->key.from, spec->key.name ? ":" : "",
                                            spec->key.name ? spec->key.name : "");
        kbn_connection_aim(&self->dialed, self->router->loop,
                           &(kbn_mqtt_target){spec->urls, id, .login = kbn_mesh_login(mesh, far)},
                           (kbn_mqtt_hooks){on_line_up, on_line_down, on_held_envelope, .context = self});
    } else {
        kbn_connection_close(&self->dialed);
    }
    if (was_dialed && !is_dialed(self))
        kbn_core_link_moved(self->link);
}

void kbn_neighbours_dial(kbn_router *router, bool reconfigured) {
    KBN_EACH (entry, *kbn_core_links(router->core)) {
        kbn_outlink *link = *entry;
        line *self = link->connection;
        if (!self) {
            link->connection = self = kbn_alloc(1, sizeof *self);
            *self = (line){router, link, .open = link->open};
            kbn_router_topic(&link->spec->key, false, &self->inbox_topic);
            kbn_router_topic(&link->spec->key, true, &self->held_topic);
        }
        if (self->open != link->open)
            kbn_log_info("%s: the standby link %s", kbn_link_describe(&link->spec->key).text,
                         link->open ? "opens" : "closes");
        if (reconfigured || self->open != link->open)
            aim(self);
    }
}

void kbn_neighbours_flush(kbn_router *router) {
    KBN_EACH (link, *kbn_core_links(router->core)) {
        const line *self = (*link)->connection;
        if (self->dialed.mqtt)
            kbn_mqtt_flush(self->dialed.mqtt);
    }
    kbn_mqtt_flush(router->inbox.mqtt);
}

const char *kbn_link_url(const kbn_outlink *link) {
    const line *self = link->connection;
    return is_dialed(self) ? kbn_mqtt_url(self->dialed.mqtt) : NULL;
}

void kbn_link_next_url(kbn_outlink *link, const char *why) {
    line *self = link->connection;
    if (is_dialed(self))
        kbn_mqtt_redial(self->dialed.mqtt, why);
}

static void send_envelope(void *context, kbn_outlink *link, const kbn_buffer *envelope) {
    const kbn_router *router = context;
    const line *self = link->connection;
    bool dialed = is_dialed(self);
    kbn_mqtt_publish(dialed ? self->dialed.mqtt : router->inbox.mqtt,
                     &(kbn_message){(dialed ? self->inbox_topic : self->held_topic).data, envelope->data,
                                    envelope->size, .qos = 0},
                     NULL, NULL);
}

static void redial(void *context, kbn_outlink *link) {
    (void)context;
    kbn_link_next_url(link, "the router there does not answer");
}

static void link_changed(void *context, kbn_outlink *link) {
    (link->up ? kbn_log_info : kbn_log_warning)("%s is %s", kbn_link_describe(&link->spec->key).text,
                                                link->up ? "up" : "down");
    kbn_control_report_soon(((kbn_router *)context)->control);
}

static void link_removed(void *context, kbn_outlink *link) {
    (void)context;
    line *self = link->connection;
    if (!self)
        return;
    kbn_connection_close(&self->dialed);
    kbn_buffer_free(&self->inbox_topic);
    kbn_buffer_free(&self->held_topic);
    free(self);
}

void kbn_neighbours_hooks(kbn_core_hooks *hooks) {
    hooks->send = send_envelope;
    hooks->redial = redial;
    hooks->link_changed = link_changed;
    hooks->link_removed = link_removed;
}
