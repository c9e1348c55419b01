#include "work.h"

typedef struct kbn_work {
    STAILQ_ENTRY(kbn_work) queue;
    uv_work_t handle;
    kbn_portal *portal;
    bool (*work)(void *context, kbn_error *err);
    kbn_done *done;
    void *context;
    bool succeeded;
    kbn_error err;
} kbn_work;

static void start_next(kbn_portal *portal);

static void on_thread(uv_work_t *handle) {
    kbn_work *job = handle->data;
    job->succeeded = job->work(job->context, &job->err);
}

static void on_finished(uv_work_t *handle, int status) {
    (void)status;
    KBN_AUTO_FREE kbn_work *job = handle->data;
    job->portal->work_running--;
    start_next(job->portal);
    job->done(job->context, job->succeeded ? NULL : &job->err);
}

/* The loop's thread pool also plans routes, which must never queue behind readers. */
static void start_next(kbn_portal *portal) {
    kbn_work *job = STAILQ_FIRST(&portal->waiting_work);
    if (!job || portal->work_running == KBN_MAX_WORK_RUNNING)
        return;
    STAILQ_REMOVE_HEAD(&portal->waiting_work, queue);
    portal->work_waiting--;
    portal->work_running++;
    job->handle.data = job;
    uv_queue_work(portal->loop, &job->handle, on_thread, on_finished);
}

bool kbn_work_start(kbn_portal *portal, bool (*work)(void *context, kbn_error *err), kbn_done *done,
                    void *context, kbn_error *err) {
    if (portal->work_waiting == KBN_MAX_WORK_WAITING)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE,
                           "too many slow requests are waiting; try again shortly");
    kbn_work *job = kbn_alloc(1, sizeof *job);
    *job = (kbn_work){.portal = portal, .work = work, .done = done, .context = context};
    STAILQ_INSERT_TAIL(&portal->waiting_work, job, queue);
    portal->work_waiting++;
    start_next(portal);
    return true;
}
