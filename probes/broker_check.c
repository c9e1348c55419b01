#include "kbn/probes/broker_check.h"

#include <stdio.h>

#include "broker_protocols.h"
#include "dialer.h"
#include "kbn/base/clock.h"
#include "kbn/base/random.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "wire.h"

enum { RECONNECT_MS = 100, FIRST_RETRY_MS = 1000 };

typedef struct {
    int64_t interval_ms, after_refusal_ms;
    int64_t longest_retry_ms; /* After a failure, the wait doubles up to this. */
    uint8_t keep_alive_s;
} schedule;

static const schedule ordinary = {
    .interval_ms = 1000, .after_refusal_ms = 5000, .longest_retry_ms = FIRST_RETRY_MS, .keep_alive_s = 60};
/* A broker that stops closes the connection, which shows at once. Only one that hangs takes this long. */
static const schedule thrifty = {
    .interval_ms = 240000, .after_refusal_ms = 3600000, .longest_retry_ms = 60000, .keep_alive_s = 250};

typedef struct {
    kbn_url url;
    kbn_dns_watch *dns;
    kbn_addresses addresses;
} broker_url;

struct kbn_broker_check {
    uv_loop_t *loop;
    kbn_broker_hooks hooks;
    const schedule *schedule;
    const char *source;
    kbn_arena arena;
    broker_url *targets;
    size_t target_count;
    uv_timer_t *timer;
    kbn_random random;

    size_t choice; /* This counts through the addresses of all URLs. */
    const broker_url *current;
    kbn_dialer *dialer;
    int64_t closed_bytes; /* Its earlier connections have carried this many. */
    kbn_buffer received;
    bool in_session; /* The broker has answered on this connection, so a ping is enough. */
    bool in_progress, urgent;
    int64_t started_ms, sent_ns;

    /* We have waited for an answer since then, over all attempts. It is 0 while we do not wait. */
    int64_t waiting_since_ms;
    /* These count the attempts since the last answer, and those of them that timed out. */
    size_t failures, timeouts;
    int64_t retry_ms; /* This was the wait after the latest of them. */
    kbn_broker_status status;
    char failure[KBN_MAX_NOTE + 1];
};

static void start_check(uv_timer_t *timer);

static void send_and_free(kbn_broker_check *check, kbn_buffer *out) {
    if (out->size)
        kbn_dialer_send(check->dialer, out->data, out->size);
    kbn_buffer_free(out);
}

static void disconnect(kbn_broker_check *check) {
    check->closed_bytes += kbn_dialer_ip_bytes(check->dialer);
    kbn_dialer_close(check->dialer);
    kbn_buffer_free(&check->received);
    check->dialer = NULL;
    check->in_session = false;
}

static void schedule_next(kbn_broker_check *check, int64_t wait_ms) {
    kbn_timer_set(check->timer, start_check, check->urgent ? 0 : wait_ms);
    check->in_progress = check->urgent = false;
    check->hooks.on_outcome(check->hooks.context);
}

static void succeed(kbn_broker_check *check, int64_t wait_ms) {
    check->status = (kbn_broker_status){.failure = NULL,
                                        .confirmed_ms = check->started_ms,
                                        .rtt_ms = kbn_ns_to_ms(kbn_steady_ns() - check->sent_ns)};
    check->waiting_since_ms = 0;
    check->failures = check->timeouts = 0;
    check->retry_ms = 0;
    schedule_next(check, wait_ms);
}

static size_t address_count(const kbn_broker_check *check) {
    size_t count = 0;
    for (size_t i = 0; i < check->target_count; i++)
        count += check->targets[i].addresses.count;
    return count;
}

/* TCP takes ever longer to recover from each further loss, so each percent of loss adds one more timeout. */
static bool has_timed_out(const kbn_broker_check *check) {
    double timeout_ms =
        KBN_BROKER_TIMEOUT_MS * (1 + 100 * check->hooks.quality(check->hooks.context).loss_chance);
    return (double)(kbn_steady_ms() - check->waiting_since_ms) >=
           KBN_MIN(timeout_ms, KBN_MAX_BROKER_TIMEOUT_MS);
}

