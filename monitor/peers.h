/* peers.h: the links that a monitor measures, each with its probes, and the one state that those add up to.
 */
#pragma once

#include "kbn/base/table.h"
#include "kbn/probes/broker_check.h"
#include "kbn/probes/prober.h"
#include "traffic.h"

/* Set all but `by_id`. */
typedef struct {
    uv_loop_t *loop;
    kbn_prober *prober;
    void (*on_change)(void *context); /* of a link's state; it must not call back at once */
    void *context;
    kbn_table by_id;
} kbn_peers;

/* Measures just these links from now on, and copies them. Those that stay as they were carry on. */
void kbn_peers_set(kbn_peers *peers, const kbn_mesh *mesh, const kbn_mesh_link *links, size_t count);
/* Appends each link, and starts its next interval. The strings last until the loop's next turn. */
void kbn_peers_report(kbn_peers *peers, kbn_link_reports *reports);
/* Tells `traffic` where each link's far broker is, and with `hosts` its host too. */
void kbn_peers_locate(const kbn_peers *peers, bool hosts, kbn_traffic *traffic);
/* Whether that link leads to the host at `address`. */
bool kbn_peers_lead_to(const kbn_peers *peers, const kbn_link_key *key, const kbn_address *address);

/* A link's state. `faltering_ms` is when its probes began to go unanswered, and `broker` is NULL if it is not
 * asked. Sets `*reason` if the broker's part decides. */
kbn_link_state kbn_link_judge(const kbn_path_status *path, int64_t faltering_ms,
                              const kbn_broker_status *broker, const char **reason);
