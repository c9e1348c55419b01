/* worker.h: a thread that runs one job at a time. libuv's own pool could be full of other work. */
#pragma once

#include <pthread.h>
#include <uv.h>

#include "kbn/base/memory.h"

typedef void kbn_work(void *context);

typedef struct {
    bool busy; /* from kbn_worker_run() until its `done` is called */
    /* Private: */
    uv_async_t *finished;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wanted;
    kbn_work *job, *done;
    void *context;
    bool ending;
} kbn_worker;

void kbn_worker_open(kbn_worker *worker, uv_loop_t *loop, void *context);
/* It must not be busy. `done` is called on the loop. */
void kbn_worker_run(kbn_worker *worker, kbn_work *job, kbn_work *done);
/* Waits for the job, and calls its `done`. */
void kbn_worker_close(kbn_worker *worker);
