/* topic.h: MQTT topics and topic filters. */
#pragma once

#include "kbn/base/error.h"

enum { KBN_MAX_TOPIC = 65535 };

/* Checks that a broker would accept `filter` in a subscription (MQTT 5, section 4.7). */
bool kbn_topic_filter_check(const char *filter, kbn_error *err);

/* Returns whether the filter matches the topic. This and the following functions need valid filters.
 * Unlike at a broker, wildcards also match a topic that starts with '$'. */
bool kbn_topic_matches(const char *filter, const char *topic);
/* Adds `filter` to `cover`, a set in which no two filters match the same topic. Filters that would overlap
 * are replaced by one that matches all their topics, and perhaps more. */
void kbn_topic_cover_add(kbn_strings *cover, const char *filter);

/* Adds `filter` to a list, unless one there covers it, and removes those that it covers. Filters that merely
 * overlap stay apart, since one for both would match topics that neither does. */
void kbn_topic_filters_add(kbn_strings *filters, const char *filter);

/* Returns whether `wide` matches every topic that `narrow` does. */
bool kbn_topic_filter_covers(const char *wide, const char *narrow);
/* Returns the filter for just the topics that match both, or NULL if there are none. The caller frees it. */
char *kbn_topic_filters_intersect(const char *a, const char *b);
/* Returns whether some topic matches both filters. */
bool kbn_topic_filters_overlap(const char *a, const char *b);

/* Returns whether a topic, or all that a filter matches, stays on its broker. Topics under kbn/ and $ do. */
bool kbn_topic_is_local(const char *topic);

/* Returns the topic with each of the `characters` as %XX. The caller frees it. */
KBN_NONNULL char *kbn_topic_escape(const char *topic, const char *characters);
