/* overrides.h: silences, drains and pins, by which an operator overrides the automatic behaviour for a time.
 */
#pragma once

#include "kbn/aggregator/alerts.h"

enum { KBN_MAX_OVERRIDES = 1000 };

typedef enum { KBN_SILENCE, KBN_DRAIN, KBN_PIN, KBN_OVERRIDE_KIND_COUNT } kbn_override_kind;
extern const char *const kbn_override_kind_names[KBN_OVERRIDE_KIND_COUNT];

/* An override borrows its strings, and each but `who` may be NULL.
 *
 * A silence sends no notification of the alerts that match all that is set of `rule`, `from`, `to`, `name`
 * and `about`. A drain avoids the links from `from` to `to`, or only the one called `name`; without `to` it
 * avoids transit through `from`. A pin makes `from` reach `to` through its neighbour `next`, while it can. */
typedef struct {
    kbn_override_kind kind;
    const char *from, *to, *name, *rule, *next, *about;
    const char *who, *comment;
    int64_t since_wall_ms, until_wall_ms;
} kbn_override;

/* A zeroed value has no overrides. */
typedef struct {
    KBN_ARRAY(kbn_override) active;
    kbn_arena arena;
} kbn_overrides;

/* Returns an id that derives from the kind and the subject, so a second override of one subject replaces the
 * first. */
kbn_uuid kbn_override_id(const kbn_override *override);
const kbn_override *kbn_overrides_find(const kbn_overrides *overrides, kbn_uuid id);
bool kbn_silence_covers(const kbn_override *silence, const kbn_alert_facts *alert);
/* Returns the drain that covers the link, or the broker if only `from` is set, or NULL. */
const kbn_override *kbn_overrides_draining(const kbn_overrides *overrides, const kbn_link_key *subject);
/* Returns the silence that covers the alert, or NULL. */
const kbn_override *kbn_overrides_silencing(const kbn_overrides *overrides, const kbn_alert_facts *alert);
