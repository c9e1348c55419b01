#include "world.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "checks.h"
#include "kbn/base/file.h"
#include "kbn/base/log.h"
#include "kbn/router/broker/mqtt.h"
#include "memory_disk.h"

enum { START_MS = 1000, SUBSCRIBE_MS = 10, QUEUE_LIMIT = 1000, FRAMES_IN_FLIGHT = 128 };
#define WALL_OFFSET_MS INT64_C(1700000000000)

/* ---- The routers' log. The linker takes these in place of the real functions. ---- */

static char log_prefix[32];

#define DEFINE_LOG(level)                                                                                    \
    void kbn_log_##level(const char *format, ...) {                                                          \
        if (!getenv("KBN_LOG"))                                                                              \
            return;                                                                                          \
        printf("%s", log_prefix);                                                                            \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        vprintf(format, arguments);                                                                          \
        va_end(arguments);                                                                                   \
        putchar('\n');                                                                                       \
    }

DEFINE_LOG(info)
DEFINE_LOG(warning)
DEFINE_LOG(error)

/* ---- Turns ---- */

static void turn(const simulator_event *event);

static int64_t steady_ms(const site *at) {
    return world_now_ms(at->world) - at->booted_ms;
}

static void wake_at(site *at, int64_t when_ms) {
    if (when_ms >= at->wake_ms)
        return;
    at->wake_ms = when_ms;
    simulator_add(&at->world->simulator, when_ms,
                  (simulator_event){.happen = turn, .site = at->index, .subject = at});
}

void world_wake(site *at) {
    wake_at(at, world_now_ms(at->world));
}

static void wake(void *context) {
    world_wake(context);
}

static void turn(const simulator_event *event) {
    site *at = event->subject;
    int64_t now_ms = world_now_ms(at->world);
    /* An earlier wake-up has replaced this one. */
    if (now_ms < at->wake_ms)
        return;
    at->wake_ms = KBN_NEVER;
    if (!at->router)
        return;
    int64_t next_ms = kbn_pipeline_turn(at->router);
    if (kbn_pipeline_has_stopped(at->router))
        world_close_router(at);
    else
        wake_at(at, KBN_MAX(next_ms - steady_ms(at), 1) + now_ms);
}

/* ---- The transport ---- */

typedef struct {
    site *from;
    int to;
    bool is_named;
} transport;

static void frame_arrives(const simulator_event *event) {
    site *at = event->subject;
    char topic[] = "kbn/in/a";
    topic[strlen(topic) - 1] = (char)('a' + event->number);
    broker_publish(&at->broker,
                   &(kbn_message){.topic = topic, .payload = event->bytes, .payload_size = event->size});
}

static void send_on(world *w, wire *path, int from, int to, kbn_cursor frame) {
    if (w->check_frame)
        w->check_frame(w, from, to, frame);
    size_t size = kbn_cursor_left(frame);
    if (path->cut || (path->size_limit && size > path->size_limit) ||
        kbn_random_chance(&w->random, path->loss))
        return;
    path->bytes += (int64_t)size;
    path->busy_until_ms = KBN_MAX(path->busy_until_ms, (double)world_now_ms(w));
    if (path->bytes_per_ms > 0)
        path->busy_until_ms += (double)size / path->bytes_per_ms;
    int64_t jitter_ms =
        path->jitter_ms ? (int64_t)kbn_random_below(&w->random, (uint64_t)path->jitter_ms) : 0;
    path->free_ms = KBN_MAX(path->free_ms, (int64_t)path->busy_until_ms + path->delay_ms + jitter_ms);
    simulator_add(&w->simulator, path->free_ms,
                  (simulator_event){.happen = frame_arrives,
                                    .site = to,
                                    .subject = &w->sites[to],
                                    .number = (uint64_t)from,
                                    .bytes = kbn_memdup(frame.at, size),
                                    .size = size});
}

void world_send_frame(world *w, int from, int to, kbn_cursor frame) {
    send_on(w, &w->wires[from][to], from, to, frame);
}

static void configure_transport(void *self, const kbn_mesh *mesh, const kbn_mesh_link *link, bool enabled) {
    (void)mesh, (void)enabled;
    ((transport *)self)->to = link->key.to[0] - 'a';
    ((transport *)self)->is_named = link->key.name;
}

