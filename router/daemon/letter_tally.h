/* letter_tally.h: counts the dead letters in the router's folder, by origin and cause, for its status. */
#pragma once

#include "kbn/router/daemon/dead_letter_file.h"

typedef struct kbn_letter_tally kbn_letter_tally;

/* Copies the folder's name. */
KBN_NONNULL kbn_letter_tally *kbn_letter_tally_new(const char *folder);
void kbn_letter_tally_free(kbn_letter_tally *tally); /* Accepts NULL. */

/* Appends a letter to the file, and counts it. Returns how many letters that has lost, and says why. */
size_t kbn_letter_tally_append(kbn_letter_tally *tally, const kbn_refusal *refusal, int64_t wall_ms,
                               kbn_error *why);
/* Counts anew, a little in each call, once the files have changed. Returns when it must be called again. */
int64_t kbn_letter_tally_step(kbn_letter_tally *tally, int64_t now_ms);
/* Appends the groups, which borrow their texts until the next call. */
void kbn_letter_tally_list(const kbn_letter_tally *tally, kbn_whereabouts *all);
