/* recovery.h: opens a spool's folder, and finds where its records end. */
#pragma once

#include "state.h"

/* Fills a spool that has only its folder's path and its limits. After a failure it can only be freed. */
bool kbn_spool_recover(kbn_spool *spool, kbn_error *err);
/* Then this puts on disk what it has found unsynced, and removes what is released. */
void kbn_spool_settle(kbn_spool *spool);
