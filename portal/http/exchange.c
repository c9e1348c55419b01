/* One connection's requests, from the first header to the last byte of the answer. */
#include <netinet/tcp.h>
#include <string.h>

#include "connection.h"
#include "kbn/base/clock.h"

/* Many clients cannot read an answer while they send. So an unwanted body is read and dropped, up to here. */
enum { MAX_DROPPED_BYTES = 64 << 20 };
enum { STREAM_BLOCK_BYTES = 4096, STREAM_UNSENT_BYTES = 32 << 10 };

static void set_deadline(kbn_exchange *exchange, int64_t time_ms) {
    exchange->deadline_ms = kbn_server_now_ms(exchange->server) + time_ms;
}

static void drop_buffer(kbn_exchange *exchange) {
    exchange->server->body_bytes -= exchange->current.held;
    exchange->current.held = 0;
    kbn_buffer_free(&exchange->current.buffer);
}

static void end_exchange(kbn_exchange *exchange) {
    struct kbn_exchange_state *current = &exchange->current;
    if (current->request)
        exchange->server->hooks.close(current->request);
    if (current->response && current->response != exchange->server->no_content)
        MHD_destroy_response(current->response);
    drop_buffer(exchange);
    free(current->query);
    *current = (struct kbn_exchange_state){0};
}

/* The library knows only the certificate that it started with. */
static void use_newest_certificate(const kbn_server *server, struct MHD_Connection *connection) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    gnutls_credentials_set(info->tls_session, GNUTLS_CRD_CERTIFICATE,
                           server->certificates.items[server->certificates.count - 1].credentials);
}

void kbn_on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                       enum MHD_ConnectionNotificationCode code) {
    kbn_exchange *exchange = *socket_context;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        end_exchange(exchange);
        LIST_REMOVE(exchange, siblings);
        free(exchange);
        return;
    }
    exchange = *socket_context = kbn_alloc(1, sizeof *exchange);
    exchange->server = context;
    exchange->connection = connection;
    LIST_INSERT_HEAD(&exchange->server->connections, exchange, siblings);
    if (exchange->server->certificates.count)
        use_newest_certificate(exchange->server, connection);
    set_deadline(exchange, KBN_SENDER_TIMEOUT_MS);
}

void *kbn_on_request_line(void *context, const char *target, struct MHD_Connection *connection) {
    (void)context;
    kbn_exchange *exchange =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    const char *mark = target ? strchr(target, '?') : NULL;
    kbn_string_set(&exchange->current.query, mark ? mark + 1 : NULL);
    set_deadline(exchange, KBN_SENDER_TIMEOUT_MS);
    return exchange;
}

void kbn_on_request_end(void *context, struct MHD_Connection *connection, void **request_context,
                        enum MHD_RequestTerminationCode code) {
    (void)context, (void)connection, (void)code;
    kbn_exchange *exchange = *request_context;
    if (!exchange)
        return;
    end_exchange(exchange);
    set_deadline(exchange, exchange->is_kept ? KBN_KEPT_CONNECTION_MS : KBN_IDLE_CONNECTION_MS);
}

static void suspend(kbn_exchange *exchange) {
    exchange->current.suspended = true;
    exchange->server->suspended++;
    MHD_suspend_connection(exchange->connection);
}

void kbn_exchange_wake(kbn_exchange *exchange) {
    if (!exchange->current.suspended)
        return;
    exchange->current.suspended = false;
    exchange->server->suspended--;
    set_deadline(exchange, KBN_STALLED_READER_MS);
    MHD_resume_connection(exchange->connection);
    kbn_server_run_soon(exchange->server);
}

static void complete(kbn_exchange *exchange) {
    struct kbn_exchange_state *current = &exchange->current;
    current->complete = true;
    if (current->response)
        return;
    kbn_error err;
    bool kept = true;
    if (current->received > current->limit)
        kept = kbn_fail_as(&err, KBN_FAULT_TOO_LARGE, "the body is larger than the limit of %zu bytes",
                           current->limit);
    else if (current->overloaded)
        kept = kbn_fail_as(&err, KBN_FAULT_UNAVAILABLE, "over %d MiB of requests are arriving at once",
                           KBN_MAX_BODIES_BYTES >> 20);
    else if (exchange->server->stopping)
        kept = kbn_fail_as(&err, KBN_FAULT_UNAVAILABLE, "the aggregator is stopping");
    exchange->server->hooks.complete(current->request, &current->buffer, kept ? NULL : &err);
    drop_buffer(exchange);
}

static enum MHD_Result send_or_wait(kbn_exchange *exchange) {
    if (!exchange->current.response) {
        suspend(exchange);
        return MHD_YES;
    }
    exchange->deadline_ms = KBN_NEVER;
    return MHD_queue_response(exchange->connection, exchange->current.status, exchange->current.response);
}

