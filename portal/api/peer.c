/* The exchange of settings with another aggregator. */
#include "api.h"

bool kbn_post_peer(kbn_request *request, kbn_error *err) {
    if (!kbn_command_sync_with_peer(request, err))
        return false;
    kbn_request_when_stored(request, kbn_answer_output);
    return true;
}
