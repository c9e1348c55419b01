/* answer.h: decides whom the reflector answers and how often, and sends the reply.
 * A sender is either the far end of a path, which is known by the names in its probes wherever they come
 * from, or a guest, which is known by its address. */
#pragma once

#include "prober_state.h"

/* Turns the probe into its reply and sends that, or counts it as dropped. */
void kbn_prober_answer(kbn_prober *prober, const kbn_stamp_packet *probe);
