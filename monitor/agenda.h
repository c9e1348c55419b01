/* agenda.h: what one command has been told, and must still be told. No clock or I/O.
 * Events wait in order. Where some were missed or found no room, it makes up the difference between the
 * alerts that fire and those that the command knows of. Alerts are JSON objects, kept by their "id". */
#pragma once

#include <jansson.h>

#include "kbn/model/mesh.h"

enum { KBN_MAX_WAITING_EVENTS = 256 };

typedef struct {
    char *command;
    json_t *waiting;
    json_t *open;  /* alerts that it was told fire, and has not finished hearing the end of */
    json_t *told;  /* the "since" of each of those that it was told of by this process */
    bool in_doubt; /* `waiting` may not be all */
} kbn_agenda;

/* `open`, which may be NULL, is from an earlier process. */
kbn_agenda kbn_agenda_make(const char *command, json_t *open);
void kbn_agenda_free(kbn_agenda *agenda);

const char *kbn_alert_text(const json_t *alert, const char *key); /* "" if absent. */
bool kbn_alert_fires(const json_t *alert);
bool kbn_rule_runs(const kbn_rule_spec *rule, const char *command); /* Accepts NULL. */

/* Takes any alert event, and keeps those that are the command's. False if it found no room. */
bool kbn_agenda_add(kbn_agenda *agenda, const kbn_mesh *mesh, json_t *event);
/* The next event to run the command with, or NULL. The caller releases it, after kbn_agenda_done().
 * `firing` has all alerts that fire, and is NULL while that is unknown. */
json_t *kbn_agenda_next(kbn_agenda *agenda, const kbn_mesh *mesh, json_t *firing);
void kbn_agenda_done(kbn_agenda *agenda, const json_t *event);
