/* libcurl's multi interface, driven by libuv. libcurl forbids most of its functions inside its own
 * callbacks, so those only collect, and deliver() calls our users once libcurl has returned. */
#include "kbn/net/http.h"

#include <ctype.h>
#include <curl/curl.h>
#include <openssl/x509_vfy.h>
#include <string.h>
#include <unistd.h>

#include "kbn/base/clock.h"
#include "kbn/base/log.h"
#include "kbn/base/options.h"
#include "kbn/base/text.h"
#include "kbn/net/address.h"
#include "kbn/net/handle.h"
#include "kbn/net/tcp.h"

enum { DNS_CACHE_S = 5, KEEPALIVE_S = 15, MAX_RETRY_AFTER_S = 86400 };
enum { KERNEL_TICK_MS = 10, IDLE_MARGIN_S = 20 };

struct kbn_http {
    CURLM *multi;
    uv_timer_t timer;
    KBN_ARRAY(kbn_http_call *) calls;
    char *source; /* It is in libcurl's form, or NULL. */
    bool thrifty, failing, retired;
    kbn_address reached; /* The latest answer came from here. Its port is 0 before any. */
    bool inherits, skips_lookup;
    KBN_ARRAY(curl_socket_t) sockets;
    int64_t closed_bytes; /* The sockets that are closed have carried this many. */
};

struct kbn_http_call {
    kbn_http *http;
    CURL *easy;
    struct curl_slist *headers, *connect_to;
    kbn_http_request request; /* Only its numbers and callbacks stay valid, not its strings. */
    kbn_http_answer answer;
    uv_timer_t *silence;
    curl_socket_t socket; /* It is the latest that libcurl has waited on for this call. */
    int64_t started_ms, moved_ms;
    curl_off_t moved_bytes;
    bool streaming, announced, finished;
    char curl_error[CURL_ERROR_SIZE];
};

static void detach(kbn_http *http, kbn_http_call *call) {
    size_t at = 0;
    while (http->calls.items[at] != call)
        at++;
    KBN_REMOVE(http->calls, at);
    curl_multi_remove_handle(http->multi, call->easy);
    curl_easy_cleanup(call->easy);
    curl_slist_free_all(call->headers);
    curl_slist_free_all(call->connect_to);
    kbn_handle_free(call->silence);
}

static void free_call(kbn_http_call *call) {
    kbn_buffer_free(&call->answer.body);
    free(call);
}

void kbn_http_cancel(kbn_http_call *call) {
    if (!call)
        return;
    detach(call->http, call);
    free_call(call);
}

/* Makes the next callback that is due, if any. The call may be gone afterwards. */
static bool deliver_one(kbn_http *http, kbn_http_call *call) {
    if (call->streaming && !call->announced) {
        call->announced = true;
        http->failing = false;
        call->request.on_data(call->request.context, "", 0);
    } else if (call->streaming && call->answer.body.size) {
        KBN_AUTO_BUFFER piece = call->answer.body;
        call->answer.body = (kbn_buffer){0};
        call->request.on_data(call->request.context, piece.data, piece.size);
    } else if (call->finished) {
        http->failing = !call->answer.status;
        if (http->failing && http->inherits)
            http->skips_lookup = !call->connect_to;
        detach(http, call);
        if (call->request.on_done)
            call->request.on_done(call->request.context, &call->answer);
        free_call(call);
    } else {
        return false;
    }
    return true;
}

static void deliver(kbn_http *http) {
    /* A callback may have changed the list in any way, so each one starts the search over. */
    for (size_t at = 0; at < http->calls.count;)
        at = deliver_one(http, http->calls.items[at]) ? 0 : at + 1;
}

static int status_of(const kbn_http_call *call) {
    long status = 0;
    curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static const char *hint_for_certificate(const kbn_http_call *call) {
    long verdict = X509_V_OK;
    curl_easy_getinfo(call->easy, CURLINFO_SSL_VERIFYRESULT, &verdict);
    switch (verdict) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return "; renew it and its authority's, or set this host's clock";
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
        return "; give its authority as ca_file in the --local file, or to kbnctl as --ca-file";
    default:
        return "";
    }
}

