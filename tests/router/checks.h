/* checks.h: what a publication looks like as a message, and what the routers promise of it. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "world.h"

#define check(w, condition, ...)                                                                             \
    ((condition) ? (void)0                                                                                   \
                 : (printf(__VA_ARGS__), putchar('\n'),                                                      \
                    fail_with("seed %" PRIu64 ", at %" PRId64 " ms", (w)->seed, (w)->simulator.now_ms)))

/* A mark in a payload is these bytes and the publication's number. */
#define MARK_START "\xf5MRK"
enum { MARK_BYTES = sizeof MARK_START - 1 + sizeof(int) };

/* Makes the message of a publication. The caller frees `room`. */
kbn_message world_message(const world *w, int number, kbn_buffer *room);
/* Returns the publication that a message is of, or -1. */
int world_number_of(const kbn_message *message);

/* These tell what the faults so far excuse. */
bool world_may_repeat(const site *at, const publication *sent);
bool world_may_overtake(const world *w, const publication *sent);
bool world_may_come_late(const world *w, const publication *sent);

/* A client has published this at its origin. */
void world_note_published(world *w, int number);
/* Fails if the router at this site should not have published the message. */
void world_check_published(site *at, const kbn_message *message);
/* The site's broker has gone back to a save. */
void world_note_broker_crash(site *at);

bool world_all_delivered(const world *w);
/* Returns the publication that a site's broker retains on a topic, or -1. */
int world_retained(const world *w, int index, int topic);
bool world_retained_agree(const world *w);
/* Prints the messages that are missing, and the retained values if those differ. */
void world_explain(const world *w);
