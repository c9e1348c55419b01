/* topic.h: MQTT topics and topic filters. */
#pragma once

#include "kbn/base/error.h"

enum { KBN_MAX_TOPIC = 65535 };

/* Whether a broker would take `filter` in a subscription (MQTT 5, section 4.7). */
bool kbn_topic_filter_check(const char *filter, kbn_error *err);
