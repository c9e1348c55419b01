/* prober_state.h: the state of a prober and of its paths. Only this folder includes it.
 *
 * prober.c owns the timer and dispatches each packet. It calls answer.c, which reflects probes, the two
 * ends of a bandwidth test, train_sender.c and train_receiver.c, and tracing.c. Those call path.c, which
 * probes one link, and all send through probe_sockets.c. No call goes the other way. */
#pragma once

#include "capacity.h"
#include "kbn/base/random.h"
#include "kbn/base/table.h"
#include "kbn/probes/prober.h"
#include "pace.h"
#include "probe_sockets.h"
#include "reflector.h"
#include "trace/tracer.h"
#include "tracker.h"

/* This is the value of KBN_TLV_LINK, which says who probes whom, and over which of their links. */
typedef struct {
    uint8_t ends[8], link[8];
} kbn_link_tag;

struct kbn_probe_path {
    kbn_prober *prober;
    kbn_probe_path_settings settings; /* This copy has none of the strings. */
    kbn_link_tag tag, far_tag;
    uint16_t ssid;
    kbn_pace pace;
    kbn_tracker tracker;
    int64_t next_probe_ns, next_check_ns;
    kbn_link_state notified_state;
    bool notified_suspect, notified_broker_down;
    bool far_broker_is_down;
    kbn_reflector_session session; /* This is our reflector's session for the far end's probes. */

    kbn_address local; /* We send from this address. It is zeroed if the kernel chooses. */
    kbn_dns_watch *dns;
    kbn_addresses addresses;
    kbn_address current; /* We probe this address. It is zeroed until there is one. */
                         /* The far end's latest probe came from `source`, and arrived at `source_local`. */
    kbn_address source, source_local;
    /* The far end has answered at its source address, so it is right to follow when that moves. */
    bool answered_at_source;
    int send_errno;
    size_t search;
    char *dns_problem;
    /* If the far end's latest probe did not fit our key, this says how, and it arrived at that time. */
    const char *key_problem;
    int64_t key_problem_ns;

    bool takes_trains;
    kbn_period test_period;
    int64_t next_test_ns;
    int64_t test_delay_ns;     /* While the link is steady, the next test comes this much later. */
    int64_t inbound_packet_ns; /* The packets of the far end's latest train arrived this far apart. */
    kbn_capacity capacity;
    uint64_t tests;
    int64_t test_bytes;
    int64_t all_probe_bytes, all_test_bytes;

    kbn_traced_link *traced; /* This is NULL unless the path is traced. */
    bool is_traced_thriftily;
    uint8_t distance; /* Our latest probe crossed so many hops. It is 0 if the far end does not say. */

    char reason[KBN_MAX_NOTE + 1];
    kbn_address_text address_text;
    kbn_custom_value impossible_replies;
};

/* This is the one bandwidth test that the prober is sending. */
typedef struct {
    kbn_probe_path *path; /* This is NULL while there is no test. */
    kbn_capacity_test plan;
    uint32_t train; /* This is the number of the latest train. */
    size_t packets; /* That train had this many packets. It is 0 before the receiver has granted the test. */
    bool answered;  /* The receiver has answered, so the next step is a train and not a query. */
    int queries;    /* So many queries were sent about this train. */
    int64_t sent_ns, sending_ns;
    int64_t next_step_ns; /* Without a test, this is the earliest start of the next. */
} kbn_train_sender;

/* This is the one bandwidth test that the prober is receiving. */
typedef struct {
    kbn_address sender;
    int64_t until_ns;
    uint32_t train;
    int64_t first_ns;
    uint32_t arrivals_ns[KBN_MAX_TRAIN_PACKETS];
    size_t count;
} kbn_train_receiver;

struct kbn_prober {
    uv_loop_t *loop;
    kbn_prober_settings settings; /* This copy owns its subnets, and has no key. */
    kbn_stamp_key *key;
    kbn_probe_sockets sockets;
    uv_timer_t *timer;
    kbn_random random;
    uint16_t clock_error;
    int64_t clock_checked_ns;
    kbn_prober_drops drops;
    bool is_broker_down;

    KBN_ARRAY(kbn_probe_path *) paths;
    kbn_table by_ssid, by_far_tag;
    int64_t phase_origin_ns;
    uint64_t paths_opened;

    /* This holds the sessions of senders that are no path's far end, by address and SSID. */
    kbn_table guests;
    kbn_rate_limiter guest_rate_limiter;

    kbn_train_sender sender;
    kbn_train_receiver receiver;
    kbn_tracer tracer;
};

/* This is a STAMP packet that has arrived and been parsed. */
typedef struct {
    kbn_datagram *datagram;
    kbn_stamp stamp;
    kbn_tlvs tlvs; /* These are empty unless `verified` is set. */
    bool verified;
} kbn_stamp_packet;

enum { KBN_MAX_OWN_PACKET = 1280 };
/* A path's own SSID never has this bit, and that of its trace packets differs only in it. */
enum { KBN_TRACE_SSID = 0x8000 };

/* Returns the size of the IP and UDP headers of a datagram to or from `remote`. */
static inline size_t kbn_udp_header_bytes(const kbn_address *remote) {
    return kbn_address_is_v4(remote) ? 28 : 48;
}

static inline int64_t kbn_ip_bytes_of(const kbn_datagram *datagram) {
    return (int64_t)(datagram->size + kbn_udp_header_bytes(&datagram->remote));
}
