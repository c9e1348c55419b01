/* parts.h: the core's state, and what its files ask of each other. */
#pragma once

#include "core/core.h"
#include "core/echoes.h"
#include "core/subscriptions.h"
#include "kbn/base/random.h"
#include "wire/parcel.h"

/* A site adds to a link's queue only below this, which leaves the rest for transit. */
enum { KBN_OWN_QUEUE_BYTES = 256 << 10 };

/* The way from here to a site. Without one, it has no edges. */
typedef struct {
    KBN_ARRAY(const kbn_edge *) edges; /* of the core's `plan` */
    uint64_t signature; /* changes with the way, and when a link on it may have lost something */
    kbn_outlink *first;
    kbn_site *next, *last_next; /* the neighbour now, and the latest that there was */
} kbn_way;

typedef struct {
    uint64_t end;
    size_t bytes, messages;
} kbn_flight;

/* What this site sends to another. All positions are the log's. */
typedef struct {
    int64_t queued;     /* messages that are not acknowledged; with none, the positions mean nothing */
    uint64_t floor;     /* all before this is acknowledged, or has overflowed */
    uint64_t cursor;    /* the next record to look at */
    uint64_t after;     /* the end of the last record sent in this round */
    uint64_t delivered; /* as its latest receipt says */
    uint64_t round;
    uint64_t detour_end;           /* of the last record that left the route */
    int64_t on_route_until_ms;     /* after a possible loss, none does */
    KBN_ARRAY(kbn_flight) flights; /* records that were sent, in any round */
    size_t flight_bytes;
    kbn_pace pace;
    int64_t heard_ms, poll_ms, poll_gap_ms;
    uint64_t repaired; /* stands for the epoch and topics for which it has had all retained values */
    bool unsaved;
    int64_t watched; /* messages that it would have got */
} kbn_outflow;

/* A batch that has overtaken the one before it. */
typedef struct {
    kbn_parcel parcel; /* without its stops and its batch */
    kbn_stop here;
    kbn_buffer batch;
    int64_t came_ms;
} kbn_early_batch;

/* What another site sends to this one. All positions are those of its log. */
typedef struct {
    uint64_t epoch, former_epoch;
    uint64_t received, delivered;
    size_t batches;     /* between those two */
    uint64_t gap_round; /* to be told */
    bool receipt_due, unsaved;
    size_t unreceipted_bytes;
    int64_t receipt_ms;
} kbn_inflow;

/* It lives as long as the core. */
struct kbn_site {
    char *name;
    uint32_t node;                 /* its place among the sites, and in the plan */
    const kbn_mesh_broker *broker; /* NULL if the mesh file does not have it */
    kbn_buffer advert_bytes;
    kbn_advert advert;        /* points into those */
    kbn_strings subscribable; /* what subscriptions may see, at this site and of it */
    kbn_site_table table;
    kbn_way way;
    kbn_outflow out;
    kbn_inflow in;
    KBN_ARRAY(kbn_early_batch) early;      /* by their ends, falling */
    KBN_ARRAY(kbn_hop_receiver) receivers; /* of its links to here */
    int64_t calling_until_ms;
};

typedef KBN_ARRAY(kbn_site *) kbn_sites;

typedef struct {
    const char *filter;
    kbn_sites sites;
} kbn_interest;

typedef struct {
    KBN_ARRAY(kbn_interest) interests;
    kbn_strings cover, subscribed;
    bool cover_due, cover_moved;
    bool listening;    /* the broker has confirmed the cover */
    kbn_sites wanting; /* the message at hand */
    /* The batch that is not in the log yet: */
    kbn_buffer batch, mask, filtered, item;
    kbn_sites slots;
    /* The latest message, and the subscriptions by which it has come: */
    uint64_t fingerprint;
    KBN_ARRAY(uint32_t) subscriptions;
} kbn_intake;

typedef struct kbn_arrival kbn_arrival;
typedef struct kbn_retained kbn_retained;

/* A message that the broker is about to get, or has not acknowledged. */
typedef struct {
    kbn_item item;
    kbn_arrival *arrival;
    char *match; /* the topic under kbn/match/ that it goes to, or NULL for its own */
    bool last;   /* of its arrival */
    enum { KBN_WAITING, KBN_PUBLISHED, KBN_SETTLED } state;
    int id, complaints;
    kbn_retained *retained; /* that it sets */
} kbn_delivery;

enum { KBN_DELIVERY_RING = 512 };

typedef struct {
    kbn_arrival *first, *last, *unread;
    size_t bytes, result_bytes; /* of messages, and of queries' results */
    kbn_strings matches;        /* that the latest delivery's message has yet to go to */
    kbn_delivery ring[KBN_DELIVERY_RING];
    uint64_t head, next, tail; /* the oldest, the next to publish, and the end */
    uint64_t suspects_end;     /* those before it go one at a time */
    size_t window;             /* 0 while the broker is down */
    size_t unacknowledged[3];  /* by QoS */
    bool winding_down;
} kbn_deliveries;

