/* The input goes to the middle one of three routers whose links are up, and all three then run on. */
#include <string.h>

#include "kbn/router/daemon/dead_letter_file.h"
#include "targets.h"
#include "world.h"

enum { MIDDLE = 1, SETTLE_MS = 300 };

static world *linked_world(void) {
    static const unsigned wants[] = {1, 1, 1};
    world *w = world_new(1, "ab bc", wants, "[knowledge]\nsubscribable = t1/#");
    w->unchecked = true;
    world_run(w, SETTLE_MS);
    return w;
}

static void publish_everywhere(world *w) {
    static const char json[] = "{\"n\": 3, \"s\": \"e:A\"}", turtle[] = "<e:a> <e:p> 7 .";
    const kbn_message messages[] = {
        {.topic = "t0/x", .payload = json, .payload_size = strlen(json), .qos = 1, .retain = true},
        {.topic = "t1/x", .payload = json, .payload_size = strlen(json), .qos = 2},
        {.topic = "t1/y", .payload = turtle, .payload_size = strlen(turtle), .qos = 0}};
    for (site *at = w->sites; at < w->sites + w->site_count; at++)
        for (size_t i = 0; i < KBN_COUNT(messages); i++)
            broker_publish(&at->broker, &messages[i]);
    world_run(w, SETTLE_MS);
}

/* Frames from the first router, each after two bytes of length. */
void fuzz_link_frame(char *input, size_t size) {
    const uint8_t *bytes = (uint8_t *)input;
    world *w = linked_world();
    for (size_t at = 2, length; at < size; at += length + 2) {
        length = KBN_MIN((size_t)bytes[at - 2] << 8 | bytes[at - 1], size - at);
        world_send_frame(w, 0, MIDDLE, kbn_cursor_over(bytes + at, length));
    }
    world_run(w, SETTLE_MS);
    publish_everywhere(w);
    world_free(w);
}

void fuzz_subscription(char *text, size_t size) {
    world *w = linked_world();
    world_request(w, MIDDLE, "o/1", kbn_cursor_over(text, size));
    world_run(w, SETTLE_MS);
    publish_everywhere(w);
    world_free(w);
}

void fuzz_dead_letter(char *text, size_t size) {
    KBN_AUTO(kbn_letter_free) kbn_letter letter = kbn_letter_parse(text, size);
    if (kbn_letter_prepare(&letter, letter.wall_ms))
        return;
    world *w = linked_world();
    kbn_core_resend(kbn_pipeline_core(w->sites[MIDDLE].router), &letter.message);
    publish_everywhere(w);
    world_free(w);
}

void fuzz_router_status(char *xml, size_t size) {
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = {0};
    if (!kbn_router_status_parse(xml, size, &status, NULL))
        return;
    KBN_EACH (trace, status.whereabouts.traces)
        free(kbn_trace_explain(trace));
    kbn_whereabouts_limit_queues(&status.whereabouts, 1);
    KBN_AUTO_BUFFER written = {0};
    kbn_router_status_write(&status, &written);
}