/* libcurl's errors name no cure, and do not say when the URL has the wrong scheme. */
static const char *hint_for(const kbn_http_call *call, CURLcode result) {
    if (result == CURLE_PEER_FAILED_VERIFICATION)
        return hint_for_certificate(call);
    if (result == CURLE_SSL_CONNECT_ERROR)
        return "; if that port speaks no TLS, write http://";
    const char *scheme = NULL;
    curl_easy_getinfo(call->easy, CURLINFO_SCHEME, &scheme);
    bool plain = scheme && strcasecmp(scheme, "http") == 0;
    return plain && result == CURLE_GOT_NOTHING ? "; if that port speaks TLS, write https://" : "";
}

static int64_t certificate_end(const kbn_http_call *call) {
    static const char field[] = "Expire date:";
    struct curl_certinfo *chain = NULL;
    curl_easy_getinfo(call->easy, CURLINFO_CERTINFO, &chain);
    if (!chain || !chain->num_of_certs)
        return 0;
    for (const struct curl_slist *line = chain->certinfo[0]; line; line = line->next) {
        time_t end_s =
            kbn_text_starts_with(line->data, field) ? curl_getdate(line->data + strlen(field), NULL) : 0;
        if (end_s > 0)
            return (int64_t)end_s * 1000;
    }
    return 0;
}

static void finish(kbn_http_call *call, CURLcode result) {
    call->finished = true;
    if (result == CURLE_OK) {
        curl_off_t wait_s = 0;
        curl_easy_getinfo(call->easy, CURLINFO_RETRY_AFTER, &wait_s);
        call->answer.retry_after_ms = 1000 * KBN_MAX(0, KBN_MIN(wait_s, MAX_RETRY_AFTER_S));
        call->answer.status = status_of(call);
        if (call->request.reads_certificate)
            call->answer.certificate_ends_wall_ms = certificate_end(call);
    } else if (!call->answer.err.text[0]) {
        kbn_error_set(&call->answer.err, KBN_FAULT_UNAVAILABLE, "%s%s",
                      call->curl_error[0] ? call->curl_error : curl_easy_strerror(result),
                      hint_for(call, result));
    }
}

