#include <string.h>

#include "broker_session.h"
#include "service/bridges.h"
#include "service/host.h"
#include "service/pages.h"
#include "service/sys_tree.h"
#include "targets.h"

static void put_to_use(const kbn_reading *reading) {
    kbn_figures figures = {0};
    kbn_figures_add(&figures, reading, 0);
    kbn_figures_add(&figures, reading, 1);
    kbn_custom_value custom[KBN_MAX_CUSTOM_METRICS];
    kbn_figures_report(&figures, &(kbn_service){.custom = custom});
}

/* The first line is an expression, and the rest is a page. */
void fuzz_prometheus(char *text, size_t size) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    size_t length = strcspn(text, "\n"), page_at = KBN_MIN(length + 1, size);
    text[length] = '\0';
    kbn_mapped_value value;
    kbn_metric_mapping mapping = {.values = {.items = &value, .count = 1}};
    kbn_error err;
    bool is_parsed = kbn_mapped_value_parse("dropped_per_s", text, &arena, &value, &err);
    kbn_reading reading = {0};
    kbn_prometheus_read(text + page_at, size - page_at,
                        is_parsed ? &mapping : kbn_metric_mapping_shipped("rabbitmq", &arena), &reading,
                        &err);
    put_to_use(&reading);
}

void fuzz_varz(char *text, size_t size) {
    kbn_reading reading = {0};
    kbn_nats_varz_read(text, size, &reading, &(kbn_error){0});
    put_to_use(&reading);
}

void fuzz_proc(char *text, size_t size) {
    (void)size;
    kbn_host_read_cpu(text, &(kbn_cpu_time){0});
    double used_pct;
    if (kbn_host_read_memory(text, &used_pct))
        kbn_service_measure(&(kbn_service){0}, KBN_MEMORY, used_pct);
}

typedef struct {
    kbn_sys_tree tree;
    kbn_bridge_states bridges;
} listener;

static void take_message(void *context, const kbn_message *message) {
    listener *self = context;
    kbn_sys_tree_take(&self->tree, message, 1);
    kbn_bridge_states_take(&self->bridges, message);
}

/* The first byte picks the protocol and the size of each read, and the rest is what a broker sends. */
void fuzz_broker_session(char *bytes, size_t size) {
    uint8_t choice = (uint8_t)*bytes;
    listener self = {0};
    kbn_bridge_states_begin(&self.bridges, &(kbn_mosquitto_config){0}, false, "host", &(kbn_strings){0});
    kbn_broker_session session = {.is_nats = choice & 1,
                                  .mqtt_version = choice & 2 ? KBN_MQTT_5 : KBN_MQTT_311,
                                  .username = choice & 4 ? "user" : NULL,
                                  .on_message = take_message,
                                  .context = &self};
    KBN_AUTO_BUFFER out = {0};
    kbn_broker_reply reply = KBN_BROKER_REPLY_NONE;
    for (size_t at = 1, step = (choice >> 3) + 1U; at < size && reply < KBN_BROKER_REPLY_REFUSAL;
         at += step) {
        reply = kbn_broker_session_receive(&session, bytes + at, KBN_MIN(step, size - at), &out);
        if (reply == KBN_BROKER_REPLY_START_TLS)
            kbn_broker_session_secured(&session, &out);
        if (reply == KBN_BROKER_REPLY_PONG)
            kbn_sys_tree_settle(&self.tree);
    }
    kbn_service service = {0};
    kbn_error err;
    kbn_sys_tree_check(&self.tree, 1, &err);
    kbn_sys_tree_report(&self.tree, &service, &err);
    kbn_bridge_states_report(&self.bridges, &service, &out, &err);
    kbn_bridge_states_free(&self.bridges);
    kbn_broker_session_free(&session);
}
