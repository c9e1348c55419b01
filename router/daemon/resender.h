/* resender.h: gives the broker the dead letters that kbnctl has asked for, in order and one at a time, and
 * removes each once the broker has taken it. dead_letter_file.h says how the two programs talk. */
#pragma once

#include "kbn/router/daemon/dead_letter_file.h"
#include "kbn/router/pipeline.h"

typedef struct kbn_resender kbn_resender;

/* Copies the folder's name, and borrows the pipeline. */
KBN_NONNULL kbn_resender *kbn_resender_new(const char *folder, kbn_pipeline *pipeline);
void kbn_resender_free(kbn_resender *resender); /* Accepts NULL. */
/* It begins no further letter. The next run takes the request up again. */
void kbn_resender_stop(kbn_resender *resender);
/* Call it after each turn of the pipeline. Returns when it needs the next. */
int64_t kbn_resender_step(kbn_resender *resender, kbn_instant now);
