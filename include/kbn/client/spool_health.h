/* spool_health.h: logs what befalls a spool of reports, once each time. */
#pragma once

#include "kbn/base/spool.h"

/* A zeroed one has logged nothing. */
typedef struct {
    uint64_t damaged_bytes, rebuilds;
    bool is_failing, is_unreadable;
} kbn_spool_health;

/* Logs the damage and the deletions that the spool for `url` has found since the last call. */
void kbn_spool_health_check(kbn_spool_health *health, const kbn_spool *spool, const char *url);
/* Logs that the disk has begun to fail or works again. `failure` is NULL after a write that succeeded. */
void kbn_spool_health_note_write(kbn_spool_health *health, const kbn_error *failure, const char *url);
