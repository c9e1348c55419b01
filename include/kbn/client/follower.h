/* follower.h: follows the event stream on the loop, through reconnects, and can keep one document current.
 * It listens to one aggregator at a time and stays with it until it fails. Then it tries the others at
 * once, and backs off only when all have failed. Callbacks come from the loop, and may stop it. */
#pragma once

#include <jansson.h>

#include "kbn/client/api.h"
#include "kbn/client/egress.h"

enum {
    KBN_FOLLOWER_SILENCE_MS = 12000, /* An aggregator sends something every 5 s. */
    KBN_FOLLOWER_FAILOVER_MS = 1500, /* It does so every 0.4 s to a follower that has another to go to. */
    KBN_FOLLOWER_THRIFTY_SILENCE_MS = 135000, /* It does so every minute to a thrifty one. */
    KBN_FOLLOWER_REFRESH_MS = 60000,
};

typedef struct kbn_follower kbn_follower;

/* Everything but `egress` is copied. Only `api`, with at least one URL, is required. */
typedef struct {
    const kbn_api *api;
    /* With this, the follower takes its uplink, and on a metered one gets rare heartbeats and reads seldom.
     */
    const kbn_egress *egress;
    const char *broker; /* Only this broker's events are sent. The default is all that the token may see. */
    /* This asks for the event "firing", which lists the firing alerts after each connect and reset. */
    bool firing;

    /* This is a path with its query, such as "/api/v1/map". It is read as JSON from the aggregator being
     * followed: once the stream is open, after each event but an alert, and every `refresh_ms`. */
    const char *document;
    int64_t refresh_ms; /* The default is KBN_FOLLOWER_REFRESH_MS. */
    /* This borrows `document`. Returning false counts as a failure of that aggregator. */
    bool (*on_document)(void *context, json_t *document, kbn_error *err);

    /* This is called when the stream is open and the document was accepted. */
    void (*on_connected)(void *context, const char *url);
    /* `data` is JSON. The kind "reset" says that events were missed. */
    void (*on_event)(void *context, const char *kind, const char *data);
    /* This is called after each failed attempt and each lost connection. The follower goes on trying. */
    void (*on_failure)(void *context, const kbn_error *err);
    void *context;
} kbn_follower_options;

KBN_NONNULL kbn_follower *kbn_follower_start(uv_loop_t *loop, const kbn_follower_options *options);
/* No callback follows. The memory is free after the loop's next turn. Accepts NULL. */
void kbn_follower_stop(kbn_follower *follower);