typedef struct {
    kbn_table by_topic;
    size_t bytes;
    int64_t assert_ms; /* when doubtful values are published again */
    int64_t repair_ms;
    int64_t replayed_ms; /* when the replay after connecting is taken to be over */
    size_t replays;
} kbn_retention;

typedef struct {
    kbn_spool *spool;
    kbn_buffer record;
    bool unsynced, urgent, epoch_unsynced;
    bool failed; /* a record is missing, so only a snapshot helps */
    uint64_t snapshot_start;
    size_t snapshot_bytes;
    int64_t save_ms;
} kbn_journal;

typedef struct {
    kbn_channel_plan plan;
    int64_t until_ms;
    bool in_force;
    kbn_dispatcher *dispatcher; /* made when it is needed */
    KBN_ARRAY(kbn_tree_member) members;
    double routes_cost, saved_cost;
} kbn_dispatching;

struct kbn_core {
    const kbn_mesh *mesh;
    const kbn_ontology *ontology;
    kbn_uuid_text ontology_digest;
    kbn_core_hooks hooks;
    kbn_instant now;
    int64_t wake_ms;
    kbn_random random;
    uint64_t epoch; /* tells this log's positions from those of an earlier one */

    kbn_table sites_by_name;
    kbn_sites sites;
    kbn_site *self;
    kbn_outlinks links;
    bool standby_called_for;
    int64_t connected_ms; /* when a link that is no standby was last up */
    kbn_strings bridges;
    bool advert_due, bridged;
    uint64_t advert_version;
    int64_t advert_ms;

    kbn_map map;
    kbn_routes *plan;
    bool guided, plan_due, map_is_new;
    int64_t plan_ms;
    size_t lapsed; /* of the map's drains and pins, at the last plan */

    kbn_spool *log;
    uint64_t durable_end, damage_end;
    kbn_journal journal;
    kbn_intake intake;
    kbn_deliveries deliveries;
    kbn_retention retention;
    kbn_echo_guard echoes;
    kbn_subscribers subscribers;
    kbn_queries queries;
    kbn_tables tables;
    kbn_overlaps overlaps;
    kbn_dispatching channels;
    size_t early_bytes;
    kbn_content *content; /* of the message at hand */

    int64_t counters[KBN_ROUTER_COUNTER_COUNT];
    uint64_t troubles;
    kbn_error problem;
};

/* core.c */
kbn_site *kbn_site_find(const kbn_core *core, const char *name);
kbn_site *kbn_site_add(kbn_core *core, const char *name); /* Or finds it. NULL if there are too many. */
/* This site is too: messages for its own subscribers pass through the log like any others. */
bool kbn_site_is_reachable(const kbn_core *core, const kbn_site *site);
void kbn_core_wake(kbn_core *core, int64_t at_ms);
/* Whether `at_ms` has come. If not, the core will step then. */
bool kbn_core_due(kbn_core *core, int64_t at_ms);
void kbn_core_trouble(kbn_core *core, kbn_router_counter counter, int64_t count, const char *format, ...)
    KBN_PRINTF(4, 5);
void kbn_core_refuse(kbn_core *core, const kbn_message *message, const kbn_site *origin, const char *reason);
bool kbn_core_is_echo(kbn_core *core, const kbn_message *message, uint64_t fingerprint,
                      kbn_direction direction);

/* links.c */
void kbn_links_configure(kbn_core *core);
kbn_outlink *kbn_links_find(const kbn_core *core, const char *to, const char *name);
bool kbn_link_has_room(const kbn_outlink *link); /* For this site's own data. Accepts NULL. */
void kbn_links_review(kbn_core *core);
void kbn_links_send(kbn_core *core);
void kbn_links_free(kbn_core *core);

/* adverts.c */
void kbn_adverts_take(kbn_core *core, const kbn_site *from, kbn_cursor parcel);
void kbn_adverts_send_all(kbn_core *core, kbn_outlink *link);
void kbn_adverts_step(kbn_core *core);
bool kbn_sites_are_bridged(const kbn_site *a, const kbn_site *b); /* By their brokers' own bridge. */

/* routing.c */
void kbn_routing_step(kbn_core *core);
void kbn_routing_plan(kbn_core *core);

/* forward.c */
typedef struct {
    kbn_stops stops;
    KBN_ARRAY(const kbn_edge *) edges; /* that leads to each stop */
} kbn_itinerary;

/* Adds the way to `site`, which must have one, and returns its stop. */
kbn_stop *kbn_itinerary_reach(kbn_itinerary *tree, const kbn_core *core, const kbn_site *site);
/* For a tree that has each site once. The first gives 0 if the node is not behind the root. */
size_t kbn_itinerary_find(const kbn_itinerary *tree, uint32_t node);
void kbn_itinerary_extend(kbn_itinerary *tree, const kbn_core *core, const kbn_edge *edge);
void kbn_itinerary_free(kbn_itinerary *tree);
/* Sends a parcel of this site's: each neighbour in its tree gets its part, and so does this site. */
void kbn_forward(kbn_core *core, const kbn_parcel *parcel, bool again);
void kbn_forward_take(kbn_core *core, const kbn_site *from, kbn_cursor parcel);

