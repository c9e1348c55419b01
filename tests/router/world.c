#include "world.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kbn/base/file.h"

typedef struct event {
    enum { ENVELOPE, WAKE, SYNCED, ANSWER } kind;
    int to, from, id;
    uint64_t life;
    void *bytes;
    size_t size;
} event;

#define check(w, condition, ...)                                                                             \
    ((condition) ? (void)0                                                                                   \
                 : (printf(__VA_ARGS__),                                                                     \
                    fail_with("\nseed %" PRIu64 ", at %" PRId64 " ms", (w)->seed, (w)->now_ms)))

kbn_instant world_clock(const site *at) {
    return (kbn_instant){at->world->now_ms, 1700000000000 + at->world->now_ms + at->clock_offset_ms};
}

static void schedule(world *w, int64_t at_ms, event what) {
    kbn_heap_push(&w->agenda, (uint64_t)at_ms << 32 | w->events.count, w->events.count);
    KBN_APPEND(w->events, what);
}

static void wake_at(site *at, int64_t when_ms) {
    if (when_ms < at->wake_ms)
        schedule(at->world, at->wake_ms = when_ms, (event){WAKE, .to = at->index});
}

void world_send(world *w, int from, int to, const void *envelope, size_t size) {
    wire *way = &w->wires[from][to];
    if (way->cut || (way->size_limit && size > way->size_limit) || kbn_random_chance(&w->random, way->loss))
        return;
    way->free_ms = KBN_MAX(way->free_ms, w->now_ms + way->delay_ms);
    schedule(w, way->free_ms, (event){ENVELOPE, to, from, .bytes = kbn_memdup(envelope, size), .size = size});
}

static void on_send(void *context, kbn_outlink *link, const kbn_buffer *envelope) {
    site *from = context;
    world_send(from->world, from->index, link->spec->key.to[0] - 'a', envelope->data, envelope->size);
}

/* A retained value may be repaired or asserted at any time, so only its outcome is checked. */
static void check_delivery(site *at, int number, const kbn_message *message, bool retained) {
    world *w = at->world;
    publication *sent = &w->publications.items[number];
    check(w,
          sent->size == message->payload_size && sent->qos == message->qos &&
              message->topic[1] - '0' == sent->topic,
          "%d has changed", number);
    for (size_t i = 0; i < sent->size; i += 97)
        check(w, ((const uint8_t *)message->payload)[i] == (uint8_t)((size_t)number + i / 97),
              "%d is damaged", number);
    if (retained)
        return;
    check(w, sent->origin != at->index && at->wants & 1U << sent->topic, "%s got %d unasked", at->name,
          number);
    check(w, !sent->copies[at->index] || at->may_repeat || w->sites[sent->origin].may_repeat,
          "%s got %d twice", at->name, number);
    check(w, sent->copies[at->index] || number > at->latest_from[sent->origin], "%s got %d out of order",
          at->name, number);
    sent->copies[at->index]++;
    at->latest_from[sent->origin] = KBN_MAX(at->latest_from[sent->origin], number);
    if (at->delivered_ms)
        at->longest_pause_ms = KBN_MAX(at->longest_pause_ms, w->now_ms - at->delivered_ms);
    at->delivered_ms = w->now_ms;
}

static void check_match(site *at, int number, const kbn_message *message) {
    world *w = at->world;
    publication *sent = &w->publications.items[number];
    KBN_AUTO_FREE char *topic = kbn_format("kbn/match/o/%d/t%d/%d", sent->topic, sent->topic, number);
    int *copies = &sent->matches[at->index], *latest = &at->latest_match[sent->origin];
    check(w,
          strcmp(topic, message->topic) == 0 && sent->size == message->payload_size &&
              sent->qos == message->qos && at->subscribed & 1U << sent->topic,
          "%s got %d on %s", at->name, number, message->topic);
    check(w, !*copies || at->may_repeat || w->sites[sent->origin].may_repeat, "%s matched %d twice", at->name,
          number);
    check(w, *copies || number >= *latest || !(sent->owed & 1U << at->index), "%s matched %d out of order",
          at->name, number);
    ++*copies;
    *latest = KBN_MAX(*latest, number);
}

static bool on_status(void *context, const char *name, const char *json) {
    if (strcmp(json, "{\"state\":\"active\",\"pending_sites\":[]}") == 0)
        ((site *)context)->served |= 1U << (name[2] - '0');
    return true;
}

static void check_publish(site *at, const kbn_message *message) {
    world *w = at->world;
    int number;
    check(w, at->broker_up && message->properties_size == sizeof number, "a bad publish");
    memcpy(&number, message->properties, sizeof number);
    const publication *sent = &w->publications.items[number];
    check(w, sent->retain || !message->retain, "%d has become retained", number);
    if (message->topic[0] == 'k')
        check_match(at, number, message);
    else
        check_delivery(at, number, message, sent->retain);
    if (message->retain)
        at->retained[sent->topic] = sent->size ? number : -1;
}

