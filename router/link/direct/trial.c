/* One round of attempts on a direct link, for "kbnctl doctor". */
#include "dialer.h"
#include "kbn/net/handle.h"
#include "kbn/router/link/direct.h"

typedef struct {
    kbn_direct_dialer *dialer;
    uv_timer_t *timer;
    void (*done)(void *context, const kbn_error *failure);
    void *context;
    bool was_welcome;
    kbn_error failure;
} trial;

static void finish(uv_timer_t *timer) {
    trial *self = timer->data;
    self->done(self->context, self->was_welcome ? NULL : &self->failure);
    kbn_direct_dialer_close(self->dialer);
    kbn_handle_free(timer);
    free(self);
}

static void on_opened(void *context) {
    trial *self = context;
    self->was_welcome = true;
    kbn_timer_set(self->timer, finish, 0);
}

static void on_frame(void *context, kbn_cursor frame) {
    (void)context;
    (void)frame;
}

static void on_ended(void *context, kbn_direct_end end, const kbn_error *why, bool is_exhausted) {
    (void)end;
    trial *self = context;
    self->failure = *why;
    if (is_exhausted)
        kbn_timer_set(self->timer, finish, 0);
}

void kbn_direct_try(uv_loop_t *loop, const kbn_mesh_link *link, SSL_CTX *tls,
                    void (*done)(void *context, const kbn_error *failure), void *context) {
    trial *self = kbn_alloc(1, sizeof *self);
    *self = (trial){.timer = kbn_timer_new(loop, self), .done = done, .context = context};
    self->dialer = kbn_direct_dialer_open(
        loop, (kbn_direct_target){.link = link, .tls = tls, .is_trial = true},
        (kbn_direct_dialer_hooks){
            .opened = on_opened, .frame = on_frame, .ended = on_ended, .context = self});
}
