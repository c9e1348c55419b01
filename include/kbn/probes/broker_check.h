/* broker_check.h: asks a far broker each second, in its own protocol, whether it is there. It needs no
 * account, since a refusal is an answer too. The broker is alive if any of its URLs answers. */
#pragma once

#include "kbn/net/dns.h"

enum { KBN_BROKER_PATIENCE_MS = 3000, KBN_MOST_BROKER_PATIENCE_MS = 60000 };

typedef struct kbn_broker_check kbn_broker_check;

/* What is known of the way to the broker. */
typedef struct {
    int64_t rtt_ms;
    double loss_chance;
} kbn_way;

/* They come from the loop, and must not close the check. */
typedef struct {
    void (*on_outcome)(void *context); /* after each answer and each failure */
    kbn_way (*way)(void *context);     /* a slow or lossy way earns the broker more patience */
    void *context;
} kbn_broker_hooks;

typedef struct {
    const char *failure;  /* NULL unless it has failed; lasts until the loop's next turn */
    int64_t confirmed_ms; /* when the latest question that it answered was asked, on the steady clock; or 0 */
    double rtt_ms;        /* of that answer */
} kbn_broker_status;

/* Copies the URLs, of which there must be one at least. */
KBN_NONNULL kbn_broker_check *kbn_broker_check_open(uv_loop_t *loop, const kbn_urls *urls,
                                                    kbn_broker_hooks hooks);
void kbn_broker_check_close(kbn_broker_check *check); /* Accepts NULL. */

kbn_broker_status kbn_broker_check_status(const kbn_broker_check *check);
/* The addresses of one URL; NULL past the last. */
const kbn_addresses *kbn_broker_check_addresses(const kbn_broker_check *check, size_t index);

/* Asks now, or as soon as the open question is settled. */
void kbn_broker_check_hurry(kbn_broker_check *check);
/* After an outage of the network: does not hold the silence so far against the broker. */
void kbn_broker_check_start_over(kbn_broker_check *check);
