#include "daemon.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kbn/base/log.h"

enum { TRIM_EVERY_MS = 10000 };

static const int handled_signals[] = {SIGHUP, SIGTERM, SIGINT};

typedef struct {
    kbn_daemon_hooks hooks;
    uv_signal_t watchers[KBN_COUNT(handled_signals)];
    uv_timer_t trimmer;
    bool stopping;
} daemon_state;

static void mask_signals(int how) {
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < KBN_COUNT(handled_signals); i++)
        sigaddset(&signals, handled_signals[i]);
    pthread_sigmask(how, &signals, NULL);
}

void kbn_daemon_prepare(void) {
    mask_signals(SIG_BLOCK);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

void kbn_daemon_stop(uv_loop_t *loop) {
    daemon_state *daemon = loop->data;
    if (daemon->stopping)
        return;
    daemon->stopping = true;
    for (size_t i = 0; i < KBN_COUNT(daemon->watchers); i++)
        uv_unref((uv_handle_t *)&daemon->watchers[i]);
    daemon->hooks.stop(daemon->hooks.context);
}

static void on_signal(uv_signal_t *watcher, int number) {
    daemon_state *daemon = watcher->data;
    if (daemon->stopping)
        return;
    if (number == SIGHUP) {
        daemon->hooks.reload(daemon->hooks.context);
        return;
    }
    kbn_log_info("stopping on SIG%s", sigabbrev_np(number));
    kbn_daemon_stop(watcher->loop);
}

/* By itself glibc returns only the top of a heap, so each thread would keep what its worst burst needed. */
static void return_free_memory(uv_timer_t *timer) {
    (void)timer;
    malloc_trim(0);
}

void kbn_daemon_run(uv_loop_t *loop, kbn_daemon_hooks hooks) {
    daemon_state daemon = {.hooks = hooks};
    loop->data = &daemon;
    for (size_t i = 0; i < KBN_COUNT(daemon.watchers); i++) {
        uv_signal_init(loop, &daemon.watchers[i]);
        daemon.watchers[i].data = &daemon;
        uv_signal_start(&daemon.watchers[i], on_signal, handled_signals[i]);
    }
    uv_timer_init(loop, &daemon.trimmer);
    uv_timer_start(&daemon.trimmer, return_free_memory, TRIM_EVERY_MS, TRIM_EVERY_MS);
    uv_unref((uv_handle_t *)&daemon.trimmer);
    mask_signals(SIG_UNBLOCK);
    uv_run(loop, UV_RUN_DEFAULT);
    mask_signals(SIG_BLOCK);
    for (size_t i = 0; i < KBN_COUNT(daemon.watchers); i++)
        uv_close((uv_handle_t *)&daemon.watchers[i], NULL);
    uv_close((uv_handle_t *)&daemon.trimmer, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
    loop->data = NULL;
    uv_loop_close(loop);
}

void kbn_daemon_check_file(const char *setting, const char *path, kbn_problems *problems) {
    if (path && access(path, R_OK) != 0)
        kbn_problems_add(problems, path, 0, "cannot read the %s: %s", setting, strerror(errno));
}

void kbn_daemon_refuse_reload(const kbn_problems *problems) {
    kbn_problems_print(problems);
    kbn_log_error("reload refused: %zu error%s; still running the previous configuration", problems->count,
                  problems->count == 1 ? "" : "s");
}
