/* broker.h: what the router needs of the broker at its own site.
 *
 * An adapter for each kind of broker implements kbn_broker_ops, and reports through kbn_broker_events. It
 * owns the connections, the session and the broker's flow control, and it knows nothing of routes. The rest
 * of the router never asks which kind of broker it has: what differs is in kbn_broker_caps.
 *
 * All calls are on one thread. An event can come from the event loop, and from within configure(), flush()
 * and publish(). */
#pragma once

#include "kbn/base/hash.h"
#include "kbn/model/mesh.h"
#include "kbn/model/message.h"

/* What the adapter has learned of its broker on connecting. */
typedef struct {
    /* A replay of this many retained values may have been cut short, so a value's absence proves nothing. */
    size_t max_replay;
} kbn_broker_caps;

/* Numbers the messages that the mesh gives to the broker, from 0. A retried message keeps its number. */
typedef uint64_t kbn_delivery_id;
/* Numbers the messages that the broker gives to the mesh, from 1. */
typedef uint64_t kbn_receipt_token;

typedef enum {
    KBN_DELIVERY_OK,      /* The broker has acknowledged the message. */
    KBN_DELIVERY_RETRY,   /* The connection has ended, and `down` follows. The broker may have the message. */
    KBN_DELIVERY_REFUSED, /* The broker will never take the message. */
} kbn_delivery_result;

typedef struct {
    /* ---- The adapter's life ---- */

    /* Connects as `mesh` says for the site `site`, at the start and after each reload. Connections whose
     * settings are unchanged stay up. It borrows both until the next call. */
    void (*configure)(void *self, const kbn_mesh *mesh, const kbn_mesh_broker *site);
    /* Does what is due and writes what has gathered. Returns when it must be called again, or KBN_NEVER. */
    int64_t (*flush)(void *self, int64_t now_ms);
    /* Begins or continues an orderly stop. Returns true once no further `message` event can come. */
    bool (*stop)(void *self, int64_t now_ms);
    void (*close)(void *self);

    /* ---- Messages from the site's clients ---- */

    /* Before the first configure(): the filters of the last `subscribed` event of an earlier run. */
    void (*restore_interest)(void *self, const kbn_strings *filters);
    /* Subscribes to just these topic filters, which must not overlap. It copies them. */
    void (*set_interest)(void *self, const kbn_strings *filters);
    /* Has the broker replay the retained value of one topic. */
    void (*request_replay)(void *self, const char *topic);
    /* Every message up to `token` is on disk, so the broker may forget it. Nothing is acknowledged sooner. */
    void (*ack_through)(void *self, kbn_receipt_token token);
    /* Whether no message that it has taken still waits for ack_through(). */
    bool (*is_acked)(const void *self);
    /* Reads no message until the next flush(), so that more of them share one sync of the disk. */
    void (*pause)(void *self);

    /* ---- Messages to the site's clients ---- */

    /* Whether it is time for a burst of deliveries. It says no until a burst would be large enough to pay. */
    bool (*is_ready)(const void *self);
    /* Whether the broker can take this message now, without it overtaking an earlier one. */
    bool (*has_room)(const void *self, kbn_delivery_id id, int qos);
    /* Publishes a message for which there is room. One `delivered` event follows, possibly at once. */
    void (*publish)(void *self, kbn_delivery_id id, const kbn_message *message);

    /* ---- The router's own topics, under kbn/ ---- */

    /* Publishes without acknowledgement, and never waits for the disk. False if it cannot now. */
    bool (*post)(void *self, const char *topic, kbn_cursor payload);
    /* Retains `json` as the status of the subscription OWNER/ID; "" removes it. False if it cannot now. */
    bool (*publish_status)(void *self, const char *name, const char *json);
} kbn_broker_ops;

typedef struct {
    const kbn_broker_ops *ops;
    void *self;
} kbn_broker_adapter;

/* What the events borrow is good only during the call. */
typedef struct {
    /* The session is connected. With `session_lost`, the broker has forgotten it, and may have lost its
     * retained values too. Either way a replay of the retained values follows. */
    void (*up)(void *context, kbn_broker_caps caps, bool session_lost);
    /* The session is not connected. Each message that was in flight has had its `delivered` event. */
    void (*down)(void *context);
    /* The broker's session now has just these filters. They must be saved for restore_interest(). */
    void (*subscribed)(void *context, const kbn_strings *filters);
    /* A client has published `message`; or, with `is_replay`, the broker shows it as a retained value. */
    void (*message)(void *context, const kbn_message *message, kbn_receipt_token token, bool is_replay);
    /* `reason` is NULL unless the result is KBN_DELIVERY_REFUSED. */
    void (*delivered)(void *context, kbn_delivery_id id, kbn_delivery_result result, const char *reason);

    /* A neighbour's router has left `frame` on this broker, at a `topic` under kbn/in/. */
    void (*inbox)(void *context, const char *topic, kbn_cursor frame);
    /* The broker's own bridges that are connected. A bridge has the same name at both of its ends. */
    void (*bridges)(void *context, const kbn_strings *names);

    /* Clients ask for subscriptions by meaning with retained requests. A replay of all of them begins. */
    void (*requests_replaying)(void *context);
    /* A request for the subscription OWNER/ID, new or replayed. Returns whether the replay still owed it. */
    bool (*request)(void *context, const char *name, const kbn_message *request);
    /* The replay has fallen silent. The handler appends at most `limit` names that it still misses. The
     * adapter asks for each by name, and then sends this event again. */
    void (*requests_idle)(void *context, size_t limit, kbn_strings *missing);

    /* Something is wrong that an operator must mend, such as an ACL. `text` says what. */
    void (*error)(void *context, const char *text);
    void *context;
} kbn_broker_events;

/* The router adds nothing to a message, so only its topic and payload can tell that it was seen before. */
static inline uint64_t kbn_message_fingerprint(const kbn_message *message) {
    return kbn_hash(kbn_hash_text(0, message->topic), message->payload, message->payload_size);
}
