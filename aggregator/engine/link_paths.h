/* link_paths.h: takes the traceroutes of reports, and makes an event of each changed path. */
#pragma once

#include "kbn/aggregator/engine.h"
#include "records.h"

/* Takes a traceroute from the link's part of the present report. An empty one ends the link's path. */
void kbn_link_paths_take(kbn_engine *engine, kbn_link *link, const kbn_traceroute *reported,
                         const kbn_report_record *record);
/* A traceroute comes only once, so it counts in a late report too if the link has none newer. Returns whether
 * the link took it. */
bool kbn_link_paths_take_late(kbn_engine *engine, kbn_link *link, const kbn_traceroute *reported,
                              const kbn_report_record *record);

/* These write and read all links' paths, for a checkpoint. */
void kbn_link_paths_encode(const kbn_network *network, kbn_buffer *out);
void kbn_link_paths_decode(kbn_network *network, kbn_cursor *in);
