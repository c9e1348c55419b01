/* priority_turns.h: chooses among the priorities that have something waiting in a queue.
 *
 * The highest goes first. But one that keeps being passed over is owed a turn, so it gets about a sixteenth
 * of what those above it take, and is never starved. */
#pragma once

#include "kbn/model/flow.h"

/* Zeroed means that nothing is owed. */
typedef struct {
    int64_t passed_over_bytes[KBN_PRIORITY_COUNT];
} kbn_priority_turns;

/* The highest is the first. */
extern const kbn_priority kbn_priorities_in_order[KBN_PRIORITY_COUNT];

/* `waiting` has a bit for each priority, and at least one is set. */
kbn_priority kbn_priority_turns_next(const kbn_priority_turns *turns, unsigned waiting);
/* The priority `served` has had so many bytes, while those in `waiting` waited. */
void kbn_priority_turns_note(kbn_priority_turns *turns, unsigned waiting, kbn_priority served, size_t bytes);