static kbn_publish_result on_publish(void *context, const kbn_message *message, int *id, kbn_error *err) {
    (void)err;
    site *at = context;
    world *w = at->world;
    if (!w->unchecked)
        check_publish(at, message);
    *id = ++at->next_id;
    schedule(w, w->now_ms + at->answer_ms, (event){ANSWER, at->index, .id = *id, .life = at->connection});
    return KBN_PUBLISH_SENT;
}

static void on_set_aside(void *context, const kbn_message *message, const char *origin, const char *reason) {
    (void)message, (void)origin, (void)reason;
    ((site *)context)->refused++;
}

static void ignore_link(void *context, kbn_outlink *link) {
    (void)context, (void)link;
}

static void ignore_recheck(void *context, const char *topic) {
    (void)context, (void)topic;
}

static void ignore_reroute(void *context, const kbn_hop_change *changes, size_t count, bool by_map) {
    (void)context, (void)changes, (void)count, (void)by_map;
}

static void take(site *at, int number) {
    const publication *sent = &at->world->publications.items[number];
    KBN_AUTO_FREE uint8_t *payload = kbn_alloc(sent->size + 1, 1);
    for (size_t i = 0; i < sent->size; i += 97)
        payload[i] = (uint8_t)((size_t)number + i / 97);
    char topic[32];
    snprintf(topic, sizeof topic, "t%d/%d", sent->topic, sent->retain ? -1 : number);
    kbn_core_take(
        at->core,
        &(kbn_message){topic, payload, sent->size, &number, sizeof number, sent->qos, .retain = sent->retain},
        (kbn_source){0}, world_clock(at));
}

static void confirm_cover(site *at) {
    kbn_core_set_subscribed(at->core, kbn_core_cover(at->core));
    wake_at(at, at->world->now_ms + 1);
}

static void show_subscription(site *at, int topic) {
    KBN_AUTO_FREE char *name = kbn_format("o/%d", topic),
                       *json = kbn_format("{\"topic\": \"#\", \"where\": \"topic LIKE 't%d/%%'\"}", topic);
    if (at->core && at->subscribed & 1U << topic)
        kbn_core_subscribe(at->core, name, &(kbn_message){name, json, strlen(json), .retain = true},
                           world_clock(at));
    wake_at(at, at->world->now_ms);
}

void world_subscribe(world *w, int index, int topic) {
    w->sites[index].subscribed |= 1U << topic;
    show_subscription(&w->sites[index], topic);
}

/* As the daemon's loop turns. */
static void turn(site *at) {
    world *w = at->world;
    if (!at->syncing) {
        while (at->broker_up && at->taken < at->session.count)
            take(at, at->session.items[at->taken++]);
        check(w, kbn_core_commit(at->core, world_clock(at), &at->commit, NULL), "cannot commit");
        at->syncing = at->commit.log || at->commit.journal || at->taken > at->committed;
        at->syncing_to = at->taken;
        if (at->syncing)
            schedule(w, w->now_ms + 1 + (int64_t)kbn_random_below(&w->random, 4),
                     (event){SYNCED, at->index, .life = at->life});
    }
    wake_at(at, KBN_MAX(kbn_core_step(at->core, world_clock(at)), w->now_ms + 1));
    if (kbn_core_cover_moved(at->core))
        confirm_cover(at);
}

/* What a broker has sent comes before its answer to a later publish. */
static void answer(site *at, int id) {
    while (at->taken < at->session.count)
        take(at, at->session.items[at->taken++]);
    kbn_core_published(at->core, id, NULL, world_clock(at));
}

static void happen(world *w, event what) {
    site *at = &w->sites[what.to];
    if (what.kind == WAKE && w->now_ms < at->wake_ms)
        return;
    if (what.kind == WAKE)
        at->wake_ms = KBN_NEVER;
    if (!at->core)
        return;
    if (what.kind == ENVELOPE)
        kbn_core_receive(at->core, w->sites[what.from].name, what.bytes, what.size, world_clock(at));
    if (what.kind == ANSWER && what.life == at->connection)
        answer(at, what.id);
    if (what.kind == SYNCED && what.life == at->life) {
        kbn_core_synced(at->core, &at->commit);
        at->committed = at->syncing_to;
        at->syncing = false;
    }
    if (what.kind == WAKE)
        turn(at);
    else
        wake_at(at, w->now_ms);
}

