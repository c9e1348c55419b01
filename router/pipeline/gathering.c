#include "gathering.h"

#include "kbn/base/clock.h"
#include "kbn/base/memory.h"

enum {
    STEP_MS = 4,
    MAX_STEPS = 4,
    BUSY_MESSAGES = 12,    /* in one step */
    ENOUGH_MESSAGES = 256, /* for one commit */
    /* A busy host often holds the broker up, so a heavy load counts as lasting through such a gap. */
    HEAVY_MESSAGES = 48,
    HEAVY_MS = 32,
    MAX_PENALTY = 64,
};

static void begin_step(kbn_gathering *gathering, int64_t now_ms) {
    gathering->state = KBN_GATHERING_WAITS;
    gathering->step_end_ms = now_ms + STEP_MS;
    gathering->steps++;
    gathering->earlier_messages = gathering->messages;
}

void kbn_gathering_note_commit(kbn_gathering *gathering, int64_t now_ms) {
    if (gathering->messages >= HEAVY_MESSAGES)
        gathering->heavy_until_ms = now_ms + HEAVY_MS;
    bool is_busy = gathering->messages >= BUSY_MESSAGES || now_ms < gathering->heavy_until_ms;
    gathering->state = KBN_GATHERING_OFF;
    gathering->steps = 0;
    gathering->messages = 0;
    gathering->short_commits = KBN_MAX(gathering->short_commits - 1, 0);
    if (is_busy)
        begin_step(gathering, now_ms);
}

static void end_step(kbn_gathering *gathering, bool is_syncing, int64_t now_ms) {
    bool is_busy = gathering->messages - gathering->earlier_messages >= BUSY_MESSAGES;
    gathering->state = KBN_GATHERING_OFF;
    bool wants_more =
        !gathering->short_commits && gathering->steps < MAX_STEPS && gathering->messages < ENOUGH_MESSAGES;
    if (is_busy && (wants_more || is_syncing)) {
        begin_step(gathering, now_ms);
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
