/* daemon.h: what every daemon does with signals, its files and its event loop. */
#pragma once

#include <uv.h>

#include "kbn/base/error.h"

typedef struct {
    void (*reload)(void *context); /* SIGHUP calls it. */
    void (*stop)(void *context);   /* SIGTERM or SIGINT calls it once. It must get every handle closed. */
    void *context;
} kbn_daemon_hooks;

/* Call it first in main(). Signals then wait for kbn_daemon_run() instead of ending the process half
 * started, a closed socket or a file size limit is an error instead of a signal, and the limit on open
 * files is as high as the host allows. */
void kbn_daemon_prepare(void);

/* Runs `loop` until `stop` has taken effect, then closes it. */
void kbn_daemon_run(uv_loop_t *loop, kbn_daemon_hooks hooks);
/* Does what SIGTERM does, from within that run. */
void kbn_daemon_stop(uv_loop_t *loop);

/* Adds a problem if the file cannot be read. Use it for a file that is first opened later, when its
 * absence would be harder to see. `path` may be NULL. */
void kbn_daemon_check_file(const char *setting, const char *path, kbn_problems *problems);

/* Prints the problems, and that the running configuration stays. */
void kbn_daemon_refuse_reload(const kbn_problems *problems);
