/* topic.h: MQTT topics and topic filters. */
#pragma once

#include "kbn/base/error.h"

enum { KBN_MAX_TOPIC = 65535 };

/* Whether a broker would take `filter` in a subscription (MQTT 5, section 4.7). */
bool kbn_topic_filter_check(const char *filter, kbn_error *err);

/* Both take valid filters. Wildcards match a topic that starts with '$' too. */
bool kbn_topic_matches(const char *filter, const char *topic);
/* Adds `filter` to `cover`, in which no two filters match the same topic. Those that would are replaced by
 * one that matches all that they do, and maybe more. */
void kbn_topic_cover_add(kbn_strings *cover, const char *filter);

/* Whether `wide` matches every topic that `narrow` does. */
bool kbn_topic_filter_covers(const char *wide, const char *narrow);
/* The filter for just the topics that match both, or NULL if there are none. The caller frees it. */
char *kbn_topic_filters_meet(const char *a, const char *b);
bool kbn_topic_filters_overlap(const char *a, const char *b);

/* Whether a topic, or all that a filter matches, stays on its broker: those under kbn/ and $ do. */
bool kbn_topic_is_local(const char *topic);
