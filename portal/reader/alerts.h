/* alerts.h: the alerts that a reader sees, and the silences, drains and pins. An alert is visible if its
 * broker is, and every metric that its rule reads. */
#pragma once

#include "kbn/aggregator/overrides.h"
#include "network.h"

typedef struct kbn_visible_alert kbn_visible_alert;

/* Loops over the alerts that are pending or firing. */
#define KBN_EACH_ALERT(alert, reader) KBN_READER_EACH(kbn_visible_alert, alert, kbn_reader_next_alert, reader)
const kbn_visible_alert *kbn_reader_next_alert(const kbn_reader *reader, kbn_reader_position *position);

/* Where the summary could name a hidden broker, the copy has the rule's name in its place. */
kbn_alert_facts kbn_reader_alert_facts(const kbn_reader *reader, const kbn_visible_alert *alert);

/* What a page says of an alert. */
typedef struct {
    const char *text;  /* The summary, with the newest values that the reader may have. */
    const char *as_of; /* It says when those are from, and is NULL if they are the present ones. */
} kbn_alert_text;

/* The text lasts as long as both the arena and the alert. */
kbn_alert_text kbn_reader_alert_text(const kbn_reader *reader, const kbn_visible_alert *alert,
                                     kbn_arena *arena);

/* Returns the broker that the alert belongs to, or NULL for an alert on the whole network. */
const kbn_visible_broker *kbn_visible_alert_broker(const kbn_visible_alert *alert);
/* Returns false if no silence covers the alert. The silence itself may be hidden, so only its end is given.
 */
bool kbn_reader_silenced_until(const kbn_reader *reader, const kbn_alert_facts *alert,
                               int64_t *until_wall_ms);

#define KBN_EACH_OVERRIDE(override, reader)                                                                  \
    KBN_READER_EACH(kbn_override, override, kbn_reader_next_override, reader)
const kbn_override *kbn_reader_next_override(const kbn_reader *reader, kbn_reader_position *position);
/* Returns NULL if the reader sees no override with that id. */
const kbn_override *kbn_reader_find_override(const kbn_reader *reader, kbn_uuid id);
