/* A look-up's thread shares no memory with the loop: it sends its result over a socket pair. The loop
 * abandons a look-up by closing its end. libuv's own resolver will not do, since two hanging names fill its
 * pool, and the process waits for the pool when it ends. */
#include "kbn/net/dns.h"

#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "kbn/net/backoff.h"
#include "kbn/net/handle.h"

enum { THRIFTY_REFRESH_MS = 3600000, THRIFTY_RETRY_FACTOR = 30 };

typedef struct {
    bool found;
    kbn_addresses addresses;
    kbn_error err;
} lookup_result;

typedef struct {
    char *host;
    uint16_t port;
    int socket;
} lookup_job;

struct kbn_dns_watch {
    char *host;
    uint16_t port;
    kbn_dns_callback *callback;
    void *context;
    uv_timer_t *timer;
    uv_poll_t *pending; /* It is NULL between look-ups. */
    int socket;
    kbn_backoff backoff;
    kbn_random random;
    uint64_t answered_ms, hurried_gap_ms;
    bool hurried, thrifty;
};

static void add_address(kbn_addresses *addresses, const struct addrinfo *entry, uint16_t port) {
    kbn_socket_address socket_address = {0};
    memcpy(&socket_address, entry->ai_addr, KBN_MIN(entry->ai_addrlen, sizeof socket_address));
    kbn_address address = kbn_address_of_socket(&socket_address);
    address.port = port;
    for (size_t i = 0; i < addresses->count; i++)
        if (kbn_address_equal(&addresses->items[i], &address))
            return;
    addresses->items[addresses->count++] = address;
}

/* This waits for the system's resolver, so only a look-up's own thread may call it. */
static bool resolve(const char *host, uint16_t port, kbn_addresses *addresses, kbn_error *err) {
    struct addrinfo hints = {.ai_socktype = SOCK_DGRAM}, *found;
    int status = getaddrinfo(host, NULL, &hints, &found);
    if (status != 0)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "cannot resolve %s: %s", host, gai_strerror(status));
    addresses->count = 0;
    for (struct addrinfo *at = found; at && addresses->count < KBN_MAX_ADDRESSES; at = at->ai_next)
        add_address(addresses, at, port);
    freeaddrinfo(found);
    return true;
}

static void free_job(lookup_job *job) {
    close(job->socket);
    free(job->host);
    free(job);
}

static void *run_job(void *argument) {
    lookup_job *job = argument;
    lookup_result result;
    memset(&result, 0, sizeof result);
    result.found = resolve(job->host, job->port, &result.addresses, &result.err);
    send(job->socket, &result, sizeof result, MSG_NOSIGNAL);
    free_job(job);
    return NULL;
}

/* Returns the socket on which the result will come, or -1 with errno set. */
static int start_job(const char *host, uint16_t port) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    lookup_job *job =
        kbn_memdup(&(lookup_job){.host = kbn_strdup(host), .port = port, .socket = ends[1]}, sizeof *job);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int status = pthread_create(&thread, NULL, run_job, job);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (status == 0) {
        pthread_detach(thread);
        return ends[0];
    }
    free_job(job);
    close(ends[0]);
    errno = status;
    return -1;
}

static void drop_pending(kbn_dns_watch *watch) {
    if (!watch->pending)
        return;
    kbn_handle_free(watch->pending);
    close(watch->socket);
    watch->pending = NULL;
}

static void on_due(uv_timer_t *timer);

static void finish(kbn_dns_watch *watch, const lookup_result *result) {
    if (result->found)
        kbn_backoff_reset(&watch->backoff);
    int64_t factor = watch->thrifty ? THRIFTY_RETRY_FACTOR : 1;
    uint64_t doubled_ms = KBN_MIN(2 * watch->hurried_gap_ms, (uint64_t)factor * KBN_BACKOFF_CAP_MS);
    watch->hurried_gap_ms = watch->hurried ? doubled_ms : KBN_DNS_LEAST_INTERVAL_MS;
    watch->hurried = false;
    watch->answered_ms = uv_now(watch->timer->loop);
    int64_t refresh_ms = watch->thrifty ? THRIFTY_REFRESH_MS : KBN_DNS_REFRESH_MS;
    kbn_timer_set(watch->timer, on_due,
                  result->found ? refresh_ms : factor * kbn_backoff_next_ms(&watch->backoff, &watch->random));
    watch->callback(watch->context, result->found ? &result->addresses : NULL,
                    result->found ? NULL : &result->err);
}

static void on_result(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    kbn_dns_watch *watch = poll->data;
    lookup_result result;
    if (recv(watch->socket, &result, sizeof result, MSG_DONTWAIT) != (ssize_t)sizeof result)
        result.found = kbn_fail_errno(&result.err, "cannot resolve %s", watch->host);
    drop_pending(watch);
    finish(watch, &result);
}

static void on_due(uv_timer_t *timer) {
    kbn_dns_watch *watch = timer->data;
    lookup_result result = {.addresses.count = 1};
    if (kbn_address_parse(watch->host, watch->port, &result.addresses.items[0])) {
        watch->callback(watch->context, &result.addresses, NULL);
        return;
    }
    watch->socket = start_job(watch->host, watch->port);
    if (watch->socket < 0) {
        kbn_error_set_errno(&result.err, "cannot resolve %s", watch->host);
        finish(watch, &result);
        return;
    }
    watch->pending = kbn_poll_new(timer->loop, watch->socket, watch);
    uv_poll_start(watch->pending, UV_READABLE, on_result);
}

kbn_dns_watch *kbn_dns_watch_start(uv_loop_t *loop, kbn_endpoint endpoint, kbn_dns_callback *callback,
                                   void *context) {
    kbn_dns_watch *watch = kbn_alloc(1, sizeof *watch);
    *watch = (kbn_dns_watch){.host = kbn_strdup(endpoint.host),
                             .port = endpoint.port,
                             .callback = callback,
                             .context = context,
                             .timer = kbn_timer_new(loop, watch),
                             .random = kbn_random_from_system()};
    kbn_timer_set(watch->timer, on_due, 0);
    return watch;
}

void kbn_dns_watch_be_thrifty(kbn_dns_watch *watch) {
    watch->thrifty = true;
}

void kbn_dns_watch_refresh_soon(kbn_dns_watch *watch) {
    if (watch->hurried || !uv_is_active((uv_handle_t *)watch->timer))
        return;
    watch->hurried = true;
    int64_t wait_ms = (int64_t)(watch->answered_ms + watch->hurried_gap_ms - uv_now(watch->timer->loop));
    if (wait_ms < (int64_t)uv_timer_get_due_in(watch->timer))
        kbn_timer_set(watch->timer, on_due, wait_ms);
}

void kbn_dns_watch_stop(kbn_dns_watch *watch) {
    if (!watch)
        return;
    drop_pending(watch);
    kbn_handle_free(watch->timer);
    free(watch->host);
    free(watch);
}
