/* portal.h: the aggregator's HTTP server: the API, /metrics and the pages. It runs on the aggregator's loop.
 */
#pragma once

#include "kbn/aggregator/aggregator.h"

typedef struct kbn_portal kbn_portal;

/* Listens at once, with HTTPS if the mesh names a certificate. Borrows the aggregator. */
kbn_portal *kbn_portal_open(uv_loop_t *loop, kbn_aggregator *aggregator, const kbn_endpoint *listen,
                            kbn_error *err);
/* Returns the URL that it listens at, such as "http://127.0.0.1:8460". */
const char *kbn_portal_url(const kbn_portal *portal);

/* Reads the certificate again. Going from HTTP to HTTPS, or back, needs a new start. */
bool kbn_portal_renew_certificate(kbn_portal *portal, const kbn_aggregator_settings *settings,
                                  kbn_error *err);

/* Ends the event streams, and closes once the requests under way are answered. Stop the aggregator next,
 * run the loop to its end, and then free both. */
void kbn_portal_stop(kbn_portal *portal);
void kbn_portal_free(kbn_portal *portal); /* Accepts NULL. */
