#include "kbn/net/redial.h"

#include <assert.h>

enum {
    STEADY_MS = 2000, /* A connection that ends sooner does not reset the back-off. */
    METERED_REFUSAL_FACTOR = 6,
};

const kbn_url *kbn_redial_url(const kbn_redial *redial) {
    assert(redial->url_index < redial->urls.count);
    return &redial->urls.items[redial->url_index];
}

kbn_address kbn_redial_choose(kbn_redial *redial, const kbn_addresses *addresses) {
    assert(addresses->count);
    redial->address_count = addresses->count;
    return addresses->items[redial->address_index % addresses->count];
}

int64_t kbn_redial_advance(kbn_redial *redial, kbn_redial_end end) {
    if (end.was_up && end.lasted_ms >= STEADY_MS)
        kbn_backoff_reset(&redial->backoff);
    if (!end.was_up)
        redial->address_index++;
    bool leaves_url = end.leaves_url || (!end.was_up && redial->address_index >= redial->address_count);
    if (leaves_url) {
        redial->address_index = 0;
        redial->url_index = (redial->url_index + 1) % redial->urls.count;
    }
    redial->is_exhausted = leaves_url && redial->url_index == 0;

    bool is_mid_round = leaves_url ? !redial->is_exhausted : !end.was_up;
    int64_t wait_ms = KBN_BACKOFF_FIRST_MS;
    if (!is_mid_round && (!redial->is_nearby || end.is_refused))
        wait_ms = kbn_backoff_next_ms(&redial->backoff, &redial->random);
    return redial->is_metered && end.is_refused ? wait_ms * METERED_REFUSAL_FACTOR : wait_ms;
}