static enum MHD_Result on_headers(kbn_exchange *exchange, const char *method, const char *path) {
    struct kbn_exchange_state *current = &exchange->current;
    const kbn_server_hooks *hooks = &exchange->server->hooks;
    kbn_request_line line = {.method = method, .path = path, .query = current->query ? current->query : ""};
    current->request = hooks->open(hooks->context, exchange, &line);
    const char *length = kbn_exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    size_t announced = length ? strtoull(length, NULL, 10) : 0;
    if (!current->response && announced <= current->limit)
        return MHD_YES;
    if (announced <= MAX_DROPPED_BYTES && !kbn_exchange_header(exchange, MHD_HTTP_HEADER_EXPECT))
        return MHD_YES;
    current->received = announced;
    complete(exchange);
    return send_or_wait(exchange);
}

static enum MHD_Result on_body(kbn_exchange *exchange, const char *bytes, size_t size) {
    struct kbn_exchange_state *current = &exchange->current;
    current->received += size;
    current->overloaded |= exchange->server->body_bytes + size > KBN_MAX_BODIES_BYTES;
    if (current->response || current->overloaded || current->received > current->limit) {
        drop_buffer(exchange);
        return current->received <= MAX_DROPPED_BYTES ? MHD_YES : MHD_NO;
    }
    kbn_buffer_add(&current->buffer, bytes, size);
    current->held += size;
    exchange->server->body_bytes += size;
    exchange->deadline_ms += (int64_t)size / KBN_SENDER_BYTES_PER_MS;
    return MHD_YES;
}

enum MHD_Result kbn_on_request(void *context, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *bytes, size_t *size,
                               void **request_context) {
    (void)context, (void)connection, (void)version;
    kbn_exchange *exchange = *request_context;
    if (!exchange->current.request)
        return on_headers(exchange, method, path);
    if (*size) {
        size_t taken = *size;
        *size = 0;
        return on_body(exchange, bytes, taken);
    }
    if (!exchange->current.complete)
        complete(exchange);
    return send_or_wait(exchange);
}

int kbn_exchange_socket(const kbn_exchange *exchange) {
    return MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

const char *kbn_exchange_header(const kbn_exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

const char *kbn_exchange_cookie(const kbn_exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_COOKIE_KIND, name);
}

kbn_address kbn_exchange_peer(const kbn_exchange *exchange) {
    const struct sockaddr *peer =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    kbn_socket_address address = {0};
    memcpy(&address, peer, peer->sa_family == AF_INET6 ? sizeof address.v6 : sizeof address.v4);
    return kbn_address_of_socket(&address);
}

void kbn_exchange_keep_if_asked(kbn_exchange *exchange) {
    if (exchange->is_kept || !kbn_exchange_header(exchange, "Keep-Alive"))
        return;
    exchange->is_kept = true;
    MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              (unsigned)(KBN_KEPT_CONNECTION_MS / 1000));
}

void kbn_exchange_accept(kbn_exchange *exchange, size_t limit) {
    exchange->current.limit = limit;
}

static void respond(kbn_exchange *exchange, unsigned status, struct MHD_Response *response) {
    if (!response)
        abort(); /* Memory has run out. */
    exchange->current.status = status;
    exchange->current.response = response;
    kbn_exchange_wake(exchange);
}

void kbn_exchange_answer_no_content(kbn_exchange *exchange) {
    respond(exchange, MHD_HTTP_NO_CONTENT, exchange->server->no_content);
}

void kbn_exchange_answer(kbn_exchange *exchange, unsigned status, kbn_buffer *body) {
    size_t size = body ? body->size : 0;
    respond(
        exchange, status,
        MHD_create_response_from_buffer(size, body ? kbn_buffer_take(body) : NULL, MHD_RESPMEM_MUST_FREE));
}

static ssize_t read_stream(void *context, uint64_t position, char *bytes, size_t room) {
    (void)position;
    kbn_exchange *exchange = context;
    kbn_buffer *unsent = &exchange->current.buffer;
    if (exchange->server->stopping ||
        (!unsent->size && !exchange->current.fill(exchange->current.request, unsent)))
        return MHD_CONTENT_READER_END_OF_STREAM;
    size_t size = KBN_MIN(room, unsent->size);
    memcpy(bytes, kbn_buffer_text(unsent), size);
    kbn_buffer_consume(unsent, size);
    set_deadline(exchange, KBN_STALLED_READER_MS);
    if (!size) {
        kbn_buffer_free(unsent);
        suspend(exchange);
    }
    return (ssize_t)size;
}

void kbn_exchange_stream(kbn_exchange *exchange, bool (*fill)(void *request, kbn_buffer *out)) {
    /* Otherwise the kernel takes megabytes for a reader that has stalled, and hides the stall. */
    int most_unsent = STREAM_UNSENT_BYTES;
    setsockopt(kbn_exchange_socket(exchange), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent,
               sizeof most_unsent);
    exchange->current.fill = fill;
    respond(
        exchange, MHD_HTTP_OK,
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, exchange, NULL));
}

void kbn_exchange_add_header(kbn_exchange *exchange, const char *name, const char *value) {
    MHD_add_response_header(exchange->current.response, name, value);
}
