#include "kbn/net/worker.h"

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
        uv_async_send(worker->finished);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static void on_finished(uv_async_t *handle) {
    kbn_worker *worker = handle->data;
    pthread_mutex_lock(&worker->lock);
    bool finished = worker->busy && !worker->job;
    pthread_mutex_unlock(&worker->lock);
    if (finished) {
        worker->busy = false;
        worker->done(worker->context);
    }
}

void kbn_worker_open(kbn_worker *worker, uv_loop_t *loop, void *context) {
    *worker = (kbn_worker){.context = context, .finished = kbn_alloc(1, sizeof *worker->finished)};
    worker->finished->data = worker;
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->wanted, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (uv_async_init(loop, worker->finished, on_finished) != 0 ||
        pthread_create(&worker->thread, &attributes, serve, worker) != 0)
        abort(); /* This fails only when the host is out of memory or threads. */
    pthread_attr_destroy(&attributes);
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
    on_finished(worker->finished);
    kbn_handle_free(worker->finished);
}
