/* retained_audit.h: finds sites that differ on their retained values although nothing is under way between
 * them.
 *
 * Several losses at once, such as a folder that is put back beside a broker that comes back empty, can leave
 * a site without a value that no other knows it to lack. So for a while after its start, a router exchanges
 * with each site a digest of the values that each sends to the other. If the same two digests meet twice,
 * both sites send all of those values. */
#pragma once

#include "retained_repair.h"

/* Its owner sets the first two fields, and zeroes the rest. */
typedef struct {
    kbn_retained_repair *repair;
    const kbn_forwarder *forwarder;
    kbn_per_site by_site;
} kbn_retained_audit;

void kbn_retained_audit_step(kbn_retained_audit *audit);
/* Takes a packet with a digest. */
void kbn_retained_audit_take(kbn_retained_audit *audit, kbn_site *site, const kbn_packet *packet);
void kbn_retained_audit_free(kbn_retained_audit *audit);
