/* When a socket with a coalescer counts as readable, over a real TCP connection. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "kbn/net/coalescer.h"
#include "testing.h"

enum { PATIENCE_MS = 60000 };

typedef struct {
    uv_loop_t loop;
    int near, far;
    kbn_coalescer *coalescer;
} ends;

static int connect_ends(void **state) {
    ends *self = *state = kbn_alloc(1, sizeof *self);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *name = (struct sockaddr *)&address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    self->near = socket(AF_INET, SOCK_STREAM, 0);
    require(listener >= 0 && self->near >= 0 && bind(listener, name, sizeof address) == 0);
    require(listen(listener, 1) == 0 && getsockname(listener, name, &(socklen_t){sizeof address}) == 0);
    require(connect(self->near, name, sizeof address) == 0);
    self->far = accept(listener, NULL, NULL);
    require(self->far >= 0);
    setsockopt(self->far, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    close(listener);
    uv_loop_init(&self->loop);
    self->coalescer = kbn_coalescer_new(&self->loop, self->near);
    return 0;
}

static int close_ends(void **state) {
    ends *self = *state;
    kbn_coalescer_free(self->coalescer);
    uv_run(&self->loop, UV_RUN_DEFAULT);
    close(self->near);
    close(self->far);
    int status = uv_loop_close(&self->loop);
    free(self);
    return status;
}

static void answer(const ends *self, size_t bytes) {
    static const char zeros[100];
    assert_int_equal(write(self->far, zeros, bytes), bytes);
}

/* The loop does not run meanwhile, so no deadline takes effect. */
static bool is_readable(const ends *self, int wait_ms) {
    return poll(&(struct pollfd){.fd = self->near, .events = POLLIN}, 1, wait_ms) == 1;
}

static void it_is_readable_once_most_has_come(void **state) {
    ends *self = *state;
    kbn_coalescer_expect(self->coalescer, 80);
    answer(self, 40);
    assert_false(is_readable(self, 20));
    answer(self, 30);
    assert_true(is_readable(self, PATIENCE_MS));
}

static void the_deadline_shows_what_little_has_come(void **state) {
    ends *self = *state;
    kbn_coalescer_expect(self->coalescer, 80);
    answer(self, 4);
    uv_run(&self->loop, UV_RUN_ONCE);
    /* A turn of the owner's before the read must not hide the bytes again. */
    kbn_coalescer_expect(self->coalescer, 80);
    assert_true(is_readable(self, PATIENCE_MS));
}

static void nothing_gathers_once_little_is_expected(void **state) {
    ends *self = *state;
    kbn_coalescer_expect(self->coalescer, 80);
    kbn_coalescer_expect(self->coalescer, 4);
    answer(self, 1);
    assert_true(is_readable(self, PATIENCE_MS));
}

static void the_end_of_the_connection_shows_at_once(void **state) {
    ends *self = *state;
    kbn_coalescer_expect(self->coalescer, 80);
    shutdown(self->far, SHUT_WR);
    assert_true(is_readable(self, PATIENCE_MS));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(it_is_readable_once_most_has_come, connect_ends, close_ends),
        cmocka_unit_test_setup_teardown(the_deadline_shows_what_little_has_come, connect_ends, close_ends),
        cmocka_unit_test_setup_teardown(nothing_gathers_once_little_is_expected, connect_ends, close_ends),
        cmocka_unit_test_setup_teardown(the_end_of_the_connection_shows_at_once, connect_ends, close_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
