/* event_log.h: writes the log of recent events that kbn/aggregator/events.h lets everyone read.
 * Events are numbered without gaps, and an event leaves memory only after it has reached the disk. */
#pragma once

#include "kbn/aggregator/events.h"

/* Copies an encoded event into the log, as the number after `newest`. */
void kbn_event_log_append(kbn_event_log *log, kbn_cursor encoded);
/* Notes that the events up to `number` are on disk, so that readers may be sent them. */
void kbn_event_log_mark_stored(kbn_event_log *log, uint64_t number);
/* Empties the log. The events up to `newest` then count as stored and forgotten. */
void kbn_event_log_restart(kbn_event_log *log, uint64_t newest);
void kbn_event_log_free(kbn_event_log *log);
