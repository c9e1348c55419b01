#include "subscriber.h"

#include <string.h>

void kbn_nats_subscriber_set_interest(kbn_nats_subscriber *subscriber, const kbn_strings *filters) {
    kbn_strings_free(&subscriber->patterns);
    kbn_nats_patterns_of_interest(filters, &subscriber->patterns);
    subscriber->filter_count = filters->count;
    subscriber->needs_sync = true;
}

static kbn_nats_subscription *find_made(const kbn_nats_subscriber *subscriber, const char *pattern) {
    KBN_EACH (made, subscriber->made)
        if (!made->is_denied && strcmp(made->pattern, pattern) == 0)
            return made;
    return NULL;
}

/* The new ones come first, so that a subject that both match is never without a subscription. */
void kbn_nats_subscriber_sync(kbn_nats_subscriber *subscriber) {
    if (!subscriber->needs_sync)
        return;
    kbn_nats *nats = subscriber->env->nats;
    subscriber->needs_sync = false;
    subscriber->problem = (kbn_error){0};
    KBN_EACH (pattern, subscriber->patterns) {
        if (find_made(subscriber, *pattern))
            continue;
        uint64_t sid = KBN_SID_INTEREST + subscriber->sids++;
        kbn_nats_subscribe(nats, *pattern, subscriber->env->connection, sid);
        KBN_APPEND(subscriber->made, (kbn_nats_subscription){.pattern = kbn_strdup(*pattern), .sid = sid});
    }
    for (size_t i = subscriber->made.count; i--;) {
        kbn_nats_subscription *made = &subscriber->made.items[i];
        if (!made->is_denied && kbn_strings_has(&subscriber->patterns, made->pattern))
            continue;
        kbn_nats_unsubscribe(nats, made->sid);
        free(made->pattern);
        KBN_REMOVE(subscriber->made, i);
    }
    subscriber->ping = kbn_nats_ping(nats);
}

void kbn_nats_subscriber_take_pong(kbn_nats_subscriber *subscriber, uint64_t number) {
    if (number >= subscriber->ping)
        subscriber->ping = 0;
}

void kbn_nats_subscriber_take_denial(kbn_nats_subscriber *subscriber, const char *pattern) {
    kbn_nats_subscription *made = find_made(subscriber, pattern);
    if (!made)
        return;
    made->is_denied = true;
    /* Whoever permits a.> for the filter a/# hardly means to be told that the subject a is missing. */
    if (!kbn_nats_pattern_is_parent(&subscriber->patterns, pattern))
        kbn_fail(
            &subscriber->problem,
            "the server refuses the subscription to %.200s, so those messages are not forwarded; let the "
            "router's user subscribe to it, and reload the router",
            pattern);
}

bool kbn_nats_subscriber_is_current(const kbn_nats_subscriber *subscriber) {
    return !subscriber->needs_sync && !subscriber->ping;
}

void kbn_nats_subscriber_end(kbn_nats_subscriber *subscriber) {
    KBN_EACH (made, subscriber->made)
        free(made->pattern);
    subscriber->made.count = 0;
    subscriber->needs_sync = true;
}

void kbn_nats_subscriber_free(kbn_nats_subscriber *subscriber) {
    kbn_nats_subscriber_end(subscriber);
    free(subscriber->made.items);
    kbn_strings_free(&subscriber->patterns);
}
