#include "availability/query.h"

#include <string.h>

#include "availability/cut_off.h"
#include "availability/site_reader.h"

enum { LIMIT_MS = 30000, MAX_CUT_OFF_STEPS = 1000000000 };

typedef struct {
    size_t number;
    bool is_read, knows_first_report;
    int64_t first_report_wall_ms;
} known_site;

typedef struct {
    const kbn_availability_snapshot *snapshot;
    kbn_site_reader reader;
    kbn_table sites;
} inquiry;

static known_site *ensure_site(inquiry *q, const char *name) {
    known_site *site = kbn_table_get_text(&q->sites, name);
    if (!site) {
        site = kbn_arena_alloc(&q->reader.arena, 1, sizeof *site);
        site->number = kbn_table_count(&q->sites);
        kbn_table_put_text(&q->sites, name, site);
    }
    return site;
}

static int by_name(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool is_gone(const inquiry *q, const char *name) {
    const kbn_strings *present = &q->snapshot->sites;
    return !present->count || !bsearch(&name, present->items, present->count, sizeof name, by_name);
}

static bool refuse_time(kbn_error *err) {
    return kbn_fail(err, "that takes too long; ask for a shorter range");
}

/* Hidden sites are not read at all, so nothing of them can show, not even in which sites are cut off. */
static bool read_sites(inquiry *q, const kbn_grant *grant, kbn_error *err) {
    int64_t deadline_ms = kbn_steady_ms() + LIMIT_MS;
    KBN_AUTO(kbn_strings_free) kbn_strings stored = {0};
    if (!kbn_store_list_sites(q->reader.store, &stored, err))
        return false;
    KBN_EACH (each, stored) {
        const char *name = kbn_catalog_present_name(q->reader.catalog, *each);
        if (!kbn_sees_broker(grant, name) || ensure_site(q, name)->is_read)
            continue;
        ensure_site(q, name)->is_read = true;
        if (!kbn_site_reader_add(&q->reader, kbn_arena_strdup(&q->reader.arena, name), is_gone(q, name), err))
            return false;
        if (kbn_steady_ms() > deadline_ms)
            return refuse_time(err);
    }
    return true;
}

/* A link to a planned site is not down before that has first reported, as in the network document. */
static bool excuse_planned(inquiry *q, kbn_measured_link *link, kbn_error *err) {
    if (!kbn_catalog_is_planned(q->reader.catalog, link->key.to))
        return true;
    known_site *far = ensure_site(q, link->key.to);
    if (!far->knows_first_report &&
        !kbn_site_reader_first_report(&q->reader, link->key.to, &far->first_report_wall_ms, err))
        return false;
    far->knows_first_report = true;
    /* Its neighbours notice it a moment after its first report, so the whole of that span is excused. */
    KBN_EACH (span, link->spans) {
        if (span->start_ms >= far->first_report_wall_ms)
            break;
        if (span->phase == KBN_PHASE_DOWN || span->phase == KBN_PHASE_SILENT)
            span->phase = KBN_PHASE_UNKNOWN;
    }
    return true;
}

static bool mark_cut_off(inquiry *q, kbn_error *err) {
    size_t count = q->reader.links.count;
    KBN_AUTO_FREE kbn_timed_link *links = kbn_alloc(count, sizeof *links);
    for (size_t i = 0; i < count; i++) {
        kbn_measured_link *link = q->reader.links.items[i];
        if (!excuse_planned(q, link, err))
            return false;
        links[i].from = ensure_site(q, link->key.from)->number;
        links[i].to = ensure_site(q, link->key.to)->number;
        links[i].spans = &link->spans;
    }
    return kbn_cut_off_mark(links, count, kbn_table_count(&q->sites), MAX_CUT_OFF_STEPS) || refuse_time(err);
}

static int by_key(const void *left, const void *right) {
    return kbn_link_key_compare(&(*(kbn_measured_link *const *)left)->key,
                                &(*(kbn_measured_link *const *)right)->key);
}

bool kbn_availability_read(kbn_store *store, const kbn_availability_snapshot *snapshot,
                           const kbn_grant *grant, const kbn_availability_query *query,
                           kbn_availability *availability, kbn_error *err) {
    if (query->end_wall_ms <= query->start_wall_ms)
        return kbn_fail(err, "end: the range must end after it starts");
    if (query->start_wall_ms > snapshot->wall_ms)
        return kbn_fail(err, "start: the range lies in the future");
    availability->start_wall_ms = query->start_wall_ms;
    availability->end_wall_ms = KBN_MIN(query->end_wall_ms, snapshot->wall_ms);
    KBN_AUTO(kbn_catalog_free) kbn_catalog catalog = {0};
    kbn_catalog_decode(kbn_cursor_of(&snapshot->catalog), &catalog);
    inquiry q = {
        .snapshot = snapshot,
        .reader = {.store = store,
                   .catalog = &catalog,
                   .range = {.start_ms = availability->start_wall_ms, .end_ms = availability->end_wall_ms},
                   .now_wall_ms = snapshot->wall_ms}};
    bool good = read_sites(&q, grant, err) && mark_cut_off(&q, err);
    KBN_SORT(q.reader.links, by_key);
    good = good && kbn_figures_make(q.reader.links.items, q.reader.links.count, query, &catalog, grant,
                                    availability, err);
    kbn_table_clear(&q.sites, NULL);
    kbn_site_reader_free(&q.reader);
    return good;
}

void kbn_availability_snapshot_free(kbn_availability_snapshot *snapshot) {
    kbn_buffer_free(&snapshot->catalog);
    kbn_strings_free(&snapshot->sites);
}
