/* broker_check.h: asks a far broker again and again, in its own protocol, whether it is there. It needs no
 * account, since a refusal is an answer too. The broker is alive if any of its URLs answers. */
#pragma once

#include "kbn/net/dns.h"

enum { KBN_BROKER_TIMEOUT_MS = 3000, KBN_MAX_BROKER_TIMEOUT_MS = 60000 };

typedef struct kbn_broker_check kbn_broker_check;

/* This is what probes have shown of the network path to the broker. */
typedef struct {
    int64_t rtt_ms;
    double loss_chance;
} kbn_network_quality;

/* The hooks are called from the loop, and must not close the check. */
typedef struct {
    void (*on_outcome)(void *context);             /* This is called after each answer and each failure. */
    kbn_network_quality (*quality)(void *context); /* A slow or lossy path lengthens the timeout. */
    void *context;
} kbn_broker_hooks;

typedef struct {
    /* This is NULL unless the check has failed. It is valid until the loop's next turn. */
    const char *failure;
    /* The latest check that was answered began at this time of the steady clock. It is 0 before any. */
    int64_t confirmed_ms;
    double rtt_ms; /* This is the round trip of that answer. */
} kbn_broker_status;

/* Copies the link's URLs, of which there must be one at least. Its `source` and `metered` apply too. */
KBN_NONNULL kbn_broker_check *kbn_broker_check_open(uv_loop_t *loop, const kbn_mesh_link *link,
                                                    kbn_broker_hooks hooks);
void kbn_broker_check_close(kbn_broker_check *check); /* Accepts NULL. */

kbn_broker_status kbn_broker_check_status(const kbn_broker_check *check);
/* Returns the IP bytes of all its connections so far, in both directions. Accepts NULL. */
int64_t kbn_broker_check_ip_bytes(const kbn_broker_check *check);
/* Returns the addresses of one URL, or NULL past the last. */
const kbn_addresses *kbn_broker_check_addresses(const kbn_broker_check *check, size_t index);

/* Checks now, or as soon as the check in progress has ended. */
void kbn_broker_check_now(kbn_broker_check *check);
/* Forgets the timeouts so far. After an outage of the network, they say nothing of the broker. */
void kbn_broker_check_restart(kbn_broker_check *check);
