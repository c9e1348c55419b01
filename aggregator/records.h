/* records.h: the records that the engine hands to the store, and gets back after a restart.
 * Each decoder borrows strings from its input, and returns false if the record is damaged. */
#pragma once

#include "kbn/aggregator/events.h"
#include "kbn/aggregator/settings.h"

/* These values are stored, so they must not be renumbered. */
typedef enum {
    KBN_RECORD_REPORT,
    KBN_RECORD_ALERT,
    KBN_RECORD_TICK, /* A timer changed the network. The content is the steady and the wall clock. */
    KBN_RECORD_EVENT,
    KBN_RECORD_SETTING,
    KBN_RECORD_PURGE, /* The removed settings were dropped. There is no content. */
    KBN_RECORD_CHECKPOINT,
    KBN_RECORD_INCIDENT, /* See incidents/record.h. */
    KBN_RECORD_KIND_COUNT
} kbn_record_kind;

/* A batch is a sequence of records, each a kind and its content. These append one, and read the next. */
void kbn_record_append(kbn_buffer *batch, kbn_record_kind kind, const kbn_buffer *content);
bool kbn_record_next(kbn_cursor *batch, kbn_record_kind *kind, kbn_cursor *content);

typedef struct {
    kbn_instant arrived;
    int64_t sample_wall_ms; /* This is the report's time on our clock. */
    int64_t clock_offset_ms;
    kbn_report report;
} kbn_report_record;

void kbn_report_record_encode(const kbn_report_record *record, kbn_buffer *out);
/* With a NULL arena, it leaves the links unread. */
bool kbn_report_record_decode(kbn_cursor in, kbn_arena *arena, kbn_report_record *record);

/* This is an alert's new state. An alert that is resolved is gone. */
typedef struct {
    kbn_alert_facts facts;
    int64_t began_ms;
} kbn_alert_record;

void kbn_alert_record_encode(const kbn_alert_record *record, kbn_buffer *out);
bool kbn_alert_record_decode(kbn_cursor in, kbn_alert_record *record);

void kbn_setting_encode(const kbn_setting *setting, kbn_buffer *out);
bool kbn_setting_decode(kbn_cursor in, kbn_setting *setting);

void kbn_next_hop_change_encode(const kbn_next_hop_change *change, kbn_buffer *out);
void kbn_put_alert_facts(kbn_buffer *out, const kbn_alert_facts *alert);
void kbn_get_alert_facts(kbn_cursor *in, kbn_alert_facts *alert);
void kbn_put_link_key(kbn_buffer *out, const kbn_link_key *key);
kbn_link_key kbn_get_link_key(kbn_cursor *in);
