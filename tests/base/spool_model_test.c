/* Runs a spool on a failing disk beside a model, which knows of each record whether it must, may or must not
 * be there. KBN_SPOOL_SEEDS asks for more schedules. */
#include "spool_rig.h"

#include <inttypes.h>
#include <string.h>

enum { STEPS = 150, SEEDS = 300 };

typedef struct {
    uint64_t position, next;
    size_t size, former_size; /* A crash may undo a compaction whose folder could not be synced. */
    uint64_t seed;
    bool is_flushed, is_synced;
    bool is_removed;  /* by compaction */
    bool may_be_back; /* It was removed, and then the power failed. */
    bool is_lost;     /* to damage */
} entry;

typedef struct {
    rig rig;
    uint64_t seed;
    kbn_random random;
    bool does_damage;
    KBN_ARRAY(entry) entries;
    uint64_t released, synced_end;
    kbn_spool_sync_job *job;
    uint64_t job_end;
    bool job_has_run;
    unsigned flips, losses;
    bool was_deleted;
} model;

#define check(m, condition)                                                                                  \
    ((condition) ? (void)0 : fail_with("seed %" PRIu64 ", line %d: %s", (m)->seed, __LINE__, #condition))

static uint64_t below(model *m, uint64_t limit) {
    return kbn_random_below(&m->random, limit);
}

/* No byte is zero, so a flipped bit in the last commit can be told from a torn sector. */
static void fill(const entry *each, size_t size, kbn_buffer *out) {
    kbn_buffer_truncate(out, 0);
    char *bytes = kbn_buffer_reserve(out, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)((each->seed + i * 31 + i / 256) | 0x41);
    kbn_buffer_commit(out, size);
}

static entry *find(model *m, uint64_t position) {
    KBN_EACH (each, m->entries)
        if (each->position == position)
            return each;
    fail_with("seed %" PRIu64 ": no record was appended at %" PRIu64, m->seed, position);
}

static void check_record(model *m, entry *each, const kbn_spool_record *record) {
    check(m, each->next == record->next);
    check(m, !each->is_removed || each->may_be_back);
    if (each->may_be_back && record->size <= each->former_size)
        each->size = record->size;
    each->is_removed = each->is_lost = false;
    KBN_AUTO_BUFFER bytes = {0};
    fill(each, each->size, &bytes);
    check(m, record->size == each->size && memcmp(record->bytes, bytes.data, bytes.size) == 0);
}

static void note_missing(model *m, entry *each) {
    if (each->is_removed || each->is_lost || each->position < m->released)
        return;
    check(m, m->flips || m->was_deleted);
    check(m, rig_status(&m->rig).damaged_bytes > 0);
    each->is_lost = true;
    check(m, m->was_deleted || ++m->losses <= m->flips);
}

static void read_at(model *m, uint64_t position) {
    kbn_spool_record record;
    bool found = kbn_spool_read(m->rig.spool, position, &record);
    if (found) {
        check(m, record.position >= position && record.position >= rig_status(&m->rig).first);
        check_record(m, find(m, record.position), &record);
    }
    KBN_EACH (each, m->entries)
        if (each->position >= position && (!found || each->position < record.position))
            note_missing(m, each);
}

static void read_all(model *m) {
    read_at(m, 0);
    KBN_EACH (each, m->entries)
        read_at(m, each->next);
    check(m, m->flips || m->was_deleted || !rig_status(&m->rig).damaged_bytes);
}

static void add_record(model *m) {
    static const size_t sizes[] = {10, 200, 200, 3000, 40000};
    entry made = {.position = rig_status(&m->rig).end,
                  .size = 1 + below(m, sizes[below(m, KBN_COUNT(sizes))]),
                  .seed = below(m, 256)};
    KBN_AUTO_BUFFER bytes = {0};
    fill(&made, made.size, &bytes);
    uint64_t syncs = memory_disk_counts_of(m->rig.disk).syncs;
    check(m, kbn_spool_append(m->rig.spool, bytes.data, bytes.size, NULL));
    check(m, memory_disk_counts_of(m->rig.disk).syncs == syncs);
    made.next = rig_status(&m->rig).end;
    made.former_size = made.size;
    KBN_APPEND(m->entries, made);
}

static void note_synced(model *m, uint64_t end) {
    m->synced_end = KBN_MAX(m->synced_end, end);
    KBN_EACH (each, m->entries)
        each->is_synced |= each->next <= end;
}

static void sync_now(model *m) {
    if (!kbn_spool_sync(m->rig.spool, NULL))
        return;
    check(m, !rig_status(&m->rig).pending_bytes);
    note_synced(m, rig_status(&m->rig).end);
}

static void step_job(model *m) {
    if (!m->job) {
        m->job_end = rig_status(&m->rig).end;
        m->job = kbn_spool_begin_sync(m->rig.spool, NULL);
        m->job_has_run = m->job && below(m, 2);
        if (m->job_has_run)
            kbn_spool_run_sync(m->job);
        return;
    }
    if (!m->job_has_run)
        kbn_spool_run_sync(m->job);
    if (kbn_spool_end_sync(m->rig.spool, m->job, NULL))
        note_synced(m, m->job_end);
    m->job = NULL;
}

static void release_some(model *m) {
    uint64_t position = rig_status(&m->rig).end;
    if (m->entries.count && below(m, 4))
        position = m->entries.items[below(m, m->entries.count)].next;
    kbn_spool_release(m->rig.spool, position);
    m->released = KBN_MAX(m->released, position);
}

typedef struct {
    model *m;
    unsigned kept_in_4;
    KBN_ARRAY(entry) changes;
} compaction;

static void filter(void *context, const kbn_spool_record *record, kbn_buffer *kept) {
    compaction *c = context;
    entry *each = find(c->m, record->position);
    check_record(c->m, each, record);
    entry changed = *each;
    changed.is_removed = below(c->m, 4) >= c->kept_in_4;
    changed.size = below(c->m, 2) ? record->size : 1 + below(c->m, record->size);
    if (!changed.is_removed)
        kbn_buffer_add(kept, record->bytes, changed.size);
    KBN_APPEND(c->changes, changed);
}

static void compact_some(model *m) {
    if (!m->entries.count)
        return;
    compaction c = {.m = m, .kept_in_4 = (unsigned)below(m, 4)};
    uint64_t start =
        kbn_spool_segment_start(m->rig.spool, m->entries.items[below(m, m->entries.count)].position);
    bool done = kbn_spool_compact(m->rig.spool, start, filter, &c, NULL);
    KBN_EACH (changed, c.changes)
        if (done)
            *find(m, changed->position) = *changed;
    free(c.changes.items);
    if (m->flips)
        read_all(m); /* Compaction erases the traces of damage, so it is not counted again after a restart. */
}

/* What was never synced may be gone, but then so is all after it. */
static void drop_torn_entries(model *m, bool lost_power) {
    size_t kept = 0;
    bool is_torn = false;
    KBN_EACH (each, m->entries) {
        each->may_be_back |= lost_power;
        kbn_spool_record record;
        bool is_there =
            kbn_spool_read(m->rig.spool, each->position, &record) && record.position == each->position;
        bool is_owed = each->is_synced || each->is_removed || each->position < rig_status(&m->rig).first;
        check(m, !(is_torn && is_there) || m->flips || m->was_deleted);
        if (is_there || is_owed) {
            m->entries.items[kept++] = *each;
            continue;
        }
        check(m, lost_power || !each->is_flushed || m->flips || m->was_deleted);
        is_torn = true;
    }
    m->entries.count = kept;
}

static void restart(model *m, bool loses_power) {
    if (loses_power)
        memory_disk_power_cut(m->rig.disk);
    else
        memory_disk_kill(m->rig.disk);
    rig_close(&m->rig);
    if (m->job)
        kbn_spool_end_sync(NULL, m->job, NULL);
    m->job = NULL;
    rig_reopen(&m->rig);
    kbn_spool_status status = rig_status(&m->rig);
    check(m, status.end >= m->synced_end && status.first <= m->released);
    drop_torn_entries(m, loses_power);
    if (!status.pending_bytes)
        note_synced(m, status.end);
    /* A release that was lost may have covered positions that were never on disk. */
    m->released = KBN_MIN(m->released, status.end);
    check(m, !m->entries.count || m->entries.items[m->entries.count - 1].next <= status.end);
    read_all(m);
}

static void flush_now(model *m) {
    bool flushed = kbn_spool_flush(m->rig.spool, NULL);
    KBN_EACH (each, m->entries)
        each->is_flushed = flushed;
}

static void do_damage(model *m) {
    if (below(m, 4)) {
        m->flips += memory_disk_flip_bit(m->rig.disk, FOLDER);
        return;
    }
    /* Nothing can be promised for a crash before the folder is written anew. */
    uint64_t rebuilds = rig_status(&m->rig).rebuilds;
    memory_disk_set_capacity(m->rig.disk, 0);
    memory_disk_remove_all(m->rig.disk);
    if (!kbn_spool_sync(m->rig.spool, NULL))
        must_sync(m->rig.spool);
    note_synced(m, rig_status(&m->rig).end);
    check(m, rig_status(&m->rig).rebuilds == rebuilds + 1);
    m->was_deleted |= rig_status(&m->rig).damaged_bytes > 0;
}

static void use(model *m) {
    switch (below(m, 12)) {
    case 0:
    case 1:
        sync_now(m);
        break;
    case 2:
    case 3:
    case 4:
        step_job(m);
        break;
    case 5:
        flush_now(m);
        break;
    case 6:
        if (!below(m, 3))
            release_some(m);
        break;
    case 7:
        kbn_spool_seal(m->rig.spool);
        break;
    default:
        for (uint64_t count = 1 + below(m, 5); count; count--)
            add_record(m);
    }
}

/* The process dies in the middle of a call. */
static void die_in_a_call(model *m) {
    memory_disk_kill_after(m->rig.disk, 1 + (unsigned)below(m, 8));
    if (below(m, 2))
        use(m);
    else
        sync_now(m);
    restart(m, below(m, 2));
}

static void disturb(model *m) {
    switch (below(m, 8)) {
    case 0:
        restart(m, true);
        break;
    case 1:
        restart(m, false);
        break;
    case 2:
        die_in_a_call(m);
        break;
    case 3:
        memory_disk_fail_next_sync(m->rig.disk);
        KBN_EACH (each, m->entries)
            each->is_flushed = false; /* After a failed sync, files may be made anew. */
        break;
    case 4:
        memory_disk_set_capacity(m->rig.disk, 1 + memory_disk_used(m->rig.disk) + below(m, 5000));
        break;
    case 5:
        memory_disk_set_capacity(m->rig.disk, 0);
        break;
    case 6:
        kbn_spool_set_reserve(m->rig.spool, below(m, 20000));
        break;
    default:
        if (m->does_damage)
            do_damage(m);
    }
}

static void run_schedule(uint64_t seed, bool does_damage) {
    static const uint64_t segment_sizes[] = {300, 4096, 64 << 10, 1 << 20};
    model m = {.seed = seed, .random = {seed}, .does_damage = does_damage};
    m.rig = rig_new(seed, segment_sizes[below(&m, KBN_COUNT(segment_sizes))]);
    for (int step = 0; step < STEPS; step++) {
        uint64_t kind = below(&m, 10);
        if (kind < 2)
            disturb(&m);
        else if (kind == 2)
            compact_some(&m);
        else if (kind == 3)
            read_at(&m, below(&m, rig_status(&m.rig).end + 2));
        else
            use(&m);
    }
    /* Once the disk is well, all that was appended becomes safe. */
    memory_disk_set_capacity(m.rig.disk, 0);
    if (m.job)
        step_job(&m);
    sync_now(&m);
    must_sync(m.rig.spool);
    note_synced(&m, rig_status(&m.rig).end);
    restart(&m, true);
    rig_free(&m.rig);
    free(m.entries.items);
}

static uint64_t seed_count(void) {
    const char *text = getenv("KBN_SPOOL_SEEDS");
    return text ? strtoull(text, NULL, 10) : SEEDS;
}

TEST(crashes_and_a_failing_disk_lose_nothing_that_was_synced_and_are_no_damage) {
    for (uint64_t seed = 0; seed < seed_count(); seed++)
        run_schedule(seed, false);
}

TEST(each_flipped_bit_costs_one_record_at_most_and_no_loss_goes_uncounted) {
    for (uint64_t seed = 0; seed < seed_count(); seed++)
        run_schedule(seed, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crashes_and_a_failing_disk_lose_nothing_that_was_synced_and_are_no_damage),
        cmocka_unit_test(each_flipped_bit_costs_one_record_at_most_and_no_loss_goes_uncounted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
