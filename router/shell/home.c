/* The one client that both takes messages from this site's broker and delivers to it. Being one, it can ask
 * never to be sent its own. */
#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "shell/shell.h"

enum { SESSION_EXPIRY_S = 7 * 24 * 3600, REPLAY = 1, SET_ASIDE_BYTES = 32 << 20 };

static uint32_t number_of(const char *filter) {
    return (uint32_t)(1 + kbn_hash_text(0, filter) % (1U << 26)) << 1;
}

/* A replay looks just like a new retained message. So a filter is first subscribed under a number that marks
 * replays, and at once again under its own. */
static int request(kbn_router *router, const char *filter, bool replay) {
    return kbn_mqtt_subscribe(router->home.connection.mqtt,
                              (kbn_subscription){filter, router->config->mesh->router.watch_only ? 0 : 2,
                                                 number_of(filter) | (replay ? REPLAY : 0U), true, true,
                                                 !replay});
}

void kbn_home_recheck(void *context, const char *topic) {
    kbn_router *router = context;
    request(router, topic, true);
    if (kbn_strings_has(&router->home.requested, topic))
        request(router, topic, false);
    else
        kbn_mqtt_unsubscribe(router->home.connection.mqtt, topic);
}

static void finish_subscribing(kbn_router *router) {
    kbn_home *home = &router->home;
    home->last_request = 0;
    router->answered = true;
    if (!router->config->mesh->router.watch_only)
        kbn_core_set_subscribed(router->core, &home->requested);
    kbn_log_info("subscribed to %zu filter%s for other sites", home->requested.count,
                 home->requested.count == 1 ? "" : "s");
}

/* New filters come before the old ones go, so that nothing is missed. */
static void subscribe(kbn_router *router, bool replay_all) {
    kbn_home *home = &router->home;
    kbn_mqtt *mqtt = home->connection.mqtt;
    const kbn_strings *cover = kbn_core_cover(router->core), *known = kbn_core_subscribed(router->core);
    home->last_request = 0;
    KBN_EACH (filter, *cover) {
        if (!router->config->mesh->router.watch_only && (replay_all || !kbn_strings_has(known, *filter)))
            request(router, *filter, true);
        home->last_request = request(router, *filter, false);
    }
    const kbn_strings *former[] = {known, &home->requested};
    for (size_t i = 0; i < KBN_COUNT(former); i++)
        KBN_EACH (filter, *former[i])
            if (!kbn_strings_has(cover, *filter))
                home->last_request = kbn_mqtt_unsubscribe(mqtt, *filter);
    kbn_strings_free(&home->requested);
    KBN_EACH (filter, *cover)
        kbn_strings_add(&home->requested, *filter);
    home->refused = false;
    if (!home->last_request)
        finish_subscribing(router);
}

static void on_subscribed(void *context, int id, const char *refusal) {
    kbn_router *router = context;
    kbn_home *home = &router->home;
    if (refusal && !home->refused)
        kbn_core_complain(router->core,
                          "the broker refuses a subscription; let the router read what other sites want");
    home->refused |= refusal != NULL;
    if (id != home->last_request || home->refused)
        return;
    finish_subscribing(router);
}

static void on_up(void *context, kbn_mqtt_greeting greeting) {
    kbn_router *router = context;
    bool forgot = !greeting.resumed && !router->config->mesh->router.watch_only;
    kbn_connection_tell(&router->home.connection, "own broker", NULL);
    if (forgot && kbn_core_subscribed(router->core)->count) {
        kbn_log_warning("the broker has lost the router's session, and with it what was published meanwhile");
        kbn_core_set_subscribed(router->core, &(kbn_strings){0});
    }
    kbn_core_broker_up(router->core, greeting.window, forgot, kbn_now());
    /* A session keeps nothing of QoS 0, so retained values may have changed even if it is resumed. */
    subscribe(router, true);
    kbn_control_report_soon(router->control);
}

static void on_down(void *context, const kbn_error *err) {
    kbn_router *router = context;
    kbn_connection_tell(&router->home.connection, "own broker", err);
    kbn_core_broker_down(router->core, err->fault == KBN_FAULT_INVALID ? err->text : NULL);
    kbn_control_report_soon(router->control);
}

