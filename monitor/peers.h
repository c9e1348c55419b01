/* peers.h: the links that a monitor measures, each with its probes, and the one state that those add up to.
 */
#pragma once

#include "kbn/base/table.h"
#include "kbn/probes/prober.h"

typedef KBN_ARRAY(kbn_link_report) kbn_link_reports;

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
