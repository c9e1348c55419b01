#include "kbn/probes/broker_check.h"

#include <stdio.h>

#include "dialects.h"
#include "dialer.h"
#include "kbn/base/clock.h"
#include "kbn/base/random.h"
#include "kbn/base/text.h"
#include "kbn/net/handle.h"
#include "wire.h"

enum { INTERVAL_MS = 1000, AFTER_REFUSAL_MS = 5000, RECONNECT_MS = 100 };

typedef struct {
    kbn_url url;
    kbn_dns_watch *dns;
    kbn_addresses addresses;
} door;

struct kbn_broker_check {
    uv_loop_t *loop;
    kbn_broker_hooks hooks;
    kbn_arena arena;
    door *doors;
    size_t door_count;
    uv_timer_t *timer;
    kbn_random random;

    size_t choice; /* counts through the addresses of all doors */
    const door *door;
    kbn_dialer *dialer;
    kbn_buffer heard;
    bool in_session; /* the dialer has had an answer, and can be asked again */
    bool asking, hurried;
    int64_t asked_ms, spoke_ns;

    int64_t waiting_since_ms;  /* for an answer, over all attempts; 0 if not waiting */
    size_t failures, silences; /* attempts since the last answer, and those that timed out */
    kbn_broker_status status;
    char failure[KBN_MAX_NOTE + 1];
};

static void ask(uv_timer_t *timer);

static void say(kbn_broker_check *check, kbn_buffer *words) {
    if (words->size)
        kbn_dialer_send(check->dialer, words->data, words->size);
    kbn_buffer_free(words);
}

static void hang_up(kbn_broker_check *check) {
    kbn_dialer_close(check->dialer);
    kbn_buffer_free(&check->heard);
    check->dialer = NULL;
    check->in_session = false;
}

static void rest(kbn_broker_check *check, int64_t wait_ms) {
    kbn_timer_set(check->timer, ask, check->hurried ? 0 : wait_ms);
    check->asking = check->hurried = false;
    check->hooks.on_outcome(check->hooks.context);
}

static void succeed(kbn_broker_check *check, int64_t wait_ms) {
    check->status =
        (kbn_broker_status){NULL, check->asked_ms, kbn_ns_to_ms(kbn_steady_ns() - check->spoke_ns)};
    check->waiting_since_ms = 0;
    check->failures = check->silences = 0;
    rest(check, wait_ms);
}

static size_t address_count(const kbn_broker_check *check) {
    size_t count = 0;
    for (size_t i = 0; i < check->door_count; i++)
        count += check->doors[i].addresses.count;
    return count;
}

/* TCP takes ever longer to make up for each further loss, so every percent of it buys the same time again. */
static bool out_of_patience(const kbn_broker_check *check) {
    double patience_ms =
        KBN_BROKER_PATIENCE_MS * (1 + 100 * check->hooks.way(check->hooks.context).loss_chance);
    return (double)(kbn_steady_ms() - check->waiting_since_ms) >=
           KBN_MIN(patience_ms, KBN_MOST_BROKER_PATIENCE_MS);
}

/* `why` is NULL for silence. */
static void fail(kbn_broker_check *check, const char *why) {
    hang_up(check);
    kbn_dns_watch_hurry(check->door->dns);
    check->choice++;
    check->silences += !why;
    bool tried_all = ++check->failures >= address_count(check);
    if (tried_all && (!check->silences || out_of_patience(check))) {
        snprintf(check->failure, sizeof check->failure, "the broker at %.128s does not answer%s%s",
                 check->door->url.text, why ? ": " : "", why ? why : "");
        kbn_text_make_plain(check->failure);
        check->status.failure = check->failure;
    }
    rest(check, tried_all && why ? INTERVAL_MS : 0);
}

static void on_open(void *context) {
    kbn_broker_check *check = context;
    const kbn_dialect *dialect = kbn_dialect_of(check->door->url.scheme);
    if (!dialect->listen) {
        hang_up(check);
        succeed(check, INTERVAL_MS);
        return;
    }
    kbn_buffer words = {0};
    if (dialect->greet)
        dialect->greet(kbn_random_next(&check->random), &words);
    check->spoke_ns = kbn_steady_ns();
    say(check, &words);
}

static void on_data(void *context, const char *bytes, size_t size) {
    kbn_broker_check *check = context;
    kbn_buffer words = {0};
    kbn_buffer_add(&check->heard, bytes, size);
    kbn_heard heard = kbn_dialect_of(check->door->url.scheme)->listen(&check->heard, &words);
    if (words.size && !check->in_session)
        check->spoke_ns = kbn_steady_ns();
    say(check, &words);
    if (heard == KBN_HEARD_NONSENSE) {
        fail(check, "it speaks another protocol");
        return;
    }
    check->in_session |= heard == KBN_HEARD_ANSWER;
    if (heard == KBN_HEARD_REFUSAL)
        hang_up(check);
    if (heard != KBN_HEARD_NOTHING && check->asking)
        succeed(check, heard == KBN_HEARD_REFUSAL ? AFTER_REFUSAL_MS : INTERVAL_MS);
}

