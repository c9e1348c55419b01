/* dns.h: a host's addresses, kept current on the event loop.
 * Each look-up has a thread to itself that nobody waits for, so a name that hangs delays no other
 * name, and not the end of the program. */
#pragma once

#include <uv.h>

#include "kbn/net/address.h"

enum { KBN_MAX_ADDRESSES = 8, KBN_DNS_REFRESH_MS = 30000, KBN_DNS_LEAST_INTERVAL_MS = 1000 };

typedef struct {
    kbn_address items[KBN_MAX_ADDRESSES]; /* They are in the system's order of preference. */
    size_t count;
} kbn_addresses;

typedef struct kbn_dns_watch kbn_dns_watch;

/* The loop calls this after each look-up. Exactly one of `addresses` and `err` is NULL. */
typedef void kbn_dns_callback(void *context, const kbn_addresses *addresses, const kbn_error *err);

/* Looks `endpoint` up now and every KBN_DNS_REFRESH_MS, with back-off after a failure. A numeric
 * address is answered once. */
KBN_NONNULL kbn_dns_watch *kbn_dns_watch_start(uv_loop_t *loop, kbn_endpoint endpoint,
                                               kbn_dns_callback *callback, void *context);
/* Makes the look-ups rare from now on, for a host that is reached over a metered link. */
void kbn_dns_watch_be_thrifty(kbn_dns_watch *watch);
/* Says that the addresses do not work, which brings the next look-up forward. It may be called at any
 * rate: look-ups stay at least KBN_DNS_LEAST_INTERVAL_MS apart, and back off while it goes on. */
void kbn_dns_watch_refresh_soon(kbn_dns_watch *watch);
/* Stops and frees the watch, after which no callback follows. It accepts NULL, and the callback may call
 * it. */
void kbn_dns_watch_stop(kbn_dns_watch *watch);
