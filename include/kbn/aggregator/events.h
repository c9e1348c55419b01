/* events.h: what happened, in order. The newest events stay in memory, so that a reader can resume. */
#pragma once

#include "kbn/aggregator/alerts.h"

enum { KBN_EVENT_MEMORY = 16 << 20 };

/* Stored by number. */
typedef enum { KBN_EVENT_ALERT, KBN_EVENT_REROUTE, KBN_EVENT_ACTION, KBN_EVENT_KIND_COUNT } kbn_event_kind;
extern const char *const kbn_event_kind_names[KBN_EVENT_KIND_COUNT];

typedef struct {
    const char *to;
    const char *old_next, *next; /* NULL for no route */
    const char *link_name;       /* of the link to `next`, if that is a parallel one */
    kbn_milli cost;              /* only with `next` */
} kbn_next_hop_change;

typedef struct {
    uint64_t version; /* of the routes after it */
    const char *from;
    const char *reason;
    const char *reason_about; /* the broker that the reason tells of */
    const char *own_reason;   /* tells of nothing but `from`'s own routes */
    kbn_reads reads;
    size_t change_count;
    size_t omitted;     /* changes that are not listed, when one plan moved very many: read the table again */
    kbn_cursor changes; /* for kbn_reroute_next_change() */
} kbn_reroute;

/* Something that a person did. */
typedef struct {
    const char *who, *what;
    const char *broker; /* whoever sees this broker sees the action; with NULL, only administrators do */
    kbn_reads reads;
} kbn_operator_action;

/* It borrows its strings from the record that it was decoded from. */
typedef struct {
    uint64_t number; /* from 1, without gaps */
    int64_t wall_ms;
    kbn_event_kind kind;
    union {
        kbn_alert_facts alert;
        kbn_reroute reroute;
        kbn_operator_action action;
    };
} kbn_event;

/* Takes the next change off `reroute`. False after the last. */
bool kbn_reroute_next_change(kbn_reroute *reroute, kbn_next_hop_change *change);

/* The broker that it belongs to, or NULL. */
const char *kbn_event_broker(const kbn_event *event);
bool kbn_sees_event(const kbn_grant *grant, const kbn_event *event);
const char *kbn_reroute_reason_for(const kbn_grant *grant, const kbn_reroute *reroute);

void kbn_event_encode(const kbn_event *event, kbn_buffer *out);
bool kbn_event_decode(kbn_cursor in, kbn_event *event);

/* Zeroed means empty. */
typedef struct {
    uint64_t forgotten; /* events up to this number have left memory */
    uint64_t stored;    /* events up to this number are on disk, and only those may be told */
    uint64_t newest;
    KBN_ARRAY(struct kbn_event_record *) records;
    size_t first_record, bytes;
} kbn_event_log;

/* False unless forgotten < number <= newest. The event is good until the engine next changes. */
bool kbn_event_log_get(const kbn_event_log *log, uint64_t number, kbn_event *event);
