#include "notify/calls.h"

#include <assert.h>

#include "engine/acknowledgements.h"
#include "engine/incident_list.h"
#include "engine/setting_effects.h"
#include "kbn/model/json.h"

/* The first in the order has this long to claim a call. All must still fit into ten seconds. */
enum { TURN_MS = 2800, LAST_TURN_MS = 3600 };
/* A claim holds for longer than a call can take. */
enum { CLAIM_MS = 12000 };
/* Both aggregators of a pair open one incident within this time. */
enum { SAME_INCIDENT_MS = 60000 };

/* This is what the aggregators have last said of a receiver and an alert. */
typedef struct {
    bool exists;
    kbn_notice notice;
    int64_t opened_wall_ms;  /* The incident opened then. */
    int64_t claimed_wall_ms; /* This is 0 unless a call is under way. */
} shared_note;

static char *key_of(kbn_uuid receiver, kbn_uuid alert) {
    return kbn_format("%s %s", kbn_uuid_format(receiver).text, kbn_uuid_format(alert).text);
}

static int64_t number_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static shared_note read_note(const kbn_engine *engine, kbn_uuid receiver, kbn_uuid alert) {
    KBN_AUTO_FREE char *key = key_of(receiver, alert);
    const char *text = kbn_settings_get(&engine->settings, KBN_CALL_SETTING, key);
    json_auto_t *json = text ? json_loads(text, 0, NULL) : NULL;
    const char *group = kbn_json_text(json, "group");
    shared_note note = {.notice = {.receiver = receiver,
                                   .told_wall_ms = number_of(json, "told_ms"),
                                   .level = kbn_level_from_json(json),
                                   .is_over = json_is_true(json_object_get(json, "over")),
                                   .alert = alert},
                        .opened_wall_ms = number_of(json, "opened_ms"),
                        .claimed_wall_ms = number_of(json, "claimed_ms")};
    note.exists = group && kbn_uuid_parse(group, &note.notice.group);
    return note;
}

static void write_note(kbn_engine *engine, const kbn_incident *incident, const kbn_notice *notice,
                       int64_t claimed_wall_ms, kbn_instant now) {
    json_t *json =
        json_pack("{s:s, s:I, s:b, s:I, s:I}", "group", kbn_uuid_format(notice->group).text, "told_ms",
                  (json_int_t)notice->told_wall_ms, "over", notice->is_over, "opened_ms",
                  (json_int_t)incident->opened_wall_ms, "claimed_ms", (json_int_t)claimed_wall_ms);
    kbn_level_to_json(notice->level, json);
    KBN_AUTO_FREE char *key = key_of(notice->receiver, notice->alert);
    kbn_engine_set_json(engine, KBN_CALL_SETTING, key, json, now, NULL);
}

static bool is_of_later_incident(const shared_note *note, const kbn_incident *incident) {
    return incident->is_closed && note->opened_wall_ms > incident->until_wall_ms;
}

static bool is_of_earlier_incident(const kbn_engine *engine, const shared_note *note,
                                   const kbn_incident *incident) {
    int64_t distance_ms = llabs(note->opened_wall_ms - incident->opened_wall_ms);
    for (kbn_incident **other = engine->incidents.all.items; *other != incident; other++)
        if (llabs(note->opened_wall_ms - (*other)->opened_wall_ms) < distance_ms && !(*other)->is_merged &&
            kbn_incident_find_alert(*other, note->notice.alert))
            return true;
    return false;
}

/* An alert keeps its id from one outage to the next, so a note may be about an earlier one, even one that we
 * have missed. A peer that is up would have closed that. */
static bool bears_on(const kbn_engine *engine, const shared_note *note, const kbn_incident *incident,
                     kbn_turn turn) {
    if (!note->exists || !(note->notice.told_wall_ms || note->claimed_wall_ms) ||
        is_of_earlier_incident(engine, note, incident))
        return false;
    if (note->notice.is_over)
        return !incident->firing && note->notice.told_wall_ms >= incident->opened_wall_ms;
    return turn.peer_is_up || llabs(note->opened_wall_ms - incident->opened_wall_ms) <= SAME_INCIDENT_MS;
}

