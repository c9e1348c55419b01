/* What a publication looks like as a message, and what the routers promise of it. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kbn/base/text.h"
#include "world.h"

/* Only every so many bytes of a payload depend on the publication, which keeps the checks quick. */
enum { STRIDE = 97, TOPIC_ROOM = 32, CORRELATION_DATA = 9, PROPERTY_BYTES = 2 + sizeof(int) };

#define check(w, condition, ...)                                                                             \
    ((condition) ? (void)0                                                                                   \
                 : (printf(__VA_ARGS__),                                                                     \
                    fail_with("\nseed %" PRIu64 ", at %" PRId64 " ms", (w)->seed, (w)->simulator.now_ms)))

static uint8_t byte_at(int number, size_t offset) {
    return (uint8_t)((size_t)number + offset / STRIDE);
}

/* Its number is its correlation data, so that a deletion has it too. */
kbn_message world_message(const world *w, int number, kbn_buffer *room) {
    const publication *sent = &w->publications.items[number];
    char *topic = kbn_buffer_reserve(room, TOPIC_ROOM + PROPERTY_BYTES + sent->size);
    uint8_t *payload = memset(topic + TOPIC_ROOM + PROPERTY_BYTES, 0, sent->size);
    snprintf(topic, TOPIC_ROOM, "t%d/%d", sent->topic, sent->retain ? -1 : number);
    for (size_t i = 0; i < sent->size; i += STRIDE)
        payload[i] = byte_at(number, i);
    char *property = topic + TOPIC_ROOM;
    property[0] = CORRELATION_DATA;
    property[1] = sizeof number;
    memcpy(property + 2, &number, sizeof number);
    return (kbn_message){.topic = topic,
                         .payload = payload,
                         .payload_size = sent->size,
                         .properties = property,
                         .properties_size = PROPERTY_BYTES,
                         .qos = sent->qos,
                         .retain = sent->retain};
}

int world_number_of(const kbn_message *message) {
    int number = -1;
    if (message->properties_size == PROPERTY_BYTES)
        memcpy(&number, (const char *)message->properties + 2, sizeof number);
    return number;
}

static bool may_repeat(const site *at, const publication *sent) {
    return at->may_repeat || at->world->sites[sent->origin].may_repeat;
}

static void check_delivery(site *at, int number, const kbn_message *message) {
    const world *w = at->world;
    publication *sent = &w->publications.items[number];
    check(w,
          sent->size == message->payload_size && sent->qos == message->qos &&
              message->topic[1] - '0' == sent->topic,
          "%d has changed", number);
    for (size_t i = 0; i < sent->size; i += STRIDE)
        check(w, ((const uint8_t *)message->payload)[i] == byte_at(number, i), "%d is damaged", number);
    /* A retained value may be repaired or published again at any time, so only its outcome is checked. */
    if (sent->retain)
        return;
    int *copies = &sent->copies[at->index], *latest = &at->latest_from[sent->origin];
    check(w, sent->origin != at->index && at->wants & 1U << sent->topic, "%s got %d unasked", at->name,
          number);
    check(w, !*copies || may_repeat(at, sent), "%s got %d twice", at->name, number);
    check(w, *copies || number > *latest, "%s got %d out of order", at->name, number);
    ++*copies;
    *latest = KBN_MAX(*latest, number);
    if (at->delivered_ms)
        at->longest_pause_ms = KBN_MAX(at->longest_pause_ms, w->simulator.now_ms - at->delivered_ms);
    at->delivered_ms = w->simulator.now_ms;
}

static void check_match(site *at, int number, const kbn_message *message) {
    const world *w = at->world;
    publication *sent = &w->publications.items[number];
    KBN_AUTO_FREE char *topic = kbn_format("kbn/match/o/%d/t%d/%d", sent->topic, sent->topic, number);
    int *copies = &sent->matches[at->index], *latest = &at->latest_match[sent->origin];
    check(w,
          strcmp(topic, message->topic) == 0 && sent->size == message->payload_size &&
              sent->qos == message->qos && at->subscribed & 1U << sent->topic,
          "%s got %d on %s", at->name, number, message->topic);
    check(w, !*copies || may_repeat(at, sent), "%s matched %d twice", at->name, number);
    check(w, *copies || number >= *latest || !(sent->owed & 1U << at->index), "%s matched %d out of order",
          at->name, number);
    ++*copies;
    *latest = KBN_MAX(*latest, number);
}

static void note_status(site *at, const char *topic_number, const kbn_message *status) {
    static const char active[] = "{\"state\":\"active\",\"pending_sites\":[]}";
    if (status->payload_size == strlen(active) && memcmp(status->payload, active, strlen(active)) == 0)
        at->served |= 1U << (*topic_number - '0');
}

void world_check_published(site *at, const kbn_message *message) {
    static const char status_prefix[] = "kbn/status/o/";
    const world *w = at->world;
    int number = world_number_of(message);
    if (kbn_text_starts_with(message->topic, status_prefix)) {
        note_status(at, message->topic + strlen(status_prefix), message);
    } else if (number < 0) {
        check(w, message->retain && !message->payload_size,
              "%s got a message on %s that nobody has published", at->name, message->topic);
    } else {
        check(w, w->publications.items[number].retain || !message->retain, "%d has become retained", number);
        if (kbn_text_starts_with(message->topic, "kbn/"))
            check_match(at, number, message);
        else
            check_delivery(at, number, message);
    }
}

bool world_all_delivered(const world *w) {
    KBN_EACH (sent, w->publications) {
        for (int i = 0; i < w->site_count && !sent->excused; i++) {
            bool wanted = i != sent->origin && !sent->retain && w->sites[i].wants & 1U << sent->topic;
            if ((wanted && !sent->copies[i]) || (sent->owed & 1U << i && !sent->matches[i]))
                return false;
        }
    }
    return true;
}

int world_retained(const world *w, int index, int topic) {
    char name[TOPIC_ROOM];
    snprintf(name, sizeof name, "t%d/-1", topic);
    const kbn_message *value = broker_retained(&w->sites[index].broker, name);
    return value ? world_number_of(value) : -1;
}

bool world_retained_agree(const world *w) {
    for (int topic = 0; topic < RETAINED_TOPICS; topic++)
        for (int i = 0; i < w->site_count; i++)
            for (int j = 0; j < i; j++)
                if (w->sites[i].wants & w->sites[j].wants & 1U << topic &&
                    world_retained(w, i, topic) != world_retained(w, j, topic))
                    return false;
    return true;
}
