/* dialer.h: keeps a connection to one of a link's kbns:// URLs, and tries them in turn. */
#pragma once

#include "connection.h"

typedef struct kbn_direct_dialer kbn_direct_dialer;

/* `opened` and `frame` must not close the dialer. */
typedef struct {
    void (*opened)(void *context);
    void (*frame)(void *context, kbn_cursor frame);
    /* A connection or an attempt has ended. With `is_exhausted`, the next starts with the first URL again. */
    void (*ended)(void *context, kbn_direct_end end, const kbn_error *why, bool is_exhausted);
    void *context;
} kbn_direct_dialer_hooks;

typedef struct {
    const kbn_mesh_link *link; /* It must have a kbns:// URL. */
    SSL_CTX *tls;
    bool is_trial;
} kbn_direct_target;

/* Copies the target, and starts connecting. */
KBN_NONNULL kbn_direct_dialer *kbn_direct_dialer_open(uv_loop_t *loop, kbn_direct_target target,
                                                      kbn_direct_dialer_hooks hooks);
void kbn_direct_dialer_close(kbn_direct_dialer *dialer); /* No hook follows. Accepts NULL. */
/* Goes on with the target's certificate from its next connection on. It returns false, and changes nothing,
 * if the target has other addresses or trusts other authorities. */
bool kbn_direct_dialer_retarget(kbn_direct_dialer *dialer, kbn_direct_target target);

/* While it is held, it begins no new attempt. */
void kbn_direct_dialer_hold(kbn_direct_dialer *dialer, bool is_held);
/* Drops the connection or the attempt, if there is one. No hook follows. */
void kbn_direct_dialer_hang_up(kbn_direct_dialer *dialer);
/* Drops the connection, which must be open, and tries the next URL. It calls `ended`. */
void kbn_direct_dialer_move_on(kbn_direct_dialer *dialer, const char *why);

/* Returns the connection if it is open, or NULL. Accepts NULL. */
kbn_direct_connection *kbn_direct_dialer_connection(const kbn_direct_dialer *dialer);
const char *kbn_direct_dialer_url(const kbn_direct_dialer *dialer);
