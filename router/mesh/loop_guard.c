#include "loop_guard.h"

enum {
    ENTRIES = 1 << 14,   /* An entry that is overwritten only lets a message go round once more. */
    LOOP_MS = 2000,      /* A looping message comes back within this time. */
    MAX_REPEATS = 3,     /* Beside a bridge, clients may publish a message this often within that time. */
    STORM_PASSES = 1000, /* So many passes in each direction within that time make a loop a suspect. */
};

struct kbn_loop_entry {
    uint64_t fingerprint;
    int64_t first_ms;
    uint32_t passes[2];    /* by direction */
    uint32_t first_origin; /* one more than the site's index, or 0 */
};

static kbn_loop_entry *entry_for(kbn_loop_guard *guard, const kbn_message *message, int64_t now_ms) {
    if (!guard->entries)
        guard->entries = kbn_alloc(ENTRIES, sizeof *guard->entries);
    uint64_t fingerprint = kbn_message_fingerprint(message);
    kbn_loop_entry *entry = &guard->entries[fingerprint % ENTRIES];
    if (entry->fingerprint != fingerprint || now_ms - entry->first_ms > LOOP_MS)
        *entry = (kbn_loop_entry){.fingerprint = fingerprint, .first_ms = now_ms};
    return entry;
}

static void report_loop(kbn_router_context *context, const kbn_message *message, const char *verb) {
    kbn_router_report(
        context, KBN_ROUTER_ECHOES, 1,
        "messages on %.80s %s in a circle; remove any bridge of the broker's own for that topic",
        message->topic, verb);
}

bool kbn_loop_guard_check(kbn_loop_guard *guard, kbn_router_context *context, const kbn_message *message,
                          kbn_loop_direction direction) {
    uint32_t *passes = entry_for(guard, message, context->now.steady_ms)->passes;
    bool has_come_back = passes[direction == KBN_FROM_BROKER ? KBN_TO_BROKER : KBN_FROM_BROKER] > 0;
    bool is_repeated = direction == KBN_FROM_BROKER && passes[KBN_FROM_BROKER] >= MAX_REPEATS;
    if (guard->bridged && (has_come_back || is_repeated)) {
        report_loop(context, message, "go");
        return true;
    }
    passes[direction]++;
    if (KBN_MIN(passes[KBN_FROM_BROKER], passes[KBN_TO_BROKER]) >= STORM_PASSES)
        report_loop(context, message, "seem to go");
    return false;
}

uint32_t kbn_loop_guard_first_origin(kbn_loop_guard *guard, const kbn_message *message, uint32_t origin,
                                     int64_t now_ms) {
    kbn_loop_entry *entry = entry_for(guard, message, now_ms);
    if (!entry->first_origin)
        entry->first_origin = origin + 1;
    return entry->first_origin - 1;
}

void kbn_loop_guard_free(kbn_loop_guard *guard) {
    free(guard->entries);
}
