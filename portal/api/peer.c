/* The exchange of settings with another aggregator. */
#include "api.h"

bool kbn_post_peer(kbn_request *request, kbn_error *err) {
    kbn_aggregator *aggregator = request->portal->aggregator;
    if (!kbn_aggregator_answer_peer(aggregator, request->body, &request->output, err))
        return false;
    kbn_aggregator_when_stored(aggregator, kbn_answer_output, request);
    return true;
}
