/* age_clock.h: keeps the clock that dates messages and retained values running through restarts.
 *
 * The wall clock can step, as when a host without a battery starts in 1970 and is then set. So ages are
 * measured on the steady clock, and the journal ties that to the boot. Only the time between two boots comes
 * from the wall clock, and only if that looks right at both ends. */
#pragma once

#include "journal.h"

/* One reading of all clocks. Zeroed means none. */
typedef struct {
    uint64_t boot;
    int64_t steady_ms, wall_ms, age_ms;
} kbn_clock_reading;

/* Sets the context's age clock to go on from `saved`. Without a reading it starts at the wall clock, by which
 * version 1 of the log is dated. */
void kbn_age_clock_resume(kbn_router_context *context, kbn_clock_reading saved);
/* Whether `saved` no longer tells the age clock after a reboot, because the wall clock has stepped. */
bool kbn_age_clock_has_stepped(const kbn_router_context *context, kbn_clock_reading saved);
/* Appends the present reading to the journal, and returns it. */
kbn_clock_reading kbn_age_clock_save(const kbn_router_context *context, kbn_router_journal *journal);
kbn_clock_reading kbn_age_clock_load(kbn_cursor record);
