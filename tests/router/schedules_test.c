/* Random schedules of faults. KBN_SEED names the first, and KBN_SCHEDULES says how many are tried. */
#include <inttypes.h>
#include <stdio.h>

#include "checks.h"
#include "faults.h"

/* So many take about a minute under the sanitizers, as in CI. */
enum { DEFAULT_SCHEDULES = 1300, STEPS = 40, PATIENCE_MS = 90000, LOOK_MS = 250 };
#define YEAR_1970_MS INT64_C(-1699999000000)

static const char subscribable[] = "[knowledge]\nsubscribable = #";

static int pick(world *w, int limit) {
    return (int)kbn_random_below(&w->random, (uint64_t)limit);
}

static world *random_world(uint64_t seed, bool subscribing) {
    kbn_random random = {~seed};
    KBN_AUTO_BUFFER links = {0};
    unsigned wants[MAX_SITES];
    uint64_t sites = 3 + kbn_random_below(&random, kbn_random_chance(&random, 0.1) ? MAX_SITES - 2 : 3);
    for (uint64_t i = 0; i < sites; i++) {
        wants[i] = (unsigned)kbn_random_below(&random, subscribing ? 2 : 1U << TOPICS);
        for (uint64_t j = 0, parent = i ? kbn_random_below(&random, i) : 0; j < i; j++)
            if (j == parent || kbn_random_chance(&random, subscribing ? 0.8 : 0.4))
                kbn_buffer_printf(&links, "%c%c ", (int)('a' + i), (int)('a' + j));
    }
    world *w = world_new(seed, links.data, wants, subscribing ? subscribable : "");
    for (int i = 0; i < w->site_count; i++) {
        w->sites[i].clock_offset_ms = pick(w, 20000) - 10000;
        /* A slow broker leaves batches waiting in the router, for a crash to catch. */
        if (pick(w, 2)) {
            broker *slow = &w->sites[i].broker;
            slow->receive_maximum = 1 + (size_t)pick(w, 2);
            slow->answer_ms = 1 + pick(w, 100);
            /* The router learns of the window when it connects again. It has nothing yet that could repeat.
             */
            broker_set_reachable(slow, false);
            broker_set_reachable(slow, true);
        }
        for (int j = 0; j < w->site_count; j++)
            w->wires[i][j].delay_ms = 1 + pick(w, 60);
    }
    return w;
}

/* ---- Faults, each at a site ---- */

static int pick_neighbour(world *w, int a) {
    int b = pick(w, w->site_count);
    for (int tries = 0; tries < 10 && !w->wires[a][b].exists; tries++)
        b = pick(w, w->site_count);
    return b;
}

static void cut_link(world *w, int a) {
    int b = pick_neighbour(w, a);
    world_cut(w, a, b, !w->wires[a][b].cut);
}

static void spoil_link(world *w, int a) {
    wire *path = &w->wires[a][pick_neighbour(w, a)];
    int how = pick(w, 3);
    if (how == 0)
        path->cut ^= true;
    else if (how == 1)
        path->delay_ms = 1 + pick(w, 400);
    else
        path->loss = pick(w, 2) * 0.2;
}

static void change_map(world *w, int a) {
    if (pick(w, 2))
        world_give_map(w, a, true);
    else
        world_lose_aggregator(w, a);
}

static void stall(world *w, int a) {
    int64_t *until_ms = &w->simulator.stalled_until_ms[a];
    *until_ms = KBN_MAX(*until_ms, world_now_ms(w) + pick(w, 2000));
}

static void step_clock(world *w, int a) {
    w->sites[a].clock_offset_ms = pick(w, 4) ? pick(w, 7200000) - 3600000 : YEAR_1970_MS;
}

static void toggle_broker(world *w, int a) {
    world_set_broker(w, a, !w->sites[a].broker.reachable);
}

static void perhaps_start(world *w, int a) {
    if (pick(w, 3))
        world_start(w, a);
}

static void kill_router(world *w, int a) {
    world_kill(w, a);
    perhaps_start(w, a);
}

