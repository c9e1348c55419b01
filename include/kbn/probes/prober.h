/* prober.h: active measurement over one UDP port. A prober sends STAMP probes and packet trains along its
 * paths, and reflects those of its peers. Callbacks come from the loop, and must not close anything here. */
#pragma once

#include "kbn/model/report.h"
#include "kbn/net/dns.h"

enum {
    KBN_MIN_PROBE_KEY_BYTES = 16,
    KBN_MAX_GUEST_SESSIONS = 1024,
    KBN_MAX_SESSION_REPLIES_PER_SECOND = 2000,
    /* This is for all guests together. A guest is a sender that is no path's far end. */
    KBN_MAX_GUEST_REPLIES_PER_SECOND = 5000,
};

/* Everything is copied. */
typedef struct {
    kbn_address listen; /* A zeroed host means all addresses. With a port of 0 nothing is reflected. */
    const kbn_subnet *reflect_for;
    size_t reflect_for_count;
    const char *key; /* This is the key for authenticated mode, or NULL. */
    uint8_t dscp;
    bool trust_clock; /* This trusts the clock even if the kernel does not call it synchronized. */
    int64_t bandwidth_budget_bytes;
} kbn_prober_settings;

/* These count the packets that got no answer, since the start. */
typedef struct {
    uint64_t unreadable; /* They were too short, had a wrong HMAC, or replied to nothing that we sent. */
    uint64_t from_strangers;
    uint64_t over_limit;
} kbn_prober_drops;

typedef struct kbn_prober kbn_prober;

/* Reads a key for authenticated mode. The caller frees it. */
char *kbn_prober_read_key(const char *path, kbn_error *err);

kbn_prober *kbn_prober_open(uv_loop_t *loop, const kbn_prober_settings *settings, kbn_error *err);
/* Applies new settings, and the paths carry on. On failure nothing has changed. */
bool kbn_prober_configure(kbn_prober *prober, const kbn_prober_settings *settings, kbn_error *err);
/* Says whether replies should tell the peers that the broker here is down. */
void kbn_prober_set_broker_down(kbn_prober *prober, bool is_down);
kbn_prober_drops kbn_prober_dropped(const kbn_prober *prober);
void kbn_prober_close(kbn_prober *prober); /* Close its paths first. Accepts NULL. */

typedef struct kbn_probe_path kbn_probe_path;

/* Everything is copied. */
typedef struct {
    kbn_link_key key;
    kbn_endpoint far;
    /* If `far` does not lead straight to the far monitor, this is that monitor's own port. */
    uint16_t bypass_port;
    bool far_end_dials_out; /* It is known to be behind NAT. */
    const char *source;     /* This is the local address to send from, or NULL. */
    kbn_period probes;
    void (*on_change)(void *context); /* This is called when `state`, `suspect` or `far_broker_is_down`
                                         changes. It may be NULL. */
    /* This is called when there is a traceroute that should be reported at once. It may be NULL. */
    void (*on_traceroute)(void *context);
    void *context;
} kbn_probe_path_settings;

typedef struct {
    kbn_link_state state;    /* This is unknown only at first. */
    bool suspect;            /* The silence has lasted at least half as long as it takes to be down. */
    kbn_address address;     /* This address is being probed. It is zeroed if there is none yet. */
    bool far_end_dials_out;  /* The far end is reached only where its own probes come from. */
    bool takes_trains;       /* The far end is a KBN monitor, so it can receive a bandwidth test. */
    bool far_broker_is_down; /* The far monitor says so in its replies. */
    bool is_tracing;         /* A traceroute or a check of the MTU is running or due. */
    /* This constant text says how the far end's probes fail to fit our key, or is NULL. */
    const char *key_problem;
    int64_t rtt_ms;
    uint64_t bandwidth_tests;
    int64_t bandwidth_bytes; /* The latest bandwidth test sent this many bytes. */
    /* These count IP bytes since the path was opened: its own packets, and the replies to them. */
    int64_t all_probe_bytes, all_test_bytes;
} kbn_probe_path_status;

/* Starts to probe one link. The caller closes the path. */
KBN_NONNULL kbn_probe_path *kbn_probe_path_open(kbn_prober *prober, const kbn_probe_path_settings *settings);
void kbn_probe_path_close(kbn_probe_path *path);

/* Says how often to test the path's bandwidth. With an interval of 0, as at first, it is not tested. */
void kbn_probe_path_set_tests(kbn_probe_path *path, kbn_period tests);
/* Says whether to trace the path and check its MTU. At first it is not traced. */
void kbn_probe_path_set_tracing(kbn_probe_path *path, bool is_on, bool is_metered);
/* Returns the latest traceroute if it has not been reported yet or `again` is set, and otherwise NULL. It
 * lasts until the loop's next turn. */
const kbn_traceroute *kbn_probe_path_take_traceroute(kbn_probe_path *path, bool again);
/* Brings the next probe forward, where probes are rare. */
void kbn_probe_path_hurry(kbn_probe_path *path);

kbn_probe_path_status kbn_probe_path_status_of(const kbn_probe_path *path);
/* Returns the chance of a loss, from 0 to 1, with outages left out. It reads all recent probes. */
double kbn_probe_path_loss_chance(const kbn_probe_path *path);
/* Returns whether `address`, whatever its port, is one of the far end's. */
bool kbn_probe_path_has_host(const kbn_probe_path *path, const kbn_address *address);

/* Fills in the state, notes and values, and starts the next interval. What `link` then points to belongs to
 * the path, and lasts until the loop's next turn. */
void kbn_probe_path_report(kbn_probe_path *path, kbn_link_report *link);
