/* cut_off.h: tells a silent site that is cut off from one that merely does not report. No clock or I/O.
 *
 * A silent site is cut off while every link into it is down. A link out of a site that is cut off counts as
 * down, so sites that fall together are found too, as long as some site that still reports has lost one. */
#pragma once

#include "availability/runs.h"

typedef struct {
    size_t from, to; /* Sites are numbered from 0. */
    kbn_timeline_spans *spans;
} kbn_timed_link;

/* Turns the links' KBN_PHASE_SILENT into KBN_PHASE_CUT_OFF where that holds. Returns false if it would have
 * to look at links more than `most_steps` times. */
bool kbn_cut_off_mark(const kbn_timed_link *links, size_t link_count, size_t site_count, size_t most_steps);
