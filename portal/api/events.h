/* events.h: the open streams of /api/v1/events. */
#pragma once

#include "request.h"

/* The caller frees the result with free(), after it has stopped them and the loop has ended. */
KBN_NONNULL kbn_event_streams *kbn_event_streams_new(uv_loop_t *loop);
/* Wakes the streams that have something new to send. Its argument is the kbn_event_streams. */
void kbn_event_streams_notify(void *context);
/* Wakes every stream, so that a server that is stopping can end it. */
void kbn_event_streams_stop(kbn_event_streams *streams);
size_t kbn_event_streams_count(const kbn_event_streams *streams);