static size_t max_in_flight(const void *self) {
    (void)self;
    return FRAMES_IN_FLIGHT;
}

static bool send_frame(void *context, kbn_cursor frame) {
    const transport *self = context;
    world *w = self->from->world;
    int from = self->from->index;
    wire *named = &w->named_wires[from][self->to];
    send_on(w, self->is_named && named->exists ? named : &w->wires[from][self->to], from, self->to, frame);
    return true;
}

/* A wire has no buffer, and no connection that has a URL or could fail. */
static void flush_nothing(void *self) {
    (void)self;
}

static void reconnect_nothing(void *self, const char *why) {
    (void)self, (void)why;
}

static const char *no_text(const void *self) {
    (void)self;
    return NULL;
}

static const kbn_error *no_failure(const void *self) {
    (void)self;
    return NULL;
}

/* ---- The pipeline's host ---- */

static kbn_instant read_clock(void *context) {
    const site *at = context;
    int64_t now_ms = world_now_ms(at->world);
    /* A router reads its clock before it does anything. */
    if (at->world->is_logged)
        snprintf(log_prefix, sizeof log_prefix, "%" PRId64 " %s: ", now_ms, at->name);
    return (kbn_instant){.steady_ms = steady_ms(at),
                         .wall_ms = WALL_OFFSET_MS + now_ms + at->clock_offset_ms};
}

static kbn_broker_adapter new_broker(void *context, kbn_broker_events events) {
    site *at = context;
    return kbn_mqtt_adapter_new(broker_as_loop(&at->broker), kbn_random_next(&at->world->random), events);
}

static kbn_link_transport new_transport(void *context, kbn_broker_adapter adapter, kbn_link_events events) {
    (void)adapter, (void)events;
    static const kbn_link_ops ops = {.configure = configure_transport,
                                     .max_in_flight = max_in_flight,
                                     .send = send_frame,
                                     .flush = flush_nothing,
                                     .reconnect = reconnect_nothing,
                                     .url = no_text,
                                     .failure = no_failure,
                                     .close = free};
    transport *self = kbn_alloc(1, sizeof *self);
    self->from = context;
    return (kbn_link_transport){.ops = &ops, .self = self};
}

static void sync_ends(const simulator_event *event) {
    site *at = event->subject;
    if (event->number != at->life)
        return;
    for (size_t i = 0; i < KBN_COUNT(at->jobs); i++)
        if (at->jobs[i])
            kbn_spool_run_sync(at->jobs[i]);
    kbn_pipeline_synced(at->router);
    for (; at->syncing && !kbn_spool_status_of(at->log).pending_bytes; at->syncing--)
        KBN_REMOVE(at->unsynced, 0);
    wake(at);
}

static void run_sync(void *context, kbn_spool_sync_job *log, kbn_spool_sync_job *journal) {
    site *at = context;
    world *w = at->world;
    at->jobs[0] = log;
    at->jobs[1] = journal;
    at->syncing = log && !at->has_disk_trouble ? at->unsynced.count : 0;
    simulator_add(
        &w->simulator, world_now_ms(w) + 1 + (int64_t)kbn_random_below(&w->random, 4),
        (simulator_event){.happen = sync_ends, .site = at->index, .subject = at, .number = at->life});
}

static void ignore_status(void *context) {
    (void)context;
}

static void count_reroute(void *context, const kbn_site_reroute *changes, size_t count, bool by_map) {
    (void)by_map;
    ((site *)context)->reroutes++;
    for (size_t i = 0; i < count; i++)
        kbn_log_info("reroute for %s: next %s; %s", changes[i].to, changes[i].next ? changes[i].next : "none",
                     changes[i].trouble ? changes[i].trouble : "by cost");
}

static void count_dead_letter(void *context, const kbn_refusal *refusal) {
    (void)refusal;
    ((site *)context)->dead_letters++;
}

/* ---- What the brokers see ---- */

static void on_published(void *context, const kbn_message *message, int64_t read_ms) {
    site *at = context;
    at->read_ms = read_ms;
    if (!at->world->unchecked)
        at->world->check_published(at, message);
}

