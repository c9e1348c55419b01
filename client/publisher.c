#include "publisher.h"

#include "kbn/net/worker.h"

struct kbn_publisher {
    uv_loop_t *loop;
    kbn_jetstream *stream;
    char *subject;
    kbn_worker worker;
    bool has_worker;
    kbn_published *done;
    void *context;
    /* The fields below belong to the worker while it is busy. */
    kbn_buffer body;
    bool succeeded;
    kbn_error err;
};

kbn_publisher *kbn_publisher_open(uv_loop_t *loop, const kbn_jetstream_settings *settings,
                                  const char *subject) {
    kbn_publisher *publisher = kbn_alloc(1, sizeof *publisher);
    *publisher =
        (kbn_publisher){.loop = loop, .stream = kbn_jetstream_new(settings), .subject = kbn_strdup(subject)};
    return publisher;
}

bool kbn_publisher_has_settings(const kbn_publisher *publisher, const kbn_jetstream_settings *settings) {
    return kbn_jetstream_has_settings(publisher->stream, settings);
}

static void publish(void *context) {
    kbn_publisher *self = context;
    self->succeeded = kbn_jetstream_publish(self->stream, self->subject, &self->body, &self->err);
}

static void on_published(void *context) {
    kbn_publisher *self = context;
    kbn_buffer_free(&self->body);
    kbn_error err = self->err;
    if (self->done)
        self->done(self->context, self->succeeded ? NULL : &err);
}

void kbn_publisher_send(kbn_publisher *publisher, const kbn_buffer *body, kbn_published *done,
                        void *context) {
    if (!publisher->has_worker)
        kbn_worker_open(&publisher->worker, publisher->loop, publisher);
    publisher->has_worker = true;
    publisher->done = done;
    publisher->context = context;
    kbn_buffer_add(&publisher->body, body->data, body->size);
    kbn_worker_run(&publisher->worker, publish, on_published);
}

void kbn_publisher_close(kbn_publisher *publisher) {
    if (!publisher)
        return;
    publisher->done = NULL;
    kbn_jetstream_interrupt(publisher->stream);
    if (publisher->has_worker)
        kbn_worker_close(&publisher->worker);
    kbn_jetstream_free(publisher->stream);
    free(publisher->subject);
    free(publisher);
}
