/* nats_subject.h: NATS subjects, and how they map to MQTT topics.
 *
 * A pattern is a subject that may hold the wildcards * and >. The mapping is that of nats-server's MQTT
 * gateway. A level is a token, an empty level is the token "/", and a dot within a level is "//". What would
 * not come back the same has no counterpart. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

/* Each appends the counterpart. If there is none, it fails with the cause. kbn_nats_topic_of() has then
 * appended the nearest valid topic, which is only for naming the message. */
bool kbn_nats_subject_of(const char *topic, kbn_buffer *subject, kbn_error *err);
bool kbn_nats_topic_of(const char *subject, kbn_buffer *topic, kbn_error *err);
/* Fills an empty list with the patterns that match just the subjects of valid filters' topics. A filter that
 * ends in /# needs two. Reserved patterns are left out, and so are those too long to subscribe to. */
void kbn_nats_patterns_of_interest(const kbn_strings *filters, kbn_strings *patterns);
/* Whether the list has the pattern a only as the second of the two for a/#. */
bool kbn_nats_pattern_is_parent(const kbn_strings *patterns, const char *pattern);

/* Whether all subjects that it matches belong to the server, to clients' inboxes, or to routers. */
bool kbn_nats_subject_is_reserved(const char *pattern);

/* Whether `wide` matches all that `narrow` does. A subject is a pattern that matches only itself. */
bool kbn_nats_covers(const char *wide, const char *narrow);
bool kbn_nats_any_covers(const kbn_strings *patterns, const char *narrow);
/* Returns the pattern for just what both match, or NULL if that is nothing. The caller frees it. */
char *kbn_nats_intersect(const char *a, const char *b);
/* Returns a narrow pattern that covers both. The caller frees it. */
KBN_NONNULL char *kbn_nats_join(const char *a, const char *b);
