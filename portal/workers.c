#include "workers.h"

#include <sys/queue.h>

typedef struct task {
    STAILQ_ENTRY(task) queue;
    uv_work_t handle;
    kbn_workers *workers;
    kbn_blocking_task *run;
    kbn_done *done;
    void *context;
    bool succeeded;
    kbn_error err;
} task;

struct kbn_workers {
    uv_loop_t *loop;
    STAILQ_HEAD(, task) waiting;
    size_t waiting_count, running_count;
};

kbn_workers *kbn_workers_new(uv_loop_t *loop) {
    kbn_workers *workers = kbn_alloc(1, sizeof *workers);
    workers->loop = loop;
    STAILQ_INIT(&workers->waiting);
    return workers;
}

static void start_next(kbn_workers *workers);

static void on_thread(uv_work_t *handle) {
    task *running = handle->data;
    running->succeeded = running->run(running->context, &running->err);
}

static void on_finished(uv_work_t *handle, int status) {
    (void)status;
    KBN_AUTO_FREE task *finished = handle->data;
    finished->workers->running_count--;
    start_next(finished->workers);
    finished->done(finished->context, finished->succeeded ? NULL : &finished->err);
}

/* The loop's thread pool also plans routes, which must never queue behind requests. So only a few tasks are
 * given to it at once. */
static void start_next(kbn_workers *workers) {
    task *next = STAILQ_FIRST(&workers->waiting);
    if (!next || workers->running_count == KBN_MAX_TASKS_RUNNING)
        return;
    STAILQ_REMOVE_HEAD(&workers->waiting, queue);
    workers->waiting_count--;
    workers->running_count++;
    next->handle.data = next;
    uv_queue_work(workers->loop, &next->handle, on_thread, on_finished);
}

bool kbn_workers_submit(kbn_workers *workers, kbn_blocking_task *run, kbn_done *done, void *context,
                        kbn_error *err) {
    if (workers->waiting_count == KBN_MAX_TASKS_WAITING)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE,
                           "too many slow requests are waiting; try again shortly");
    task *added = kbn_alloc(1, sizeof *added);
    *added = (task){.workers = workers, .run = run, .done = done, .context = context};
    STAILQ_INSERT_TAIL(&workers->waiting, added, queue);
    workers->waiting_count++;
    start_next(workers);
    return true;
}
