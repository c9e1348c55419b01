/* nats_subject.h: NATS subjects, and how they map to MQTT topics.
 *
 * The mapping is that of nats-server's MQTT gateway. A level is a token, an empty level is the token "/", and
 * a dot within a level is "//". What would not come back the same has no counterpart. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

/* Each appends the counterpart. If there is none, it fails with the cause. kbn_nats_topic_of() has then
 * appended the nearest valid topic, which is only for naming the message. */
bool kbn_nats_subject_of(const char *topic, kbn_buffer *subject, kbn_error *err);
bool kbn_nats_topic_of(const char *subject, kbn_buffer *topic, kbn_error *err);
/* Adds the patterns that match just the subjects of a valid filter's topics, unless the list has them. A
 * filter that ends in /# needs two, and one whose topics have no subjects needs none. */
void kbn_nats_patterns_add(kbn_strings *patterns, const char *filter);

/* Whether all subjects that it matches belong to the server, to clients' inboxes, or to routers. */
bool kbn_nats_subject_is_reserved(const char *pattern);

/* Whether `wide` matches all that `narrow` does. A subject is a pattern that matches only itself. */
bool kbn_nats_covers(const char *wide, const char *narrow);
bool kbn_nats_any_covers(const kbn_strings *patterns, const char *narrow);
/* Returns the pattern for just what both match, or NULL if that is nothing. The caller frees it. */
char *kbn_nats_intersect(const char *a, const char *b);
/* Returns a narrow pattern that covers both. The caller frees it. */
KBN_NONNULL char *kbn_nats_join(const char *a, const char *b);