/* Returns NULL for the routers' own messages, and for the fuzzer's. */
static publication *publication_of(const site *at, const kbn_message *message) {
    int number = at->world->unchecked ? -1 : world_number_of(message);
    return number < 0 ? NULL : &at->world->publications.items[number];
}

static void on_lost(void *context, const kbn_message *message) {
    const site *at = context;
    publication *sent = publication_of(at, message);
    if (sent && at->world->is_logged)
        printf("%" PRId64 " %s: the broker loses %d\n", world_now_ms(at->world), at->name,
               world_number_of(message));
    if (sent)
        sent->excused = true;
}

static void on_revived(void *context, const kbn_message *message) {
    publication *sent = publication_of(context, message);
    if (sent)
        sent->may_repeat = true;
}

static void on_handed_over(void *context, const kbn_message *message) {
    site *at = context;
    publication *sent = publication_of(at, message);
    if (!sent)
        return;
    if (at->world->is_logged)
        printf("%" PRId64 " %s: the router reads %d\n", world_now_ms(at->world), at->name,
               world_number_of(message));
    bool is_left = at->is_stopping ||
                   (at->has_disk_trouble && world_counter(at->world, at->index, KBN_ROUTER_DISK_FAILING));
    sent->was_read = true;
    if (!sent->taken_ms && !is_left)
        sent->taken_ms = world_now_ms(at->world);
    if (message->qos > 0)
        return;
    KBN_APPEND(at->unsynced, world_number_of(message));
    /* The broker cannot keep it for a router that takes nothing. */
    sent->excused |= is_left;
}

/* ---- What tests do ---- */

int64_t world_now_ms(const world *w) {
    return w->simulator.now_ms;
}

void world_run(world *w, int64_t duration_ms) {
    simulator_run(&w->simulator, duration_ms);
}

void world_publish(world *w, publication what) {
    for (int i = 0; i < w->site_count; i++)
        what.owed |= (w->sites[i].served >> what.topic & 1U) << i;
    what.published_ms = world_now_ms(w);
    int number = (int)KBN_APPEND(w->publications, what);
    KBN_AUTO_BUFFER room = {0};
    kbn_message message = world_message(w, number, &room);
    world_note_published(w, number);
    broker_publish(&w->sites[what.origin].broker, &message);
}

void world_request(world *w, int index, const char *name, kbn_cursor json) {
    KBN_AUTO_FREE char *topic = kbn_format("kbn/subscribe/%s", name);
    broker_publish(&w->sites[index].broker, &(kbn_message){.topic = topic,
                                                           .payload = json.at,
                                                           .payload_size = kbn_cursor_left(json),
                                                           .retain = true});
}

void world_subscribe(world *w, int index, int topic) {
    KBN_AUTO_FREE char *name = kbn_format("o/%d", topic);
    KBN_AUTO_FREE char *json = kbn_format("{\"topic\": \"#\", \"where\": \"topic LIKE 't%d/%%'\"}", topic);
    w->sites[index].subscribed |= 1U << topic;
    world_request(w, index, name, kbn_cursor_over(json, strlen(json)));
}

void world_close_router(site *at) {
    kbn_pipeline_close(at->router);
    kbn_spool_close(at->log);
    kbn_spool_close(at->journal);
    at->router = NULL;
    at->log = at->journal = NULL;
    at->life++;
}

void world_start(world *w, int index) {
    site *at = &w->sites[index];
    if (at->router)
        return;
    kbn_error err;
    if (!(at->log = kbn_spool_open_on(at->disk, "log", 0, &err)) ||
        !(at->journal = kbn_spool_open_on(at->disk, "journal", 0, &err)))
        fail_with("seed %" PRIu64 ": %s cannot open its folder: %s", w->seed, at->name, err.text);
    kbn_pipeline_options options = {.mesh = world_mesh_of(at),
                                    .ontology = w->ontology,
                                    .site = at->name,
                                    .log = at->log,
                                    .journal = at->journal,
                                    .seed = kbn_random_next(&w->random),
                                    .boot = at->boot,
                                    .host = {.now = read_clock,
                                             .new_broker = new_broker,
                                             .new_transport = new_transport,
                                             .run_sync = run_sync,
                                             .status_changed = ignore_status,
                                             .rerouted = count_reroute,
                                             .dead_letter = count_dead_letter,
                                             .context = at}};
    if (!(at->router = kbn_pipeline_open(&options, &err)))
        fail_with("seed %" PRIu64 ": %s does not start: %s", w->seed, at->name, err.text);
    wake(at);
}

