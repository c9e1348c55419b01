/* grant_form.h: an account's role and limits, as the fields of a form and as words for the audit log. */
#pragma once

#include "request.h"

/* Replaces the account's grant by that of the request. Names of brokers are taken as they are written, unless
 * the field "unknown_brokers" says that a person typed them: then they are matched with the known ones, and
 * the others are refused or allowed, as that field says. */
bool kbn_read_grant(const kbn_request *request, kbn_account *account, kbn_error *err);
/* Returns a text such as "viewer of dublin, rtt_ms", which the caller frees. */
KBN_NONNULL char *kbn_grant_text(const kbn_grant *grant);
