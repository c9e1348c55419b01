/* redial.h: where a client connects next, and how long it waits before that. It does no I/O.
 *
 * Attempts go quickly through each address of each URL, and back off after a whole round has failed. A
 * connection that was up is first tried again at the same address. */
#pragma once

#include "kbn/net/backoff.h"
#include "kbn/net/dns.h"

/* Its owner sets the first four fields, and zeroes the rest. */
typedef struct {
    kbn_urls urls;   /* They are borrowed, and there is at least one. */
    bool is_metered; /* Attempts after a refusal are rare, since each costs a whole handshake. */
    bool is_nearby;  /* It backs off only after a refusal. */
    kbn_random random;

    bool is_exhausted; /* The latest failure has led from the last URL back to the first. */
    size_t url_index, address_index, address_count;
    kbn_backoff backoff;
} kbn_redial;

/* How a connection or an attempt has ended. */
typedef struct {
    bool was_up;
    int64_t lasted_ms; /* how long it was up */
    bool is_refused;   /* The other end has refused the login. */
    bool leaves_url;   /* The URL's other addresses are not to be tried. */
} kbn_redial_end;

/* Returns the URL that it is connected to, or tries next. */
KBN_NONNULL const kbn_url *kbn_redial_url(const kbn_redial *redial);
/* Takes the addresses of that URL's host, and returns the one whose turn it is. */
kbn_address kbn_redial_choose(kbn_redial *redial, const kbn_addresses *addresses);
/* Moves on to where the next attempt goes, and returns the milliseconds to wait before it. */
int64_t kbn_redial_advance(kbn_redial *redial, kbn_redial_end end);
