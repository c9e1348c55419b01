#include "kbn/probes/broker_check.h"

#include <stdio.h>
#include <string.h>

#include "broker_session.h"
#include "dialer.h"
#include "kbn/base/clock.h"
#include "kbn/base/file.h"
#include "kbn/base/random.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "wire.h"

enum { RECONNECT_MS = 100, FIRST_RETRY_MS = 1000, FORBIDDEN_FILTER_MS = 300000, HOUR_MS = 3600000 };
/* A refused login is tried again after the first of these, and then ever later. Without one it is the last.
 */
enum { FIRST_LOGIN_RETRY_MS = 5000, LONGEST_LOGIN_RETRY_MS = HOUR_MS, ANONYMOUS_RETRY_MS = 8 * HOUR_MS };
/* A NATS server that has not greeted by then may be waiting for TLS. One that has greeted before gets this
 * many attempts without it, since it would log the handshake as an error when it wakes from a hang. */
enum { GREETING_MS = 500, PLAIN_ATTEMPTS = 16 };

typedef struct {
    int64_t interval_ms, knock_interval_ms;
    int64_t longest_retry_ms; /* After a failure, the wait doubles up to this. */
    uint8_t keep_alive_s;
} schedule;

static const schedule ordinary = {
    .interval_ms = 1000, .knock_interval_ms = 30000, .longest_retry_ms = FIRST_RETRY_MS, .keep_alive_s = 60};
/* A broker that stops closes the connection, which shows at once. Only one that hangs takes this long. */
static const schedule thrifty = {
    .interval_ms = 240000, .knock_interval_ms = HOUR_MS, .longest_retry_ms = 60000, .keep_alive_s = 250};
static const schedule beside = {
    .interval_ms = 1000, .knock_interval_ms = 5000, .longest_retry_ms = FIRST_RETRY_MS, .keep_alive_s = 60};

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
    bool is_only_for_doubts;
    kbn_arena arena;
    broker_url *targets;
    size_t target_count;
    uv_timer_t *timer;
    kbn_random random;

    kbn_login login;
    SSL_CTX *tls_context; /* It is made when first needed, and kept, since certificates are slow to read. */
    char *password;
    int64_t next_login_ms, login_retry_ms; /* Until the first, attempts are knocks. */
    int64_t next_subscribe_ms;
    int mqtt_version;
    bool has_changed_version; /* It has since the last answer. */
    enum { GREETS_SOMEHOW, GREETS_PLAINLY, GREETS_AFTER_TLS } nats_habit;

    size_t choice; /* This counts through the addresses of all URLs. */
    const broker_url *current;
    kbn_dialer *dialer;
    int64_t closed_bytes; /* Its earlier connections have carried this many. */
    kbn_broker_session session;
    bool in_session; /* The broker has answered on this connection, so a ping is enough. */
    bool is_knock, is_subscribing, tries_tls_first;
    bool in_progress, urgent;
    int64_t started_ms, sent_ns;

    /* We have waited for an answer since then, over all attempts. It is 0 while we do not wait. */
    int64_t waiting_since_ms;
    /* These count the attempts since the last answer, and those of them that timed out. */
    size_t failures, timeouts;
    int64_t retry_ms; /* This was the wait after the latest of them. */
    kbn_broker_status status;
    char failure[KBN_MAX_NOTE + 1], refusal[KBN_MAX_NOTE + 1];
};

static void start_check(uv_timer_t *timer);
static void on_timeout(uv_timer_t *timer);

static bool is_own(const kbn_broker_check *check) {
    return check->schedule == &beside;
}

static kbn_network_quality quality_of(const kbn_broker_check *check) {
    return check->hooks.quality ? check->hooks.quality(check->hooks.context) : (kbn_network_quality){0};
}

static void send_and_free(kbn_broker_check *check, kbn_buffer *out) {
    if (out->size)
        kbn_dialer_send(check->dialer, out->data, out->size);
    kbn_buffer_free(out);
}

static void disconnect(kbn_broker_check *check) {
    check->closed_bytes += kbn_dialer_ip_bytes(check->dialer);
    kbn_dialer_close(check->dialer);
    kbn_broker_session_free(&check->session);
    kbn_string_set(&check->password, NULL);
    check->dialer = NULL;
    check->in_session = check->is_subscribing = check->tries_tls_first = false;
}

