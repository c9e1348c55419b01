/* company.h: two hubs and three factories that report each second, in the trouble that a test names.
 * The factories mill, mine and port each have a line of acme's to dc1 and dc2, and those one of their own. */
#pragma once

#include "world.h"

/* Each is a list of words. The first two name links, as "a>b", or as "a-b" for both directions, where the
 * second name may be "*". The others name sites. */
typedef struct {
    const char *down, *lossy, *silent, *hung, *without_bridge, *dropping, *full;
} trouble;

extern const trouble well, power_cut; /* The power cut is at the mill. */

/* Returns a world that has been well for 20 s. `more` is added to its mesh file. */
world company(const char *more);
void live(world *w, int seconds, trouble t);

/* Returns the titles of the incidents that the grant sees, with "closed" before those that are. */
const char *titles_for(world *w, const kbn_grant *grant);
const char *titles(world *w);
kbn_incident *newest(const world *w);
