/* faults.h: what can befall a site. Each notes what the checks must then excuse, and no more. */
#pragma once

#include "world.h"

void world_kill(world *w, int index);
/* As SIGTERM. It runs the world until the router has stopped. */
void world_stop(world *w, int index);
/* The router dies with what it has not synced, and its host boots anew. */
void world_cut_power(world *w, int index);
/* The router reads the mesh file again. */
void world_reload(world *w, int index);

void world_set_broker(world *w, int index, bool reachable);
void world_crash_broker(world *w, int index);

/* With `is_full`, the disk takes no more than it holds. */
void world_set_disk_full(world *w, int index, bool is_full);
void world_fail_sync(world *w, int index);
/* Flips one bit in the folder "log" or "journal". */
void world_damage(world *w, int index, const char *folder);
void world_delete_folder(world *w, int index); /* It may do so under a running router. */
void world_back_up(world *w, int index);
/* Kills the router, and puts the last backup in place of its folder, or else an empty one. */
void world_restore(world *w, int index);