static void schedule_next(kbn_broker_check *check, int64_t wait_ms) {
    kbn_timer_set(check->timer, start_check, check->urgent ? 0 : wait_ms);
    check->in_progress = check->urgent = false;
    check->hooks.on_outcome(check->hooks.context);
}

/* Starts a new attempt at once, within the same wait for an answer. */
static void try_again(kbn_broker_check *check) {
    disconnect(check);
    kbn_timer_set(check->timer, start_check, 0);
}

static int64_t wait_after_answer_ms(const kbn_broker_check *check) {
    if (!check->status.refusal)
        return check->schedule->interval_ms;
    int64_t until_login_ms = check->next_login_ms - kbn_steady_ms();
    bool knocks = is_own(check) || check->hooks.is_doubted(check->hooks.context);
    return knocks ? KBN_MIN(until_login_ms, check->schedule->knock_interval_ms) : until_login_ms;
}

static void succeed(kbn_broker_check *check) {
    /* The own broker may have been restarted to let us in. */
    if (check->is_knock && check->failures > check->timeouts && is_own(check))
        check->next_login_ms = 0;
    check->status.failure = NULL;
    check->status.confirmed_ms = check->started_ms;
    check->status.rtt_ms = kbn_ns_to_ms(kbn_steady_ns() - check->sent_ns);
    check->waiting_since_ms = 0;
    check->failures = check->timeouts = 0;
    check->retry_ms = 0;
    check->has_changed_version = false;
    schedule_next(check, wait_after_answer_ms(check));
}

static void note_refusal(kbn_broker_check *check, const char *why) {
    snprintf(check->refusal, sizeof check->refusal, "%s", why);
    kbn_text_make_plain(check->refusal);
    check->status.refusal = check->refusal;
    bool has_login =
        check->login.username || (check->login.tls_key && check->current->url.scheme != KBN_MQTT);
    check->login_retry_ms =
        KBN_MIN(KBN_MAX(2 * check->login_retry_ms, FIRST_LOGIN_RETRY_MS), LONGEST_LOGIN_RETRY_MS);
    check->next_login_ms = kbn_steady_ms() + (has_login ? check->login_retry_ms : ANONYMOUS_RETRY_MS);
    check->nats_habit = GREETS_SOMEHOW;
    SSL_CTX_free(check->tls_context);
    check->tls_context = NULL;
}

static void take_refusal(kbn_broker_check *check, const char *why) {
    note_refusal(check, why);
    disconnect(check);
    succeed(check);
}

/* The login's files cannot be used, which says nothing of the broker. So a knock follows. */
static void give_up_login(kbn_broker_check *check, const kbn_error *err) {
    note_refusal(check, err->text);
    try_again(check);
}

static size_t address_count(const kbn_broker_check *check) {
    size_t count = 0;
    for (size_t i = 0; i < check->target_count; i++)
        count += check->targets[i].addresses.count;
    return count;
}

/* TCP takes ever longer to recover from each further loss, so each percent of loss adds one more timeout. */
static bool has_timed_out(const kbn_broker_check *check) {
    double timeout_ms = KBN_BROKER_TIMEOUT_MS * (1 + 100 * quality_of(check).loss_chance);
    return (double)(kbn_steady_ms() - check->waiting_since_ms) >=
           KBN_MIN(timeout_ms, KBN_MAX_BROKER_TIMEOUT_MS);
}

/* The own broker gets time to restart, and a new connection after a ping that it has left unanswered. */
static bool has_failed(const kbn_broker_check *check) {
    if (check->failures < address_count(check))
        return false;
    if (is_own(check))
        return !check->in_session && has_timed_out(check);
    return !check->timeouts || has_timed_out(check);
}

