/* child.h: one run of a command, with its time and its logged output bounded. */
#pragma once

#include <uv.h>

#include "kbn/model/mesh.h"

enum { KBN_MAX_COMMAND_OUTPUT = 4096 };

typedef struct kbn_child kbn_child;

/* `variables` are NAME=VALUE, and end with NULL. It logs how the run went, and is gone when `on_end` is
 * called. NULL if it could not start, which is logged too. */
kbn_child *kbn_child_start(uv_loop_t *loop, const kbn_command *command, const char *input,
                           char *const *variables, void (*on_end)(void *context), void *context);
/* With all that it has started. No callback follows. Accepts NULL. */
void kbn_child_kill(kbn_child *child);
