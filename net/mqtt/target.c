#include "mqtt/target.h"

#include "kbn/base/text.h"

kbn_mqtt_target kbn_mqtt_target_copy(const kbn_mqtt_target *target, kbn_arena *arena) {
    kbn_mqtt_target copy = *target;
    copy.urls = kbn_urls_copy(&target->urls, KBN_MQTT_SCHEMES, arena);
    copy.client_id = kbn_arena_strdup(arena, target->client_id);
    copy.source = kbn_arena_strdup(arena, target->source);
    copy.login = kbn_login_copy(&target->login, arena);
    return copy;
}

static void describe(const kbn_mqtt_target *target, kbn_buffer *out) {
    const kbn_login *login = &target->login;
    const char *texts[] = {target->client_id, login->username,        login->password, login->password_file,
                           login->ca_file,    login->tls_certificate, login->tls_key,  target->source};
    for (size_t i = 0; i < KBN_COUNT(texts); i++)
        kbn_buffer_add_json(out, texts[i]);
    KBN_EACH (url, target->urls)
        if (kbn_url_is_mqtt(url))
            kbn_buffer_printf(out, "%d %s %u ", url->scheme, url->endpoint.host, url->endpoint.port);
    kbn_buffer_printf(out, "%u %d %d %d %d", target->session_expiry_s, target->metered, target->manual_acks,
                      target->allow_311, target->as_bridge);
}

bool kbn_mqtt_target_equal(const kbn_mqtt_target *a, const kbn_mqtt_target *b) {
    KBN_AUTO_BUFFER one = {0}, other = {0};
    describe(a, &one);
    describe(b, &other);
    return kbn_text_equal(one.data, other.data);
}