/* `why` is NULL for a timeout. */
static void fail(kbn_broker_check *check, const char *why) {
    disconnect(check);
    kbn_dns_watch_refresh_soon(check->current->dns);
    check->choice++;
    check->timeouts += !why;
    bool tried_all = ++check->failures >= address_count(check);
    if (tried_all && (!check->timeouts || has_timed_out(check))) {
        snprintf(check->failure, sizeof check->failure, "the broker at %.128s does not answer%s%s",
                 check->current->url.text, why ? ": " : "", why ? why : "");
        kbn_text_make_plain(check->failure);
        check->status.failure = check->failure;
    }
    bool pauses = tried_all && (why || (check->status.failure && check->schedule == &thrifty));
    if (pauses)
        check->retry_ms =
            KBN_MIN(KBN_MAX(2 * check->retry_ms, FIRST_RETRY_MS), check->schedule->longest_retry_ms);
    schedule_next(check, pauses ? check->retry_ms : 0);
}

static void on_open(void *context) {
    kbn_broker_check *check = context;
    const kbn_broker_protocol *protocol = kbn_broker_protocol_of(check->current->url.scheme);
    if (!protocol->read_reply) {
        disconnect(check);
        succeed(check, check->schedule->interval_ms);
        return;
    }
    kbn_buffer out = {0};
    if (protocol->connect)
        protocol->connect(kbn_random_next(&check->random), check->schedule->keep_alive_s, &out);
    check->sent_ns = kbn_steady_ns();
    send_and_free(check, &out);
}

static void on_data(void *context, const char *bytes, size_t size) {
    kbn_broker_check *check = context;
    kbn_buffer out = {0};
    kbn_buffer_add(&check->received, bytes, size);
    kbn_broker_reply reply =
        kbn_broker_protocol_of(check->current->url.scheme)->read_reply(&check->received, &out);
    if (out.size && !check->in_session)
        check->sent_ns = kbn_steady_ns();
    send_and_free(check, &out);
    if (reply == KBN_BROKER_REPLY_INVALID) {
        fail(check, "it speaks another protocol");
        return;
    }
    check->in_session |= reply == KBN_BROKER_REPLY_ANSWER;
    if (reply == KBN_BROKER_REPLY_REFUSAL)
        disconnect(check);
    if (reply != KBN_BROKER_REPLY_NONE && check->in_progress)
        succeed(check, reply == KBN_BROKER_REPLY_REFUSAL ? check->schedule->after_refusal_ms
                                                         : check->schedule->interval_ms);
}

static void on_end(void *context, const char *why, bool spoke_tls) {
    kbn_broker_check *check = context;
    if (check->in_session) { /* A new connection will show whether the broker has gone. */
        disconnect(check);
        schedule_next(check, RECONNECT_MS);
    } else if (spoke_tls) { /* The broker wants a client's certificate, so it is alive. */
        disconnect(check);
        succeed(check, check->schedule->after_refusal_ms);
    } else {
        fail(check, why);
    }
}

static void on_silence(uv_timer_t *timer) {
    fail(timer->data, NULL);
}

static int64_t attempt_limit_ms(const kbn_broker_check *check) {
    /* These are for TCP, TLS 1.2 and the protocol's handshake, with one to spare. */
    enum { MAX_ROUND_TRIPS = 5 };
    return KBN_BROKER_TIMEOUT_MS + MAX_ROUND_TRIPS * check->hooks.quality(check->hooks.context).rtt_ms;
}

/* The round trip may have grown since the attempt began, or have been unknown then. And an answer may have
 * come while this process stood still, so the loop gets a turn to read it. */
static void on_timeout(uv_timer_t *timer) {
    const kbn_broker_check *check = timer->data;
    int64_t left_ms = check->started_ms + attempt_limit_ms(check) - kbn_steady_ms();
    if (left_ms > RECONNECT_MS)
        kbn_timer_set(timer, on_timeout, left_ms);
    else
        kbn_timer_set(timer, on_silence, RECONNECT_MS);
}

