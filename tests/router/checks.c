#include "checks.h"

#include <string.h>

#include "kbn/base/text.h"

/* Only every so many bytes of a payload depend on the publication, which keeps the checks quick. */
enum { STRIDE = 97, TOPIC_ROOM = 32, CORRELATION_DATA = 9, PROPERTY_BYTES = 2 + sizeof(int) };
enum { EXPIRY_S = 24 * 3600, CROSSING_MS = 150 };

static uint8_t byte_at(int number, size_t offset) {
    return (uint8_t)((size_t)number + offset / STRIDE);
}

/* Its number is its correlation data, so that a deletion has it too. */
kbn_message world_message(const world *w, int number, kbn_buffer *room) {
    const publication *sent = &w->publications.items[number];
    char *topic = kbn_buffer_reserve(room, TOPIC_ROOM + PROPERTY_BYTES + sent->size);
    uint8_t *payload = memset(topic + TOPIC_ROOM + PROPERTY_BYTES, 0, sent->size);
    snprintf(topic, TOPIC_ROOM, "%st%d/%d", sent->prefix, sent->topic, sent->retain ? -1 : number);
    kbn_random noise = {(uint64_t)number};
    for (size_t i = 0; w->has_noisy_payloads && i < sent->size; i++)
        payload[i] = (uint8_t)kbn_random_next(&noise);
    for (size_t i = 0; i < sent->size; i += STRIDE)
        payload[i] = byte_at(number, i);
    for (size_t i = 0; w->marks_payloads && i + MARK_BYTES <= sent->size; i += MARK_BYTES) {
        memcpy(payload + i, MARK_START, sizeof MARK_START - 1);
        memcpy(payload + i + sizeof MARK_START - 1, &number, sizeof number);
    }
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
                         .retain = sent->retain,
                         .expires = sent->expires,
                         .expiry_s = sent->expires ? EXPIRY_S : 0};
}

int world_number_of(const kbn_message *message) {
    int number = -1;
    if (message->properties_size == PROPERTY_BYTES)
        memcpy(&number, (const char *)message->properties + 2, sizeof number);
    return number;
}

bool world_may_repeat(const site *at, const publication *sent) {
    const world *w = at->world;
    /* Damage shows only at the next start, and a deleted folder may not be back by then. So both can affect
     * what is published after it. */
    bool is_damaged = at->has_unsure_journal || w->sites[sent->origin].has_unsure_journal;
    return sent->may_repeat || is_damaged || (sent->qos < 2 && w->has_dropped_packets);
}

/* A broker sends again what it has dropped behind a socket, but not what has QoS 0. That cannot wait for it.
 */
bool world_may_overtake(const world *w, const publication *sent) {
    return sent->qos == 0 && (w->has_dropped_packets || w->sites[sent->origin].has_disk_trouble);
}

/* A message that was lost can still come as a repeat, out of a broker's old save. */
bool world_may_come_late(const world *w, const publication *sent) {
    return sent->excused || (sent->may_repeat && w->sites[sent->origin].damaged_records);
}

/* ---- Retained values ---- */

void world_note_published(world *w, int number) {
    publication *sent = &w->publications.items[number];
    site *at = &w->sites[sent->origin];
    if (w->is_logged)
        printf("%" PRId64 " %s: a client publishes %d on t%d: QoS %d, %zu bytes%s\n", world_now_ms(w),
               at->name, number, sent->topic, sent->qos, sent->size, sent->retain ? ", retained" : "");
    if (!sent->retain)
        return;
    int current = at->current[sent->topic];
    memset(sent->after, -1, sizeof sent->after);
    if (current >= 0)
        sent->after[w->publications.items[current].origin] = current;
    sent->after[sent->origin] = at->own_latest[sent->topic];
    at->current[sent->topic] = at->own_latest[sent->topic] = number;
    at->set_ms[sent->topic] = world_now_ms(w);
}

void world_note_broker_crash(site *at) {
    for (int topic = 0; topic < RETAINED_TOPICS; topic++)
        at->current[topic] = world_retained(at->world, at->index, topic);
}

static bool is_before(const world *w, int earlier, int later) {
    return w->publications.items[later].after[w->publications.items[earlier].origin] >= earlier;
}

/* A broker cannot be asked to set a value only if it is unchanged, so a router's publish can cross a
 * client's. Nor can it be asked to drop a message of QoS 2 that it holds. */
static bool is_rollback(const site *at, int number, int topic) {
    const world *w = at->world;
    int current = at->current[topic];
    if (current < 0 || w->has_amnesia || !is_before(w, number, current) || at->read_ms < at->set_ms[topic])
        return false;
    const publication *standing = &w->publications.items[current];
    bool is_unseen = !standing->taken_ms || at->read_ms - standing->taken_ms <= CROSSING_MS;
    return standing->origin != at->index || !is_unseen;
}

static void check_retained(site *at, int number, int topic) {
    check(at->world, !is_rollback(at, number, topic), "%s goes back from %d to %d", at->name,
          at->current[topic], number);
    at->current[topic] = number;
    at->set_ms[topic] = world_now_ms(at->world);
}

/* A deletion that a router has only found has no number. */
static void check_found_deletion(site *at, int topic) {
    const world *w = at->world;
    bool has_cause = w->has_amnesia;
    for (int number = 0; number < (int)w->publications.count; number++) {
        const publication *sent = &w->publications.items[number];
        has_cause |= sent->retain && !sent->size && sent->topic == topic && !is_rollback(at, number, topic);
    }
    check(w, has_cause, "%s loses its value %d, which no client has deleted", at->name, at->current[topic]);
    at->current[topic] = -1;
}

