#include "age_clock.h"

enum { STEP_MS = 1000 };
/* A wall clock before 2020 has not been set. */
#define EARLIEST_WALL_MS INT64_C(1577836800000)

void kbn_age_clock_resume(kbn_router_context *context, kbn_clock_reading saved) {
    kbn_instant now = context->now;
    int64_t age_ms = saved.age_ms;
    if (!saved.boot)
        age_ms = now.wall_ms;
    else if (saved.boot == context->boot && saved.steady_ms <= now.steady_ms)
        age_ms += now.steady_ms - saved.steady_ms;
    else if (saved.wall_ms >= EARLIEST_WALL_MS && now.wall_ms >= saved.wall_ms)
        age_ms += now.wall_ms - saved.wall_ms;
    context->has_rebooted = saved.boot && saved.boot != context->boot;
    context->age_offset_ms = age_ms - now.steady_ms;
}

bool kbn_age_clock_has_stepped(const kbn_router_context *context, kbn_clock_reading saved) {
    return llabs((context->now.wall_ms - saved.wall_ms) - (context->now.steady_ms - saved.steady_ms)) >
           STEP_MS;
}

kbn_clock_reading kbn_age_clock_save(const kbn_router_context *context, kbn_router_journal *journal) {
    kbn_clock_reading now = {.boot = context->boot,
                             .steady_ms = context->now.steady_ms,
                             .wall_ms = context->now.wall_ms,
                             .age_ms = kbn_router_age_clock_ms(context)};
    kbn_buffer *out = kbn_router_journal_begin(journal, KBN_JOURNAL_CLOCK);
    kbn_put_uint(out, now.boot);
    kbn_put_int(out, now.steady_ms);
    kbn_put_int(out, now.wall_ms);
    kbn_put_int(out, now.age_ms);
    kbn_router_journal_end(journal);
    return now;
}

kbn_clock_reading kbn_age_clock_load(kbn_cursor in) {
    kbn_clock_reading saved = {.boot = kbn_get_uint(&in)};
    saved.steady_ms = kbn_get_int(&in);
    saved.wall_ms = kbn_get_int(&in);
    saved.age_ms = kbn_get_int(&in);
    return saved;
}
