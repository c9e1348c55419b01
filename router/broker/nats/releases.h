/* releases.h: tells the core when a stream will not send a message again.
 *
 * The log has a receipt for each message from a stream, named by a handle, so that the core knows a repeat
 * after a crash. A release ends the receipt once the server has confirmed the acknowledgement. They go in
 * order. */
#pragma once

#include "consumer.h"

typedef struct {
    const kbn_nats_consumer *consumer; /* or NULL, once that is gone */
    uint64_t seq;
    uint32_t handle;
} kbn_nats_release;

typedef struct {
    KBN_ARRAY(kbn_nats_release) open;
    int64_t next_ms;
} kbn_nats_releases;

void kbn_nats_releases_add(kbn_nats_releases *releases, kbn_nats_release release);
/* The consumer is about to be freed. */
void kbn_nats_releases_forget(kbn_nats_releases *releases, const kbn_nats_consumer *consumer);
/* A release also closes the receipts of an earlier run, so with `expects_repeats` it waits if it can. */
void kbn_nats_releases_step(kbn_nats_releases *releases, kbn_nats_env *env, bool expects_repeats);
void kbn_nats_releases_free(kbn_nats_releases *releases);
