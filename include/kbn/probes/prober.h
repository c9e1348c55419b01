/* prober.h: active measurement over one UDP port. A prober sends STAMP probes and packet trains along its
 * paths, and reflects those of its peers. Callbacks come from the loop, and must not close anything here. */
#pragma once

#include "kbn/model/report.h"
#include "kbn/net/dns.h"

enum {
    KBN_LEAST_KEY_BYTES = 16,
    KBN_MAX_GUEST_SESSIONS = 1024,
    KBN_MAX_SESSION_REPLIES_PER_SECOND = 2000,
    KBN_MAX_GUEST_REPLIES_PER_SECOND = 5000, /* to all senders together that are not a path's far end */
};

/* Everything is copied. */
typedef struct {
    kbn_address listen; /* a zeroed host means all; with a port of 0 nothing is reflected */
    const kbn_subnet *reflect_for;
    size_t reflect_for_count;
    const char *key; /* for authenticated mode, or NULL */
    uint8_t dscp;
    bool trust_clock;              /* even if the kernel does not call it synchronized */
    int64_t bandwidth_interval_ms; /* 0 is off */
    int64_t bandwidth_budget_bytes;
} kbn_prober_settings;

/* Packets that got no answer, since the start. */
typedef struct {
    uint64_t unreadable; /* too short, a wrong HMAC, or a reply to nothing that we sent */
    uint64_t from_strangers;
    uint64_t over_limit;
} kbn_prober_drops;

typedef struct kbn_prober kbn_prober;

/* Reads a key for authenticated mode. The caller frees it. */
char *kbn_prober_read_key(const char *path, kbn_error *err);

kbn_prober *kbn_prober_open(uv_loop_t *loop, const kbn_prober_settings *settings, kbn_error *err);
/* Paths carry on. On failure nothing has changed. */
bool kbn_prober_configure(kbn_prober *prober, const kbn_prober_settings *settings, kbn_error *err);
kbn_prober_drops kbn_prober_dropped(const kbn_prober *prober);
void kbn_prober_close(kbn_prober *prober); /* After its paths. Accepts NULL. */

typedef struct kbn_path kbn_path;

/* Everything is copied. */
typedef struct {
    kbn_link_key key;
    kbn_endpoint far;
    /* If `far` leads some other way than straight to the far monitor, that monitor's own port. */
    uint16_t bypass_port;
    int64_t interval_ms;
    void (*on_change)(void *context); /* of `state` or `faltering`; may be NULL */
    void *context;
} kbn_path_settings;

typedef struct {
    kbn_link_state state;   /* unknown only at first */
    bool faltering;         /* half way to down, or worse */
    kbn_address address;    /* that is being probed; zeroed if there is none yet */
    bool far_end_dials_out; /* it is reached only where its own probes come from */
    bool takes_trains;      /* the far end is a KBN monitor */
    int64_t rtt_ms;
    uint64_t bandwidth_tests;
    int64_t bandwidth_bytes; /* that the latest of them took */
} kbn_path_status;

KBN_NONNULL kbn_path *kbn_path_open(kbn_prober *prober, const kbn_path_settings *settings);
void kbn_path_close(kbn_path *path);

kbn_path_status kbn_path_status_of(const kbn_path *path);
/* From 0 to 1, without outages. It reads all recent probes. */
double kbn_path_loss_chance(const kbn_path *path);
/* Whether `address`, whatever its port, is one of the far end's. */
bool kbn_path_has_host(const kbn_path *path, const kbn_address *address);

/* Fills in the state, notes and values, and starts the next interval. What `link` then points to belongs to
 * the path, and lasts until the loop's next turn. */
void kbn_path_report(kbn_path *path, kbn_link_report *link);
