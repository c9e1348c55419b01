/* loss.h: finds the hop at which loss begins, from counts of probes. No clock or I/O. */
#pragma once

#include "kbn/model/traceroute.h"

typedef struct {
    int sent, lost; /* Both are 0 for a hop that never answers. */
} kbn_hop_counts;

/* Sets the loss of each of `count` hops, of which the last is the far end. A hop before the loss begins gets
 * 0, and one that loses more than the far end gets none, since it only limits its ICMP. Returns whether more
 * probes are unlikely to change the answer. */
bool kbn_place_loss(const kbn_hop_counts *counts, size_t count, kbn_ip_hop *hops);
