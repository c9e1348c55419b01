#include "testing.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kbn/net/address.h"
#include "kbn/net/http.h"

/* Answers one request on loopback with fixed bytes, then waits for the client to leave. */
typedef struct {
    const char *answer;
    int listener;
    pthread_t thread;
    char url[64], request[1024];
} server;

static void *serve(void *argument) {
    server *self = argument;
    int client = accept(self->listener, NULL, NULL);
    size_t size = 0;
    bool answered = false;
    for (ssize_t got; (got = read(client, self->request + size, sizeof self->request - 1 - size)) > 0;) {
        size += (size_t)got;
        if (!answered && strstr(self->request, "\r\n\r\n"))
            answered = send(client, self->answer, strlen(self->answer), MSG_NOSIGNAL) >= 0;
    }
    close(client);
    return NULL;
}

static void start_server(server *self, const char *answer) {
    *self = (server){.answer = answer, .listener = socket(AF_INET, SOCK_STREAM, 0)};
    kbn_socket_address address = {.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    socklen_t length = sizeof address.v4;
    require(bind(self->listener, &address.any, length) == 0 && listen(self->listener, 1) == 0);
    require(getsockname(self->listener, &address.any, &length) == 0);
    snprintf(self->url, sizeof self->url, "http://127.0.0.1:%u/x", ntohs(address.v4.sin_port));
    require(pthread_create(&self->thread, NULL, serve, self) == 0);
}

static void stop_server(server *self) {
    shutdown(self->listener, SHUT_RDWR);
    pthread_join(self->thread, NULL);
    close(self->listener);
}

static kbn_http_answer fetch_from(server *self, const char *canned, kbn_http_request request) {
    start_server(self, canned);
    request.url = self->url;
    kbn_http_answer answer;
    kbn_http_fetch(&request, &answer);
    stop_server(self);
    return answer;
}

TEST(a_post_carries_its_token_and_gets_the_answer) {
    server self;
    kbn_http_answer answer =
        fetch_from(&self, "HTTP/1.1 503 Busy\r\nRetry-After: 7\r\nContent-Length: 4\r\n\r\nbusy",
                   (kbn_http_request){.token = "secret", .body = "hello", .body_size = 5});
    assert_int_equal(answer.status, 503);
    assert_int_equal(answer.retry_after_ms, 7000);
    assert_string_equal(answer.body.data, "busy");
    assert_contains(self.request, "POST /x ");
    assert_contains(self.request, "Authorization: Bearer secret\r\n");
    assert_contains(self.request, "\r\n\r\nhello");
    kbn_buffer_free(&answer.body);
}

TEST(what_goes_wrong_is_named) {
    static const struct {
        const char *canned;
        kbn_http_request request;
        int status;
        const char *error;
    } cases[] = {
        {"HTTP/1.1 302 Found\r\nLocation: /y\r\nContent-Length: 0\r\n\r\n", {0}, 302, ""},
        {"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", {.max_answer_bytes = 4}, 0, "longer than 4"},
        {"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhe", {.silence_ms = 20}, 0, "no answer for 20ms"},
        {"", {.token = "a\r\nX: y"}, 0, "Authorization header holds a control character"},
    };
    for (size_t i = 0; i < KBN_COUNT(cases); i++) {
        server self;
        kbn_http_answer answer = fetch_from(&self, cases[i].canned, cases[i].request);
        assert_int_equal(answer.status, cases[i].status);
        assert_contains(answer.err.text, cases[i].error);
        kbn_buffer_free(&answer.body);
    }
}

TEST(only_http_is_spoken) {
    KBN_AUTO_FREE char *url = kbn_format("file://%s", scratch_file("note", "text"));
    kbn_http_answer answer;
    assert_false(kbn_http_fetch(&(kbn_http_request){.url = url}, &answer));
    assert_contains(answer.err.text, "not supported");
    kbn_buffer_free(&answer.body);
}

typedef struct {
    kbn_http *http;
    kbn_buffer seen;
} listener;

static void on_piece(void *context, const char *bytes, size_t size) {
    listener *self = context;
    kbn_buffer_add(&self->seen, size ? bytes : "open ", size ? size : 5);
    if (strchr(self->seen.data, '\n'))
        kbn_http_close(self->http);
}

TEST(a_stream_arrives_before_its_end_and_can_be_left_from_the_callback) {
    server self;
    start_server(&self, "HTTP/1.1 200 OK\r\nContent-Type: Text/Event-Stream; charset=utf-8\r\n\r\ndata: 1\n");
    uv_loop_t loop;
    uv_loop_init(&loop);
    listener client = {.http = kbn_http_open(&loop)};
    kbn_http_start(client.http,
                   &(kbn_http_request){.url = self.url, .on_data = on_piece, .context = &client});
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
    stop_server(&self);
    assert_string_equal(kbn_buffer_text(&client.seen), "open data: 1\n");
    kbn_buffer_free(&client.seen);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_post_carries_its_token_and_gets_the_answer),
        cmocka_unit_test(what_goes_wrong_is_named),
        cmocka_unit_test(only_http_is_spoken),
        cmocka_unit_test(a_stream_arrives_before_its_end_and_can_be_left_from_the_callback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
