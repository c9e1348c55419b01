/* gathering.h: decides how long the broker's messages gather before a commit.
 *
 * A sync costs as much CPU as dozens of messages, and each batch wakes every router on its way. So under load
 * the router reads only at the end of each step of a few milliseconds, and commits after some steps. Below
 * about 3,000 messages a second nothing gathers.
 *
 * In a *flood*, over 16,000 come in a second and the destinations are far behind, so a longer wait delays no
 * delivery. The first steps then pass without a read, and the broker's kernel joins its many small writes
 * into few segments. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed means that nothing gathers. */
typedef struct {
    enum {
        KBN_GATHERING_OFF,
        KBN_GATHERING_WAITS, /* until `step_end_ms`. The broker's messages need not be read meanwhile. */
        KBN_GATHERING_READS, /* what the step has brought. The next turn must follow at once. */
    } state;
    int64_t step_end_ms, heavy_until_ms;
    int steps;        /* since the last commit */
    int unread_steps; /* how many pass after a commit, before the first that ends with a read */
    size_t messages, earlier_messages; /* since the last commit: in all, and before this step */
    /* A sender that waits for its acks sends nothing in a further step. After such a step, `short_commits`
     * take only one. */
    int short_commits, penalty;
} kbn_gathering;

/* A commit has begun, with all messages so far. `backlog` is that of kbn_core_least_backlog(). */
void kbn_gathering_note_commit(kbn_gathering *gathering, int64_t backlog, int64_t now_ms);
/* Call it in each turn, with whether the last commit is still running. Returns whether the next commit should
 * still wait. */
bool kbn_gathering_step(kbn_gathering *gathering, bool is_syncing, int64_t now_ms);
/* Returns when the next turn is needed, or KBN_NEVER. */
int64_t kbn_gathering_wake_ms(const kbn_gathering *gathering);