void world_run(world *w, int64_t duration_ms) {
    for (int i = 0; w->unchecked && i < w->site_count; i++)
        wake_at(&w->sites[i], w->now_ms);
    int64_t end_ms = w->now_ms + duration_ms;
    for (kbn_heap_item next; w->agenda.count && (int64_t)(w->agenda.items->key >> 32) <= end_ms &&
                             kbn_heap_pop(&w->agenda, &next);) {
        event what = w->events.items[next.value];
        w->events.items[next.value].bytes = NULL;
        w->now_ms = (int64_t)(next.key >> 32);
        int64_t stalled_until_ms = w->sites[what.to].stalled_until_ms;
        if (w->now_ms < stalled_until_ms) {
            schedule(w, stalled_until_ms, what);
            continue;
        }
        happen(w, what);
        free(what.bytes);
    }
    w->now_ms = end_ms;
}

void world_publish(world *w, publication what) {
    site *at = &w->sites[what.origin];
    for (int i = 0; i < w->site_count; i++)
        what.owed |= (w->sites[i].served >> what.topic & 1U) << i;
    int number = (int)KBN_APPEND(w->publications, what);
    if (what.retain)
        at->retained[what.topic] = what.size ? number : -1;
    KBN_APPEND(at->session, number);
    wake_at(at, w->now_ms);
}

void world_set_broker(world *w, int index, bool up) {
    site *at = &w->sites[index];
    if (up == at->broker_up)
        return;
    at->broker_up = up;
    at->connection++;
    at->may_repeat |= !up;
    if (at->core && up)
        kbn_core_broker_up(at->core, at->window, false, world_clock(at));
    else if (at->core)
        kbn_core_broker_down(at->core, NULL);
    wake_at(at, w->now_ms);
}

void world_kill(world *w, int index) {
    site *at = &w->sites[index];
    kbn_core_close(at->core);
    at->core = NULL;
    at->life++;
    at->connection++;
    at->taken = at->committed;
    at->syncing = false;
    at->may_repeat = true;
}

void world_start(world *w, int index) {
    site *at = &w->sites[index];
    if (at->core)
        return;
    kbn_core_hooks hooks = {on_send,      ignore_link,    ignore_link,    ignore_link, on_publish,
                            on_set_aside, ignore_recheck, ignore_reroute, on_status,   at};
    at->core = kbn_core_open(&(kbn_core_options){w->mesh, w->ontology, at->name, at->log, at->journal,
                                                 kbn_random_next(&w->random), hooks},
                             world_clock(at), NULL);
    check(w, at->core, "%s does not start", at->name);
    if (w->mesh->knowledge.subscribable.count) {
        confirm_cover(at);
        for (int topic = 0; topic < TOPICS; topic++)
            show_subscription(at, topic);
    }
    if (at->broker_up)
        kbn_core_broker_up(at->core, at->window, false, world_clock(at));
    wake_at(at, w->now_ms);
}

void world_cut(world *w, int a, int b, bool cut) {
    w->wires[a][b].cut = w->wires[b][a].cut = cut;
}

void world_give_map(world *w, int index, bool random_costs) {
    site *at = &w->sites[index];
    if (!at->core)
        return;
    kbn_graph graph = {0};
    KBN_EACH (broker, w->mesh->brokers)
        kbn_graph_add_node(&graph, broker->name);
    KBN_EACH (broker, w->mesh->brokers) {
        KBN_EACH (link, broker->links) {
            uint32_t from = (uint32_t)(*link->key.from - 'a'), to = (uint32_t)(*link->key.to - 'a');
            kbn_milli cost = random_costs ? 1 + (kbn_milli)kbn_random_below(&w->random, 100000)
                                          : 2000 * w->wires[from][to].delay_ms;
            if (!random_costs || !kbn_random_chance(&w->random, 0.15))
                kbn_graph_add_edge(&graph,
                                   (kbn_edge){from, to, {cost, false}, kbn_link_id(&link->key), NULL});
        }
    }
    kbn_graph_seal(&graph);
    kbn_core_set_map(at->core, &(kbn_map){.routes = kbn_routes_plan(NULL, &graph)});
    kbn_core_set_guided(at->core, true);
    wake_at(at, w->now_ms);
}

void world_give_channel(world *w, int index, const char *links, int64_t lasts_ms) {
    kbn_channel channel = {.rendezvous = w->sites[*links - 'a'].name};
    for (int i = 0; i < w->site_count; i++)
        KBN_APPEND(channel.members, w->sites[i].name);
    for (; *links; links += links[2] ? 3 : 2) {
        const char *from = w->sites[links[0] - 'a'].name, *to = w->sites[links[1] - 'a'].name;
        KBN_APPEND(channel.branches,
                   (kbn_branch){from, to, kbn_link_id(&(kbn_link_key){from, to, NULL, KBN_KIND_BROKER})});
    }
    KBN_AUTO(kbn_channels_free) kbn_channel_plan plan = {0};
    KBN_APPEND(plan.channels, channel);
    if (w->sites[index].core)
        kbn_core_set_channels(w->sites[index].core, &plan, w->now_ms + lasts_ms);
}

