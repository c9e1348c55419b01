/* work.h: blocking work, such as reading history or hashing a password, on a few worker threads. */
#pragma once

#include "state.h"

enum { KBN_MAX_WORK_RUNNING = 2, KBN_MAX_WORK_WAITING = 128 };

/* Runs `work` on a thread, and later `done` on the loop. With too much waiting it calls neither, and fails.
 */
bool kbn_work_start(kbn_portal *portal, bool (*work)(void *context, kbn_error *err), kbn_done *done,
                    void *context, kbn_error *err);
