#include "letter_tally.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "kbn/base/hash.h"
#include "kbn/base/log.h"
#include "kbn/base/text.h"

enum { REVIEW_GAP_MS = 1000, LINES_IN_A_STEP = 200, BYTES_IN_A_STEP = 1 << 18 };

/* They own their texts. The last is for the letters that fit no other. */
typedef struct {
    kbn_letter_group items[KBN_MAX_NAMED_LETTER_GROUPS + 1];
} letter_groups;

struct kbn_letter_tally {
    char *folder;
    letter_groups shown, counted; /* The second replaces the first when a count ends. */
    kbn_letter_reader reader;
    bool is_counting, is_outdated;
    uint64_t stamp; /* of the files, as this module last left them */
    int64_t next_review_ms;
};

static void clear(letter_groups *groups) {
    for (size_t i = 0; i < KBN_COUNT(groups->items); i++) {
        free((char *)groups->items[i].origin);
        free((char *)groups->items[i].cause);
        free((char *)groups->items[i].topic);
    }
    *groups = (letter_groups){0};
}

static void count(letter_groups *groups, const kbn_letter *letter) {
    kbn_letter_group *group = groups->items, *rest = &groups->items[KBN_MAX_NAMED_LETTER_GROUPS];
    while (group < rest && group->count &&
           !(kbn_text_equal(group->origin, letter->origin) && kbn_text_equal(group->cause, letter->reason)))
        group++;
    if (group < rest && !group->count) {
        group->origin = kbn_strdup(letter->origin);
        group->cause = kbn_strdup(letter->reason);
    }
    if (group < rest) {
        free((char *)group->topic);
        group->topic = kbn_strdup(letter->message.topic);
    }
    kbn_letter_group_add(
        group,
        &(kbn_letter_group){.count = 1, .first_wall_ms = letter->wall_ms, .last_wall_ms = letter->wall_ms});
}

kbn_letter_tally *kbn_letter_tally_new(const char *folder) {
    kbn_letter_tally *tally = kbn_alloc(1, sizeof *tally);
    *tally = (kbn_letter_tally){.folder = kbn_strdup(folder)};
    return tally;
}

void kbn_letter_tally_free(kbn_letter_tally *tally) {
    if (!tally)
        return;
    kbn_letter_reader_close(&tally->reader);
    clear(&tally->shown);
    clear(&tally->counted);
    free(tally->folder);
    free(tally);
}

/* Returns a number that changes with the first `files` of the files. */
static uint64_t stamp_of(const kbn_letter_tally *tally, size_t files) {
    uint64_t stamp = 0;
    for (size_t i = 0; i < files; i++) {
        KBN_AUTO_FREE char *path = kbn_format("%s/%s", tally->folder, kbn_letter_file_names[i]);
        struct stat facts;
        if (lstat(path, &facts) != 0)
            continue;
        int64_t parts[] = {(int64_t)facts.st_ino, facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec};
        stamp = kbn_hash(stamp, parts, sizeof parts);
    }
    return stamp;
}

static void notice_changes(kbn_letter_tally *tally) {
    uint64_t stamp = stamp_of(tally, KBN_LETTER_FILES);
    tally->is_outdated |= stamp != tally->stamp;
    tally->stamp = stamp;
}

size_t kbn_letter_tally_append(kbn_letter_tally *tally, const kbn_refusal *refusal, int64_t wall_ms,
                               kbn_error *why) {
    notice_changes(tally);
    uint64_t older = stamp_of(tally, 1);
    size_t lost = 0;
    bool is_kept = kbn_dead_letter_file_append(tally->folder, refusal, wall_ms, &lost);
    if (is_kept)
        count(&tally->shown, &(kbn_letter){.wall_ms = wall_ms,
                                           .origin = refusal->origin,
                                           .reason = refusal->reason,
                                           .message = *refusal->message});
    if (!is_kept) {
        lost++;
        kbn_fail(why, "a dead letter cannot be kept in %s, and is lost: %s", tally->folder, strerror(errno));
    } else if (lost) {
        kbn_fail(why,
                 "the oldest %zu dead letters were dropped, because their files hold only 64 MiB; mend the "
                 "cause, and resend or discard the rest with kbnctl dead-letters",
                 lost);
    }
    /* A count that is under way comes to this letter by itself, unless the file is new to it. */
    tally->is_outdated |= stamp_of(tally, 1) != older || (tally->is_counting && !tally->reader.files[1]);
    tally->stamp = stamp_of(tally, KBN_LETTER_FILES);
    return lost;
}

static void count_some(kbn_letter_tally *tally) {
    size_t bytes = 0;
    for (int lines = 0; lines < LINES_IN_A_STEP && bytes < BYTES_IN_A_STEP; lines++) {
        if (!kbn_letter_reader_next(&tally->reader)) {
            kbn_letter_reader_close(&tally->reader);
            clear(&tally->shown);
            tally->shown = tally->counted;
            tally->counted = (letter_groups){0};
            tally->is_counting = false;
            return;
        }
        if (!tally->reader.size)
            continue;
        KBN_AUTO(kbn_letter_free)
        kbn_letter letter = kbn_letter_parse(tally->reader.text, tally->reader.size);
        count(&tally->counted, &letter);
        bytes += tally->reader.size;
    }
}

int64_t kbn_letter_tally_step(kbn_letter_tally *tally, int64_t now_ms) {
    if (!tally->is_counting && now_ms >= tally->next_review_ms) {
        tally->next_review_ms = now_ms + REVIEW_GAP_MS;
        notice_changes(tally);
        kbn_error err;
        tally->is_counting = tally->is_outdated;
        if (tally->is_outdated && !kbn_letter_reader_open(&tally->reader, tally->folder, false, &err))
            kbn_log_warning("%s", err.text);
        tally->is_outdated = false;
    }
    if (tally->is_counting)
        count_some(tally);
    /* The loop's other work ends its sleep every second, so a review needs no wake-up of its own. */
    return tally->is_counting ? now_ms : KBN_NEVER;
}

void kbn_letter_tally_list(const kbn_letter_tally *tally, kbn_whereabouts *all) {
    for (size_t i = 0; i < KBN_COUNT(tally->shown.items); i++)
        if (tally->shown.items[i].count)
            KBN_APPEND(all->dead_letters, tally->shown.items[i]);
}
