/* Makes one HTTP call and waits for it, for programs that have no event loop. */
#include "kbn/net/http.h"

typedef struct {
    const kbn_http_request *request;
    kbn_http_answer *answer;
    kbn_http *http;
} fetch;

static void pass_data(void *context, const char *bytes, size_t size) {
    const fetch *state = context;
    state->request->on_data(state->request->context, bytes, size);
}

static void keep_answer(void *context, const kbn_http_answer *answer) {
    fetch *state = context;
    *state->answer = *answer;
    state->answer->body = (kbn_buffer){0};
    kbn_buffer_add(&state->answer->body, kbn_buffer_text(&answer->body), answer->body.size);
    kbn_http_close(state->http);
}

bool kbn_http_fetch(const kbn_http_request *request, kbn_http_answer *answer) {
    *answer = (kbn_http_answer){0};
    uv_loop_t loop;
    int status = uv_loop_init(&loop);
    if (status != 0)
        return kbn_fail_as(&answer->err, KBN_FAULT_SYSTEM, "cannot make a loop: %s", uv_strerror(status));
    fetch state = {.request = request, .answer = answer, .http = kbn_http_open(&loop)};
    kbn_http_request own = *request;
    own.on_data = request->on_data ? pass_data : NULL;
    own.on_done = keep_answer;
    own.context = &state;
    kbn_http_start(state.http, &own);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    return answer->status != 0;
}
