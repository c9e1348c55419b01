/* overrides.h: an operator's word over the automatic behaviour, until it expires. */
#pragma once

#include "kbn/aggregator/alerts.h"

enum { KBN_MAX_OVERRIDES = 1000 };

typedef enum { KBN_SILENCE, KBN_DRAIN, KBN_PIN, KBN_OVERRIDE_KIND_COUNT } kbn_override_kind;
extern const char *const kbn_override_kind_names[KBN_OVERRIDE_KIND_COUNT];

/* It borrows its strings, and each but `who` may be NULL.
 *   silence  notifies nobody of the alerts that match all that is set of `rule`, `from`, `to`, `name`,
 * `about` drain    avoids the links from `from` to `to` (with `name`, just that one), or transit through
 * `from` pin      makes `from` send to `to` through its neighbour `next`, while that reaches it */
typedef struct {
    kbn_override_kind kind;
    const char *from, *to, *name, *rule, *next, *about;
    const char *who, *comment;
    int64_t since_wall_ms, until_wall_ms;
} kbn_override;

/* Zeroed means none. */
typedef struct {
    KBN_ARRAY(kbn_override) active;
    kbn_arena arena;
} kbn_overrides;

/* Derives from its kind and subject, so that a second one for the same subject replaces the first. */
kbn_uuid kbn_override_id(const kbn_override *override);
const kbn_override *kbn_overrides_find(const kbn_overrides *overrides, kbn_uuid id);
/* The silence that covers the alert, or NULL. */
const kbn_override *kbn_overrides_silencing(const kbn_overrides *overrides, const kbn_alert_facts *alert);