static void dial(kbn_broker_check *check) {
    size_t count = address_count(check);
    check->current = check->targets;
    if (!count) {
        if (has_timed_out(check))
            fail(check, "its name does not resolve");
        else
            schedule_next(check, RECONNECT_MS);
        return;
    }
    size_t index = check->choice % count;
    for (; index >= check->current->addresses.count; check->current++)
        index -= check->current->addresses.count;
    const kbn_url *url = &check->current->url;
    kbn_error err;
    check->dialer = kbn_dialer_open(
        check->loop, &check->current->addresses.items[index], check->source,
        url->scheme == KBN_MQTTS ? url->endpoint.host : NULL,
        (kbn_dialer_hooks){.on_open = on_open, .on_data = on_data, .on_end = on_end, .context = check}, &err);
    if (!check->dialer)
        fail(check, err.text);
}

static void start_check(uv_timer_t *timer) {
    kbn_broker_check *check = timer->data;
    check->in_progress = true;
    check->started_ms = kbn_steady_ms();
    if (!check->waiting_since_ms)
        check->waiting_since_ms = check->started_ms;
    kbn_timer_set(timer, on_timeout, attempt_limit_ms(check));
    check->sent_ns = kbn_steady_ns();
    if (!check->in_session) {
        dial(check);
        return;
    }
    kbn_buffer out = {0};
    kbn_broker_protocol_of(check->current->url.scheme)->ping(&out);
    send_and_free(check, &out);
}

void kbn_broker_check_now(kbn_broker_check *check) {
    if (check->in_progress)
        check->urgent = true;
    else
        kbn_timer_set(check->timer, start_check, 0);
}

void kbn_broker_check_restart(kbn_broker_check *check) {
    if (!check->waiting_since_ms)
        return;
    disconnect(check);
    check->in_progress = false;
    check->waiting_since_ms = 0;
    check->failures = check->timeouts = 0;
    kbn_timer_set(check->timer, start_check, 0);
}

static void on_addresses(void *context, const kbn_addresses *addresses, const kbn_error *err) {
    if (!err)
        ((broker_url *)context)->addresses = *addresses;
}

kbn_broker_check *kbn_broker_check_open(uv_loop_t *loop, const kbn_mesh_link *link, kbn_broker_hooks hooks) {
    const kbn_urls *urls = &link->urls;
    kbn_broker_check *check = kbn_alloc(1, sizeof *check);
    *check = (kbn_broker_check){.loop = loop,
                                .hooks = hooks,
                                .schedule = link->metered ? &thrifty : &ordinary,
                                .target_count = urls->count,
                                .timer = kbn_timer_new(loop, check),
                                .random = kbn_random_from_system()};
    check->source = kbn_arena_strdup(&check->arena, link->source);
    check->current = check->targets = kbn_arena_alloc(&check->arena, urls->count, sizeof(broker_url));
    for (size_t i = 0; i < urls->count; i++) {
        broker_url *target = &check->targets[i];
        const kbn_url *url = &urls->items[i];
        target->url =
            kbn_url_with_host(url, kbn_arena_strdup(&check->arena, url->endpoint.host), &check->arena);
        target->dns = kbn_dns_watch_start(loop, target->url.endpoint, on_addresses, target);
        if (link->metered)
            kbn_dns_watch_be_thrifty(target->dns);
    }
    kbn_timer_set(check->timer, start_check, 1);
    return check;
}

void kbn_broker_check_close(kbn_broker_check *check) {
    if (!check)
        return;
    const kbn_broker_protocol *protocol = kbn_broker_protocol_of(check->current->url.scheme);
    kbn_buffer out = {0};
    if (check->in_session && protocol->disconnect)
        protocol->disconnect(&out);
    send_and_free(check, &out);
    disconnect(check);
    for (size_t i = 0; i < check->target_count; i++)
        kbn_dns_watch_stop(check->targets[i].dns);
    kbn_handle_free(check->timer);
    kbn_arena_free(&check->arena);
    free(check);
}

kbn_broker_status kbn_broker_check_status(const kbn_broker_check *check) {
    return check->status;
}

int64_t kbn_broker_check_ip_bytes(const kbn_broker_check *check) {
    return check ? check->closed_bytes + kbn_dialer_ip_bytes(check->dialer) : 0;
}

const kbn_addresses *kbn_broker_check_addresses(const kbn_broker_check *check, size_t index) {
    return index < check->target_count ? &check->targets[index].addresses : NULL;
}