static void write_mesh(world *w, const char *settings) {
    KBN_AUTO_BUFFER text = {0};
    kbn_buffer_printf(&text, "%s\n", settings);
    for (int i = 0; i < w->site_count; i++) {
        kbn_buffer_printf(
            &text, "[broker %s]\nhost = localhost\nurl = mqtt://localhost\ntopics = ", w->sites[i].name);
        for (int topic = 0; topic < TOPICS; topic++)
            if (w->sites[i].wants & 1U << topic)
                kbn_buffer_printf(&text, "t%d/#,", topic);
        kbn_buffer_add_text(&text, "\npeers = ");
        for (int j = 0; j < i; j++)
            if (w->wires[i][j].exists)
                kbn_buffer_printf(&text, "%s,", w->sites[j].name);
        kbn_buffer_add_char(&text, '\n');
    }
    int file = memfd_create("mesh", 0);
    KBN_AUTO_FREE char *path = kbn_format("/proc/self/fd/%d", file);
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    require(kbn_write_all(file, text.data, text.size));
    w->mesh = kbn_mesh_load(path, NULL, &problems);
    close(file);
    kbn_problems_print(&problems);
    require(!problems.count);
}

world *world_new(uint64_t seed, const char *links, const unsigned *wants, const char *settings) {
    world *w = kbn_alloc(1, sizeof *w);
    *w = (world){seed, {seed}, .now_ms = 1000, .ontology = kbn_ontology_parse("", NULL)};
    for (; links[0] && links[1]; links += links[2] ? 3 : 2) {
        int a = links[0] - 'a', b = links[1] - 'a';
        w->wires[a][b] = w->wires[b][a] = (wire){.delay_ms = 10, .exists = true};
        w->site_count = KBN_MAX(w->site_count, KBN_MAX(a, b) + 1);
    }
    for (int i = 0; i < w->site_count; i++) {
        site *at = &w->sites[i];
        *at = (site){w,
                     i,
                     {(char)('a' + i)},
                     wants[i],
                     .log = kbn_spool_open(NULL, 0, NULL),
                     .journal = kbn_spool_open(NULL, 0, NULL),
                     .wake_ms = KBN_NEVER,
                     .broker_up = true,
                     .window = 20,
                     .answer_ms = 1};
        memset(at->retained, -1, sizeof at->retained);
        memset(at->latest_from, -1, sizeof at->latest_from);
    }
    write_mesh(w, settings);
    for (int i = 0; i < w->site_count; i++)
        world_start(w, i);
    return w;
}

void world_free(world *w) {
    for (int i = 0; i < w->site_count; i++) {
        kbn_core_close(w->sites[i].core);
        kbn_spool_close(w->sites[i].log);
        kbn_spool_close(w->sites[i].journal);
        free(w->sites[i].session.items);
    }
    KBN_EACH (what, w->events)
        free(what->bytes);
    free(w->events.items);
    free(w->agenda.items);
    free(w->publications.items);
    kbn_mesh_free(w->mesh);
    kbn_ontology_free(w->ontology);
    free(w);
}

bool world_all_delivered(const world *w) {
    KBN_EACH (sent, w->publications)
        for (int i = 0; i < w->site_count; i++)
            if ((i != sent->origin && !sent->retain && w->sites[i].wants & 1U << sent->topic &&
                 !sent->copies[i]) ||
                (sent->owed & 1U << i && !sent->matches[i]))
                return false;
    return true;
}

bool world_retained_agree(const world *w) {
    for (int topic = 0; topic < RETAINED_TOPICS; topic++)
        for (int i = 0; i < w->site_count; i++)
            for (int j = 0; j < i; j++)
                if (w->sites[i].wants & w->sites[j].wants & 1U << topic &&
                    w->sites[i].retained[topic] != w->sites[j].retained[topic])
                    return false;
    return true;
}

int64_t world_counter(const world *w, int index, kbn_router_counter counter) {
    KBN_AUTO(kbn_router_status_free)
    kbn_router_status status = kbn_core_status(w->sites[index].core, world_clock(&w->sites[index]));
    return status.counters[counter];
}

kbn_hop_status world_link(const world *w, int from, int to) {
    KBN_AUTO(kbn_router_status_free)
    kbn_router_status status = kbn_core_status(w->sites[from].core, world_clock(&w->sites[from]));
    KBN_EACH (link, status.links)
        if (*link->to == 'a' + to)
            return *link;
    fail_with("there is no such link");
}
