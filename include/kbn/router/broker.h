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
    bool has_retained;     /* It keeps retained values. */
    bool has_transactions; /* It can take a message in two steps, and so exactly once. */
    bool drops_properties; /* It keeps a retained value's payload, but no properties and no expiry. */
} kbn_broker_caps;

/* ---- Messages from the broker ---- */

/* Numbers what the broker sends and the router must acknowledge. It only ever rises. */
typedef uint64_t kbn_ack_token;

typedef struct {
    kbn_ack_token token;
    /* It is 0 unless the message is to be taken exactly once. The broker may then send it again under the
     * same handle, until a `released` event names that. */
    uint32_t handle;
    bool redelivered;     /* The broker may have sent it before. */
    bool is_late;         /* It was first sent on an earlier connection, so a later message of QoS 0 may have
                             overtaken it. */
    size_t skipped_bytes; /* If it is not 0, the payload had this size, and was too large to be read. */
} kbn_broker_arrival;

/* ---- Messages to the broker ---- */

/* Numbers the messages that the core gives to the broker, from 0. A message keeps its number when it is
 * retried. */
typedef uint64_t kbn_delivery_id;

/* A message that must arrive exactly once goes in a transaction, which the core names by a handle from 1 to
 * this. */
enum { KBN_MAX_TRANSACTION_HANDLE = 32767 };

typedef struct {
    kbn_delivery_id id;
    uint64_t key; /* With the topic, it tells the message from all others. No router's restart changes it. */
    int qos;
    uint32_t handle; /* of its transaction, or 0 for none */
    bool repeated;   /* The broker may have this transaction's message already. */
} kbn_broker_delivery;

typedef enum {
    KBN_DELIVERY_OK,    /* The broker has the message. In a transaction, it holds it until commit(). */
    KBN_DELIVERY_RETRY, /* The broker was busy, or the connection has ended. It may have the message even so.
                         */
    KBN_DELIVERY_REFUSED, /* The broker will never take the message. */
} kbn_delivery_result;

/* ---- Retained values ---- */

/* The marker is a number that the router retains on its broker, and raises after retained values have
 * changed. A broker that comes back from an older save shows an older marker. This one says that it has not
 * restarted. */
#define KBN_MARKER_CURRENT UINT64_MAX

typedef struct {
    const char *flaw; /* It is NULL if the scan is complete. Otherwise it says why values may be missing, and
                         the cure. */
    bool marker_usable; /* It is false if the broker does not let the router keep a marker. */
} kbn_scan_result;

/* Each is NULL, or gives a present cause and its cure in words. They are good until the next call on the
 * adapter. */
typedef struct {
    const char *down;          /* why the session is not connected */
    const char *misconfigured; /* what in the broker's settings keeps the router from its promises */
    const char *duplicate;     /* why another router seems to run for this site */
} kbn_broker_problems;

typedef enum {
    KBN_INTAKE_OPEN,   /* Messages are read and passed on. */
    KBN_INTAKE_PAUSED, /* Nothing is read until the next flush(), so that the disk can catch up. */
    /* The disk is failing. Deliveries go on, and the broker is left to keep its messages until the intake
       opens. */
    KBN_INTAKE_CLOSED,
} kbn_broker_intake;

typedef enum {
    KBN_FLOWS_UNJUDGED, /* The broker has not yet shown what it can do. */
    KBN_FLOWS_FIT,
    KBN_FLOWS_LOOP,
} kbn_flows_verdict;

typedef struct {
    /* ---- The adapter's life ---- */

    /* Connects as `mesh` says for the site `site`, at the start and after each reload. Connections whose
     * settings are unchanged stay up. It borrows both until the next call. */
    void (*configure)(void *self, const kbn_mesh *mesh, const kbn_mesh_broker *site);
    /* Does what is due and writes what has gathered. `intake` holds for messages from the site's clients
     * until the next call. Returns when it must be called again, or KBN_NEVER. */
    int64_t (*flush)(void *self, kbn_broker_intake intake, int64_t now_ms);
    kbn_broker_problems (*problems)(void *self);
    /* Says whether this broker can carry the flows of `mesh`, which need not be the configured one. With
     * KBN_FLOWS_LOOP, `err` has the cause and the cure. It is NULL in an adapter whose brokers always can. */
    kbn_flows_verdict (*judge_flows)(const void *self, const kbn_mesh *mesh, const kbn_mesh_broker *site,
                                     kbn_error *err);
    /* For an orderly stop. Returns whether the broker has read all that was flushed before the first call, or
     * is away. */
    bool (*is_heard)(void *self);
    /* Says goodbye to the broker, if `orderly`, and frees the adapter. No event follows. */
    void (*close)(void *self, bool orderly);

    /* ---- Messages from the site's clients ---- */

    /* Before the first configure(): the filters of the last `subscribed` event of an earlier run. */
    void (*restore_interest)(void *self, const kbn_strings *filters);
    /* Subscribes to just these topic filters, which it copies. A message that several match comes once. */
    void (*set_interest)(void *self, const kbn_strings *filters);
    /* All that came up to `token` is on disk, so the broker may forget it. Nothing is acknowledged sooner. */
    void (*ack_through)(void *self, kbn_ack_token token);

    /* ---- Messages to the site's clients ---- */

    /* Whether it is time for a burst of deliveries. It says no until a burst would be large enough to pay. */
    bool (*is_ready)(const void *self);
    /* Whether the broker can take this delivery now. */
    bool (*has_room)(const void *self, kbn_broker_delivery delivery);
    /* Publishes a message for which there is room. One `delivered` event follows, possibly at once. */
    void (*publish)(void *self, kbn_broker_delivery delivery, const kbn_message *message);
    /* Lets the broker pass on the message of a transaction, if it holds one. A `committed` event follows,
     * unless the connection ends first. It does no harm to commit again, until the handle is used for another
     * message. */
    void (*commit)(void *self, uint32_t handle);

    /* ---- Retained values, at a broker that has them ---- */

    /* Has the broker show the values that it retains on `topics`, or with NULL on all that the interest
     * matches. `scanned` events follow, and then `scan_done`, unless the connection ends first. One scan runs
     * at a time. Each `message` event for what was published before a value was shown comes before
     * `scan_done`. */
    void (*scan)(void *self, const kbn_strings *topics);
    /* Sets the marker, after all that was published so far. */
    void (*set_marker)(void *self, uint64_t marker);

    /* ---- The router's own topics, under kbn/ ---- */

    /* Publishes without acknowledgement, and never waits for the disk. False if it cannot now. */
    bool (*post)(void *self, const char *topic, kbn_cursor payload);
    /* Posts the answer to the event `trace_requested`. */
    void (*answer_trace)(void *self, kbn_cursor answer);
    /* Keeps `text` retained on `topic` for the rest of this run, also after the broker has been away. ""
     * removes it. It copies both. */
    void (*retain)(void *self, const char *topic, const char *text);
    /* Retains `json` as the status of the subscription OWNER/ID; "" removes it. False if it cannot now. */
    bool (*publish_status)(void *self, const char *name, const char *json);
} kbn_broker_ops;

