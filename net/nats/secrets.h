/* secrets.h: what a login's files hold, for one attempt to connect. */
#pragma once

#include "kbn/model/mesh.h"
#include "kbn/net/nats_client.h"

/* Fills the login's part of `connect`, with strings that live in `arena`. It signs `nonce` if it must. */
bool kbn_nats_secrets_read(const kbn_login *login, const char *nonce, kbn_arena *arena,
                           kbn_nats_connect *connect, kbn_error *err);