static void drive(kbn_http *http, curl_socket_t socket, int events) {
    int count;
    curl_multi_socket_action(http->multi, socket, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(http->multi, &count));) {
        char *call = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        finish((kbn_http_call *)(void *)call, message->data.result);
    }
    deliver(http);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    uv_os_fd_t socket = -1;
    uv_fileno((uv_handle_t *)poll, &socket);
    /* After an error libuv has stopped polling. Reading and writing lets libcurl find the cause. */
    if (status < 0)
        events = UV_READABLE | UV_WRITABLE;
    drive(poll->data, socket,
          (events & UV_READABLE ? CURL_CSELECT_IN : 0) | (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static int watch_socket(CURL *easy, curl_socket_t socket, int what, void *client, void *watcher) {
    kbn_http *http = client;
    if (what == CURL_POLL_REMOVE) {
        kbn_handle_free(watcher);
        return 0;
    }
    char *call = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &call);
    if (call)
        ((kbn_http_call *)(void *)call)->socket = socket;
    if (!watcher) {
        watcher = kbn_poll_new(http->timer.loop, socket, http);
        curl_multi_assign(http->multi, socket, watcher);
    }
    uv_poll_start(watcher, (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0),
                  on_ready);
    return 0;
}

static void on_timer(uv_timer_t *timer) {
    drive(timer->data, CURL_SOCKET_TIMEOUT, 0);
}

static int set_timer(CURLM *multi, long wait_ms, void *client) {
    (void)multi;
    kbn_http *http = client;
    if (http->retired)
        return 0;
    if (wait_ms < 0)
        uv_timer_stop(&http->timer);
    else
        kbn_timer_set(&http->timer, on_timer, wait_ms);
    return 0;
}

static int on_socket_opened(void *client, curl_socket_t socket, curlsocktype purpose) {
    (void)purpose;
    KBN_APPEND(((kbn_http *)client)->sockets, socket);
    return CURL_SOCKOPT_OK;
}

static int close_socket(void *client, curl_socket_t socket) {
    kbn_http *http = client;
    for (size_t at = http->sockets.count; at--;)
        if (http->sockets.items[at] == socket)
            KBN_REMOVE(http->sockets, at);
    http->closed_bytes += kbn_tcp_facts_of(socket).ip_bytes;
    return close(socket);
}

int64_t kbn_http_grace_ms(const kbn_http_call *call) {
    return KBN_ROUND_TRIPS_OF_GRACE * kbn_tcp_facts_of(call->socket).rtt_ms;
}

/* libcurl sees no progress during a handshake, nor while the kernel sends what it has taken. The kernel does.
 */
static int64_t patience_left_ms(const kbn_http_call *call) {
    kbn_tcp_facts facts = kbn_tcp_facts_of(call->socket);
    if (!facts.established || call->answer.err.text[0])
        return 0;
    int64_t idle_ms = KBN_MIN(facts.idle_ms, kbn_steady_ms() - call->moved_ms);
    return call->request.silence_ms + KBN_ROUND_TRIPS_OF_GRACE * facts.rtt_ms - idle_ms;
}

static int64_t connect_limit_ms(const kbn_http_call *call) {
    return KBN_MIN(call->request.silence_ms, KBN_HTTP_CONNECT_TIMEOUT_MS);
}

static void on_silence(uv_timer_t *timer) {
    kbn_http_call *call = timer->data;
    int64_t left_ms = patience_left_ms(call);
    if (left_ms > KERNEL_TICK_MS) {
        kbn_timer_set(timer, on_silence, left_ms);
        return;
    }
    bool connected = kbn_tcp_facts_of(call->socket).established || call->moved_bytes;
    if (!call->answer.err.text[0])
        kbn_error_set(
            &call->answer.err, KBN_FAULT_UNAVAILABLE, "no %s for %s", connected ? "answer" : "connection",
            kbn_duration_format(connected ? call->request.silence_ms : connect_limit_ms(call)).text);
    call->finished = true;
    deliver(call->http);
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent) {
    (void)to_get, (void)to_send;
    kbn_http_call *call = context;
    if (got + sent != call->moved_bytes) {
        call->moved_ms = kbn_steady_ms();
        kbn_timer_set(call->silence, on_silence, call->request.silence_ms);
    }
    call->moved_bytes = got + sent;
    return 0;
}

static void note_type(kbn_http_call *call) {
    const char *header = NULL;
    curl_easy_getinfo(call->easy, CURLINFO_CONTENT_TYPE, &header);
    size_t length = header ? KBN_MIN(strcspn(header, "; \t"), sizeof call->answer.type - 1) : 0;
    for (size_t i = 0; i < length; i++)
        call->answer.type[i] = (char)tolower((unsigned char)header[i]);
    call->answer.type[length] = '\0';
}

static void note_address(const kbn_http_call *call) {
    const char *host = NULL;
    long port = 0;
    kbn_address address;
    curl_easy_getinfo(call->easy, CURLINFO_PRIMARY_IP, &host);
    curl_easy_getinfo(call->easy, CURLINFO_PRIMARY_PORT, &port);
    if (host && kbn_address_parse(host, (uint16_t)port, &address))
        call->http->reached = address;
}

static size_t on_header(const char *line, size_t one, size_t size, void *context) {
    (void)one;
    kbn_http_call *call = context;
    static const char date[] = "Date:";
    if (size > strlen(date) && strncasecmp(line, date, strlen(date)) == 0) {
        KBN_AUTO_FREE char *value = kbn_strndup(line + strlen(date), size - strlen(date));
        kbn_time_parse_http(kbn_text_trim(value), &call->answer.date_wall_ms);
    }
    bool is_last = size > 0 && (line[0] == '\r' || line[0] == '\n');
    if (!is_last)
        return size;
    note_type(call);
    note_address(call);
    if (call->request.on_data && status_of(call) == 200 && strcmp(call->answer.type, KBN_EVENT_STREAM) == 0)
        call->streaming = true;
    return size;
}

static size_t on_body(const char *bytes, size_t one, size_t size, void *context) {
    (void)one;
    kbn_http_call *call = context;
    if (!call->streaming && call->answer.body.size + size > call->request.max_answer_bytes) {
        kbn_error_set(&call->answer.err, KBN_FAULT_TOO_LARGE, "the answer is longer than %zu bytes",
                      call->request.max_answer_bytes);
        kbn_buffer_free(&call->answer.body);
        return 0;
    }
    kbn_buffer_add(&call->answer.body, bytes, size);
    return size;
}

/* A proxy from the environment cannot reach this host's loopback. */
static bool is_local(const char *url) {
    CURLU *parts = curl_url();
    char *host = NULL;
    bool local = false;
    if (curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK) {
        kbn_address address;
        local = strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
                (kbn_address_parse(host, 0, &address) && kbn_address_is_loopback(&address));
    }
    curl_free(host);
    curl_url_cleanup(parts);
    return local;
}

static void set_transport(CURL *easy, const kbn_http_request *request) {
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Without this, ending a call waits for its look-up, however long that hangs. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_DNS_CACHE_TIMEOUT, (long)DNS_CACHE_S);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_CERTINFO, (long)request->reads_certificate);
    if (is_local(request->url))
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    if (request->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, request->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
        /* Otherwise libcurl would not see a renewed authority for a day. */
        curl_easy_setopt(easy, CURLOPT_CA_CACHE_TIMEOUT, 0L);
    }
}

