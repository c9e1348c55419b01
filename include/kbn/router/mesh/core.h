/* core.h: the mesh core, which carries messages from this site's broker to other sites, and theirs to it.
 *
 *   origin:       ingest -> log -> send window -> forwarding -> link
 *   transit:                              link -> forwarding -> link
 *   destination:  link -> forwarding -> receive window -> delivery queue
 *
 * It reads no clock, and touches no socket and no file but its two spools. It acts through a broker adapter
 * and link transports, and its caller passes their events on to it. So the daemon and the simulation run the
 * same code. Before each call, the caller sets the time in the context. */
#pragma once

#include "kbn/base/spool.h"
#include "kbn/router/broker.h"
#include "kbn/router/link.h"
#include "kbn/router/mesh/context.h"
#include "kbn/topology/map.h"

enum { KBN_MAX_PARALLEL_LINKS = 8 };

typedef struct kbn_core kbn_core;

/* The next hop to one site has changed. */
typedef struct {
    const char *to;
    const char *old_next, *next; /* NULL means that there was, or is, no route. */
    kbn_milli cost;              /* of the new route */
    const char *trouble;         /* It is NULL, or says that a link of the old route is late or saturated. */
} kbn_site_reroute;

/* A message that can never be forwarded or delivered as things are. */
typedef struct {
    const kbn_message *message;
    const char *origin, *reason;
    /* This site's broker has refused it. If not, the router has, and the message may lack its payload or this
     * site's name for its topic. */
    bool by_broker;
} kbn_refusal;

/* What the core asks of, and tells, its owner. No hook may call the core. */
typedef struct {
    /* Makes the transport for a link that is new in the mesh file. The core tells it which link that is by
     * configuring it, and closes it at the end. */
    kbn_link_transport (*new_transport)(void *context);
    /* A link has gone up or down, as its heartbeats show. */
    void (*link_changed)(void *context, const kbn_link_key *link, bool up);
    /* A link has become full, and then has this capacity, or is no longer so, and then it is 0. */
    void (*link_filled)(void *context, const kbn_link_key *link, int64_t capacity_kbps);
    /* Routes have changed. With `by_map` a new map is the cause, so an aggregator has announced it. */
    void (*rerouted)(void *context, const kbn_site_reroute *changes, size_t count, bool by_map);
    /* The core drops a message. */
    void (*dead_letter)(void *context, const kbn_refusal *refusal);
    /* A trace is over. `word` is that of its request. Without a `trace`, `refusal` says why none began. */
    void (*traced)(void *context, const char *word, const kbn_trace *trace, const char *refusal);
    void *context;
} kbn_core_hooks;

/* The core borrows all of these. */
typedef struct {
    kbn_router_context *context;
    const char *site;   /* this site's name, which the mesh file must have */
    kbn_spool *log;     /* for messages, until every site that they are for has acknowledged them */
    kbn_spool *journal; /* for all other state; NULL if nothing is to outlast the core */
    kbn_broker_adapter broker;
    kbn_core_hooks hooks;
} kbn_core_options;

/* ---- Its life ---- */

/* Attach any extension (see extension.h) next, and then start the core. */
KBN_NONNULL kbn_core *kbn_core_new(const kbn_core_options *options);
/* Reads the spools, and adopts the mesh file. Fails if they are another site's or a later release's. */
bool kbn_core_start(kbn_core *core, kbn_error *err);
/* Adopts the context's new mesh file. The former one must live until this returns. */
void kbn_core_configure(kbn_core *core);
/* Does all that is due. Call it after each round of events, and again by the time that it returns. */
int64_t kbn_core_step(kbn_core *core);
/* For an orderly stop: from now on it begins no further batch of deliveries. Returns whether those that were
 * begun are finished and have their marker, or cannot be because the broker is away. */
bool kbn_core_finish_deliveries(kbn_core *core);
void kbn_core_free(kbn_core *core); /* Accepts NULL. */

/* ---- Making things durable ----
 *
 * This takes three steps in each turn: prepare a commit, sync the spools that it names, if any, and finish
 * it. Only then does the core acknowledge messages to the broker and send them to other sites. One commit is
 * open at a time. What a failed sync has left out is part of the next commit. */

typedef struct {
    bool needs_sync; /* The core sets this. */
    bool failed;     /* The caller sets this, also if it has put the sync off. */
} kbn_spool_commit;

typedef struct {
    kbn_spool_commit log, journal;
    /* The rest is the core's note of what the commit covers. */
    uint64_t log_end, journal_ticket, snapshot_start;
    kbn_ack_token broker_token;
} kbn_core_commit;

