/* records.h: what the engine hands to the store, and gets back after a restart. Kinds are stored by number.
 */
#pragma once

#include "kbn/aggregator/events.h"
#include "kbn/aggregator/settings.h"

typedef enum {
    KBN_RECORD_REPORT,
    KBN_RECORD_ALERT,
    KBN_RECORD_TICK, /* time alone changed the network: the steady and the wall clock */
    KBN_RECORD_EVENT,
    KBN_RECORD_SETTING,
    KBN_RECORD_PURGE, /* of the removed settings; it has no content */
    KBN_RECORD_CHECKPOINT,
    KBN_RECORD_KIND_COUNT
} kbn_record_kind;

/* A batch is records, each a kind and its bytes. */
void kbn_record_append(kbn_buffer *batch, kbn_record_kind kind, const kbn_buffer *content);
bool kbn_record_next(kbn_cursor *batch, kbn_record_kind *kind, kbn_cursor *content);

typedef struct {
    kbn_instant arrived;
    int64_t sample_wall_ms; /* the report's time on our clock */
    int64_t clock_offset_ms;
    kbn_report report;
} kbn_report_record;

void kbn_report_record_encode(const kbn_report_record *record, kbn_buffer *out);
/* With a NULL arena, it leaves the links unread. */
bool kbn_report_record_decode(kbn_cursor in, kbn_arena *arena, kbn_report_record *record);

/* An alert's new state. One that is resolved is gone. */
typedef struct {
    kbn_alert_facts facts;
    int64_t began_ms;
} kbn_alert_record;

void kbn_alert_record_encode(const kbn_alert_record *record, kbn_buffer *out);
bool kbn_alert_record_decode(kbn_cursor in, kbn_alert_record *record);

void kbn_setting_encode(const kbn_setting *setting, kbn_buffer *out);
bool kbn_setting_decode(kbn_cursor in, kbn_setting *setting); /* It borrows from `in`. */

void kbn_next_hop_change_encode(const kbn_next_hop_change *change, kbn_buffer *out);
void kbn_put_link_key(kbn_buffer *out, const kbn_link_key *key);
kbn_link_key kbn_get_link_key(kbn_cursor *in);