void world_cut(world *w, int a, int b, bool cut) {
    w->wires[a][b].cut = w->wires[b][a].cut = cut;
}

void world_give_map(world *w, int index, bool random_costs) {
    site *at = &w->sites[index];
    if (!at->router)
        return;
    kbn_graph graph = {0};
    KBN_EACH (each, w->mesh->brokers)
        kbn_graph_add_node(&graph, each->name);
    KBN_EACH (each, w->mesh->brokers) {
        KBN_EACH (link, each->links) {
            uint32_t from = (uint32_t)(*link->key.from - 'a'), to = (uint32_t)(*link->key.to - 'a');
            kbn_milli cost = random_costs ? 1 + (kbn_milli)kbn_random_below(&w->random, 100000)
                                          : 2000 * w->wires[from][to].delay_ms;
            if (!random_costs || !kbn_random_chance(&w->random, 0.15))
                kbn_graph_add_edge(
                    &graph,
                    (kbn_edge){.from = from, .to = to, .weight.cost = cost, .id = kbn_link_id(&link->key)});
        }
    }
    /* Such a map knows nothing of the file's transit, and its pins may lead through any site. */
    for (int left = random_costs && w->marks_payloads ? 3 : 0; left && graph.edges.count; left--) {
        const kbn_edge *first = &graph.edges.items[kbn_random_below(&w->random, graph.edges.count)];
        uint32_t to = (uint32_t)kbn_random_below(&w->random, graph.nodes.count);
        if (to != first->from)
            KBN_APPEND(graph.pins, (kbn_pin){.from = first->from, .to = to, .next = first->to});
    }
    kbn_graph_seal(&graph);
    kbn_core_set_map(kbn_pipeline_core(at->router), &(kbn_map){.routes = kbn_routes_plan(NULL, &graph)});
    kbn_core_set_has_aggregator(kbn_pipeline_core(at->router), true);
    wake(at);
}

void world_lose_aggregator(world *w, int index) {
    if (w->sites[index].router)
        kbn_core_set_has_aggregator(kbn_pipeline_core(w->sites[index].router), false);
}

void world_give_channel(world *w, int index, const char *links, int64_t lasts_ms) {
    kbn_channel channel = {.rendezvous = w->sites[*links - 'a'].name};
    for (int i = 0; i < w->site_count; i++)
        KBN_APPEND(channel.members, w->sites[i].name);
    for (; *links; links += links[2] ? 3 : 2) {
        kbn_link_key key = {.from = w->sites[links[0] - 'a'].name, .to = w->sites[links[1] - 'a'].name};
        KBN_APPEND(channel.branches,
                   (kbn_channel_branch){.from = key.from, .to = key.to, .link = kbn_link_id(&key)});
    }
    KBN_AUTO(kbn_channels_free) kbn_channel_plan plan = {0};
    KBN_APPEND(plan.channels, channel);
    if (w->sites[index].router)
        kbn_semantic_set_channels(kbn_pipeline_semantic(w->sites[index].router), &plan,
                                  world_now_ms(w) + lasts_ms);
}

int64_t world_counter(const world *w, int index, kbn_router_counter counter) {
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = kbn_pipeline_status(w->sites[index].router);
    return status.counters[counter];
}

kbn_hop_status world_link(const world *w, int from, int to) {
    KBN_AUTO(kbn_router_status_free) kbn_router_status status = kbn_pipeline_status(w->sites[from].router);
    KBN_EACH (link, status.links)
        if (*link->to == 'a' + to)
            return *link;
    fail_with("there is no such link");
}

/* ---- The world's life ---- */