static void stop_router(world *w, int a) {
    world_stop(w, a);
    perhaps_start(w, a);
}

static void cut_power(world *w, int a) {
    world_cut_power(w, a);
    perhaps_start(w, a);
}

static void toggle_full_disk(world *w, int a) {
    world_set_disk_full(w, a, pick(w, 3));
}

/* These are more than the broker keeps for an absent session, or behind a socket. */
static void flood(world *w, int a) {
    int topic = pick(w, TOPICS), qos = pick(w, 4);
    for (int left = 30 + pick(w, 60); left; left--)
        world_publish(
            w, (publication){.origin = a, .topic = topic, .size = 20, .qos = qos == 3 ? pick(w, 3) : qos});
}

static void save_broker(world *w, int a) {
    broker_save(&w->sites[a].broker);
}

static void damage(world *w, int a) {
    world_damage(w, a, pick(w, 2) ? "log" : "journal");
}

static void restore(world *w, int a) {
    world_restore(w, a);
    perhaps_start(w, a);
}

/* A schedule has the first kind, and some of the others. Only a crash or a dropped packet excuses a repeat,
 * and only a lost folder one at QoS 2. */
enum { NETWORK = 1, CRASHES = 2, DISKS = 4, QUEUES = 8, SAVES = 16, FOLDERS = 32 };

