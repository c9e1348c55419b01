#include "service/news.h"

#include "kbn/base/clock.h"
#include "kbn/base/log.h"

enum { PROBLEM_LOG_GAP_MS = 60000 };

static kbn_milli value_of(const kbn_service *service, kbn_broker_metric metric) {
    return kbn_service_has(service, metric) ? service->of[metric] : 0;
}

void kbn_service_news_tell(kbn_service_news *news, const kbn_service *service) {
    const char *reason = service->notes[KBN_SERVICE_REASON], *problem = service->notes[KBN_SERVICE_PROBLEM];
    if (service->state != news->state)
        kbn_log_info("the own broker is %s%s%s", kbn_service_state_names[service->state], reason ? ": " : "",
                     reason ? reason : "");
    kbn_uuid digest = problem ? kbn_uuid_of(&problem, 1) : news->problem;
    if (!kbn_uuid_equal(digest, news->problem) && kbn_steady_ms() >= news->next_problem_ms) {
        kbn_log_info("some of the own broker's values are missing: %s", problem);
        news->problem = digest;
        news->next_problem_ms = kbn_steady_ms() + PROBLEM_LOG_GAP_MS;
    }
    news->state = service->state;
    news->is_dropping = value_of(service, KBN_DROPPED) > 0;
    news->bridges_down = value_of(service, KBN_BRIDGES_DOWN);
}

bool kbn_service_has_news(const kbn_service_news *news, const kbn_service *service) {
    return news->is_dropping != (value_of(service, KBN_DROPPED) > 0) ||
           news->bridges_down != value_of(service, KBN_BRIDGES_DOWN);
}
