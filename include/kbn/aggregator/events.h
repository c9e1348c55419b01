/* events.h: the log of alerts, reroutes, operators' actions and changed paths, in order.
 * The newest events stay in memory, so that a reader can resume. */
#pragma once

#include "kbn/aggregator/alerts.h"

enum { KBN_EVENT_MEMORY = 16 << 20 };

/* These values are stored, so they must not be renumbered. */
typedef enum {
    KBN_EVENT_ALERT,
    KBN_EVENT_REROUTE,
    KBN_EVENT_ACTION,
    KBN_EVENT_PATH,
    KBN_EVENT_KIND_COUNT
} kbn_event_kind;
extern const char *const kbn_event_kind_names[KBN_EVENT_KIND_COUNT];

typedef struct {
    const char *to;
    const char *old_next, *next; /* Each is NULL for no route. */
    const char *link_name;       /* This names the link to `next`, if that is a parallel one. */
    kbn_milli cost;              /* The cost is set only with `next`. */
} kbn_next_hop_change;

typedef struct {
    uint64_t version; /* This is the version of the routes after the change. */
    const char *from;
    const char *reason;
    const char *reason_about; /* This is the broker that `reason` mentions. */
    const char *own_reason;   /* This reason mentions nothing but the routes of `from`. */
    kbn_reads reads;
    size_t change_count;
    /* So many changes are not listed, because one plan moved very many. Read the table again. */
    size_t omitted;
    kbn_cursor changes; /* Read these with kbn_reroute_next_change(). */
} kbn_reroute;

/* This is an entry of the audit log. */
typedef struct {
    const char *who, *what;
    const char *broker; /* Whoever sees this broker sees the action. With NULL, only administrators do. */
    kbn_reads reads;
} kbn_operator_action;

/* The IP hops of a link have changed. */
typedef struct {
    kbn_link_key link;
    kbn_cursor traceroutes; /* Read these with kbn_path_change_read(). */
} kbn_path_change;

/* The traceroutes point into `room`. */
typedef struct {
    kbn_traceroute before, now;
    kbn_ip_hop room[2][KBN_MAX_IP_HOPS];
} kbn_changed_hops;

void kbn_path_change_read(const kbn_path_change *change, kbn_changed_hops *hops);

/* An event borrows its strings from the record that it was decoded from. */
typedef struct {
    uint64_t number; /* Events are numbered from 1, without gaps. */
    int64_t wall_ms;
    kbn_event_kind kind;
    union {
        kbn_alert_facts alert;
        kbn_reroute reroute;
        kbn_operator_action action;
        kbn_path_change path;
    };
} kbn_event;

/* Takes the next change off `reroute`. Returns false after the last. */
bool kbn_reroute_next_change(kbn_reroute *reroute, kbn_next_hop_change *change);

/* Returns the broker that the event belongs to, or NULL. */
const char *kbn_event_broker(const kbn_event *event);
bool kbn_sees_event(const kbn_grant *grant, const kbn_event *event);
const char *kbn_reroute_reason_for(const kbn_grant *grant, const kbn_reroute *reroute);

void kbn_event_encode(const kbn_event *event, kbn_buffer *out);
bool kbn_event_decode(kbn_cursor in, kbn_event *event);

/* A zeroed log is empty. It always holds that forgotten <= stored <= released <= newest. */
typedef struct {
    uint64_t forgotten; /* Events up to this number have left memory. */
    uint64_t stored;    /* Events up to this number are on disk. */
    uint64_t
        released; /* Only these may be sent to anyone. It is above `stored` only if the store has failed. */
    uint64_t newest;
    KBN_ARRAY(struct kbn_event_record *) records;
    size_t first_record, bytes;
} kbn_event_log;

/* Returns false unless forgotten < number <= newest. The event is valid until the engine next changes. */
bool kbn_event_log_get(const kbn_event_log *log, uint64_t number, kbn_event *event);