static shared_note find_note(const kbn_engine *engine, const kbn_callee *callee, const kbn_incident *incident,
                             const kbn_notice *notice) {
    if (notice->told_wall_ms) {
        /* Where both have told it, the receiver knows two groups, and each must end its own. */
        shared_note note = read_note(engine, callee->id, notice->alert);
        bool is_ours = kbn_uuid_equal(note.notice.group, notice->group);
        return is_ours || is_of_later_incident(&note, incident) ? note : (shared_note){0};
    }
    KBN_EACH (alert, incident->alerts) {
        shared_note note = read_note(engine, callee->id, alert->facts.id);
        if (bears_on(engine, &note, incident, callee->turn))
            return note;
    }
    return (shared_note){0};
}

/* Returns whether the notice has changed. */
static bool learn_from(const shared_note *note, const kbn_incident *incident, kbn_notice *notice) {
    if (!note->exists || !note->notice.told_wall_ms)
        return false;
    if (is_of_later_incident(note, incident)) {
        notice->is_over = true; /* The peer calls in order, so it has ended this one. */
        return true;
    }
    if (note->notice.told_wall_ms <= notice->told_wall_ms)
        return false;
    if (note->notice.is_over && incident->firing) {
        *notice = (kbn_notice){.receiver = notice->receiver}; /* For us it is not over, so we tell it anew. */
        return true;
    }
    if (note->notice.is_over && !incident->is_closed)
        return false;
    *notice = note->notice;
    return true;
}

static kbn_notice *find_notice(const kbn_incident *incident, kbn_uuid receiver) {
    KBN_EACH (notice, incident->notices)
        if (kbn_uuid_equal(notice->receiver, receiver))
            return notice;
    return NULL;
}

bool kbn_callee_knows(const kbn_callee *callee, const kbn_incident *incident) {
    const kbn_notice *notice = find_notice(incident, callee->id);
    return notice && notice->told_wall_ms && !notice->is_over;
}

typedef struct {
    kbn_call_kind kind;
    int64_t due_ms;
} debt;

/* The alerts of a merged incident still fire, so its end is that of the incident that has them now. */
static debt debt_of_end(const kbn_engine *engine, const kbn_incident *incident) {
    if (incident->is_merged)
        incident = kbn_incidents_find_heir(&engine->incidents, incident->merged_into);
    if (incident && !incident->is_closed)
        return (debt){.due_ms = KBN_NEVER};
    return (debt){.kind = KBN_CALL_END, .due_ms = incident ? incident->recheck_ms : 0};
}

static debt debt_of(const kbn_engine *engine, const kbn_callee *callee, const kbn_incident *incident,
                    const kbn_notice *notice, kbn_instant now) {
    if (notice->is_over)
        return (debt){.due_ms = KBN_NEVER};
    if (incident->is_closed && notice->told_wall_ms)
        return debt_of_end(engine, incident);
    if (incident->is_merged || kbn_incident_is_silenced(incident, &engine->overrides))
        return (debt){.due_ms = KBN_NEVER};
    if (!notice->told_wall_ms || (incident->firing && !kbn_level_covers(notice->level, incident->level)))
        return (debt){.kind = KBN_CALL_NEWS, .due_ms = incident->news_ms};
    if (!callee->repeat_ms || incident->acknowledgement.who || !incident->firing)
        return (debt){.due_ms = KBN_NEVER};
    return (debt){.kind = KBN_CALL_NEWS,
                  .due_ms = now.steady_ms + notice->told_wall_ms + callee->repeat_ms - now.wall_ms};
}

