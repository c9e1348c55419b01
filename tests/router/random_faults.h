/* random_faults.h: the steps of which random schedules are made. */
#pragma once

#include "world.h"

/* A clock that steps by hours between two boots makes messages look that much older. A site that has not
 * joined by then would not be owed them. */
#define JOIN_WINDOW "join_window = 1d\n"

static inline int pick(world *w, int limit) {
    return (int)kbn_random_below(&w->random, (uint64_t)limit);
}

/* A schedule has the first kind, and some of the others. Only a crash or a dropped packet excuses a repeat,
 * and only a lost folder one at QoS 2. */
enum { NETWORK = 1, CRASHES = 2, DISKS = 4, QUEUES = 8, SAVES = 16, FOLDERS = 32 };

/* Gives the sites clocks, brokers and wires of their own. */
void world_vary(world *w);
unsigned world_choose_kinds(world *w, bool subscribing);
/* One fault of these kinds befalls one site. */
void world_strike(world *w, unsigned kinds);
void world_give_random_channel(world *w);
/* Ends all faults. */
void world_heal(world *w);

/* KBN_SEED names the first seed, and KBN_SCHEDULES says how many are tried. */
void world_for_each_seed(uint64_t unless_given, void (*run)(uint64_t seed));
