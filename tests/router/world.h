/* world.h: real routers, each a pipeline with the real MQTT adapter, on a virtual clock. Their brokers and
 * the wires between them are simulated, and can fail. Each delivery is checked as it happens, and a failure
 * names the seed. KBN_LOG=1 shows the routers' logs. */
#pragma once

#include "broker.h"
#include "kbn/router/pipeline.h"
#include "testing.h"

enum { TOPICS = 4, RETAINED_TOPICS = 3 };

typedef struct world world;

/* Its number is its place in the world's list. */
typedef struct {
    int origin, topic;
    size_t size;
    int qos;
    bool retain;
    int copies[MAX_SITES];
    int matches[MAX_SITES];
    unsigned owed; /* It has a bit for each site whose subscription was active. */
    bool excused;  /* It has QoS 0, and its router crashed before it could log it. */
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
    broker broker;
    kbn_spool *log, *journal;
    kbn_pipeline *router; /* It is NULL while the router is dead. */
    uint64_t life;        /* It counts the router's deaths. */
    int64_t wake_ms, clock_offset_ms;
    KBN_ARRAY(int) unlogged; /* publications of QoS 0 that the router has read since its last commit */
    /* What the checks go by. */
    bool may_repeat;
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
    bool unchecked; /* The fuzzer sets this, since it publishes messages of its own. */
    int site_count;
    site sites[MAX_SITES];
    wire wires[MAX_SITES][MAX_SITES];
    KBN_ARRAY(publication) publications;
};

/* ---- world.c ---- */

/* `links` is such as "ab bc", and `wants` has a set of topics for each site. The routers have subscribed. */
world *world_new(uint64_t seed, const char *links, const unsigned *wants, const char *settings);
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

void world_kill(world *w, int index);
void world_start(world *w, int index);
void world_set_broker(world *w, int index, bool reachable);
void world_cut(world *w, int a, int b, bool cut); /* It cuts both directions. */
/* Gives one router a map with costs of its own, as an aggregator of another age would. */
void world_give_map(world *w, int index, bool random_costs);
void world_lose_aggregator(world *w, int index);
/* Gives one router a channel of all sites, on links such as "ab bc", for the next `lasts_ms`. */
void world_give_channel(world *w, int index, const char *links, int64_t lasts_ms);

int64_t world_counter(const world *w, int index, kbn_router_counter counter);
kbn_hop_status world_link(const world *w, int from, int to);

/* ---- checks.c ---- */

/* Makes the message of a publication. The caller frees `room`. */
kbn_message world_message(const world *w, int number, kbn_buffer *room);
/* Returns the publication that a message is of, or -1. */
int world_number_of(const kbn_message *message);
/* Fails if the router at this site should not have published the message. */
void world_check_published(site *at, const kbn_message *message);
bool world_all_delivered(const world *w);
/* Returns the publication that a site's broker retains on a topic, or -1. */
int world_retained(const world *w, int index, int topic);
bool world_retained_agree(const world *w);
