/* overrides.h: silences, drains and pins, by which an operator overrides the automatic behaviour for a time.
 */
#pragma once

#include "kbn/aggregator/alerts.h"
#include "kbn/model/override.h"

enum { KBN_MAX_OVERRIDES = 1000 };

/* A zeroed value has no overrides. */
typedef struct {
    KBN_ARRAY(kbn_override) active;
    kbn_arena arena;
} kbn_overrides;

const kbn_override *kbn_overrides_find(const kbn_overrides *overrides, kbn_uuid id);
bool kbn_silence_covers(const kbn_override *silence, const kbn_alert_facts *alert);
/* Returns the drain that covers the link, or the broker if only `from` is set, or NULL. */
const kbn_override *kbn_overrides_draining(const kbn_overrides *overrides, const kbn_link_key *subject);
/* Returns the silence that covers the alert, or NULL. */
const kbn_override *kbn_overrides_silencing(const kbn_overrides *overrides, const kbn_alert_facts *alert);