static void add_header(kbn_http_call *call, const char *line) {
    if (kbn_text_is_plain(line, strlen(line)))
        call->headers = curl_slist_append(call->headers, line);
    else
        kbn_error_set(&call->answer.err, KBN_FAULT_INVALID, "the %.*s header holds a control character",
                      (int)strcspn(line, ":"), line);
}

static void set_connection(kbn_http_call *call) {
    CURL *easy = call->easy;
    kbn_http *http = call->http;
    curl_easy_setopt(easy, CURLOPT_INTERFACE, http->source);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_socket_opened);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, http);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, http);
    if (http->skips_lookup) {
        /* The rule holds only for a URL with that port, and so not where the address was a proxy's. */
        KBN_AUTO_FREE char *rule =
            kbn_format(":%u:%s", http->reached.port, kbn_address_format(&http->reached).text);
        call->connect_to = curl_slist_append(NULL, rule);
        curl_easy_setopt(easy, CURLOPT_CONNECT_TO, call->connect_to);
    }
    if (http->thrifty) {
        KBN_AUTO_FREE char *wish = kbn_format("Keep-Alive: timeout=%d", KBN_HTTP_THRIFTY_IDLE_S);
        add_header(call, wish);
        curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)(KBN_HTTP_THRIFTY_IDLE_S - IDLE_MARGIN_S));
        return;
    }
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_S);
}

