#include "releases.h"

#include <string.h>

/* Each round of releases costs a sync of the journal. */
enum { GAP_MS = 250, MAX_OPEN = 100000 };

void kbn_nats_releases_add(kbn_nats_releases *releases, kbn_nats_release release) {
    KBN_APPEND(releases->open, release);
}

void kbn_nats_releases_forget(kbn_nats_releases *releases, const kbn_nats_consumer *consumer) {
    KBN_EACH (release, releases->open)
        if (release->consumer == consumer)
            release->consumer = NULL;
}

void kbn_nats_releases_step(kbn_nats_releases *releases, kbn_nats_env *env, bool expects_repeats) {
    if (!releases->open.count || !kbn_nats_env_is_due(env, releases->next_ms))
        return;
    releases->next_ms = env->now_ms + GAP_MS;
    size_t done = 0;
    KBN_EACH (release, releases->open) {
        bool is_confirmed = !release->consumer || release->consumer->confirmed_seq >= release->seq;
        if ((expects_repeats || !is_confirmed) && releases->open.count - done <= MAX_OPEN)
            break;
        env->events.released(env->events.context, release->handle, ++env->token);
        done++;
    }
    releases->open.count -= done;
    memmove(releases->open.items, releases->open.items + done,
            releases->open.count * sizeof(kbn_nats_release));
}

void kbn_nats_releases_free(kbn_nats_releases *releases) {
    free(releases->open.items);
}
