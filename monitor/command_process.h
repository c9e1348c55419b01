/* command_process.h: one run of a command, with limits on its time and on the output that is logged. */
#pragma once

#include <uv.h>

#include "kbn/model/mesh.h"

enum { KBN_MAX_COMMAND_OUTPUT = 4096 };

typedef struct kbn_command_process kbn_command_process;

/* Starts the command, with `input` on its standard input. `variables` are NAME=VALUE, and end with NULL. The
 * process logs how the run went, and is gone when `on_end` is called. Returns NULL if it could not start,
 * which is logged too. */
kbn_command_process *kbn_command_process_start(uv_loop_t *loop, const kbn_command *command, const char *input,
                                               char *const *variables, void (*on_end)(void *context),
                                               void *context);
/* Kills the command and all that it has started. No callback follows. Accepts NULL. */
void kbn_command_process_kill(kbn_command_process *process);
