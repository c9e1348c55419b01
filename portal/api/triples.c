/* Serves the triples that patterns read, for someone who writes a pattern. */
#include "api.h"
#include "reader/status.h"

static bool write_triples(void *context, kbn_buffer *out, kbn_error *err) {
    const kbn_request *request = context;
    return kbn_reader_write_triples(&request->reader, out, err);
}

static bool write_background(void *context, kbn_buffer *out, kbn_error *err) {
    const kbn_request *request = context;
    return kbn_reader_write_background(&request->reader, out, err);
}

/* The job would fail too, but a refusal should not cost a child process. */
static bool answer(kbn_request *request, kbn_isolated_job *job, kbn_error *err) {
    return kbn_reader_check_triples(&request->reader, err) &&
           kbn_answer_job(request, job, false, KBN_WHOLE_VIEW_LIMIT_MS, err);
}

bool kbn_get_triples(kbn_request *request, kbn_error *err) {
    return answer(request, write_triples, err);
}

bool kbn_get_background(kbn_request *request, kbn_error *err) {
    return answer(request, write_background, err);
}
