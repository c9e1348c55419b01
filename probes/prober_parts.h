/* prober_parts.h: what the files of the prober share. prober.c owns the port and the timer, path.c probes one
 * link, answer.c reflects, and trains.c runs both ends of a bandwidth test. */
#pragma once

#include "capacity.h"
#include "kbn/base/random.h"
#include "kbn/base/table.h"
#include "kbn/probes/prober.h"
#include "reflector.h"
#include "tracker.h"

/* The value of KBN_TLV_LINK: who probes whom, and over which of their links. */
typedef struct {
    uint8_t ends[8], link[8];
} kbn_link_tag;

struct kbn_path {
    kbn_prober *prober;
    kbn_path_settings settings; /* without its strings */
    kbn_link_tag tag, far_tag;
    uint16_t ssid;
    kbn_tracker tracker;
    int64_t next_probe_ns, next_check_ns;
    kbn_link_state told_state;
    bool told_faltering;
    kbn_session session; /* of the far end's probes */

    kbn_dns_watch *dns;
    kbn_addresses addresses;
    kbn_address current;              /* zeroed until there is one */
    kbn_address source, source_local; /* the ends of the far end's latest probe */
    bool answered_at_source;          /* ever, so that it is right to follow when that moves */
    size_t search;
    char *dns_problem;
    int send_errno;

    bool takes_trains;
    int64_t next_test_ns;
    kbn_capacity capacity;
    uint64_t tests;
    int64_t test_bytes;

    char reason[KBN_MAX_NOTE + 1];
    kbn_address_text address_text;
    kbn_custom_value impossible_replies;
};

/* The one test that this prober is sending. */
typedef struct {
    kbn_path *path; /* NULL if there is none */
    kbn_capacity_test plan;
    uint32_t train; /* the number of the latest */
    size_t packets; /* in it; 0 while asking for leave to start */
    bool answered;  /* so the next step is a train, not a question */
    int questions;  /* about this train */
    int64_t sent_ns, sending_ns;
    int64_t next_step_ns; /* without a test: the earliest start of the next */
} kbn_train_sender;

/* The one test that this prober is receiving. */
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
    kbn_prober_settings settings; /* with its own subnets, and without the key */
    kbn_stamp_key *key;
    kbn_udp *port;
    kbn_udp *outlet; /* only for what `port` cannot reach; opened when first needed */
    uv_timer_t *timer;
    kbn_random random;
    uint16_t clock_error;
    int64_t clock_checked_ns;
    kbn_prober_drops drops;

    KBN_ARRAY(kbn_path *) paths;
    kbn_table by_ssid, by_far_tag;
    int64_t phase_origin_ns;
    uint64_t paths_opened;

    kbn_table guests; /* sessions, by address and SSID */
    kbn_allowance guest_allowance;

    kbn_train_sender sender;
    kbn_train_receiver receiver;
};

/* A packet that has been read. */
typedef struct {
    kbn_datagram *datagram;
    kbn_stamp stamp;
    kbn_tlvs tlvs; /* empty unless `verified` */
    bool verified;
} kbn_arrival;

enum { KBN_MAX_OWN_PACKET = 1280 };

/* prober.c */
kbn_udp *kbn_prober_socket_for(kbn_prober *prober, const kbn_address *remote);
uint64_t kbn_prober_ntp(const kbn_prober *prober, int64_t steady_ns);
void kbn_prober_wake(kbn_prober *prober);

/* path.c */
/* Starts a packet at `bytes`, with the link's TLV and for the current address. */
kbn_datagram kbn_path_start_packet(const kbn_path *path, uint8_t *bytes);
/* Pads it to `least_size`, and stamps and signs it. Returns the time written in it. */
uint64_t kbn_path_finish_packet(const kbn_path *path, kbn_datagram *packet, uint32_t seq, size_t least_size);
int64_t kbn_path_step(kbn_path *path, int64_t now_ns); /* Returns when it is next due. */
bool kbn_path_take_reply(kbn_path *path, const kbn_arrival *reply);
void kbn_path_saw_probe(kbn_path *path, const kbn_datagram *probe);

/* answer.c */
void kbn_prober_answer(kbn_prober *prober, const kbn_arrival *probe);

/* trains.c */
int64_t kbn_trains_step(kbn_prober *prober, int64_t now_ns); /* Returns when it is next due. */
void kbn_trains_take_reply(kbn_path *path, const kbn_tlv *tlv, int64_t now_ns);
/* Takes a packet of the far end's test, and returns whether it wants a reply. `path` may be NULL. */
bool kbn_trains_receive(kbn_prober *prober, kbn_path *path, const kbn_datagram *datagram, const kbn_tlv *tlv);
/* Whether replies on this path may be queued behind our own train. */
bool kbn_trains_in_flight(const kbn_path *path);
