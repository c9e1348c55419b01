/* override_form.h: a silence, drain or pin as the fields of a form, which the API and its preview share. */
#pragma once

#include "kbn/aggregator/overrides.h"
#include "request.h"

/* There are two overrides for a link that is drained in both directions, and otherwise one. */
typedef struct {
    kbn_override overrides[2];
    size_t count;
} kbn_override_draft;

/* Fails unless all of the draft can be made now. The draft borrows from `fields`, in which the names have
 * become those that were meant. */
bool kbn_read_override_draft(const kbn_request *request, kbn_fields *fields, kbn_instant now,
                             kbn_override_draft *draft, kbn_error *err);
/* Returns an active override that the draft would replace, or NULL. */
const kbn_override *kbn_override_draft_replaces(const kbn_reader *reader, const kbn_override_draft *draft);