static void on_message(void *context, const kbn_message *message, uint32_t subscription) {
    kbn_router *router = context;
    /* These are never acknowledged, so the broker sends them again after the restart. */
    if (router->phase >= KBN_TAKING_RELEASED && message->qos == 1)
        return;
    router->home.taken++;
    router->owes_sync |= message->qos > 0;
    kbn_core_take(router->core, message,
                  (kbn_source){subscription >> 1, message->retain && subscription & REPLAY}, kbn_now());
}

static void on_published(void *context, int id, const char *refusal) {
    kbn_router *router = context;
    router->answered = true;
    kbn_core_published(router->core, id, refusal, kbn_now());
}

void kbn_home_configure(kbn_router *router) {
    bool watching = router->config->mesh->router.watch_only;
    KBN_AUTO_FREE char *id =
        kbn_format("kbn-%s-%s", watching ? "watcher" : "router", router->config->broker->name);
    kbn_mqtt_target target = kbn_own_broker(router, id);
    target.session_expiry_s = watching ? 0 : SESSION_EXPIRY_S;
    kbn_connection *connection = &router->home.connection;
    if (kbn_connection_aim(connection, router->loop, &target,
                           (kbn_mqtt_hooks){on_up, on_down, on_message, on_published, on_subscribed, router}))
        kbn_core_broker_down(router->core, NULL);
    else if (kbn_mqtt_is_up(connection->mqtt))
        subscribe(router, false);
}

void kbn_home_follow_cover(kbn_router *router) {
    if (kbn_core_cover_moved(router->core) && kbn_mqtt_is_up(router->home.connection.mqtt))
        subscribe(router, false);
}

void kbn_home_close(kbn_router *router) {
    kbn_connection_close(&router->home.connection);
    kbn_strings_free(&router->home.requested);
}

kbn_publish_result kbn_home_publish(void *context, const kbn_message *message, int *id, kbn_error *err) {
    if (kbn_mqtt_publish(((kbn_router *)context)->home.connection.mqtt, message, id, err))
        return KBN_PUBLISH_SENT;
    return err->fault == KBN_FAULT_UNAVAILABLE ? KBN_PUBLISH_LATER : KBN_PUBLISH_REFUSED;
}

static void add_base64(kbn_buffer *out, const char *key, const void *bytes, size_t size) {
    kbn_buffer_printf(out, ",\"%s\":\"", key);
    unsigned char *room = (unsigned char *)kbn_buffer_reserve(out, size / 3 * 4 + 5);
    kbn_buffer_commit(out, (size_t)EVP_EncodeBlock(room, bytes, (int)size));
    kbn_buffer_add_char(out, '"');
}

static bool append_line(const char *folder, const kbn_buffer *line) {
    KBN_AUTO_FREE char *path = kbn_format("%s/set-aside.jsonl", folder), *older = kbn_format("%s.1", path);
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    bool written = kbn_write_all(file, line->data, line->size) &&
                   (lseek(file, 0, SEEK_END) < SET_ASIDE_BYTES || rename(path, older) == 0);
    close(file);
    return written;
}

void kbn_home_set_aside(void *context, const kbn_message *message, const char *origin, const char *reason) {
    const char *folder = ((kbn_router *)context)->config->options.data;
    if (!folder)
        return;
    KBN_AUTO_BUFFER line = {0};
    kbn_buffer_printf(&line, "{\"version\":1,\"time\":\"%s\",\"qos\":%d,\"retain\":%s",
                      kbn_time_format(kbn_wall_ms()).text, message->qos, message->retain ? "true" : "false");
    const char *texts[][2] = {{"origin", origin}, {"topic", message->topic}, {"reason", reason}};
    for (size_t i = 0; i < KBN_COUNT(texts); i++) {
        kbn_buffer_printf(&line, ",\"%s\":", texts[i][0]);
        kbn_buffer_add_json(&line, texts[i][1]);
    }
    add_base64(&line, "properties", message->properties, message->properties_size);
    add_base64(&line, "payload", message->payload, message->payload_size);
    kbn_buffer_add_text(&line, "}\n");
    if (!append_line(folder, &line))
        kbn_log_error("cannot keep a refused message in %s: %s", folder, strerror(errno));
}