/* ---- Deliveries ---- */

static void check_delivery(site *at, int number, const kbn_message *message) {
    const world *w = at->world;
    publication *sent = &w->publications.items[number];
    check(w,
          sent->size == message->payload_size && (sent->qos == message->qos || sent->retain) &&
              message->topic[1] - '0' == sent->topic,
          "%d has changed", number);
    for (size_t i = 0; i < sent->size; i += STRIDE)
        check(w, ((const uint8_t *)message->payload)[i] == byte_at(number, i), "%d is damaged", number);
    /* A retained value may be repaired or published again at any time. */
    if (message->retain)
        check_retained(at, number, sent->topic);
    if (sent->retain)
        return;
    int *copies = &sent->copies[at->index], *latest = &at->latest_from[sent->origin];
    check(w, sent->origin != at->index && at->wants & 1U << sent->topic, "%s got %d unasked", at->name,
          number);
    check(w, !*copies || world_may_repeat(at, sent), "%s got %d twice", at->name, number);
    check(w, *copies || number > *latest || world_may_come_late(w, sent), "%s got %d out of order", at->name,
          number);
    ++*copies;
    if (!world_may_overtake(w, sent))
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
    check(w, !*copies || world_may_repeat(at, sent), "%s matched %d twice", at->name, number);
    check(w, *copies || number >= *latest || !(sent->owed & 1U << at->index), "%s matched %d out of order",
          at->name, number);
    ++*copies;
    if (!world_may_overtake(w, sent))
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
    if (kbn_text_starts_with(message->topic, "kbn/router/") ||
        kbn_text_starts_with(message->topic, "kbn/sites/") ||
        kbn_text_starts_with(message->topic, "kbn/events/"))
        return;
    if (w->is_logged)
        printf("%" PRId64 " %s: the router delivers %d on %s%s\n", world_now_ms(w), at->name, number,
               message->topic, message->retain ? ", retained" : "");
    if (kbn_text_starts_with(message->topic, status_prefix)) {
        note_status(at, message->topic + strlen(status_prefix), message);
    } else if (number < 0) {
        check(w, !message->payload_size, "%s got a message on %s that nobody has published", at->name,
              message->topic);
        if (message->retain)
            check_found_deletion(at, message->topic[1] - '0');
    } else {
        check(w, w->publications.items[number].retain || !message->retain, "%d has become retained", number);
        if (kbn_text_starts_with(message->topic, "kbn/"))
            check_match(at, number, message);
        else
            check_delivery(at, number, message);
    }
}

/* ---- The outcome ---- */

static bool is_due_at(const site *at, const publication *sent) {
    return at->index != sent->origin && !sent->retain && at->wants & 1U << sent->topic;
}

static bool is_missing_at(const site *at, const publication *sent) {
    return !sent->excused && ((is_due_at(at, sent) && !sent->copies[at->index]) ||
                              (sent->owed & 1U << at->index && !sent->matches[at->index]));
}

/* A damaged record costs the messages in it, and those follow one another. */
static int count_holes(const site *at, int origin) {
    int holes = 0;
    bool in_a_hole = false;
    KBN_EACH (sent, at->world->publications) {
        if (sent->origin != origin)
            continue;
        bool is_missing = is_missing_at(at, sent);
        holes += is_missing && !in_a_hole;
        in_a_hole = is_missing || (in_a_hole && !(is_due_at(at, sent) && sent->copies[at->index]));
    }
    return holes;
}

bool world_all_delivered(const world *w) {
    for (int i = 0; i < w->site_count; i++)
        for (int origin = 0; origin < w->site_count; origin++)
            if (count_holes(&w->sites[i], origin) > w->sites[origin].damaged_records)
                return false;
    return true;
}

int world_retained(const world *w, int index, int topic) {
    char name[TOPIC_ROOM];
    snprintf(name, sizeof name, "t%d/-1", topic);
    const kbn_message *value = broker_retained(&w->sites[index].broker, name);
    return value ? world_number_of(value) : -1;
}

static bool agree_on(const world *w, int topic) {
    for (int i = 0; i < w->site_count; i++)
        for (int j = 0; j < i; j++)
            if (w->sites[i].wants & w->sites[j].wants & 1U << topic &&
                world_retained(w, i, topic) != world_retained(w, j, topic))
                return false;
    return true;
}

bool world_retained_agree(const world *w) {
    for (int topic = 0; topic < RETAINED_TOPICS; topic++)
        if (!agree_on(w, topic))
            return false;
    return true;
}

void world_explain(const world *w) {
    for (const site *at = w->sites; at < w->sites + w->site_count; at++) {
        KBN_EACH (sent, w->publications)
            if (is_missing_at(at, sent))
                printf("%s lacks %td from %s\n", at->name, sent - w->publications.items,
                       w->sites[sent->origin].name);
        int64_t log_bytes = world_counter(w, at->index, KBN_ROUTER_LOG_BYTES);
        if (log_bytes)
            printf("%s has %" PRId64 " bytes in its log\n", at->name, log_bytes);
        for (int topic = 0; topic < RETAINED_TOPICS; topic++)
            if (at->wants & 1U << topic && !agree_on(w, topic))
                printf("%s retains %d on t%d\n", at->name, world_retained(w, at->index, topic), topic);
    }
}
