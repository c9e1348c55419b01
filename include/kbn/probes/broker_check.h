/* broker_check.h: asks a broker again and again, in its own protocol, whether it is there. It needs no
 * account, since a refusal is an answer too. The broker is alive if any of its URLs answers.
 *
 * A broker logs each login that it refuses, so after a refusal the check only knocks: it connects, says that
 * it has nothing to send, and waits for the broker to close. A broker that hangs does not close. */
#pragma once

#include "kbn/model/message.h"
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
    void (*on_outcome)(void *context); /* This is called after each answer and each failure. */
    /* These two are for a far broker. A slow or lossy path lengthens the timeout. */
    kbn_network_quality (*quality)(void *context);
    bool (*is_doubted)(void *context); /* A broker that has refused us gets knocks only while this is true. */
    /* These two are for the own broker, if it speaks MQTT. The first is called after the login and before
     * each ping, and adds the filters to subscribe to now. A message that is too large has a NULL payload. */
    void (*list_filters)(void *context, bool is_new_session, kbn_strings *filters);
    void (*on_message)(void *context, const kbn_message *message);
    void *context;
} kbn_broker_hooks;

/* Its texts are valid until the loop's next turn. */
typedef struct {
    const char *failure; /* This is NULL unless the check has failed. */
    /* This says why the latest login has failed at a broker that is alive, or is NULL. */
    const char *refusal;
    /* The latest check that was answered began at this time of the steady clock. It is 0 before any. */
    int64_t confirmed_ms;
    double rtt_ms;      /* This is the round trip of that answer. */
    const kbn_url *url; /* This one was tried last. */
    bool in_session;    /* The broker has accepted the present connection. */
    bool
        was_reached; /* Its host is this one, or has answered at some time, if only by refusing to connect. */
    kbn_address local; /* The latest connection has left from here. */
} kbn_broker_status;

/* Copies the link's URLs, of which there must be one at least. Its `source` and `metered` apply too. A
 * direct link is checked only while it is doubted. */
KBN_NONNULL kbn_broker_check *kbn_broker_check_open(uv_loop_t *loop, const kbn_mesh_link *link,
                                                    kbn_broker_hooks hooks);
/* Checks the broker beside the monitor, and copies both arguments. With any part of a login, TLS is verified.
 */
KBN_NONNULL kbn_broker_check *kbn_broker_check_open_own(uv_loop_t *loop, const kbn_urls *urls,
                                                        const kbn_login *login, kbn_broker_hooks hooks);
void kbn_broker_check_close(kbn_broker_check *check); /* Accepts NULL. */

kbn_broker_status kbn_broker_check_status(const kbn_broker_check *check);
/* Returns the IP bytes of all its connections so far, in both directions. Accepts NULL. */
int64_t kbn_broker_check_ip_bytes(const kbn_broker_check *check);
/* Returns the addresses of one URL, or NULL past the last. */
const kbn_addresses *kbn_broker_check_addresses(const kbn_broker_check *check, size_t index);

/* Checks now, or as soon as the check in progress has ended. */
void kbn_broker_check_now(kbn_broker_check *check);
/* Reads the login's files anew for the next connection. A login that was refused is tried again now. */
void kbn_broker_check_renew_login(kbn_broker_check *check);
/* Forgets the timeouts so far. After an outage of the network, they say nothing of the broker. */
void kbn_broker_check_restart(kbn_broker_check *check);