static void on_end(void *context, const char *why, bool spoke_tls) {
    kbn_broker_check *check = context;
    if (check->in_session) { /* a new connection will tell whether the broker has gone */
        hang_up(check);
        rest(check, RECONNECT_MS);
    } else if (spoke_tls) { /* it wants a client's certificate */
        hang_up(check);
        succeed(check, AFTER_REFUSAL_MS);
    } else {
        fail(check, why);
    }
}

static void on_silence(uv_timer_t *timer) {
    fail(timer->data, NULL);
}

/* An answer may have come while this process stood still, so the loop gets a turn to read it. */
static void on_timeout(uv_timer_t *timer) {
    kbn_timer_set(timer, on_silence, RECONNECT_MS);
}

static void dial(kbn_broker_check *check) {
    size_t count = address_count(check);
    check->door = check->doors;
    if (!count) {
        if (out_of_patience(check))
            fail(check, "its name does not resolve");
        else
            rest(check, RECONNECT_MS);
        return;
    }
    size_t index = check->choice % count;
    for (; index >= check->door->addresses.count; check->door++)
        index -= check->door->addresses.count;
    const kbn_url *url = &check->door->url;
    kbn_error err;
    check->dialer = kbn_dialer_open(check->loop, &check->door->addresses.items[index],
                                    url->scheme == KBN_MQTTS ? url->endpoint.host : NULL,
                                    (kbn_dialer_hooks){on_open, on_data, on_end, check}, &err);
    if (!check->dialer)
        fail(check, err.text);
}

static void ask(uv_timer_t *timer) {
    enum { MOST_ROUND_TRIPS = 5 }; /* TCP, TLS 1.2, the greeting, and one to spare */
    kbn_broker_check *check = timer->data;
    check->asking = true;
    check->asked_ms = kbn_steady_ms();
    check->waiting_since_ms = check->waiting_since_ms ? check->waiting_since_ms : check->asked_ms;
    kbn_timer_set(timer, on_timeout,
                  KBN_BROKER_PATIENCE_MS + MOST_ROUND_TRIPS * check->hooks.way(check->hooks.context).rtt_ms);
    check->spoke_ns = kbn_steady_ns();
    if (!check->in_session) {
        dial(check);
        return;
    }
    kbn_buffer words = {0};
    kbn_dialect_of(check->door->url.scheme)->ping(&words);
    say(check, &words);
}

void kbn_broker_check_hurry(kbn_broker_check *check) {
    if (check->asking)
        check->hurried = true;
    else
        kbn_timer_set(check->timer, ask, 0);
}

void kbn_broker_check_start_over(kbn_broker_check *check) {
    if (!check->waiting_since_ms)
        return;
    hang_up(check);
    check->asking = false;
    check->waiting_since_ms = 0;
    check->failures = check->silences = 0;
    kbn_timer_set(check->timer, ask, 0);
}

static void on_addresses(void *context, const kbn_addresses *addresses, const kbn_error *err) {
    if (!err)
        ((door *)context)->addresses = *addresses;
}

kbn_broker_check *kbn_broker_check_open(uv_loop_t *loop, const kbn_urls *urls, kbn_broker_hooks hooks) {
    kbn_broker_check *check = kbn_alloc(1, sizeof *check);
    *check = (kbn_broker_check){loop, hooks, .door_count = urls->count, .timer = kbn_timer_new(loop, check),
                                .random = kbn_random_from_system()};
    check->door = check->doors = kbn_arena_alloc(&check->arena, urls->count, sizeof(door));
    for (size_t i = 0; i < urls->count; i++) {
        door *way_in = &check->doors[i];
        const kbn_url *url = &urls->items[i];
        way_in->url =
            kbn_url_with_host(url, kbn_arena_strdup(&check->arena, url->endpoint.host), &check->arena);
        way_in->dns = kbn_dns_watch_start(loop, way_in->url.endpoint, on_addresses, way_in);
    }
    kbn_timer_set(check->timer, ask, 1);
    return check;
}

void kbn_broker_check_close(kbn_broker_check *check) {
    if (!check)
        return;
    const kbn_dialect *dialect = kbn_dialect_of(check->door->url.scheme);
    kbn_buffer words = {0};
    if (check->in_session && dialect->part)
        dialect->part(&words);
    say(check, &words);
    hang_up(check);
    for (size_t i = 0; i < check->door_count; i++)
        kbn_dns_watch_stop(check->doors[i].dns);
    kbn_handle_free(check->timer);
    kbn_arena_free(&check->arena);
    free(check);
}

kbn_broker_status kbn_broker_check_status(const kbn_broker_check *check) {
    return check->status;
}

const kbn_addresses *kbn_broker_check_addresses(const kbn_broker_check *check, size_t index) {
    return index < check->door_count ? &check->doors[index].addresses : NULL;
}
