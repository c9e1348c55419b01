#include "random_faults.h"

#include <inttypes.h>
#include <stdio.h>

#include "faults.h"

#define YEAR_1970_MS INT64_C(-1699999000000)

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
    int64_t end_ms = world_now_ms(w) + pick(w, 2000);
    *until_ms = KBN_MAX(*until_ms, end_ms);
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

void world_strike(world *w, unsigned kinds) {
    int chosen, index = pick(w, w->site_count);
    do
        chosen = pick(w, KBN_COUNT(faults));
    while (!(faults[chosen].kind & kinds));
    if (w->is_logged)
        printf("%" PRId64 " %s: FAULT %s\n", world_now_ms(w), w->sites[index].name, faults[chosen].name);
    faults[chosen].strike(w, index);
}

/* Clients' requests are retained, and are no router's to restore. So subscriptions meet no loss of state. */
unsigned world_choose_kinds(world *w, bool subscribing) {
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

void world_heal(world *w) {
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

/* Most of its links do not exist. */
void world_give_random_channel(world *w) {
    char links[] = "aa aa aa aa";
    for (char *at = links; *at; at++)
        *at = (char)(*at == ' ' ? ' ' : 'a' + pick(w, w->site_count));
    world_give_channel(w, pick(w, w->site_count), links, pick(w, 10000));
}

void world_vary(world *w) {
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
}

void world_for_each_seed(uint64_t unless_given, void (*run)(uint64_t seed)) {
    const char *one = getenv("KBN_SEED"), *count = getenv("KBN_SCHEDULES");
    uint64_t first = one ? strtoull(one, NULL, 10) : 1;
    uint64_t end = first + (one ? 1 : unless_given);
    if (count)
        end = first + strtoull(count, NULL, 10);
    for (uint64_t seed = first; seed < end; seed++)
        run(seed);
}
