/* What patterns read, for writing one. */
#include "kbn/aggregator/triples.h"

#include "api.h"

static bool write_triples(void *context, kbn_buffer *out, kbn_error *err) {
    return kbn_engine_write_triples(((const kbn_request *)context)->engine, out, err);
}

static bool write_background(void *context, kbn_buffer *out, kbn_error *err) {
    (void)err;
    kbn_engine_write_background(((const kbn_request *)context)->engine, out);
    return true;
}

static bool answer(kbn_request *request, kbn_isolated_job *job, kbn_error *err) {
    if (!kbn_sees_everything(request->grant))
        return kbn_fail_as(err, KBN_FAULT_DENIED, "only an account without limits may read the triples");
    return kbn_answer_job(request, job, false, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

bool kbn_get_triples(kbn_request *request, kbn_error *err) {
    return answer(request, write_triples, err);
}

bool kbn_get_background(kbn_request *request, kbn_error *err) {
    return answer(request, write_background, err);
}