#define FAULT(kind, name)                                                                                    \
    { kind, #name, name }
static const struct {
    unsigned kind;
    const char *name;
    void (*strike)(world *w, int index);
} faults[] = {
    FAULT(NETWORK, cut_link),      FAULT(NETWORK, spoil_link),
    FAULT(NETWORK, change_map),    FAULT(NETWORK, stall),
    FAULT(NETWORK, step_clock),    FAULT(NETWORK, world_reload),
    FAULT(CRASHES, toggle_broker), FAULT(CRASHES, kill_router),
    FAULT(CRASHES, stop_router),   FAULT(CRASHES, cut_power),
    FAULT(CRASHES, world_start),   FAULT(DISKS, toggle_full_disk),
    FAULT(DISKS, world_fail_sync), FAULT(QUEUES, flood),
    FAULT(SAVES, save_broker),     FAULT(SAVES, world_crash_broker),
    FAULT(FOLDERS, damage),        FAULT(FOLDERS, world_back_up),
    FAULT(FOLDERS, restore),       FAULT(FOLDERS, world_delete_folder),
};

static void strike(world *w, unsigned kinds) {
    int chosen, index = pick(w, w->site_count);
    do
        chosen = pick(w, KBN_COUNT(faults));
    while (!(faults[chosen].kind & kinds));
    if (w->is_logged)
        printf("%" PRId64 " %s: FAULT %s\n", world_now_ms(w), w->sites[index].name, faults[chosen].name);
    faults[chosen].strike(w, index);
}

/* Clients' requests are retained, and are no router's to restore. So subscriptions meet no loss of state. */
static unsigned choose_kinds(world *w, bool subscribing) {
    unsigned kinds = NETWORK;
    for (unsigned kind = CRASHES; kind <= (subscribing ? QUEUES : FOLDERS); kind <<= 1)
        if (pick(w, kind == CRASHES ? 2 : 3) == 0)
            kinds |= kind;
    w->has_slow_stops = kinds & DISKS;
    w->has_dropped_packets = kinds & QUEUES;
    for (int i = 0; kinds & QUEUES && i < w->site_count; i++)
        w->sites[i].broker.max_queued = w->sites[i].broker.max_waiting = 40 + (size_t)pick(w, 20);
    return kinds;
}

/* ---- A schedule ---- */

static void heal(world *w) {
    for (int i = 0; i < w->site_count; i++) {
        world_set_disk_full(w, i, false);
        world_start(w, i);
        world_set_broker(w, i, true);
        for (int j = 0; j < w->site_count; j++) {
            w->wires[i][j].cut = false;
            w->wires[i][j].loss = 0;
        }
    }
}

static void publish_at_random(world *w) {
    bool retain = pick(w, 5) == 0 && !w->mesh->knowledge.subscribable.count;
    size_t size = retain && pick(w, 3) == 0 ? 0 : 1 + (size_t)pick(w, pick(w, 40) ? 300 : 150000);
    int origin = pick(w, w->site_count), topic = pick(w, retain ? RETAINED_TOPICS : TOPICS);
    world_publish(w, (publication){.origin = origin,
                                   .topic = topic,
                                   .size = size,
                                   .qos = pick(w, 3),
                                   .retain = retain,
                                   .expires = !retain && pick(w, 4) == 0});
}

static bool is_settled(const world *w) {
    for (int i = 0; i < w->site_count; i++)
        if (world_counter(w, i, KBN_ROUTER_LOG_BYTES) || w->sites[i].served != w->sites[i].subscribed)
            return false;
    return world_all_delivered(w) && world_retained_agree(w);
}

/* Most of its links do not exist. */
static void give_random_channel(world *w) {
    char links[] = "aa aa aa aa";
    for (char *at = links; *at; at++)
        *at = (char)(*at == ' ' ? ' ' : 'a' + pick(w, w->site_count));
    world_give_channel(w, pick(w, w->site_count), links, pick(w, 10000));
}

static void subscribe_at_random(world *w) {
    world_subscribe(w, pick(w, w->site_count), pick(w, TOPICS));
}

/* Returns how many messages took a channel. */
static int64_t run_schedule(uint64_t seed) {
    bool subscribing = seed % 8 < 2;
    world *w = random_world(seed, subscribing);
    unsigned kinds = choose_kinds(w, subscribing);
    for (int i = 0; subscribing && i < 3 * w->site_count; i++)
        subscribe_at_random(w);
    for (int step = 0; step < STEPS; step++) {
        if (subscribing)
            (pick(w, 6) ? give_random_channel : subscribe_at_random)(w);
        if (pick(w, 2) == 0)
            strike(w, kinds);
        for (int burst = pick(w, 4); burst; burst--)
            publish_at_random(w);
        world_run(w, pick(w, 4) ? pick(w, 30) : pick(w, 700));
    }
    heal(w);
    world_run(w, 100);
    for (int waited_ms = 0; !is_settled(w); waited_ms += LOOK_MS) {
        if (waited_ms >= PATIENCE_MS)
            world_explain(w);
        if (waited_ms >= PATIENCE_MS)
            fail_with("seed %" PRIu64 ": %s", seed,
                      !world_all_delivered(w)    ? "a message is lost"
                      : !world_retained_agree(w) ? "retained values differ"
                                                 : "a log is not empty, or a subscription not active");
        world_run(w, LOOK_MS);
    }
    for (int i = 0; i < w->site_count; i++)
        if (world_counter(w, i, KBN_ROUTER_MALFORMED) || world_counter(w, i, KBN_ROUTER_OVERFLOWED) ||
            w->sites[i].dead_letters)
            fail_with("seed %" PRIu64 ": a router has dropped something", seed);
    int64_t channelled = 0;
    for (int i = 0; i < w->site_count; i++)
        channelled += world_counter(w, i, KBN_ROUTER_CHANNELLED);
    world_free(w);
    return channelled;
}

/* A loop would keep a log from emptying, or bring a message back to its origin. A quarter of the schedules
 * have subscriptions, and channels of any shape. */
TEST(random_faults_lose_repeat_reorder_and_roll_back_nothing) {
    const char *one = getenv("KBN_SEED"), *count = getenv("KBN_SCHEDULES");
    uint64_t first = one ? strtoull(one, NULL, 10) : 1;
    uint64_t unless_given = one ? 1 : DEFAULT_SCHEDULES;
    uint64_t end = first + (count ? strtoull(count, NULL, 10) : unless_given);
    int64_t channelled = 0;
    for (uint64_t seed = first; seed < end; seed++)
        channelled += run_schedule(seed);
    assert_true(one || count || channelled > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_faults_lose_repeat_reorder_and_roll_back_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
