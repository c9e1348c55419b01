/* The client that reads kbn/subscribe/ and writes kbn/status/. Its session is clean: all that it needs is
 * retained. */
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "shell/shell.h"

#define REQUESTS "kbn/subscribe/"
/* MQTT does not say where a replay ends, and Mosquitto cuts one short at 1,000 messages. So after a silence
 * each subscription that is still missing is asked for by name, and only a second silence ends it. */
enum { SILENCE_MS = 1000, MOST_SOUGHT = 500 };

static int listen_to(const kbn_router *router, const char *filter) {
    return kbn_mqtt_subscribe(router->desk.connection.mqtt,
                              (kbn_subscription){filter, 0, .keep_retain_flag = true});
}

static void on_silence(uv_timer_t *timer) {
    kbn_router *router = timer->data;
    KBN_AUTO(kbn_strings_free) kbn_strings names = {0};
    router->desk.replaying = false;
    kbn_core_seek_subscriptions(router->core, MOST_SOUGHT, &names);
    KBN_EACH (name, names) {
        KBN_AUTO_FREE char *topic = kbn_format(REQUESTS "%s", *name);
        listen_to(router, topic);
        router->desk.last_request = kbn_mqtt_unsubscribe(router->desk.connection.mqtt, topic);
    }
}

static void stop_waiting(kbn_desk *desk) {
    uv_timer_stop(desk->timer);
    desk->replaying = false;
    desk->last_request = 0;
}

static void on_subscribed(void *context, int id, const char *refusal) {
    kbn_router *router = context;
    if (refusal) {
        stop_waiting(&router->desk);
        if (router->config->mesh->knowledge.subscribable.count)
            kbn_core_complain(router->core,
                              "the broker refuses a subscription; let the router read " REQUESTS "#");
    } else if (id == router->desk.last_request) {
        router->desk.replaying = true;
        kbn_timer_set(router->desk.timer, on_silence, SILENCE_MS);
    }
}

static void ask_for_all(kbn_router *router) {
    stop_waiting(&router->desk);
    kbn_core_doubt_subscriptions(router->core);
    router->desk.last_request = listen_to(router, REQUESTS "#");
}

static void on_up(void *context, kbn_mqtt_greeting greeting) {
    (void)greeting;
    ask_for_all(context);
}

/* The home connection tells of the broker's absence. */
static void on_down(void *context, const kbn_error *err) {
    (void)err;
    stop_waiting(&((kbn_router *)context)->desk);
}

static void on_message(void *context, const kbn_message *message, uint32_t subscription) {
    (void)subscription;
    kbn_router *router = context;
    if (!kbn_text_starts_with(message->topic, REQUESTS))
        return;
    if (kbn_core_subscribe(router->core, message->topic + strlen(REQUESTS), message, kbn_now()) &&
        router->desk.replaying)
        kbn_timer_set(router->desk.timer, on_silence, SILENCE_MS);
}

static void on_published(void *context, int id, const char *refusal) {
    (void)id;
    if (refusal)
        kbn_core_complain(((kbn_router *)context)->core,
                          "the broker refuses a subscription's status; let the router write kbn/status/#");
}

bool kbn_desk_status(void *context, const char *name, const char *json) {
    kbn_mqtt *mqtt = ((kbn_router *)context)->desk.connection.mqtt;
    KBN_AUTO_FREE char *topic = kbn_format("kbn/status/%s", name);
    return mqtt && kbn_mqtt_publish(mqtt, &(kbn_message){topic, json, strlen(json), .qos = 1, .retain = true},
                                    NULL, NULL);
}

void kbn_desk_configure(kbn_router *router) {
    kbn_desk *desk = &router->desk;
    if (router->config->mesh->router.watch_only) {
        kbn_desk_close(desk);
        return;
    }
    desk->timer = desk->timer ? desk->timer : kbn_timer_new(router->loop, router);
    KBN_AUTO_FREE char *id = kbn_format("kbn-subscriptions-%s", router->config->broker->name);
    kbn_mqtt_target target = kbn_own_broker(router, id);
    if (kbn_connection_aim(&desk->connection, router->loop, &target,
                           (kbn_mqtt_hooks){on_up, on_down, on_message, on_published, on_subscribed, router}))
        stop_waiting(desk);
    else if (kbn_mqtt_is_up(desk->connection.mqtt))
        ask_for_all(router); /* One that was refused may be good now. */
}

void kbn_desk_close(kbn_desk *desk) {
    kbn_connection_close(&desk->connection);
    if (desk->timer)
        kbn_handle_free(desk->timer);
    *desk = (kbn_desk){0};
}