kbn_mesh *world_read_mesh(const world *w, const char *settings, const char *const *own_lines) {
    KBN_AUTO_BUFFER text = {0};
    kbn_buffer_printf(&text, "%s\n", settings);
    for (int i = 0; i < w->site_count; i++) {
        kbn_buffer_printf(&text, "[broker %s]\nhost = localhost\nurl = mqtt://localhost\n%s\npeers = ",
                          w->sites[i].name, own_lines && own_lines[i] ? own_lines[i] : "");
        for (int j = 0; j < i; j++)
            if (w->wires[i][j].exists)
                kbn_buffer_printf(&text, "%s,", w->sites[j].name);
        kbn_buffer_add_char(&text, '\n');
    }
    if (w->is_logged)
        puts(text.data);
    int file = memfd_create("mesh", 0);
    KBN_AUTO_FREE char *path = kbn_format("/proc/self/fd/%d", file);
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    require(kbn_write_all(file, text.data, text.size));
    kbn_mesh *mesh = kbn_mesh_load(path, NULL, &problems);
    close(file);
    kbn_problems_print(&problems);
    require(!problems.count);
    return mesh;
}

const kbn_mesh *world_mesh_of(const site *at) {
    return at->own_mesh ? at->own_mesh : at->world->mesh;
}

static void add_site(world *w, int index) {
    site *at = &w->sites[index];
    *at = (site){.world = w,
                 .index = index,
                 .name = {(char)('a' + index)},
                 .disk = memory_disk_new(kbn_random_next(&w->random)),
                 .boot = 1,
                 .wake_ms = KBN_NEVER};
    at->broker = (broker){.simulator = &w->simulator,
                          .site = index,
                          .watchers = {.published = on_published,
                                       .lost = on_lost,
                                       .revived = on_revived,
                                       .handed_over = on_handed_over,
                                       .woken = wake,
                                       .context = at},
                          .receive_maximum = 20,
                          .max_queued = QUEUE_LIMIT,
                          .max_waiting = QUEUE_LIMIT,
                          .answer_ms = 1,
                          .reachable = true};
    memset(at->current, -1, sizeof at->current);
    memset(at->own_latest, -1, sizeof at->own_latest);
    memset(at->latest_from, -1, sizeof at->latest_from);
}

world *world_new_empty(uint64_t seed, const char *links) {
    world *w = kbn_alloc(1, sizeof *w);
    *w = (world){.seed = seed,
                 .random = {seed},
                 .simulator.now_ms = START_MS,
                 .is_logged = getenv("KBN_LOG"),
                 .check_published = world_check_published,
                 .ontology = kbn_ontology_parse("", NULL)};
    for (; links[0] && links[1]; links += links[2] ? 3 : 2) {
        int a = links[0] - 'a', b = links[1] - 'a';
        w->wires[a][b] = w->wires[b][a] = (wire){.delay_ms = 10, .exists = true};
        w->site_count = KBN_MAX(w->site_count, KBN_MAX(a, b) + 1);
    }
    for (int i = 0; i < w->site_count; i++)
        add_site(w, i);
    return w;
}

world *world_new(uint64_t seed, const char *links, const unsigned *wants, const char *settings) {
    world *w = world_new_empty(seed, links);
    KBN_AUTO(kbn_strings_free) kbn_strings own_lines = {0};
    for (int i = 0; i < w->site_count; i++) {
        w->sites[i].wants = wants[i];
        KBN_AUTO_BUFFER line = {0};
        kbn_buffer_add_text(&line, "topics = ");
        for (int topic = 0; topic < TOPICS; topic++)
            if (wants[i] & 1U << topic)
                kbn_buffer_printf(&line, "t%d/#,", topic);
        kbn_strings_add(&own_lines, line.data);
    }
    w->mesh = world_read_mesh(w, settings, (const char *const *)own_lines.items);
    for (int i = 0; i < w->site_count; i++)
        world_start(w, i);
    world_run(w, SUBSCRIBE_MS);
    return w;
}

void world_free(world *w) {
    for (site *at = w->sites; at < w->sites + w->site_count; at++) {
        world_close_router(at);
        memory_disk_free(at->disk);
        memory_disk_free(at->backup);
        broker_free(&at->broker);
        free(at->unsynced.items);
        kbn_mesh_free(at->own_mesh);
    }
    simulator_free(&w->simulator);
    free(w->publications.items);
    kbn_mesh_free(w->mesh);
    kbn_ontology_free(w->ontology);
    free(w);
}
