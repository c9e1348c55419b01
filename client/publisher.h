/* publisher.h: publishes to one subject of the stream, one message at a time, without holding up the loop. */
#pragma once

#include <uv.h>

#include "kbn/net/jetstream.h"

typedef struct kbn_publisher kbn_publisher;
/* `err` is NULL once the stream has the message. */
typedef void kbn_published(void *context, const kbn_error *err);

/* Returns a publisher, which starts no thread before its first message, so a daemon may still give up its
 * privileges. */
KBN_NONNULL kbn_publisher *kbn_publisher_open(uv_loop_t *loop, const kbn_jetstream_settings *settings,
                                              const char *subject);
bool kbn_publisher_has_settings(const kbn_publisher *publisher, const kbn_jetstream_settings *settings);
/* Copies the body. `done` comes from the loop, and may send the next. */
void kbn_publisher_send(kbn_publisher *publisher, const kbn_buffer *body, kbn_published *done, void *context);
/* No callback follows. Accepts NULL. */
void kbn_publisher_close(kbn_publisher *publisher);