/* `why` is NULL for a timeout. */
static void fail(kbn_broker_check *check, const char *why) {
    kbn_dns_watch_refresh_soon(check->current->dns);
    check->choice += !(check->in_session && is_own(check));
    check->timeouts += !why;
    bool tried_all = ++check->failures >= address_count(check);
    if (has_failed(check)) {
        snprintf(check->failure, sizeof check->failure, "the broker at %.128s does not answer%s%.90s",
                 check->current->url.text, why ? ": " : "", why ? why : "");
        kbn_text_make_plain(check->failure);
        check->status.failure = check->failure;
    }
    if (why || check->failures % PLAIN_ATTEMPTS == 0)
        check->nats_habit = GREETS_SOMEHOW;
    disconnect(check);
    bool pauses = tried_all && (why || (check->status.failure && check->schedule == &thrifty));
    if (pauses)
        check->retry_ms =
            KBN_MIN(KBN_MAX(2 * check->retry_ms, FIRST_RETRY_MS), check->schedule->longest_retry_ms);
    schedule_next(check, pauses ? check->retry_ms : 0);
}

/* ---- One connection ---- */

static void ping(kbn_broker_check *check, bool is_new_session) {
    KBN_AUTO(kbn_strings_free) kbn_strings filters = {0};
    if (check->hooks.list_filters && !check->session.is_nats)
        check->hooks.list_filters(check->hooks.context, is_new_session, &filters);
    kbn_buffer out = {0};
    check->is_subscribing = filters.count && kbn_steady_ms() >= check->next_subscribe_ms;
    if (check->is_subscribing)
        kbn_broker_session_subscribe(&check->session, &filters, &out);
    kbn_broker_session_ping(&check->session, &out);
    check->sent_ns = kbn_steady_ns();
    send_and_free(check, &out);
}

static void start_tls(kbn_broker_check *check) {
    const kbn_login *login = &check->login;
    bool is_verified = login->username || login->ca_file || login->tls_key;
    kbn_error err;
    if (is_verified && !check->tls_context)
        check->tls_context = kbn_tls_context_new(login, &err);
    if ((is_verified && !check->tls_context) ||
        !kbn_dialer_start_tls(check->dialer, check->tls_context, check->current->url.endpoint.host, &err))
        give_up_login(check, &err);
}

static void on_greeting_due(uv_timer_t *timer) {
    kbn_broker_check *check = timer->data;
    kbn_timer_set(timer, on_timeout, 0);
    check->tries_tls_first = !check->session.is_greeted && !check->session.input.size;
    if (check->tries_tls_first)
        start_tls(check);
}

static bool prepare_session(kbn_broker_check *check, kbn_error *err) {
    const kbn_login *login = &check->login;
    check->password =
        login->password_file ? kbn_file_read_secret(login->password_file, err) : kbn_strdup(login->password);
    check->session = (kbn_broker_session){.is_nats = check->current->url.scheme == KBN_NATS,
                                          .mqtt_version = check->mqtt_version,
                                          .client_id = kbn_random_next(&check->random),
                                          .keep_alive_s = check->schedule->keep_alive_s,
                                          .username = login->username,
                                          .password = check->password,
                                          .has_certificate = login->tls_key != NULL,
                                          .needs_tls = login->ca_file != NULL,
                                          .on_message = check->hooks.on_message,
                                          .context = check->hooks.context};
    if (login->password_file && !check->password)
        return false;
    bool fits = (!login->username || kbn_mqtt_text_is_valid(login->username, strlen(login->username))) &&
                (!check->password || strlen(check->password) <= UINT16_MAX);
    return fits ||
           kbn_fail(err, "the username or the password is too long, or the username has a control character");
}

static void on_open(void *context) {
    kbn_broker_check *check = context;
    kbn_scheme scheme = check->current->url.scheme;
    check->status.was_reached = true;
    if (scheme == KBN_TCP) {
        disconnect(check);
        check->status.refusal = NULL;
        succeed(check);
        return;
    }
    check->sent_ns = kbn_steady_ns();
    kbn_error err;
    if (check->is_knock) {
        kbn_dialer_end_output(check->dialer);
    } else if (!prepare_session(check, &err)) {
        give_up_login(check, &err);
    } else if (scheme == KBN_MQTTS) {
        start_tls(check);
    } else if (scheme == KBN_MQTT) {
        kbn_buffer out = {0};
        kbn_broker_session_begin(&check->session, &out);
        send_and_free(check, &out);
    } else if (check->nats_habit != GREETS_PLAINLY) {
        int64_t wait_ms =
            check->nats_habit == GREETS_AFTER_TLS ? 0 : GREETING_MS + 2 * quality_of(check).rtt_ms;
        kbn_timer_set(check->timer, on_greeting_due, wait_ms);
    }
}