/* channels.c */
/* May replace a tree of routes with another to the same targets, and returns whether it has. */
bool kbn_channels_improve(kbn_core *core, kbn_itinerary *tree, kbn_cursor batch);
void kbn_channels_reset(kbn_core *core); /* Before the plan of routes changes. */

/* intake.c */
void kbn_intake_configure(kbn_core *core);
void kbn_intake_step(kbn_core *core);
void kbn_intake_subscribed(kbn_intake *intake);
bool kbn_intake_is_listening(const kbn_core *core); /* To all that the tables ask for. */
bool kbn_site_wants(const kbn_site *site, const char *topic);
bool kbn_site_may_see(const kbn_site *site, const char *topic);
void kbn_intake_choose(const kbn_core *core, const kbn_message *message, kbn_sites *sites);
/* For retained values that nobody has just published, which no subscription sees. */
void kbn_intake_add(kbn_core *core, const kbn_item *item, const kbn_sites *to);
bool kbn_intake_seal(kbn_core *core, kbn_error *err);
void kbn_intake_free(kbn_intake *intake);

/* log.c */
typedef struct {
    uint64_t position, next;
    int64_t wall_ms;
    kbn_sites slots;  /* NULL for a site that is gone */
    kbn_cursor batch; /* until the next call on the log */
} kbn_record;

/* Reads the first record at or after `position`. Start with a zeroed one, and free it at the end. */
bool kbn_log_read(kbn_core *core, uint64_t position, kbn_record *record);
void kbn_record_free(kbn_record *record);
bool kbn_log_append(kbn_core *core, const kbn_sites *slots, kbn_cursor batch, kbn_error *err);
size_t kbn_log_used(const kbn_core *core);
void kbn_log_recount(kbn_core *core);
bool kbn_log_check(kbn_core *core, kbn_error *err); /* False if a later release has written to it. */
void kbn_log_release(kbn_core *core);

/* outflow.c */
void kbn_outflow_add(kbn_core *core, kbn_site *site, uint64_t position, size_t messages);
void kbn_outflow_overflow(kbn_site *site, uint64_t end, size_t messages);
void kbn_outflow_start_over(kbn_core *core, kbn_site *site);
void kbn_outflow_receipt(kbn_core *core, kbn_site *site, const kbn_parcel *receipt);
void kbn_outflow_step(kbn_core *core);

/* inflow.c */
void kbn_inflow_take(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel);
void kbn_inflow_delivered(kbn_site *origin, uint64_t epoch, uint64_t end, size_t bytes);
void kbn_inflow_step(kbn_core *core);

/* delivery.c */
/* Takes over `batch`. With a zeroed parcel, it belongs to no flow. */
void kbn_deliveries_add(kbn_core *core, kbn_site *origin, const kbn_parcel *parcel, kbn_buffer *batch);
void kbn_deliveries_add_result(kbn_core *core, const kbn_message *result); /* Of a query. Copies it. */
bool kbn_deliveries_full(const kbn_core *core);
void kbn_deliveries_step(kbn_core *core);
void kbn_deliveries_free(kbn_deliveries *deliveries);

/* retained.c */
/* Gives a retained message of this site its version. False if it is nothing new. */
bool kbn_retained_take(kbn_core *core, kbn_item *item);
/* Decides on a retained message of another site: false to skip it. It loses its flag if a later value stands.
 * If `*entry` is set, kbn_retained_settle() must follow. */
bool kbn_retained_admit(kbn_core *core, kbn_item *item, bool from_here, kbn_retained **entry);
void kbn_retained_settle(kbn_core *core, kbn_retained *entry, bool answered);
void kbn_retained_expect_replay(kbn_core *core, bool forgot);
void kbn_retained_subscribed(kbn_core *core);
void kbn_retained_step(kbn_core *core);
void kbn_retained_save_all(kbn_core *core);
void kbn_retained_load(kbn_core *core, kbn_cursor *in);
void kbn_retained_free(kbn_retention *retention);

/* journal.c. Stored by number; a kind that is not known is skipped. */
typedef enum {
    KBN_SAVED_IDENTITY,
    KBN_SAVED_OUTFLOW,
    KBN_SAVED_INFLOW,
    KBN_SAVED_FILTERS,
    KBN_SAVED_RETAINED,
    KBN_SAVED_SUBSCRIPTION,
    KBN_SAVED_TABLE,
} kbn_journal_kind;

bool kbn_journal_load(kbn_core *core, kbn_error *err);
kbn_buffer *kbn_journal_begin(kbn_core *core, kbn_journal_kind kind);
void kbn_journal_end(kbn_core *core);
void kbn_journal_new_epoch(kbn_core *core);
void kbn_journal_save_inflow(kbn_core *core, kbn_site *site);
