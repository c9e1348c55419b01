/* workers.h: runs blocking tasks, such as reading history or hashing a password, on a few threads. */
#pragma once

#include "kbn/aggregator/aggregator.h"

enum { KBN_MAX_TASKS_RUNNING = 2, KBN_MAX_TASKS_WAITING = 128 };

typedef struct kbn_workers kbn_workers;
typedef bool kbn_blocking_task(void *context, kbn_error *err);

/* The caller frees the result with free(), after the loop has ended. */
KBN_NONNULL kbn_workers *kbn_workers_new(uv_loop_t *loop);
/* Runs `run` on a thread, and later `done` on the loop. With too many tasks waiting, it calls neither and
 * fails. */
bool kbn_workers_submit(kbn_workers *workers, kbn_blocking_task *run, kbn_done *done, void *context,
                        kbn_error *err);
