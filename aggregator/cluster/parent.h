/* parent.h: sends one outbox to one parent, on the event loop. */
#pragma once

#include "cluster/contact.h"
#include "cluster/outbox.h"
#include "kbn/client/api.h"
#include "kbn/net/backoff.h"

/* What all parents share. */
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
    size_t max_reports; /* halved after a refusal, until the report that is to blame stands alone */
    kbn_backoff backoff;
    int64_t retry_ms;
} kbn_parent_lane;

struct kbn_parent {
    kbn_parent_access *access;
    kbn_contact *contact; /* its name is the URL */
    kbn_outbox outbox;
    kbn_parent_lane lanes[KBN_OUTBOX_LANE_COUNT];
    int64_t greet_ms; /* when to ask, even with nothing to send, whether it is there */
    uint64_t refused;
    char *trouble; /* why some reports do not reach it, while others do */
};

/* Borrows all three. */
KBN_NONNULL kbn_parent *kbn_parent_new(kbn_parent_access *access, kbn_contact *contact, kbn_spool *spool);
void kbn_parent_free(kbn_parent *parent);
/* Sends what is due. Returns when it next wants a look. */
int64_t kbn_parent_poll(kbn_parent *parent, kbn_instant now);
/* Counts a report that will never reach it. */
void kbn_parent_give_up(kbn_parent *parent, const char *cause);
