/* world.h: real router cores on a virtual clock, with brokers and wires that can fail.
 * It checks each delivery as it happens, and a failure names the seed. */
#pragma once

#include "core/core.h"
#include "kbn/base/heap.h"
#include "kbn/base/random.h"
#include "testing.h"

enum { MOST_SITES = 7, TOPICS = 4, RETAINED_TOPICS = 3 };

typedef struct world world;

typedef struct {
    int origin, topic;
    size_t size;
    int qos;
    bool retain;
    int copies[MOST_SITES];
    int matches[MOST_SITES];
    unsigned owed; /* a bit for each site whose subscription was active */
} publication;

typedef struct {
    int64_t delay_ms, free_ms;
    bool cut, exists;
    size_t size_limit; /* of the far broker, or 0 */
    double loss;
} wire;

typedef struct {
    world *world;
    int index;
    char name[2];
    unsigned wants;              /* a bit for each topic */
    unsigned subscribed, served; /* the same, by subscription: asked for, and active everywhere */
    kbn_spool *log, *journal;
    kbn_core *core; /* NULL while it is dead */
    uint64_t life, connection;
    int64_t wake_ms, stalled_until_ms, clock_offset_ms;
    bool syncing, broker_up, may_repeat;
    kbn_commit commit;
    /* Its broker: */
    KBN_ARRAY(int) session; /* what was published here; from `committed` on it is unacknowledged */
    size_t taken, syncing_to, committed;
    int retained[RETAINED_TOPICS]; /* a publication, or -1 */
    int latest_from[MOST_SITES], latest_match[MOST_SITES];
    size_t window;
    int64_t answer_ms;
    int next_id, refused;
    int64_t delivered_ms, longest_pause_ms;
} site;

struct world {
    uint64_t seed;
    kbn_random random;
    int64_t now_ms;
    kbn_mesh *mesh;
    kbn_ontology *ontology;
    bool unchecked; /* for the fuzzer, which hands the cores messages of its own */
    int site_count;
    site sites[MOST_SITES];
    wire wires[MOST_SITES][MOST_SITES];
    KBN_ARRAY(publication) publications;
    kbn_heap agenda;
    KBN_ARRAY(struct event) events;
};

/* `links` is such as "ab bc", and `wants` has a set of topics for each site. */
world *world_new(uint64_t seed, const char *links, const unsigned *wants, const char *settings);
void world_free(world *w);
void world_run(world *w, int64_t duration_ms);
kbn_instant world_clock(const site *at);
void world_send(world *w, int from, int to, const void *envelope, size_t size);

/* A retained one of size 0 is a deletion. */
void world_publish(world *w, publication what);
/* For a world whose settings make all topics subscribable. Its brokers replay nothing, so retain nothing. */
void world_subscribe(world *w, int index, int topic);
void world_kill(world *w, int index);
void world_start(world *w, int index);
void world_set_broker(world *w, int index, bool up);
void world_cut(world *w, int a, int b, bool cut); /* Both directions. */
/* Gives one router a map with costs of its own, as an aggregator of another age would. */
void world_give_map(world *w, int index, bool random_costs);

/* One channel of all sites, on links such as "ab bc", for the next `lasts_ms`. */
void world_give_channel(world *w, int index, const char *links, int64_t lasts_ms);

bool world_all_delivered(const world *w);
bool world_retained_agree(const world *w);
int64_t world_counter(const world *w, int index, kbn_router_counter counter);
kbn_hop_status world_link(const world *w, int from, int to);
