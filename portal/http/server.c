/* The listening socket, the certificates and the sweep for slow connections. */
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "connection.h"
#include "kbn/base/clock.h"
#include "kbn/base/file.h"
#include "kbn/net/handle.h"

enum { SWEEP_MS = 1000, MAX_PEM_BYTES = 1 << 20 };

static int listen_at(const struct addrinfo *address) {
    int on = 1, off = 0;
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (address->ai_family == AF_INET6)
        setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(descriptor, address->ai_addr, address->ai_addrlen) == 0 && listen(descriptor, SOMAXCONN) == 0)
        return descriptor;
    int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

static int open_listener(const kbn_endpoint *endpoint, kbn_error *err) {
    char port[8];
    snprintf(port, sizeof port, "%u", endpoint->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *addresses;
    int failure = getaddrinfo(endpoint->host, port, &hints, &addresses), descriptor = -1;
    if (failure) {
        kbn_error_set(err, KBN_FAULT_SYSTEM, "cannot listen on %s: %s", endpoint->host,
                      gai_strerror(failure));
        return -1;
    }
    for (const struct addrinfo *address = addresses; address && descriptor < 0; address = address->ai_next)
        descriptor = listen_at(address);
    if (descriptor < 0)
        kbn_error_set_errno(err, "cannot listen on %s port %s", endpoint->host, port);
    freeaddrinfo(addresses);
    return descriptor;
}

static char *url_of(int listener, bool tls) {
    kbn_socket_address bound = {0};
    socklen_t size = sizeof bound;
    getsockname(listener, &bound.any, &size);
    kbn_address address = kbn_address_of_socket(&bound);
    return kbn_format("%s://%s", tls ? "https" : "http", kbn_address_format(&address).text);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    kbn_server_run(poll->data);
}

/* The library's own timeout counts only silence, so a byte now and then would hold a connection forever. */
static void drop_slow_connections(uv_timer_t *sweeper) {
    kbn_server *server = sweeper->data;
    kbn_exchange *exchange;
    LIST_FOREACH (exchange, &server->connections, siblings) {
        if (exchange->current.suspended || exchange->deadline_ms > kbn_server_now_ms(server))
            continue;
        shutdown(kbn_exchange_socket(exchange), SHUT_RDWR);
        exchange->deadline_ms = KBN_NEVER;
    }
    kbn_server_run(server);
}

static struct MHD_Daemon *start_daemon(kbn_server *server, int listener) {
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0,
         server->certificates.items ? server->certificates.items->chain.data : NULL},
        {MHD_OPTION_HTTPS_MEM_KEY, 0,
         server->certificates.items ? server->certificates.items->key.data : NULL},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)"NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL},
    };
    struct MHD_OptionItem limits[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, KBN_MAX_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, KBN_MAX_HEADER_BYTES, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, KBN_IDLE_CONNECTION_MS / 1000, NULL},
        {kbn_server_uses_tls(server) ? MHD_OPTION_ARRAY : MHD_OPTION_END, 0, tls},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags =
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (kbn_server_uses_tls(server) ? MHD_USE_TLS : 0U);
    return MHD_start_daemon(flags, 0, NULL, NULL, kbn_on_request, server, MHD_OPTION_ARRAY, limits,
                            MHD_OPTION_NOTIFY_CONNECTION, kbn_on_connection, server,
                            MHD_OPTION_URI_LOG_CALLBACK, kbn_on_request_line, server,
                            MHD_OPTION_NOTIFY_COMPLETED, kbn_on_request_end, server, MHD_OPTION_END);
}

static void free_certificate(kbn_certificate *certificate) {
    if (certificate->credentials)
        gnutls_certificate_free_credentials(certificate->credentials);
    kbn_buffer_free(&certificate->chain);
    kbn_buffer_free(&certificate->key);
}

static gnutls_datum_t datum_of(const kbn_buffer *pem) {
    return (gnutls_datum_t){(unsigned char *)kbn_buffer_text(pem), (unsigned)pem->size};
}

static bool parse_certificate(kbn_certificate *certificate, kbn_error *err) {
    gnutls_datum_t chain = datum_of(&certificate->chain), key = datum_of(&certificate->key);
    int status = gnutls_certificate_allocate_credentials(&certificate->credentials);
    if (status >= 0)
        status =
            gnutls_certificate_set_x509_key_mem(certificate->credentials, &chain, &key, GNUTLS_X509_FMT_PEM);
    return status >= 0 || kbn_fail(err, "they must be a PEM certificate and its unencrypted key (%s)",
                                   gnutls_strerror(status));
}

bool kbn_server_load_certificate(kbn_server *server, const char *certificate_file, const char *key_file,
                                 kbn_error *err) {
    kbn_certificate loaded = {0};
    bool good = kbn_file_read(certificate_file, MAX_PEM_BYTES, &loaded.chain, err) &&
                kbn_file_read(key_file, MAX_PEM_BYTES, &loaded.key, err) && parse_certificate(&loaded, err);
    if (good)
        KBN_APPEND(server->certificates, loaded);
    else
        free_certificate(&loaded);
    return good || kbn_fail_within(err, "cannot serve HTTPS with %s and %s", certificate_file, key_file);
}

static bool start(kbn_server *server, const kbn_endpoint *listen, kbn_error *err) {
    int listener = open_listener(listen, err);
    if (listener < 0)
        return false;
    server->url = url_of(listener, kbn_server_uses_tls(server));
    server->daemon = start_daemon(server, listener);
    return server->daemon || kbn_fail_errno(err, "cannot start the HTTP server");
}

kbn_server *kbn_server_open(uv_loop_t *loop, const kbn_endpoint *listen, const char *certificate_file,
                            const char *key_file, kbn_server_hooks hooks, kbn_error *err) {
    kbn_server *server = kbn_alloc(1, sizeof *server);
    server->loop = loop;
    server->hooks = hooks;
    server->no_content = MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    if ((certificate_file && !kbn_server_load_certificate(server, certificate_file, key_file, err)) ||
        !start(server, listen, err)) {
        kbn_server_free(server);
        return NULL;
    }
    uv_idle_init(loop, &server->runner);
    server->runner.data = server;
    int events = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->poll = kbn_poll_new(loop, events, server);
    uv_poll_start(server->poll, UV_READABLE, on_readable);
    server->sweeper = kbn_timer_new(loop, server);
    uv_timer_start(server->sweeper, drop_slow_connections, SWEEP_MS, SWEEP_MS);
    kbn_server_run_soon(server);
    return server;
}

const char *kbn_server_url(const kbn_server *server) {
    return server->url;
}

bool kbn_server_uses_tls(const kbn_server *server) {
    return server->certificates.count > 0;
}

void kbn_server_stop(kbn_server *server) {
    server->stopping = true;
    kbn_server_run_soon(server);
}

void kbn_server_free(kbn_server *server) {
    MHD_destroy_response(server->no_content);
    KBN_EACH (certificate, server->certificates)
        free_certificate(certificate);
    free(server->certificates.items);
    free(server->url);
    free(server);
}
