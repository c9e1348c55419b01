/* retention.h: keeps the store within its limits of age and size, in steps short enough not to hold up
 * commits. kbn_store_maintain() is here too. */
#pragma once

#include "store/state.h"

/* Updates the status with how far back history reaches, and with the file's size. */
void kbn_store_update_reach(kbn_store *store);
