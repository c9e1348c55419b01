/* parent.h: sends one outbox to one parent, on the event loop. */
#pragma once

#include "cluster/contact.h"
#include "cluster/outbox.h"
#include "kbn/client/api.h"
#include "kbn/client/spool_health.h"
#include "kbn/net/backoff.h"

/* All parents share these. */
typedef struct {
    kbn_http *http;
    char *token, *ca_file;
    kbn_random random;
} kbn_parent_access;

typedef struct kbn_parent kbn_parent;

typedef struct {
    kbn_parent *parent;
    kbn_http_call *call;
    kbn_outbox_batch batch;
    size_t max_reports; /* This is halved after a refusal, until the report at fault is sent alone. */
    kbn_backoff backoff;
    int64_t retry_ms;
} kbn_parent_lane;

struct kbn_parent {
    kbn_parent_access *access;
    kbn_contact *contact; /* Its name is the URL. */
    kbn_outbox outbox;
    kbn_spool_health spool_health;
    kbn_parent_lane lanes[KBN_OUTBOX_LANE_COUNT];
    int64_t keepalive_ms; /* At this time an empty request checks that the parent is there. */
    uint64_t refused;
    char *refusal; /* This says why some reports do not reach the parent, while others do. */
};

/* Returns a parent that borrows all three arguments. */
KBN_NONNULL kbn_parent *kbn_parent_new(kbn_parent_access *access, kbn_contact *contact, kbn_spool *spool);
void kbn_parent_free(kbn_parent *parent);
/* Sends what is due, and returns the time of the next poll. */
int64_t kbn_parent_poll(kbn_parent *parent, kbn_instant now);
/* Counts and logs a report that will never reach the parent. */
void kbn_parent_count_lost(kbn_parent *parent, const char *cause);
