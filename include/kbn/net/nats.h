/* nats.h: puts the client of nats_client.h on the event loop, and keeps it connected to one of several URLs.
 *
 * It uses TLS if the server asks for that, before or after its INFO, and insists on it if the login has a
 * ca_file or a certificate. Nothing leaves until kbn_nats_flush(). Hooks are called from the loop, and from
 * kbn_nats_reconnect(). */
#pragma once

#include <uv.h>

#include "kbn/model/mesh.h"
#include "kbn/net/nats_client.h"

typedef struct {
    kbn_urls urls;      /* those that are not nats:// are left out, and one must remain */
    const char *name;   /* the server shows it in its list of connections */
    const char *log_as; /* what the log calls the connection, or NULL to log nothing */
    const char *source; /* the local address to leave from, or NULL */
    bool metered;       /* its keep-alives are rare, and so are its attempts after a refusal */
    bool nearby;        /* it is tried again without backing off, unless it has refused the login */
    kbn_login login;    /* its files are read at each attempt */
} kbn_nats_target;

/* Whether the login's token or credentials can be read. */
bool kbn_nats_login_check(const kbn_login *login, kbn_error *err);

/* Copies the target, and starts connecting. */
KBN_NONNULL kbn_nats *kbn_nats_open(uv_loop_t *loop, const kbn_nats_target *target, kbn_nats_hooks hooks);
void kbn_nats_close(kbn_nats *nats); /* Sends nothing more. No callback follows. Accepts NULL. */
bool kbn_nats_has_target(const kbn_nats *nats, const kbn_nats_target *target); /* Accepts NULL. */
const char *kbn_nats_url(const kbn_nats *nats);
/* Returns the latest failure until it is connected again, and otherwise NULL. Accepts NULL. */
const kbn_error *kbn_nats_failure(const kbn_nats *nats);

/* Whether the latest failure was on the last URL, so that the next attempt begins with the first. */
bool kbn_nats_is_exhausted(const kbn_nats *nats);

/* Drops the connection, if it is up, and tries the next URL. */
void kbn_nats_reconnect(kbn_nats *nats, const char *why);
/* Sends what has gathered, and goes on reading if it had paused. Call it before the loop sleeps. */
void kbn_nats_flush(kbn_nats *nats);
/* Reads nothing until the next flush. */
void kbn_nats_pause(kbn_nats *nats);
