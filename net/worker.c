#include "kbn/net/worker.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "kbn/net/handle.h"

/* A stack counts in full against a cap on memory, and no job needs a deep one. */
enum { STACK_BYTES = 2 << 20 };

static void *serve(void *context) {
    kbn_worker *worker = context;
    pthread_mutex_lock(&worker->lock);
    while (worker->job || !worker->ending) {
        kbn_work *job = worker->job;
        if (!job) {
            pthread_cond_wait(&worker->wanted, &worker->lock);
            continue;
        }
        pthread_mutex_unlock(&worker->lock);
        job(worker->context);
        pthread_mutex_lock(&worker->lock);
        worker->job = NULL;
        /* The loop often runs at once in this thread's place. It would then wait for the lock, and with
         * uv_async_send() it would spin. */
        pthread_mutex_unlock(&worker->lock);
        eventfd_write(worker->event, 1);
        pthread_mutex_lock(&worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static void finish(kbn_worker *worker) {
    pthread_mutex_lock(&worker->lock);
    bool finished = worker->busy && !worker->job;
    pthread_mutex_unlock(&worker->lock);
    if (finished) {
        worker->busy = false;
        worker->done(worker->context);
    }
}

static void on_event(uv_poll_t *poll, int status, int events) {
    (void)status;
    (void)events;
    kbn_worker *worker = poll->data;
    eventfd_read(worker->event, &(eventfd_t){0});
    finish(worker);
}

void kbn_worker_open(kbn_worker *worker, uv_loop_t *loop, void *context) {
    *worker = (kbn_worker){.context = context, .event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->wanted, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (worker->event < 0 || pthread_create(&worker->thread, &attributes, serve, worker) != 0)
        abort(); /* This fails only when the host is out of memory, descriptors or threads. */
    pthread_attr_destroy(&attributes);
    worker->poll = kbn_poll_new(loop, worker->event, worker);
    uv_poll_start(worker->poll, UV_READABLE, on_event);
}

static void tell(kbn_worker *worker, kbn_work *job) {
    pthread_mutex_lock(&worker->lock);
    if (job)
        worker->job = job;
    else
        worker->ending = true;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->wanted);
}

void kbn_worker_run(kbn_worker *worker, kbn_work *job, kbn_work *done) {
    worker->busy = true;
    worker->done = done;
    tell(worker, job);
}

void kbn_worker_close(kbn_worker *worker) {
    tell(worker, NULL);
    pthread_join(worker->thread, NULL);
    finish(worker);
    kbn_handle_free(worker->poll);
    close(worker->event);
}
