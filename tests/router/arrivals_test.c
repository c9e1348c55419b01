/* When the messages that wait for delivery are held to catch_up_rate. */
#include "mesh/arrivals.h"

#include "kbn/router/mesh/batch.h"
#include "testing.h"

enum { START_MS = 100000, BATCH_MESSAGES = 10, CATCH_UP_RATE = 1000 };

typedef struct {
    kbn_mesh mesh;
    kbn_router_context context;
    kbn_site origin;
    kbn_arrivals *arrivals;
} receiver;

static int set_up(void **state) {
    receiver *self = *state = kbn_alloc(1, sizeof *self);
    self->mesh.router.catch_up_rate = CATCH_UP_RATE;
    self->context = (kbn_router_context){.mesh = &self->mesh, .now.steady_ms = START_MS};
    self->arrivals = kbn_arrivals_new(&self->context);
    return 0;
}

static int tear_down(void **state) {
    receiver *self = *state;
    kbn_arrivals_free(self->arrivals);
    free(self);
    return 0;
}

static void arrive(receiver *self, size_t messages, int64_t age_ms) {
    static const uint8_t mask = 1, item = 0;
    kbn_batch_entry entry = {.mask = kbn_cursor_over(&mask, 1), .item = kbn_cursor_over(&item, 1)};
    kbn_batch_source source = {.origin = &self->origin, .born_ms = self->context.now.steady_ms - age_ms};
    for (size_t added = 0; added < messages; added += BATCH_MESSAGES) {
        kbn_buffer batch = {0};
        for (int i = 0; i < BATCH_MESSAGES; i++)
            kbn_batch_add(&batch, entry);
        kbn_arrivals_add(self->arrivals, source, &batch);
    }
}

/* Returns how many messages go in that time to a broker that takes a batch each millisecond. */
static size_t deliver(receiver *self, int64_t duration_ms) {
    size_t count = 0;
    for (; duration_ms; duration_ms--) {
        self->context.now.steady_ms++;
        kbn_batch_source source;
        KBN_AUTO_BUFFER batch = {0};
        if (kbn_arrivals_next(self->arrivals, SIZE_MAX, &source, &batch))
            count += kbn_batch_count(kbn_cursor_of(&batch), 0);
    }
    return count;
}

static void pause_for(receiver *self, int64_t duration_ms) {
    self->context.now.steady_ms += duration_ms;
}

static void assert_unpaced(receiver *self) {
    assert_int_equal(deliver(self, 1000), 1000 * BATCH_MESSAGES);
}

static void assert_paced(receiver *self) {
    assert_in_range(deliver(self, 1000), CATCH_UP_RATE * 9 / 10, CATCH_UP_RATE * 11 / 10);
}

static void a_burst_that_has_only_queued_keeps_its_pace_through_a_short_pause(void **state) {
    arrive(*state, 100000, 0);
    assert_unpaced(*state);
    for (int i = 0; i < 3; i++) {
        pause_for(*state, 300);
        assert_unpaced(*state);
    }
}

static void a_stall_at_the_start_of_a_burst_only_delays_it(void **state) {
    arrive(*state, 100000, 0);
    assert_int_equal(deliver(*state, 20), 20 * BATCH_MESSAGES);
    pause_for(*state, 150);
    assert_unpaced(*state);
}

static void what_has_piled_up_in_a_stall_goes_at_the_pace_at_which_it_came(void **state) {
    enum { STALL_MS = 1000, BATCH_GAP_MS = 2, RATE = BATCH_MESSAGES * 1000 / BATCH_GAP_MS };
    arrive(*state, (size_t)2 * BATCH_MESSAGES, 0);
    assert_int_equal(deliver(*state, 1), BATCH_MESSAGES);
    for (int i = 0; i < STALL_MS / BATCH_GAP_MS; i++) {
        pause_for(*state, BATCH_GAP_MS);
        arrive(*state, BATCH_MESSAGES, 0);
    }
    assert_in_range(deliver(*state, 500), RATE / 2 * 9 / 10, (RATE + CATCH_UP_RATE) / 2);
}

static void a_long_pause_after_a_stall_makes_a_backlog(void **state) {
    a_stall_at_the_start_of_a_burst_only_delays_it(state);
    pause_for(*state, 5000);
    assert_paced(*state);
}

static void a_pause_that_is_most_of_the_wait_makes_a_backlog(void **state) {
    arrive(*state, 100000, 0);
    assert_unpaced(*state);
    pause_for(*state, 1500);
    assert_paced(*state);
}

static void a_burst_that_is_over_excuses_no_later_backlog(void **state) {
    arrive(*state, 20000, 0);
    assert_int_equal(deliver(*state, 2000), 20000);
    pause_for(*state, 500);
    arrive(*state, 20000, 400);
    assert_paced(*state);
}

static void a_backlog_is_paced_although_live_messages_went_before_the_pause(void **state) {
    arrive(*state, 10, 0);
    assert_int_equal(deliver(*state, 1), 10);
    pause_for(*state, 200);
    arrive(*state, 20000, 60000);
    assert_paced(*state);
}

static void a_backlog_that_is_older_than_the_hosts_boot_is_paced(void **state) {
    arrive(*state, 20000, 10 * (int64_t)START_MS);
    assert_paced(*state);
}

#define WITH_RECEIVER(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_RECEIVER(a_burst_that_has_only_queued_keeps_its_pace_through_a_short_pause),
        WITH_RECEIVER(a_stall_at_the_start_of_a_burst_only_delays_it),
        WITH_RECEIVER(what_has_piled_up_in_a_stall_goes_at_the_pace_at_which_it_came),
        WITH_RECEIVER(a_long_pause_after_a_stall_makes_a_backlog),
        WITH_RECEIVER(a_pause_that_is_most_of_the_wait_makes_a_backlog),
        WITH_RECEIVER(a_burst_that_is_over_excuses_no_later_backlog),
        WITH_RECEIVER(a_backlog_is_paced_although_live_messages_went_before_the_pause),
        WITH_RECEIVER(a_backlog_that_is_older_than_the_hosts_boot_is_paced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
