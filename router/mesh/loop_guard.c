#include "loop_guard.h"

#include <string.h>

enum {
    ENTRIES = 1 << 14,  /* An entry that is overwritten only lets a message go round once more. */
    VERDICTS = 1 << 10, /* One that is overwritten only costs another trial. */
    LOOP_MS = 2000,     /* A looping message comes back within this time. */
    MAX_REPEATS = 3, /* On a topic that loops, clients may publish a message this often within that time. */
    STORM_PASSES = 1000, /* So many passes in each direction within that time look like a loop. */
    QUICK_MS = 250,      /* A turn of a loop takes no more than this beyond twice the round trip. */
    TRIALS = 2,
    SETTLE_MS = 50,
    MIN_HOLD_MS = 150,
    REST_MS = 2000, /* After clients were found to repeat themselves, no trial begins for this long. */
    LOOP_VERDICT_MS = 600000,
    MIN_CLIENT_VERDICT_MS = 30000,
    MAX_CLIENT_VERDICT_MS = 3600000,
};

typedef struct {
    uint64_t fingerprint;
    int64_t first_ms, taken_ms;
    uint32_t passes[2];    /* by direction */
    uint32_t quick_turns;  /* how often in a row it has come from the broker again quickly */
    uint32_t first_origin; /* one more than the site's index, or 0 */
} sighting;

/* What the trials have shown of some topics. */
typedef struct {
    uint64_t key;
    int64_t until_ms, lasts_ms;
} verdict;

typedef struct {
    uint64_t fingerprint;
    int number;                /* 0 while there is none */
    int64_t began_ms, ends_ms; /* of the present hold */
    int64_t settled_ms;        /* Copies that were under way have come by then. */
} trial;

struct kbn_loop_guard {
    kbn_router_context *context;
    bool bridged;
    int64_t rtt_ms, rest_until_ms;
    int64_t passed_ms[2]; /* the latest message in each direction */
    sighting *sightings;
    verdict loops[VERDICTS], clients[VERDICTS];
    trial trial;
};

kbn_loop_guard *kbn_loop_guard_new(kbn_router_context *context) {
    kbn_loop_guard *guard = kbn_alloc(1, sizeof *guard);
    guard->context = context;
    guard->passed_ms[KBN_FROM_BROKER] = guard->passed_ms[KBN_TO_BROKER] = INT32_MIN;
    return guard;
}

void kbn_loop_guard_free(kbn_loop_guard *guard) {
    free(guard->sightings);
    free(guard);
}

void kbn_loop_guard_set_bridged(kbn_loop_guard *guard, bool bridged) {
    guard->bridged = bridged;
}

void kbn_loop_guard_set_rtt(kbn_loop_guard *guard, int64_t rtt_ms) {
    guard->rtt_ms = rtt_ms;
}

static int64_t now_ms(const kbn_loop_guard *guard) {
    return guard->context->now.steady_ms;
}

static sighting *sighting_of(kbn_loop_guard *guard, const kbn_message *message) {
    if (!guard->sightings)
        guard->sightings = kbn_alloc(ENTRIES, sizeof *guard->sightings);
    uint64_t fingerprint = kbn_message_fingerprint(message);
    sighting *seen = &guard->sightings[fingerprint % ENTRIES];
    if (seen->fingerprint != fingerprint)
        *seen = (sighting){.fingerprint = fingerprint, .first_ms = now_ms(guard), .taken_ms = INT32_MIN};
    else if (now_ms(guard) - seen->first_ms > LOOP_MS)
        *seen = (sighting){.fingerprint = fingerprint,
                           .first_ms = now_ms(guard),
                           .taken_ms = seen->taken_ms,
                           .quick_turns = seen->quick_turns};
    return seen;
}

/* ---- Verdicts ---- */

/* A bridge carries whole branches of the topic tree, so a loop counts for a topic's siblings too. */
static uint64_t branch_of(const char *topic) {
    const char *slash = strrchr(topic, '/');
    return kbn_hash(0, topic, slash ? (size_t)(slash - topic) + 1 : strlen(topic));
}

static bool stands(const kbn_loop_guard *guard, const verdict *verdicts, uint64_t key) {
    return verdicts[key % VERDICTS].key == key && now_ms(guard) < verdicts[key % VERDICTS].until_ms;
}

static void find_loop(kbn_loop_guard *guard, const char *topic) {
    uint64_t key = branch_of(topic);
    guard->loops[key % VERDICTS] = (verdict){.key = key, .until_ms = now_ms(guard) + LOOP_VERDICT_MS};
}

/* Each trial delays all of this site's messages, so a client that keeps repeating itself is tried ever more
 * rarely. */
static void find_client(kbn_loop_guard *guard, const char *topic) {
    uint64_t key = kbn_hash_text(0, topic);
    verdict *found = &guard->clients[key % VERDICTS];
    int64_t lasts_ms =
        found->key == key ? KBN_MIN(2 * found->lasts_ms, MAX_CLIENT_VERDICT_MS) : MIN_CLIENT_VERDICT_MS;
    *found = (verdict){.key = key, .until_ms = now_ms(guard) + lasts_ms, .lasts_ms = lasts_ms};
    guard->rest_until_ms = now_ms(guard) + REST_MS;
}

