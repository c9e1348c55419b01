/* news.h: what the monitor last told of its broker, for its log and for a site that reports seldom. */
#pragma once

#include "kbn/model/service.h"

/* A zeroed value has told nothing. */
typedef struct {
    kbn_service_state state;
    bool is_dropping;
    kbn_milli bridges_down;
    kbn_uuid problem; /* This is a digest of the one that was logged last. */
    int64_t next_problem_ms;
} kbn_service_news;

/* Notes what a report is about to say, and logs a new state or problem. */
void kbn_service_news_tell(kbn_service_news *news, const kbn_service *service);
/* Returns whether a stock rule would now start or end, beyond a change of state. */
bool kbn_service_has_news(const kbn_service_news *news, const kbn_service *service);
