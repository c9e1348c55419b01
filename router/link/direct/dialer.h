/* dialer.h: the client side of one direct link. It keeps one outgoing connection up.
 *
 * It tries each address of each kbns:// URL in turn, and backs off after a round in which all have failed. */
#pragma once

#include "connection.h"

typedef struct kbn_direct_dialer kbn_direct_dialer;

/* `opened` and `frame` must not close the dialer. */
typedef struct {
    void (*opened)(void *context);
    void (*frame)(void *context, kbn_cursor frame);
    /* A connection or an attempt has ended. `is_exhausted` says that this was the last URL of a round. */
    void (*ended)(void *context, kbn_direct_end end, const kbn_error *why, bool is_exhausted);
    void *context;
} kbn_direct_dialer_hooks;

typedef struct {
    const kbn_mesh_link *link; /* It must have a kbns:// URL. */
    SSL_CTX *tls;
    bool is_trial; /* as in kbn_greeting */
} kbn_direct_target;

/* Copies the target, and starts connecting. */
KBN_NONNULL kbn_direct_dialer *kbn_direct_dialer_open(uv_loop_t *loop, kbn_direct_target target,
                                                      kbn_direct_dialer_hooks hooks);
void kbn_direct_dialer_close(kbn_direct_dialer *dialer); /* No hook follows. Accepts NULL. */
/* Takes a reloaded target without dropping the connection: the next one uses its certificate. It returns
 * false, and changes nothing, if the target has other addresses or trusts other authorities. */
bool kbn_direct_dialer_retarget(kbn_direct_dialer *dialer, kbn_direct_target target);

/* While it is held, it begins no new attempt. That is for while the neighbour's connection serves both ways.
 */
void kbn_direct_dialer_hold(kbn_direct_dialer *dialer, bool is_held);
/* Drops the connection or the attempt, if there is one, and dials again soon unless it is held. No hook
 * follows. */
void kbn_direct_dialer_hang_up(kbn_direct_dialer *dialer);
/* Drops the connection, which must be open, and tries the next URL. It calls `ended`. */
void kbn_direct_dialer_move_on(kbn_direct_dialer *dialer, const char *why);

/* Returns the connection if it is open, or NULL. Accepts NULL. */
kbn_direct_connection *kbn_direct_dialer_connection(const kbn_direct_dialer *dialer);
/* Returns the URL that it is connected to, or tries next. */
const char *kbn_direct_dialer_url(const kbn_direct_dialer *dialer);
