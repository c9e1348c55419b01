/* remedies.h: follows this broker's alerts, and runs the local commands that their rules name.
 * The network says only which rule fires. Without a command, it opens no connection. */
#pragma once

#include "kbn/client/egress.h"
#include "kbn/monitor/monitor.h"

enum { KBN_MAX_FOLLOWED_ALERTS = 10000 };

typedef struct kbn_remedies kbn_remedies;

/* It remembers in the folder `data`, unless that is NULL, which remedies are still to be undone. */
KBN_NONNULL kbn_remedies *kbn_remedies_open(uv_loop_t *loop, const kbn_egress *egress, const char *data);
/* Borrows `config` until the next call. */
void kbn_remedies_configure(kbn_remedies *remedies, const kbn_monitor_config *config);
void kbn_remedies_close(kbn_remedies *remedies);
