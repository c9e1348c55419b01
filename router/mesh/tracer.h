/* tracer.h: follows the path of this site's messages to one other site.
 *
 * A tracer takes the route, the lanes and the checks of the messages. Each router that holds it answers the
 * origin once: with how long it waited for the next link and that link's delay, or with why it goes no
 * further. Every time is taken on one clock, so none need agree with another.
 *
 * A site traces only to those that it may send messages to, and each router limits every origin's rate. */
#pragma once

#include "send_windows.h"

typedef struct kbn_mesh_tracer kbn_mesh_tracer;

/* All of these are borrowed. */
typedef struct {
    const kbn_forwarder *forwarder;
    kbn_send_windows *windows;
    const kbn_core_hooks *hooks; /* It calls `traced`. */
} kbn_mesh_tracer_options;

KBN_NONNULL kbn_mesh_tracer *kbn_mesh_tracer_new(kbn_mesh_tracer_options options);
void kbn_mesh_tracer_free(kbn_mesh_tracer *tracer);

/* This is kbn_core_trace(). */
void kbn_mesh_tracer_start(kbn_mesh_tracer *tracer, const char *word, const char *to);
/* Takes a tracer from a neighbour. `in` is what follows the packet's kind. */
void kbn_mesh_tracer_take(kbn_mesh_tracer *tracer, const kbn_site *neighbour, kbn_cursor in, bool has_broker);
void kbn_mesh_tracer_take_answer(kbn_mesh_tracer *tracer, const kbn_site *site, const kbn_packet *answer);
/* Answers for the tracers that have left, and ends the traces that are over. Call it after the links have
 * sent. */
void kbn_mesh_tracer_step(kbn_mesh_tracer *tracer);
/* Appends the traces that have ended in the last hour, which borrow their hops until the next call. */
void kbn_mesh_tracer_list(const kbn_mesh_tracer *tracer, kbn_whereabouts *all);
