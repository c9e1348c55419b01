#include "gathering.h"

#include "kbn/base/clock.h"
#include "kbn/base/memory.h"

enum {
    STEP_MS = 4,
    MAX_STEPS = 4,
    BUSY_MESSAGES = 12,    /* in one step */
    ENOUGH_MESSAGES = 256, /* for one commit */
    FLOOD_MESSAGES = 64,   /* in each step of a commit */
    FLOOD_BACKLOG = 2000,
    MAX_UNREAD_STEPS = 6,
    MAX_UNREAD_MESSAGES = 900, /* Mosquitto drops messages once 1,000 wait behind a full socket. */
    /* A busy host often holds the broker up, so a heavy load counts as lasting through such a gap. */
    HEAVY_MESSAGES = 48,
    HEAVY_MS = 32,
    MAX_PENALTY = 64,
};

static void wait_for_steps(kbn_gathering *gathering, int steps, int64_t now_ms) {
    gathering->state = KBN_GATHERING_WAITS;
    gathering->step_end_ms = now_ms + (int64_t)steps * STEP_MS;
    gathering->steps += steps;
    gathering->earlier_messages = gathering->messages;
}

/* The wait grows by one step at a time, so a sender that begins to wait for its acks loses only that step. */
static int choose_unread_steps(const kbn_gathering *gathering, int64_t backlog) {
    if (backlog < FLOOD_BACKLOG || !gathering->steps || gathering->short_commits)
        return 0;
    size_t a_step = gathering->messages / (size_t)gathering->steps;
    if (a_step < FLOOD_MESSAGES)
        return 0;
    /* A wait that has brought enough had no step behind it, which would have shown a sender that stood still.
     * So it must shrink, however little it was over. */
    int fitting = (int)((MAX_UNREAD_MESSAGES - 1) * (size_t)gathering->steps / gathering->messages) - 1;
    return KBN_MAX(KBN_MIN(KBN_MIN(gathering->unread_steps + 1, fitting), MAX_UNREAD_STEPS), 0);
}

void kbn_gathering_note_commit(kbn_gathering *gathering, int64_t backlog, int64_t now_ms) {
    if (gathering->messages >= HEAVY_MESSAGES)
        gathering->heavy_until_ms = now_ms + HEAVY_MS;
    bool is_busy = gathering->messages >= BUSY_MESSAGES || now_ms < gathering->heavy_until_ms;
    gathering->unread_steps = choose_unread_steps(gathering, backlog);
    gathering->state = KBN_GATHERING_OFF;
    gathering->steps = 0;
    gathering->messages = 0;
    gathering->short_commits = KBN_MAX(gathering->short_commits - 1, 0);
    if (is_busy)
        wait_for_steps(gathering, gathering->unread_steps + 1, now_ms);
}

static void end_step(kbn_gathering *gathering, bool is_syncing, int64_t now_ms) {
    bool is_busy = gathering->messages - gathering->earlier_messages >= BUSY_MESSAGES;
    gathering->state = KBN_GATHERING_OFF;
    /* A single step behind the long wait shows whether the sender has gone on to the end. */
    int max_steps = KBN_MAX(MAX_STEPS, gathering->unread_steps + 2);
    size_t enough = gathering->unread_steps ? MAX_UNREAD_MESSAGES : ENOUGH_MESSAGES;
    bool wants_more =
        !gathering->short_commits && gathering->steps < max_steps && gathering->messages < enough;
    if (is_busy && (wants_more || is_syncing)) {
        wait_for_steps(gathering, 1, now_ms);
    } else if (gathering->steps > 1 && is_busy) {
        gathering->penalty = 0;
    } else if (gathering->steps > 1) {
        gathering->penalty = KBN_MIN(2 * gathering->penalty + 1, MAX_PENALTY);
        gathering->short_commits = gathering->penalty;
    }
}

bool kbn_gathering_step(kbn_gathering *gathering, bool is_syncing, int64_t now_ms) {
    if (gathering->state == KBN_GATHERING_READS)
        end_step(gathering, is_syncing, now_ms);
    else if (gathering->state == KBN_GATHERING_WAITS && now_ms >= gathering->step_end_ms)
        gathering->state = KBN_GATHERING_READS;
    return gathering->state != KBN_GATHERING_OFF;
}

int64_t kbn_gathering_wake_ms(const kbn_gathering *gathering) {
    return gathering->state == KBN_GATHERING_OFF ? KBN_NEVER : gathering->step_end_ms;
}