/* ---- Trials ---- */

static int64_t quick_ms(const kbn_loop_guard *guard) {
    return 2 * guard->rtt_ms + QUICK_MS;
}

/* The hold is long enough for a client that publishes every `period_ms` to show itself. */
static void hold(kbn_loop_guard *guard, uint64_t fingerprint, int number, int64_t period_ms) {
    guard->trial = (trial){.fingerprint = fingerprint,
                           .number = number,
                           .began_ms = now_ms(guard),
                           .settled_ms = now_ms(guard) + guard->rtt_ms + SETTLE_MS,
                           .ends_ms = now_ms(guard) + guard->rtt_ms + MIN_HOLD_MS + 2 * period_ms};
}

static void go_on_trying(kbn_loop_guard *guard, const char *topic) {
    trial *open = &guard->trial;
    if (now_ms(guard) < open->settled_ms)
        return;
    if (now_ms(guard) < open->ends_ms) {
        find_client(guard, topic);
        open->number = 0;
    } else if (open->number < TRIALS) {
        hold(guard, open->fingerprint, open->number + 1, now_ms(guard) - open->began_ms);
    } else {
        find_loop(guard, topic);
        open->number = 0;
    }
}

static void try_for_a_loop(kbn_loop_guard *guard, sighting *seen, const char *topic) {
    int64_t gap_ms = now_ms(guard) - seen->taken_ms;
    seen->taken_ms = now_ms(guard);
    seen->quick_turns = gap_ms <= quick_ms(guard) ? seen->quick_turns + 1 : 0;
    /* A message that does not come back after a hold was no loop. */
    if (guard->trial.number && now_ms(guard) > guard->trial.ends_ms + quick_ms(guard))
        guard->trial.number = 0;
    if (guard->trial.number) {
        if (guard->trial.fingerprint == seen->fingerprint)
            go_on_trying(guard, topic);
        return;
    }
    bool is_suspect = seen->quick_turns >= 2 || (seen->quick_turns && seen->passes[KBN_TO_BROKER]);
    if (is_suspect && now_ms(guard) >= guard->rest_until_ms &&
        !stands(guard, guard->clients, kbn_hash_text(0, topic)))
        hold(guard, seen->fingerprint, 1, gap_ms);
}

bool kbn_loop_guard_holds_back(kbn_loop_guard *guard) {
    return guard->trial.number && !kbn_router_is_due(guard->context, guard->trial.ends_ms);
}

/* ---- Checks ---- */

static void report_loop(kbn_loop_guard *guard, const kbn_message *message, const char *verb) {
    kbn_router_report(
        guard->context, KBN_ROUTER_ECHOES, 1,
        "messages on %.80s %s in a circle; remove any bridge of the broker's own for that topic",
        message->topic, verb);
}

static kbn_loop_direction opposite_of(kbn_loop_direction direction) {
    return direction == KBN_FROM_BROKER ? KBN_TO_BROKER : KBN_FROM_BROKER;
}

static bool is_looping(kbn_loop_guard *guard, sighting *seen, const char *topic,
                       kbn_loop_direction direction) {
    if (!stands(guard, guard->loops, branch_of(topic))) {
        if (direction == KBN_FROM_BROKER)
            try_for_a_loop(guard, seen, topic);
        return stands(guard, guard->loops, branch_of(topic));
    }
    bool has_come_back = seen->passes[opposite_of(direction)] > 0;
    return has_come_back || (direction == KBN_FROM_BROKER && seen->passes[KBN_FROM_BROKER] >= MAX_REPEATS);
}

bool kbn_loop_guard_check(kbn_loop_guard *guard, const kbn_message *message, kbn_loop_direction direction) {
    guard->passed_ms[direction] = now_ms(guard);
    /* Without a known bridge it only looks for storms, and those pass in both directions. */
    if (!guard->bridged && now_ms(guard) - guard->passed_ms[opposite_of(direction)] > LOOP_MS)
        return false;
    sighting *seen = sighting_of(guard, message);
    if (guard->bridged && is_looping(guard, seen, message->topic, direction)) {
        report_loop(guard, message, "go");
        return true;
    }
    seen->passes[direction]++;
    if (KBN_MIN(seen->passes[KBN_FROM_BROKER], seen->passes[KBN_TO_BROKER]) >= STORM_PASSES)
        report_loop(guard, message, "seem to go");
    return false;
}

uint32_t kbn_loop_guard_first_origin(kbn_loop_guard *guard, const kbn_message *message, uint32_t origin) {
    sighting *seen = sighting_of(guard, message);
    if (!seen->first_origin)
        seen->first_origin = origin + 1;
    return seen->first_origin - 1;
}