typedef struct {
    const kbn_broker_ops *ops;
    void *self;
} kbn_broker_adapter;

/* What an event points to is good only during the call. */
typedef struct {
    /* The session is connected. With `session_lost`, the broker had no session for the router. `marker` is
     * the one that the broker has, or 0 for none. */
    void (*up)(void *context, kbn_broker_caps caps, bool session_lost, uint64_t marker);
    /* The session is not connected. Each message that was in flight has had its `delivered` event. */
    void (*down)(void *context);
    /* The broker's session now has the interest. `filters` must be saved for restore_interest(), and only the
     * adapter knows what they mean. */
    void (*subscribed)(void *context, const kbn_strings *filters, bool is_current);

    /* A client has published `message`. */
    void (*message)(void *context, const kbn_message *message, kbn_broker_arrival arrival);
    /* The broker will not send the message with this handle again, nor any earlier one. It reuses the handle
     * once `token` is acknowledged. */
    void (*released)(void *context, uint32_t handle, kbn_ack_token token);
    /* A client has published what cannot be forwarded, and `message` is as near to that as can be. */
    void (*set_aside)(void *context, const kbn_message *message, const char *reason);
    /* The broker has dropped messages that it had for the router. `cause` says so, with the cure. */
    void (*missed)(void *context, const char *cause);

    /* Messages of QoS 0 may be lost: so much has come at once that the broker may have dropped some, of which
     * it says nothing, or the intake was closed.
     */
    void (*flooded)(void *context);
    /* The value that is retained on this message's topic may have changed, though no `message` event says so.
     * With `is_live` a client has published it during this connection, and its `message` event follows. */
    void (*retained_unsure)(void *context, const kbn_message *message, bool is_live);

    /* `reason` is NULL unless the result is KBN_DELIVERY_REFUSED. */
    void (*delivered)(void *context, kbn_delivery_id id, kbn_delivery_result result, const char *reason);
    void (*committed)(void *context, uint32_t handle);

    void (*scanned)(void *context, const kbn_message *value);
    void (*scan_done)(void *context, kbn_scan_result result);
    /* The broker has acknowledged this marker. */
    void (*marker_set)(void *context, uint64_t marker);

    /* A neighbour's router has left `frame` on this broker, at a `topic` under kbn/in/. */
    void (*inbox)(void *context, const char *topic, kbn_cursor frame);
    /* Somebody who may write to the router's own topics asks for a trace. */
    void (*trace_requested)(void *context, kbn_cursor request);
    /* These are the broker's own bridges that are connected. A bridge has the same name at both of its ends.
     */
    void (*bridges)(void *context, const kbn_strings *names);

    /* Clients ask for subscriptions by meaning with retained requests. A replay of all of them begins. */
    void (*requests_replaying)(void *context);
    /* A request for the subscription OWNER/ID has come, new or replayed. Returns true if the router knew the
     * subscription and was waiting for the replay to show it, which tells that the replay is still going on.
     */
    bool (*request)(void *context, const char *name, const kbn_message *request);
    /* The replay has fallen silent. The handler appends at most `limit` names that it still misses. If there
     * are any, the adapter asks for each by name, and then sends this event again. */
    void (*requests_idle)(void *context, size_t limit, kbn_strings *missing);

    /* The broker has refused the router something that it needs, as by an ACL. `text` says what. */
    void (*error)(void *context, const char *text);
    void *context;
} kbn_broker_events;

/* The router adds nothing to a message, so only its topic and payload can tell that it was seen before. */
static inline uint64_t kbn_message_fingerprint(const kbn_message *message) {
    return kbn_hash(kbn_hash_text(0, message->topic), message->payload, message->payload_size);
}

/* The router's own topics on its broker start with this, and go on with the site's name. */
#define KBN_OWN_TOPICS "kbn/router/"
/* Returns kbn/router/SITE/LEAF, which the caller frees. These two leaves are for kbnctl trace. */
KBN_NONNULL char *kbn_router_own_topic(const char *site, const char *leaf);
#define KBN_TRACE_REQUESTS "trace"
#define KBN_TRACE_ANSWERS "traced"
