/* auth.h: the handlers that sign people in and manage accounts. They work on credentials, so unlike those in
 * api/ and pages/ they may use the portal's state. They read nothing of the network. */
#pragma once

#include "request.h"

kbn_handler kbn_post_sign_in, kbn_post_sign_out;
/* The path tells users from tokens. */
kbn_handler kbn_get_accounts, kbn_post_account, kbn_put_account, kbn_delete_account, kbn_post_password;

/* Counts one attempt at a password or a token against the sender, and against `name` unless that is NULL.
 * After too many attempts it answers 429 and returns false. */
bool kbn_attempt_begin(kbn_request *request, const char *name);
/* Takes back the count of an attempt that was right. */
void kbn_attempt_succeeded(kbn_request *request, const char *name);
