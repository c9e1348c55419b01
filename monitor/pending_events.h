/* pending_events.h: the alert events that one command must still be run for. It has no clock or I/O.
 * Events wait in order. If some were missed or found no room, it resynchronizes: it makes events from the
 * difference between the alerts that fire and those that the command knows of. Alerts are JSON objects, keyed
 * by their "id". */
#pragma once

#include <jansson.h>

#include "kbn/model/mesh.h"

enum { KBN_MAX_WAITING_EVENTS = 256 };

typedef struct {
    char *command;
    json_t *waiting;
    /* The command was run for these alerts' firing, and has not finished running for their end. */
    json_t *open;
    json_t *notified;  /* This holds the "since" of each open alert for which this process ran the command. */
    bool needs_resync; /* Events may be missing from `waiting`. */
} kbn_pending_events;

/* Returns an empty queue. `open`, which may be NULL, is what an earlier process left, and is copied. */
kbn_pending_events kbn_pending_events_make(const char *command, json_t *open);
void kbn_pending_events_free(kbn_pending_events *pending);

/* Returns the alert's text under `key`, or "" if there is none. */
const char *kbn_alert_text(const json_t *alert, const char *key);
bool kbn_alert_fires(const json_t *alert);

/* Queues an alert event if its rule names the command. Returns false if there was no room. */
bool kbn_pending_events_add(kbn_pending_events *pending, const kbn_mesh *mesh, json_t *event);
/* Returns the next event to run the command with, or NULL. The caller releases it, after
 * kbn_pending_events_done(). `firing` holds all alerts that fire, and is NULL while that is unknown. */
json_t *kbn_pending_events_next(kbn_pending_events *pending, const kbn_mesh *mesh, json_t *firing);
/* Notes that the command has finished with the event. */
void kbn_pending_events_done(kbn_pending_events *pending, const json_t *event);