/* Appends what has gathered to the spools. */
kbn_core_commit kbn_core_prepare_commit(kbn_core *core);
void kbn_core_finish_commit(kbn_core *core, const kbn_core_commit *commit);
/* Journals now what is otherwise journalled once a second. Call it before the last commit. */
void kbn_core_checkpoint(kbn_core *core);
/* Whether all that was taken from the broker is on disk, and so acknowledged. */
bool kbn_core_is_acked(const kbn_core *core);
/* Whether something waits for the journal to be synced, so that the next commit is urgent. */
bool kbn_core_awaits_journal(const kbn_core *core);

/* ---- Events of the broker adapter; broker.h says what each means ---- */

void kbn_core_on_broker_up(kbn_core *core, kbn_broker_caps caps, bool session_lost, uint64_t marker);
void kbn_core_on_broker_down(kbn_core *core);
void kbn_core_on_subscribed(kbn_core *core, const kbn_strings *filters, bool is_current);
void kbn_core_on_message(kbn_core *core, const kbn_message *message, kbn_broker_arrival arrival);
void kbn_core_on_released(kbn_core *core, uint32_t handle, kbn_ack_token token);
void kbn_core_on_flooded(kbn_core *core);
void kbn_core_on_retained_unsure(kbn_core *core, const kbn_message *message, bool is_live);
void kbn_core_on_delivered(kbn_core *core, kbn_delivery_id id, kbn_delivery_result result,
                           const char *reason);
void kbn_core_on_committed(kbn_core *core, uint32_t handle);
void kbn_core_on_scanned(kbn_core *core, const kbn_message *value);
void kbn_core_on_scan_done(kbn_core *core, kbn_scan_result result);
void kbn_core_on_marker_set(kbn_core *core, uint64_t marker);
void kbn_core_on_bridges(kbn_core *core, const kbn_strings *names);

/* ---- Links ---- */

/* These two are events of a transport; link.h says what each means. */
void kbn_core_on_frame(kbn_core *core, const char *neighbour, kbn_cursor frame);
void kbn_core_on_connection_changed(kbn_core *core, const kbn_link_key *link);
/* Has every transport write the frames that a step has queued. */
void kbn_core_flush_links(kbn_core *core);
/* Moves one of this site's links to its next URL. `why` goes to the log. */
void kbn_core_reconnect_link(kbn_core *core, const kbn_link_key *link, const char *why);

/* ---- What the aggregators say ---- */

/* Routes follow this map, except where its links do not work. The core takes it over and leaves it empty. */
void kbn_core_set_map(kbn_core *core, kbn_map *map);
/* While no aggregator answers, the core leaves slow links and ends expired drains and pins by itself. */
void kbn_core_set_has_aggregator(kbn_core *core, bool has_aggregator);
/* Whether an alert's remedy asks for this site's standby links to be open. */
void kbn_core_request_standby(kbn_core *core, bool requested);

/* ---- What operators ask for ---- */

enum { KBN_MAX_TRACE_WORD = 36 };
/* Sends a tracer to the site `to`. The hook `traced` follows once, perhaps during this call. A `word` that a
 * recent trace has is ignored. */
void kbn_core_trace(kbn_core *core, const char *word, const char *to);

typedef struct {
    enum { KBN_RESEND_IDLE, KBN_RESEND_PENDING, KBN_RESEND_TAKEN, KBN_RESEND_REFUSED } state;
    kbn_error refusal;
} kbn_resend;

/* Copies a message that the broker has refused, and gives it to the broker again as a delivery, so it does
 * not go on to other sites. It loses its retain flag if its topic has another value by then. No other resend
 * may be pending. */
void kbn_core_resend(kbn_core *core, const kbn_message *message);
/* Tells how the latest resend stands. */
KBN_NONNULL const kbn_resend *kbn_core_latest_resend(const kbn_core *core);

/* ---- Its state ---- */

/* Whether any message waits to be given to the broker, or for the broker's acknowledgement. */
bool kbn_core_is_delivering(const kbn_core *core);
/* Returns the fewest unacknowledged messages that any reachable site has in one class, or 0 if none has any.
 */
int64_t kbn_core_least_backlog(const kbn_core *core);
/* The caller frees the result with kbn_router_status_free(). It borrows its strings until the next call on
 * the core. */
kbn_router_status kbn_core_status(const kbn_core *core);
/* In watch-only mode, appends a line of text for each site that would have got messages since the last call.
 */
void kbn_core_describe_watched(kbn_core *core, kbn_strings *lines);
