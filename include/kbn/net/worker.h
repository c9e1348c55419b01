/* worker.h: a thread that runs one job at a time. libuv's own pool could be full of other work. */
#pragma once

#include <pthread.h>
#include <uv.h>

#include "kbn/base/memory.h"

typedef void kbn_work(void *context);

typedef struct {
    bool busy; /* It is true from kbn_worker_run() until `done` is called. */
    /* The remaining fields are private. */
    int event; /* The thread writes to it after each job. */
    uv_poll_t *poll;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wanted;
    kbn_work *job, *done;
    void *context;
    bool ending;
} kbn_worker;

/* Starts the thread. Every job and every `done` gets `context`. */
void kbn_worker_open(kbn_worker *worker, uv_loop_t *loop, void *context);
/* Runs `job` on the thread, and then `done` on the loop. The worker must not be busy. */
void kbn_worker_run(kbn_worker *worker, kbn_work *job, kbn_work *done);
/* Waits for the running job, calls its `done`, and ends the thread. */
void kbn_worker_close(kbn_worker *worker);