static void on_secure(void *context) {
    kbn_broker_check *check = context;
    kbn_buffer out = {0};
    kbn_broker_session_secured(&check->session, &out);
    check->sent_ns = kbn_steady_ns();
    send_and_free(check, &out);
}

static void take_answer(kbn_broker_check *check) {
    if (!check->in_session)
        check->nats_habit = check->tries_tls_first ? GREETS_AFTER_TLS : GREETS_PLAINLY;
    check->in_session = true;
    check->is_subscribing = false;
    check->status.refusal = NULL;
    check->login_retry_ms = 0;
    if (check->in_progress)
        succeed(check);
}

static void take_reply(kbn_broker_check *check, kbn_broker_reply reply) {
    if (reply == KBN_BROKER_REPLY_WELCOME && check->hooks.list_filters) {
        ping(check, true); /* Retained values come before its answer. */
    } else if (reply == KBN_BROKER_REPLY_WELCOME || reply == KBN_BROKER_REPLY_PONG) {
        take_answer(check);
    } else if (reply == KBN_BROKER_REPLY_START_TLS) {
        start_tls(check);
    } else if (reply == KBN_BROKER_REPLY_BAD_VERSION && !check->has_changed_version) {
        check->mqtt_version = check->mqtt_version == KBN_MQTT_5 ? KBN_MQTT_311 : KBN_MQTT_5;
        check->has_changed_version = true;
        try_again(check);
    } else if (reply == KBN_BROKER_REPLY_BAD_VERSION || reply == KBN_BROKER_REPLY_REFUSAL) {
        take_refusal(check, check->session.why);
    } else if (reply != KBN_BROKER_REPLY_NONE) {
        fail(check, check->session.why);
    }
}

static void take_knocks_answer(kbn_broker_check *check) {
    disconnect(check);
    succeed(check);
}

static void on_data(void *context, const char *bytes, size_t size) {
    kbn_broker_check *check = context;
    if (check->is_knock) {
        take_knocks_answer(check);
        return;
    }
    kbn_buffer out = {0};
    kbn_broker_reply reply = kbn_broker_session_receive(&check->session, bytes, size, &out);
    if (out.size && !check->in_session)
        check->sent_ns = kbn_steady_ns();
    send_and_free(check, &out);
    take_reply(check, reply);
}

