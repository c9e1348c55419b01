/* traffic.h: turns the counters of TCP connections into figures for the links to peers and to clients.
 * No clock or I/O. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/model/report.h"
#include "kbn/probes/connections.h"

enum { KBN_MAX_TRACKED_CONNECTIONS = 100000 };

typedef KBN_ARRAY(kbn_link_report) kbn_link_reports;

/* A zeroed value knows nothing. */
typedef struct {
    kbn_ports own_ports;
    kbn_address own_client; /* The monitor's own connection leaves from here, and counts for no link. */
    kbn_table owners;       /* This holds the peer at each address. The port 0 stands for a whole host. */
    kbn_table connections;  /* This holds each connection's counts at the last sample. */
    kbn_table groups;       /* This holds each link's sums over the last interval. */
    int64_t sampled_ms, interval_ms;
} kbn_traffic;

/* A sample is one call of each of these, in this order, but any number of the middle two. */
void kbn_traffic_begin(kbn_traffic *traffic, const kbn_urls *own_urls);
/* Says that the link `key` leads to `address`: to a broker there, or with the port 0 to a host. */
void kbn_traffic_add_peer(kbn_traffic *traffic, const kbn_link_key *key, kbn_address address);
kbn_tcp_connection_visitor kbn_traffic_add_connection; /* The context is the traffic. */
void kbn_traffic_end(kbn_traffic *traffic, int64_t now_ms);

/* Returns each port at which a connection that matters ends. The caller frees the items. */
kbn_ports kbn_traffic_ports(const kbn_traffic *traffic);

/* Adds the figures of the last interval to the links in `reports`, and appends those of the busiest clients.
 * What it adds lasts until the next sample. */
void kbn_traffic_report(kbn_traffic *traffic, const char *broker, size_t max_clients,
                        kbn_link_reports *reports);
void kbn_traffic_free(kbn_traffic *traffic);
