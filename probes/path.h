/* path.h: probes one link. It decides when to probe, and at which of the far end's addresses. */
#pragma once

#include "prober_state.h"

/* Returns a path with an SSID that the prober does not use yet. The caller adds it to the prober's tables. */
KBN_NONNULL kbn_probe_path *kbn_probe_path_new(kbn_prober *prober, const kbn_probe_path_settings *settings);
void kbn_probe_path_free(kbn_probe_path *path);

/* Sends a probe if one is due, and updates the link's state. Returns the time of the next step. */
int64_t kbn_probe_path_step(kbn_probe_path *path, int64_t now_ns);
/* Returns false if the reply answers none of the path's recent probes. */
bool kbn_probe_path_handle_reply(kbn_probe_path *path, const kbn_stamp_packet *packet);
/* Notes where the far end's own probes come from, which may be the only address at which it can be reached.
 */
void kbn_probe_path_learn_source(kbn_probe_path *path, const kbn_datagram *probe);

/* Starts a packet at `bytes` that has the link's TLV and goes to the current address. */
kbn_datagram kbn_probe_path_start_packet(const kbn_probe_path *path, uint8_t *bytes);
/* Pads the packet to `min_size`, and stamps and signs it. Returns the time that it wrote in it. */
uint64_t kbn_probe_path_finish_packet(const kbn_probe_path *path, kbn_datagram *packet, uint16_t ssid,
                                      uint32_t seq, size_t min_size);