/* Returns the debt that is left when the peers have had their turn. */
static debt own_debt(kbn_engine *engine, const kbn_callee *callee, kbn_incident *incident, kbn_instant now) {
    kbn_notice *notice = find_notice(incident, callee->id);
    assert(notice);
    debt owed = debt_of(engine, callee, incident, notice, now);
    if (!callee->turn.has_peers || (!notice->told_wall_ms && owed.due_ms > now.steady_ms))
        return owed;
    shared_note note = find_note(engine, callee, incident, notice);
    if (learn_from(&note, incident, notice)) {
        owed = debt_of(engine, callee, incident, notice, now);
        kbn_incident_list_save(engine, incident);
        engine->incidents.peer_called_ms = now.steady_ms;
    }
    /* An incident that the peer has closed already closes here in a moment, or fires again. */
    if (owed.kind == KBN_CALL_NONE || (note.notice.is_over && !incident->is_closed && !incident->firing))
        return (debt){.due_ms = KBN_NEVER};
    /* A peer that is working off a backlog keeps its turn. */
    if (callee->turn.place)
        owed.due_ms = KBN_MAX(owed.due_ms, engine->incidents.peer_called_ms);
    owed.due_ms += (int64_t)KBN_MIN(callee->turn.place * TURN_MS, LAST_TURN_MS);
    if (note.claimed_wall_ms && callee->turn.peer_is_up &&
        llabs(now.wall_ms - note.claimed_wall_ms) < CLAIM_MS)
        owed.due_ms = KBN_MAX(owed.due_ms, now.steady_ms + note.claimed_wall_ms + CLAIM_MS - now.wall_ms);
    return owed;
}

void kbn_calls_enrol(kbn_engine *engine, kbn_uuid receiver) {
    KBN_EACH (entry, engine->incidents.all) {
        kbn_incident *incident = *entry;
        kbn_notice *notice = find_notice(incident, receiver);
        if (!notice && !incident->is_closed) {
            KBN_APPEND(incident->notices, (kbn_notice){.receiver = receiver});
            kbn_incident_list_save(engine, incident);
        } else if (notice && incident->is_closed && !notice->told_wall_ms && !notice->is_over &&
                   kbn_incident_is_silenced(incident, &engine->overrides)) {
            notice->is_over = true;
            kbn_incident_list_save(engine, incident);
        }
    }
}

static kbn_incident_call claim(kbn_engine *engine, const kbn_callee *callee, const kbn_incident *incident,
                               kbn_call_kind kind, kbn_instant now) {
    const kbn_notice *notice = find_notice(incident, callee->id);
    assert(notice);
    kbn_notice known = *notice;
    if (!known.told_wall_ms) {
        known.group = incident->id;
        known.alert = kbn_incident_lead(incident)->facts.id;
    }
    if (callee->turn.has_peers)
        write_note(engine, incident, &known, now.wall_ms, now);
    kbn_incident_call call = {.kind = kind, .incident = incident->id, .notice = known};
    call.notice.level = incident->level;
    call.notice.is_over = kind == KBN_CALL_END;
    return call;
}

kbn_incident_call kbn_calls_begin(kbn_engine *engine, const kbn_callee *callee, kbn_instant now,
                                  int64_t *due_ms) {
    *due_ms = KBN_NEVER;
    KBN_EACH (incident, engine->incidents.all) {
        const kbn_notice *notice = find_notice(*incident, callee->id);
        if (!notice || notice->is_over)
            continue;
        debt owed = own_debt(engine, callee, *incident, now);
        if (owed.due_ms <= now.steady_ms)
            return claim(engine, callee, *incident, owed.kind, now);
        *due_ms = KBN_MIN(*due_ms, owed.due_ms);
    }
    return (kbn_incident_call){.kind = KBN_CALL_NONE};
}

void kbn_calls_end(kbn_engine *engine, const kbn_callee *callee, const kbn_incident_call *call,
                   bool is_accepted, kbn_instant now) {
    kbn_incident *incident = kbn_incidents_find(&engine->incidents, call->incident);
    kbn_notice *notice = incident ? find_notice(incident, callee->id) : NULL;
    if (!notice)
        return;
    kbn_notice known = *notice;
    if (is_accepted) {
        known = call->notice;
        known.told_wall_ms = KBN_MAX(now.wall_ms, notice->told_wall_ms + 1);
        *notice = known;
        kbn_incident_list_save(engine, incident);
    }
    known.group = call->notice.group;
    known.alert = call->notice.alert;
    /* A peer may have got through while our own call was failing. */
    if (callee->turn.has_peers &&
        (is_accepted || read_note(engine, callee->id, known.alert).notice.told_wall_ms <= known.told_wall_ms))
        write_note(engine, incident, &known, 0, now);
}
