/* world.h: an engine on a virtual clock, with its records kept as a store would. */
#pragma once

#include "engine/journal_buffer.h"
#include "kbn/aggregator/attributes.h"
#include "kbn/aggregator/engine.h"
#include "testing.h"

typedef struct {
    kbn_engine *engine;
    kbn_instant now;
    const char *mesh_path;
    kbn_buffer checkpoint, text;
    size_t checkpoint_at; /* in the engine's records */
    uint64_t told;
} world;

#define WORLD KBN_AUTO(world_free) world

world world_new(const char *mesh_text);
void world_free(world *w);
void world_reload(world *w, const char *mesh_text);
void world_checkpoint(world *w);
/* As after SIGKILL, on another steady clock. */
void world_restart(world *w);

void world_report(world *w, const char *format, ...) KBN_PRINTF(2, 3);
/* Reports that link alone, with a traceroute. `hops` has blanks between its hops, each
 * ADDRESS[/RTT_MS[/LOSS_PCT]] or "*". If the last is "*", the path is cut and the link is down. */
void world_traceroute(world *w, const char *from, const char *to, const char *hops);
/* The same three links in both directions: a-b and b-c take 10 ms, and a-c what `a_to_c` says. */
void world_triangle(world *w, const char *a_to_c);
void world_wait(world *w, int64_t ms);

/* Each text is good until the next. */
const char *world_query(world *w, const char *xpath);
const char *world_alerts(world *w); /* "RULE FROM>TO STATE;" for each, sorted */
const char *world_events(world *w, kbn_event_kind kind, const char *broker); /* since the last call */
const char *world_next_hop(world *w, const char *from, const char *to);      /* "-" for none */
