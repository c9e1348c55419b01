/* world.h: real routers, each a pipeline with the real MQTT adapter, on a virtual clock. Their brokers and
 * the wires between them are simulated, and can fail. Each delivery is checked as it happens, and a failure
 * names the seed. KBN_LOG=1 shows the routers' logs. */
#pragma once

#include "connection.h"
#include "kbn/router/mesh/extension.h"
#include "kbn/router/pipeline.h"
#include "testing.h"

enum { TOPICS = 4, RETAINED_TOPICS = 3 };

typedef struct world world;

/* Its number is its place in the world's list. */
typedef struct {
    int origin, topic;
    char prefix[8]; /* It stands before the topic. */
    size_t size;
    int qos;
    bool retain, expires;
    int copies[MAX_SITES];
    int matches[MAX_SITES];
    unsigned owed;                      /* It has a bit for each site whose subscription was active. */
    int64_t published_ms, delivered_ms; /* the latter at the site that has had it last */
    int64_t taken_ms;                   /* when its origin's router first took it, or 0 */
    bool was_read;                      /* It has read it, though perhaps only to leave it with the broker. */
    bool excused;                       /* It was lost beyond any router's reach. */
    bool may_repeat;
    /* If it is retained: for each origin, the latest publication on its topic that is known to be before it,
     * or -1. */
    int after[MAX_SITES];
} publication;

typedef struct {
    int64_t delay_ms, free_ms;
    bool cut, exists;
    size_t size_limit; /* of the far broker, or 0 */
    double loss;
    double bytes_per_ms; /* or 0 for no limit; its queue has no end, as with TCP */
    double busy_until_ms;
    int64_t bytes; /* that it has carried */
    int64_t jitter_ms;
} wire;

typedef struct {
    world *world;
    int index;
    char name[2];
    unsigned wants;              /* a bit for each topic */
    unsigned subscribed, served; /* the same, by subscription: asked for, and active everywhere */
    kbn_mesh *own_mesh;          /* its own copy of the mesh file, or NULL for the world's */
    broker broker;
    kbn_disk *disk, *backup;
    kbn_spool *log, *journal;
    kbn_spool_sync_job *jobs[2];
    kbn_pipeline *router; /* It is NULL while the router is dead. */
    uint64_t life;        /* It counts the router's deaths. */
    uint64_t boot;
    int64_t wake_ms, booted_ms, clock_offset_ms;
    bool is_stopping;
    /* What the checks go by. */
    KBN_ARRAY(int) unsynced; /* publications of QoS 0 that the router has read, and may not have on disk */
    size_t syncing;          /* how many of those the running sync covers */
    bool has_disk_trouble, has_unsure_journal;
    int state_losses;
    int damaged_records;
    int64_t read_ms; /* when the broker read the message that is being checked */
    int64_t set_ms[RETAINED_TOPICS];
    int current[RETAINED_TOPICS],
        own_latest[RETAINED_TOPICS]; /* retained publications, deletions too; or -1 */
    int reroutes;
    int latest_from[MAX_SITES], latest_match[MAX_SITES];
    int dead_letters;
    int64_t delivered_ms, longest_pause_ms;
} site;

struct world {
    uint64_t seed;
    kbn_random random;
    simulator simulator;
    kbn_mesh *mesh;
    kbn_ontology *ontology;
    bool is_logged;
    bool unchecked;          /* The fuzzer sets this, since it publishes messages of its own. */
    bool has_noisy_payloads; /* They do not compress then. */
    bool marks_payloads;     /* Every eight bytes of a payload then tell its publication. */
    /* A test may set these. The first replaces world_check_published(). */
    void (*check_published)(site *at, const kbn_message *message);
    void (*check_frame)(world *w, int from, int to, kbn_cursor frame);
    void *test;
    bool has_amnesia, has_slow_stops, has_dropped_packets;
    int site_count;
    site sites[MAX_SITES];
    wire wires[MAX_SITES][MAX_SITES];
    wire named_wires[MAX_SITES][MAX_SITES]; /* Links that have a name take these, where they exist. */
    KBN_ARRAY(publication) publications;
};

/* `links` is such as "ab bc", and `wants` has a set of topics for each site. The routers have subscribed. */
world *world_new(uint64_t seed, const char *links, const unsigned *wants, const char *settings);
/* The first makes a world whose routers are not started, and which has no mesh file yet. The second reads
 * one, in which each site has its address and links, and then the lines that `own_lines` has for it, if any.
 */
world *world_new_empty(uint64_t seed, const char *links);
kbn_mesh *world_read_mesh(const world *w, const char *settings, const char *const *own_lines);
const kbn_mesh *world_mesh_of(const site *at);
void world_free(world *w);
void world_run(world *w, int64_t duration_ms);
int64_t world_now_ms(const world *w);

/* A retained one of size 0 is a deletion. */
void world_publish(world *w, publication what);
/* Retains a request on a site's broker, for the subscription `name`. "" ends it. */
void world_request(world *w, int index, const char *name, kbn_cursor json);
/* Subscribes by meaning to one of the topics, which the world's settings must make subscribable. */
void world_subscribe(world *w, int index, int topic);
void world_send_frame(world *w, int from, int to, kbn_cursor frame);

void world_start(world *w, int index);
/* These two are for faults.c. The first frees the router, if it runs. The second has it turn. */
void world_close_router(site *at);
void world_wake(site *at);
void world_cut(world *w, int a, int b, bool cut); /* It cuts both directions. */
/* Gives one router a map with costs of its own, as an aggregator of another age would. */
void world_give_map(world *w, int index, bool random_costs);
void world_lose_aggregator(world *w, int index);
/* Gives one router a channel of all sites, on links such as "ab bc", for the next `lasts_ms`. */
void world_give_channel(world *w, int index, const char *links, int64_t lasts_ms);

int64_t world_counter(const world *w, int index, kbn_router_counter counter);
kbn_hop_status world_link(const world *w, int from, int to);
