/* override.h: one silence, drain or pin, as the aggregator keeps it and as the API and the map list it. */
#pragma once

#include "kbn/model/document.h"
#include "kbn/model/link.h"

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

/* Returns an id that derives from the kind and the subject, so a second override of one subject replaces the
 * first. */
kbn_uuid kbn_override_id(const kbn_override *override);
/* Fills in the element with all but who made the override and why, which routers are not told. */
void kbn_override_describe(const kbn_override *override, xmlNode *element);