static void on_end(void *context, kbn_dialer_end end, const char *why) {
    kbn_broker_check *check = context;
    check->status.was_reached |= end != KBN_DIALER_UNREACHED;
    if (check->is_subscribing) /* Some brokers hang up over a filter that they forbid. */
        check->next_subscribe_ms = kbn_steady_ms() + FORBIDDEN_FILTER_MS;
    if (check->in_session) { /* A new connection will show whether the broker has gone. */
        disconnect(check);
        check->nats_habit = GREETS_SOMEHOW;
        schedule_next(check, RECONNECT_MS);
    } else if (check->is_subscribing) {
        try_again(check);
    } else if (check->is_knock && end == KBN_DIALER_CLOSED) {
        take_knocks_answer(check);
    } else if (end == KBN_DIALER_TLS_REFUSED && !check->session.is_accepted) {
        take_refusal(check, why);
    } else if (check->tries_tls_first) { /* Its greeting was only late. */
        check->nats_habit = GREETS_PLAINLY;
        try_again(check);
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
    return KBN_BROKER_TIMEOUT_MS + MAX_ROUND_TRIPS * quality_of(check).rtt_ms;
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
    const kbn_address *address = &check->current->addresses.items[index];
    if (is_own(check) && !check->status.was_reached)
        check->status.was_reached = kbn_address_is_local(address);
    check->is_knock = kbn_steady_ms() < check->next_login_ms;
    kbn_dialer_hooks hooks = {
        .on_open = on_open, .on_secure = on_secure, .on_data = on_data, .on_end = on_end, .context = check};
    kbn_error err;
    check->dialer = kbn_dialer_open(check->loop, address, check->source, hooks, &err);
    if (check->dialer)
        check->status.local = kbn_dialer_local_address(check->dialer);
    else
        fail(check, err.text);
}

static void start_check(uv_timer_t *timer) {
    kbn_broker_check *check = timer->data;
    if (check->is_only_for_doubts && !check->hooks.is_doubted(check->hooks.context)) {
        check->waiting_since_ms = check->retry_ms = 0;
        check->failures = check->timeouts = 0;
        check->in_progress = false;
        kbn_timer_set(timer, start_check, check->schedule->interval_ms);
        return;
    }
    check->in_progress = true;
    check->started_ms = kbn_steady_ms();
    if (!check->waiting_since_ms)
        check->waiting_since_ms = check->started_ms;
    kbn_timer_set(timer, on_timeout, attempt_limit_ms(check));
    check->sent_ns = kbn_steady_ns();
    if (check->in_session)
        ping(check, false);
    else
        dial(check);
}

void kbn_broker_check_now(kbn_broker_check *check) {
    if (check->in_progress)
        check->urgent = true;
    else
        kbn_timer_set(check->timer, start_check, 0);
}

void kbn_broker_check_renew_login(kbn_broker_check *check) {
    SSL_CTX_free(check->tls_context);
    check->tls_context = NULL;
    check->next_login_ms = check->login_retry_ms = check->next_subscribe_ms = 0;
    if (check->status.refusal)
        kbn_broker_check_now(check);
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

static kbn_broker_check *open_check(uv_loop_t *loop, const kbn_urls *urls, const schedule *pace,
                                    kbn_broker_hooks hooks) {
    kbn_broker_check *check = kbn_alloc(1, sizeof *check);
    *check = (kbn_broker_check){.loop = loop,
                                .hooks = hooks,
                                .schedule = pace,
                                .mqtt_version = KBN_MQTT_311,
                                .target_count = urls->count,
                                .timer = kbn_timer_new(loop, check),
                                .random = kbn_random_from_system()};
    check->current = check->targets = kbn_arena_alloc(&check->arena, urls->count, sizeof(broker_url));
    for (size_t i = 0; i < urls->count; i++) {
        broker_url *target = &check->targets[i];
        const kbn_url *url = &urls->items[i];
        target->url =
            kbn_url_with_host(url, kbn_arena_strdup(&check->arena, url->endpoint.host), &check->arena);
        target->dns = kbn_dns_watch_start(loop, target->url.endpoint, on_addresses, target);
        /* The own broker's site may be metered, and a failure brings the next look-up forward. */
        if (pace != &ordinary)
            kbn_dns_watch_be_thrifty(target->dns);
    }
    kbn_timer_set(check->timer, start_check, 1);
    return check;
}

kbn_broker_check *kbn_broker_check_open(uv_loop_t *loop, const kbn_mesh_link *link, kbn_broker_hooks hooks) {
    kbn_broker_check *check = open_check(loop, &link->urls, link->metered ? &thrifty : &ordinary, hooks);
    check->source = kbn_arena_strdup(&check->arena, link->source);
    check->is_only_for_doubts = link->is_direct;
    return check;
}

kbn_broker_check *kbn_broker_check_open_own(uv_loop_t *loop, const kbn_urls *urls, const kbn_login *login,
                                            kbn_broker_hooks hooks) {
    kbn_broker_check *check = open_check(loop, urls, &beside, hooks);
    check->login = kbn_login_copy(login, &check->arena);
    return check;
}

void kbn_broker_check_close(kbn_broker_check *check) {
    if (!check)
        return;
    kbn_buffer out = {0};
    kbn_broker_session_leave(&check->session, &out);
    send_and_free(check, &out);
    disconnect(check);
    for (size_t i = 0; i < check->target_count; i++)
        kbn_dns_watch_stop(check->targets[i].dns);
    SSL_CTX_free(check->tls_context);
    kbn_handle_free(check->timer);
    kbn_arena_free(&check->arena);
    free(check);
}

kbn_broker_status kbn_broker_check_status(const kbn_broker_check *check) {
    kbn_broker_status status = check->status;
    status.url = &check->current->url;
    status.in_session = check->in_session;
    return status;
}

int64_t kbn_broker_check_ip_bytes(const kbn_broker_check *check) {
    return check ? check->closed_bytes + kbn_dialer_ip_bytes(check->dialer) : 0;
}

const kbn_addresses *kbn_broker_check_addresses(const kbn_broker_check *check, size_t index) {
    return index < check->target_count ? &check->targets[index].addresses : NULL;
}
