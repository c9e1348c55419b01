/* peers.h: the links that a monitor measures. Each has probes and a check of its broker, which add up to one
 * state. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/client/egress.h"
#include "kbn/probes/broker_check.h"
#include "kbn/probes/prober.h"
#include "traffic.h"

/* Set all but `by_id`. */
typedef struct {
    uv_loop_t *loop;
    kbn_prober *prober;
    kbn_egress *egress; /* It is told which links are down, and says what reports have cost on each. */
    /* This is called when a link's state or path changes. It must not call back at once. */
    void (*on_change)(void *context);
    void *context;
    kbn_table by_id;
} kbn_peers;

/* Measures just these links from now on, and copies them. Those that stay as they were carry on. */
void kbn_peers_set(kbn_peers *peers, const kbn_mesh *mesh, const kbn_mesh_link *links, size_t count);
/* Appends each link, and starts its next interval. The strings last until the loop's next turn. */
void kbn_peers_report(kbn_peers *peers, bool with_usage, kbn_link_reports *reports);
/* Puts every link's latest traceroute into the next report, and not only those that are new. */
void kbn_peers_repeat_traceroutes(kbn_peers *peers);
/* Returns whether some link's round trip or loss is far from what it was at the last report. */
bool kbn_peers_have_news(const kbn_peers *peers);
/* Tells `traffic` where each link's far broker is, and with `hosts` its host too. */
void kbn_peers_locate(const kbn_peers *peers, bool hosts, kbn_traffic *traffic);
/* Returns whether that link leads to the host at `address`. */
bool kbn_peers_lead_to(const kbn_peers *peers, const kbn_link_key *key, const kbn_address *address);

/* Returns a link's state from its probes and its broker's check. `suspect_since_ms` is when the probes began
 * to go unanswered, and `broker` is NULL if it is not checked. Sets `*reason` if the check decides. */
kbn_link_state kbn_link_state_from(const kbn_probe_path_status *path, int64_t suspect_since_ms,
                                   const kbn_broker_status *broker, const char **reason);
