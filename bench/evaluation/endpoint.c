#include "endpoint.h"

#include <jansson.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/text.h"

bool kbn_endpoint_api(const char *url, const kbn_credentials *credentials, kbn_api *api, kbn_error *err) {
    signal(SIGPIPE, SIG_IGN);
    api->ca_file = kbn_strdup(credentials->login.ca_file);
    api->token = credentials->token_file ? kbn_file_read_secret(credentials->token_file, err)
                                         : kbn_strdup(getenv("KBN_TOKEN"));
    return (api->token || !credentials->token_file) && kbn_api_set_urls(api, url, err);
}

kbn_mqtt *kbn_endpoint_broker(uv_loop_t *loop, const char *url, const kbn_credentials *credentials,
                              kbn_mqtt_hooks hooks, kbn_error *err) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_url parsed;
    if (!kbn_url_parse(url, KBN_SCHEME_BIT(KBN_MQTT) | KBN_SCHEME_BIT(KBN_MQTTS), &arena, &parsed, err) ||
        !kbn_login_check(&credentials->login, err))
        return NULL;
    signal(SIGPIPE, SIG_IGN);
    KBN_AUTO_FREE char *id = kbn_format("kbn-bench-%.8s", kbn_uuid_format(kbn_uuid_random()).text);
    return kbn_mqtt_open(loop,
                         &(kbn_mqtt_target){.urls = {.items = &parsed, .count = 1, .capacity = 1},
                                            .client_id = id,
                                            .login = credentials->login,
                                            .allow_311 = true},
                         hooks);
}

static void add_base64(kbn_buffer *out, const char *key, const void *bytes, size_t size) {
    size_t room = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    kbn_buffer_printf(out, ",\"%s\":\"", key);
    sodium_bin2base64(kbn_buffer_reserve(out, room), room, bytes, size, sodium_base64_VARIANT_ORIGINAL);
    kbn_buffer_commit(out, room - 1);
    kbn_buffer_add_char(out, '"');
}

void kbn_message_write_record(const kbn_message *message, kbn_buffer *out) {
    kbn_buffer_add_text(out, "{\"topic\":");
    kbn_buffer_add_json(out, message->topic);
    KBN_AUTO_FREE char *text =
        kbn_strndup(message->payload_size ? message->payload : "", message->payload_size);
    if (strlen(text) == message->payload_size && kbn_utf8_valid(text, message->payload_size)) {
        kbn_buffer_add_text(out, ",\"payload\":");
        kbn_buffer_add_json(out, text);
    } else {
        add_base64(out, "payload_base64", message->payload, message->payload_size);
    }
    if (message->properties_size)
        add_base64(out, "properties_base64", message->properties, message->properties_size);
    kbn_buffer_printf(out, ",\"qos\":%d,\"retain\":%s}", message->qos, message->retain ? "true" : "false");
}

static bool read_base64(const char *text, kbn_arena *arena, const void **bytes, size_t *size,
                        kbn_error *err) {
    if (!text)
        return true;
    unsigned char *room = kbn_arena_alloc(arena, strlen(text) + 1, 1);
    *bytes = room;
    return sodium_base642bin(room, strlen(text), text, strlen(text), NULL, size, NULL,
                             sodium_base64_VARIANT_ORIGINAL) == 0 ||
           kbn_fail(err, "\"%.20s\" is not Base64", text);
}

bool kbn_message_read_record(const char *record, kbn_arena *arena, kbn_message *message, kbn_error *err) {
    const char *topic, *text = "", *payload = NULL, *properties = NULL;
    int qos = 1, retain = 0;
    json_error_t fault;
    json_auto_t *object = json_loads(record, 0, &fault);
    if (!object || json_unpack_ex(object, &fault, 0, "{s:s, s?s, s?s, s?s, s?i, s?b}", "topic", &topic,
                                  "payload", &text, "payload_base64", &payload, "properties_base64",
                                  &properties, "qos", &qos, "retain", &retain) != 0)
        return kbn_fail(err, "this is no message: %s", fault.text);
    *message = (kbn_message){.topic = kbn_arena_strdup(arena, topic),
                             .payload = kbn_arena_strdup(arena, text),
                             .payload_size = strlen(text),
                             .qos = qos,
                             .retain = retain};
    return ((qos >= 0 && qos <= 2) || kbn_fail(err, "qos is 0, 1 or 2")) &&
           read_base64(payload, arena, &message->payload, &message->payload_size, err) &&
           read_base64(properties, arena, &message->properties, &message->properties_size, err);
}
