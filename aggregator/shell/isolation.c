#include "shell/isolation.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kbn/base/file.h"

enum { RESULT_DESCRIPTOR = 3, READ_BYTES = 64 << 10 };
/* A child exits with EXIT_SUCCESS after it has sent its output, and with EXIT_FAILURE after a kbn_error. */
enum { EXIT_WITHOUT_RESULT = EXIT_FAILURE + 1 };
#define MAX_CHILD_BYTES (UINT64_C(2) << 30)

struct kbn_isolated_process {
    kbn_isolation *owner;
    int64_t limit_ms;
    kbn_isolated_job *job;
    kbn_isolated_done *done;
    void *context;
    bool started;
    pid_t pid;
    uv_timer_t timer;
    uv_pipe_t pipe;
    int open_handles;
    kbn_buffer out; /* If the job fails, this holds a kbn_error. */
    kbn_error err;  /* The job fails with this error when the timer fires. */
};

static void limit_memory(void) {
    KBN_AUTO_BUFFER usage = {0};
    if (!kbn_file_read("/proc/self/statm", READ_BYTES, &usage, NULL))
        return;
    rlim_t max_bytes = strtoul(kbn_buffer_text(&usage), NULL, 10) * (rlim_t)getpagesize() + MAX_CHILD_BYTES;
    setrlimit(RLIMIT_AS, &(struct rlimit){.rlim_cur = max_bytes, .rlim_max = max_bytes});
}

static _Noreturn void run_child(const kbn_isolated_process *child, int result, pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent || dup2(result, RESULT_DESCRIPTOR) < 0)
        _exit(EXIT_WITHOUT_RESULT);
    /* The parent decides what a signal to its whole group means. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    closefrom(RESULT_DESCRIPTOR + 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    limit_memory();
    kbn_buffer out = {0};
    kbn_error err = {0};
    bool good = child->job(child->context, &out, &err);
    if (good && out.size > KBN_MAX_ISOLATED_OUTPUT)
        good = kbn_fail(&err, "the result is larger than the limit of %d MiB", KBN_MAX_ISOLATED_OUTPUT >> 20);
    bool sent = good ? kbn_write_all(RESULT_DESCRIPTOR, out.data, out.size)
                     : kbn_write_all(RESULT_DESCRIPTOR, &err, sizeof err);
    if (!sent)
        _exit(EXIT_WITHOUT_RESULT);
    _exit(good ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void on_closed(uv_handle_t *handle) {
    kbn_isolated_process *child = handle->data;
    if (--child->open_handles == 0) {
        kbn_buffer_free(&child->out);
        free(child);
    }
}

static int reap(kbn_isolated_process *child) {
    int status = -1;
    while (child->pid > 0 && waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    child->pid = 0;
    return status;
}

static void start_waiting(kbn_isolation *isolation);

static void finish(kbn_isolated_process *child, const kbn_error *err) {
    kbn_isolation *owner = child->owner;
    if (child->pid > 0)
        kill(child->pid, SIGKILL);
    reap(child);
    for (size_t i = 0; i < owner->children.count; i++)
        if (owner->children.items[i] == child)
            KBN_REMOVE(owner->children, i);
    uv_close((uv_handle_t *)&child->timer, on_closed);
    uv_close((uv_handle_t *)&child->pipe, on_closed);
    if (err)
        kbn_buffer_truncate(&child->out, 0);
    child->done(child->context, &child->out, err);
    start_waiting(owner);
}

static void on_timer(uv_timer_t *timer) {
    kbn_isolated_process *child = timer->data;
    finish(child, &child->err);
}

static void on_alloc(uv_handle_t *pipe, size_t suggested, uv_buf_t *room) {
    (void)suggested;
    *room =
        uv_buf_init(kbn_buffer_reserve(&((kbn_isolated_process *)pipe->data)->out, READ_BYTES), READ_BYTES);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *room) {
    (void)room;
    kbn_isolated_process *child = pipe->data;
    kbn_buffer_commit(&child->out, (size_t)KBN_MAX(size, 0));
    if (size >= 0)
        return;
    int status = reap(child), code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (code == EXIT_FAILURE && child->out.size == sizeof child->err)
        memcpy(&child->err, child->out.data, sizeof child->err);
    else
        kbn_error_set(&child->err, KBN_FAULT_INVALID,
                      "it was stopped, most likely for needing too much memory");
    finish(child, code == EXIT_SUCCESS ? NULL : &child->err);
}

static void fail_soon(kbn_isolated_process *child, const char *cause) {
    child->started = true;
    kbn_error_set(&child->err, KBN_FAULT_UNAVAILABLE, "this cannot be run just now: %s", cause);
    uv_timer_start(&child->timer, on_timer, 0, 0);
}

static void start(kbn_isolated_process *child) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        fail_soon(child, strerror(errno));
        return;
    }
    pid_t parent = getpid();
    child->pid = fork();
    if (child->pid == 0)
        run_child(child, ends[1], parent);
    int cause = errno;
    close(ends[1]);
    uv_pipe_open(&child->pipe, ends[0]);
    if (child->pid < 0) {
        fail_soon(child, strerror(cause));
        return;
    }
    child->started = true;
    kbn_error_set(&child->err, KBN_FAULT_INVALID, "it is too slow, and was stopped after %s",
                  kbn_age_format(child->limit_ms).text);
    uv_update_time(child->owner->loop);
    uv_timer_start(&child->timer, on_timer, (uint64_t)child->limit_ms, 0);
    uv_read_start((uv_stream_t *)&child->pipe, on_alloc, on_read);
}

static void start_waiting(kbn_isolation *isolation) {
    for (size_t i = 0; i < KBN_MIN(isolation->children.count, isolation->max_running); i++)
        if (!isolation->stopped && !isolation->children.items[i]->started)
            start(isolation->children.items[i]);
}

void kbn_isolation_add(kbn_isolation *isolation, int64_t limit_ms, kbn_isolated_job *job,
                       kbn_isolated_done *done, void *context) {
    kbn_isolated_process *child = kbn_alloc(1, sizeof *child);
    *child = (kbn_isolated_process){.owner = isolation,
                                    .limit_ms = limit_ms,
                                    .job = job,
                                    .done = done,
                                    .context = context,
                                    .open_handles = 2};
    uv_timer_init(isolation->loop, &child->timer);
    uv_pipe_init(isolation->loop, &child->pipe, false);
    child->timer.data = child->pipe.data = child;
    if (isolation->stopped ||
        isolation->children.count >= isolation->max_running + KBN_MAX_ISOLATED_WAITING) {
        fail_soon(child, isolation->stopped ? "the aggregator is stopping" : "too many others are waiting");
        return;
    }
    KBN_APPEND(isolation->children, child);
    start_waiting(isolation);
}

void kbn_isolation_stop(kbn_isolation *isolation) {
    isolation->stopped = true;
    while (isolation->children.count)
        finish(isolation->children.items[0],
               &(kbn_error){.fault = KBN_FAULT_UNAVAILABLE, .text = "the aggregator is stopping"});
    free(isolation->children.items);
    isolation->children.items = NULL;
}