static void set_content(kbn_http_call *call, const kbn_http_request *request) {
    KBN_AUTO_FREE char *agent = kbn_format("User-Agent: kbn/%s", kbn_version());
    add_header(call, agent);
    if (request->token) {
        KBN_AUTO_FREE char *authorization = kbn_format("Authorization: Bearer %s", request->token);
        add_header(call, authorization);
    }
    for (const char *const *line = request->headers; line && *line; line++)
        add_header(call, *line);
    curl_easy_setopt(call->easy, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(call->easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body || kbn_text_equal(request->method, "POST")) {
        curl_easy_setopt(call->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
        curl_easy_setopt(call->easy, CURLOPT_COPYPOSTFIELDS, request->body ? request->body : "");
    }
}

static void set_callbacks(kbn_http_call *call) {
    curl_easy_setopt(call->easy, CURLOPT_PRIVATE, call);
    curl_easy_setopt(call->easy, CURLOPT_ERRORBUFFER, call->curl_error);
    curl_easy_setopt(call->easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(call->easy, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(call->easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(call->easy, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(call->easy, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(call->easy, CURLOPT_XFERINFODATA, call);
    curl_easy_setopt(call->easy, CURLOPT_NOPROGRESS, 0L);
}

static void *made(void *handle) {
    if (!handle) {
        kbn_log_error("libcurl is out of memory");
        abort();
    }
    return handle;
}

kbn_http_call *kbn_http_start(kbn_http *http, const kbn_http_request *request) {
    kbn_http_call *call = kbn_alloc(1, sizeof *call);
    call->http = http;
    call->easy = made(curl_easy_init());
    call->silence = kbn_timer_new(http->timer.loop, call);
    call->request = *request;
    call->socket = CURL_SOCKET_BAD;
    call->started_ms = call->moved_ms = kbn_steady_ms();
    if (!request->silence_ms)
        call->request.silence_ms = KBN_HTTP_SILENCE_MS;
    if (!request->max_answer_bytes)
        call->request.max_answer_bytes = KBN_HTTP_MAX_ANSWER_BYTES;
    set_transport(call->easy, request);
    set_connection(call);
    set_content(call, request);
    set_callbacks(call);
    KBN_APPEND(http->calls, call);

    bool refused = call->answer.err.text[0];
    if (!refused)
        curl_multi_add_handle(http->multi, call->easy);
    kbn_timer_set(call->silence, on_silence, refused ? 0 : connect_limit_ms(call));
    return call;
}

bool kbn_http_is_failing(const kbn_http *http) {
    KBN_EACH (socket, http->sockets)
        if (kbn_tcp_facts_of(*socket).stalled)
            return true;
    return http->failing;
}

bool kbn_http_is_late(const kbn_http *http, int64_t wait_ms) {
    KBN_EACH (call, http->calls)
        if (!status_of(*call) && kbn_steady_ms() - (*call)->started_ms > wait_ms + kbn_http_grace_ms(*call))
            return true;
    return false;
}

int64_t kbn_http_ip_bytes(const kbn_http *http) {
    int64_t bytes = http->closed_bytes;
    KBN_EACH (socket, http->sockets)
        bytes += kbn_tcp_facts_of(*socket).ip_bytes;
    return bytes;
}

void kbn_http_inherit_address(kbn_http *http, const kbn_http *other) {
    http->reached = other->reached;
    http->inherits = http->skips_lookup = other->reached.port != 0;
}

kbn_http *kbn_http_open(uv_loop_t *loop) {
    return kbn_http_open_from(loop, NULL, false);
}

/* The source belongs to the client, since libcurl gives a call that names none a connection from any. */
kbn_http *kbn_http_open_from(uv_loop_t *loop, const char *source, bool thrifty) {
    /* libcurl is never cleaned up, because an abandoned look-up may still be running inside libcurl. */
    curl_global_init(CURL_GLOBAL_DEFAULT);
    kbn_http *http = kbn_alloc(1, sizeof *http);
    http->source = source ? kbn_format("host!%s", source) : NULL;
    http->thrifty = thrifty;
    uv_timer_init(loop, &http->timer);
    http->timer.data = http;
    http->multi = made(curl_multi_init());
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
    return http;
}

static void on_closed(uv_handle_t *timer) {
    kbn_http *http = timer->data;
    free(http->calls.items);
    free(http->sockets.items);
    free(http->source);
    free(http);
}

void kbn_http_close(kbn_http *http) {
    if (!http)
        return;
    while (http->calls.count) {
        kbn_http_call *last = http->calls.items[http->calls.count - 1];
        detach(http, last);
        free_call(last);
    }
    curl_multi_cleanup(http->multi);
    uv_close((uv_handle_t *)&http->timer, on_closed);
}

static void on_retired(uv_timer_t *timer) {
    deliver(timer->data);
    kbn_http_close(timer->data);
}

void kbn_http_retire(kbn_http *http, const char *why) {
    http->retired = true;
    KBN_EACH (slot, http->calls) {
        kbn_http_call *call = *slot;
        curl_multi_remove_handle(http->multi, call->easy);
        uv_timer_stop(call->silence);
        if (!call->finished)
            kbn_error_set(&call->answer.err, KBN_FAULT_UNAVAILABLE, "%s", why);
        call->finished = true;
    }
    kbn_timer_set(&http->timer, on_retired, 0);
}
