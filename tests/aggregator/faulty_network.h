/* faulty_network.h: sites that report to an engine each second, and faults that they notice seconds apart. */
#pragma once

#include "world.h"

typedef enum {
    FAULT_SITE,   /* It loses its power, or its uplink gets bad. */
    FAULT_BROKER, /* It hangs. */
    FAULT_LINK,
    FAULT_PROVIDER,
    FAULT_HOP,
    FAULT_AGGREGATOR,
    FAULT_KIND_COUNT
} fault_kind;

typedef enum { HARM_NONE, HARM_DELAY, HARM_LOSS, HARM_CUT } harm;

typedef struct {
    fault_kind kind;
    harm harm;
    size_t index; /* This is a site, a circuit, a provider or a hop. */
} fault;

enum { NO_HOP = 0 };

typedef struct {
    size_t ends[2];
    size_t provider, shared_hop;
    /* The monitor at each end tells of `shown` until `changes_ms`, and its traceroute follows at `traces_ms`.
     */
    harm harm[2], shown[2];
    int64_t changes_ms[2], traces_ms[2];
    bool broker_hangs[2]; /* Only the broker at the other end is at fault. */
    bool is_hop_at_fault;
} circuit;

typedef struct {
    char *name;
    int64_t interval_ms, report_ms;
    int64_t silent_ms; /* It reports until then. */
    int64_t returns_ms;
    bool hangs, shows_hang;
    int64_t service_changes_ms;
    KBN_ARRAY(size_t) circuits;
} site;

typedef struct {
    world world;
    kbn_random random;
    KBN_ARRAY(site) sites;
    KBN_ARRAY(circuit) circuits;
    size_t provider_count, hop_count;
} faulty_network;

/* Each returns a network that has been reporting for a while. The second reads from,to,rtt_ms. */
faulty_network faulty_network_of_hubs(uint64_t seed, size_t hubs, size_t factories);
faulty_network faulty_network_of_file(uint64_t seed, const char *path);
void faulty_network_free(faulty_network *n);

fault faulty_network_draw(faulty_network *n, fault_kind kind);
bool fault_hits(const faulty_network *n, fault f, size_t circuit_index);
/* Returns the cause as an incident should name it, such as "site mill". The caller frees it. */
char *fault_name(const faulty_network *n, fault f);
char *cause_name(const kbn_cause *cause);

/* Makes these the network's only faults. */
void faulty_network_set(faulty_network *n, const fault *faults, size_t count);
/* Lets one second pass. */
void faulty_network_step(faulty_network *n);
