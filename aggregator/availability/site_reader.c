#include "availability/site_reader.h"

#include <string.h>

/* The range may cut a slice at its start, and another at its end. */
enum { EDGES = 2 };

typedef struct {
    kbn_measured_link *measured;
    kbn_state_runs runs;
    kbn_histogram edges[EDGES];
    bool has_samples[EDGES]; /* The edge has been counted from its samples. */
} link_reading;

typedef struct {
    kbn_site_reader *reader;
    const char *site;
    const char *names[2];  /* These are its name, and its earlier one or NULL. */
    kbn_time_range window; /* This is the range, widened to whole slices. */
    kbn_report_runs reports;
    kbn_table links;
    size_t runs, runs_when_joined;
    bool is_too_large;
} site_reading;

static bool overlap(kbn_time_range a, kbn_time_range b) {
    return a.start_ms < b.end_ms && b.start_ms < a.end_ms;
}

static kbn_time_range common_part(kbn_time_range a, kbn_time_range b) {
    return (kbn_time_range){.start_ms = KBN_MAX(a.start_ms, b.start_ms),
                            .end_ms = KBN_MIN(a.end_ms, b.end_ms)};
}

static kbn_time_range slice_at(int64_t start_ms) {
    return (kbn_time_range){.start_ms = start_ms, .end_ms = start_ms + KBN_SLICE_MS};
}

static kbn_time_range edge_slice(const site_reading *r, size_t edge) {
    return slice_at(edge == 0 ? r->window.start_ms : r->window.end_ms - KBN_SLICE_MS);
}

static link_reading *find_link(const site_reading *r, const char *to, const char *name) {
    to = kbn_catalog_present_name(r->reader->catalog, to);
    return kbn_table_get_text(&r->links, kbn_link_index_of(NULL, to, name).text);
}

static link_reading *add_link(site_reading *r, const char *to, const char *name) {
    kbn_arena *arena = &r->reader->arena;
    to = kbn_catalog_present_name(r->reader->catalog, to);
    link_reading *link = kbn_alloc(1, sizeof *link);
    link->measured = kbn_arena_alloc(arena, 1, sizeof *link->measured);
    link->measured->key = (kbn_link_key){
        .from = r->site, .to = kbn_arena_strdup(arena, to), .name = kbn_arena_strdup(arena, name)};
    kbn_table_put_text(&r->links, kbn_link_index_of(NULL, to, name).text, link);
    KBN_APPEND(r->reader->links, link->measured);
    return link;
}

/* Returns the histogram that takes the slice, or NULL if the slice is outside the range. */
static kbn_histogram *histogram_for(const site_reading *r, link_reading *link, kbn_time_range slice) {
    kbn_time_range range = r->reader->range;
    if (!overlap(slice, range))
        return NULL;
    if (slice.start_ms >= range.start_ms && slice.end_ms <= range.end_ms)
        return &link->measured->histogram;
    return &link->edges[slice.start_ms != r->window.start_ms];
}

static void add_values(const site_reading *r, link_reading *link, const kbn_link_rollup *source,
                       int64_t hour_ms) {
    kbn_histogram *histograms[KBN_SLICES];
    for (int64_t slice = 0; slice < KBN_SLICES; slice++) {
        kbn_histogram *histogram = histogram_for(r, link, slice_at(hour_ms + slice * KBN_SLICE_MS));
        histograms[slice] = histogram;
        if (histogram) {
            histogram->loss_sum += (double)source->loss[slice].sum;
            histogram->loss_weight += (double)source->loss[slice].weight;
        }
    }
    KBN_EACH (count, source->delays)
        if (histograms[count->slice])
            kbn_histogram_add_delay(histograms[count->slice], count->bin, (double)count->weight);
}

static void join_runs(site_reading *r) {
    KBN_ARRAY(kbn_state_runs *) runs = {0};
    KBN_TABLE_EACH (link_reading, link, r->links)
        KBN_APPEND(runs, &link->runs);
    kbn_runs_join(&r->reports, runs.items, runs.count);
    r->runs = 0;
    KBN_EACH (each, runs)
        r->runs += (*each)->count;
    r->runs_when_joined = r->runs;
    r->is_too_large |= r->reader->changes + r->runs > KBN_MAX_AVAILABILITY_CHANGES;
    free(runs.items);
}

static void add_rollup(void *context, const kbn_rollup *rollup) {
    site_reading *r = context;
    kbn_time_range hour = {.start_ms = rollup->start_ms, .end_ms = rollup->start_ms + KBN_ROLLUP_MS};
    if (r->is_too_large)
        return;
    KBN_EACH (run, rollup->reports)
        KBN_APPEND(r->reports, *run);
    KBN_EACH (entry, rollup->links) {
        const kbn_link_rollup *source = *entry;
        link_reading *link = find_link(r, source->to, source->name);
        if (!link)
            link = add_link(r, source->to, source->name);
        KBN_EACH (run, source->runs)
            KBN_APPEND(link->runs, *run);
        r->runs += source->runs.count;
        link->measured->is_rough |= rollup->is_rough && overlap(hour, r->reader->range);
        add_values(r, link, source, rollup->start_ms);
    }
    r->is_too_large |= r->reader->links.count > KBN_MAX_AVAILABILITY_LINKS;
    /* Each hour has a run for each link, so those of a large site are joined on the way. */
    if (r->runs - r->runs_when_joined > KBN_MAX_AVAILABILITY_CHANGES / 2)
        join_runs(r);
}

/* A sample stands until the next, and counts for as long as the link was up meanwhile. */
static void count_samples(kbn_measured_link *link, const kbn_series *series, kbn_time_range part) {
    const kbn_column *rtt = kbn_series_find(series, kbn_metrics[KBN_RTT].name);
    const kbn_column *loss = kbn_series_find(series, kbn_metrics[KBN_LOSS].name);
    for (size_t row = 0; row < series->rows; row++) {
        kbn_time_range stood = {.start_ms = series->wall_ms[row],
                                .end_ms = row + 1 < series->rows ? series->wall_ms[row + 1] : KBN_NEVER};
        if (series->states[row] != KBN_LINK_UP || !overlap(stood, part))
            continue;
        double weight = (double)kbn_spans_time_up(&link->spans, common_part(stood, part)) / KBN_WEIGHT_MS;
        if (rtt && rtt->values[row] != KBN_NO_VALUE)
            kbn_histogram_add_delay(&link->histogram, kbn_delay_bin(rtt->values[row]), weight);
        if (loss && loss->values[row] != KBN_NO_VALUE) {
            link->histogram.loss_sum += (double)loss->values[row] * weight;
            link->histogram.loss_weight += weight;
        }
    }
}

/* Returns whether the site has reported in a part of the slice that the range leaves out. */
static bool is_cut(const site_reading *r, kbn_time_range slice) {
    kbn_time_range range = r->reader->range;
    KBN_EACH (run, r->reports) {
        kbn_time_range part =
            common_part((kbn_time_range){.start_ms = run->first_ms, .end_ms = run->last_ms + 1}, slice);
        if (part.start_ms < part.end_ms && (part.start_ms < range.start_ms || part.end_ms > range.end_ms))
            return true;
    }
    return false;
}

/* Samples that cannot be read, for example because there are too many, are simply not used. */
static void read_edge_samples(site_reading *r, const char *name, size_t edge) {
    kbn_time_range slice = edge_slice(r, edge);
    kbn_history_query query = {
        .link = {.from = name}, .start_wall_ms = slice.start_ms, .end_wall_ms = slice.end_ms - 1};
    KBN_AUTO(kbn_histories_free) kbn_histories past = {0};
    if (!kbn_store_read_history(r->reader->store, &query, &past, NULL))
        return;
    KBN_TABLE_EACH (kbn_link_history, stored, past.links) {
        if (stored->key.kind != KBN_KIND_BROKER || !stored->series.rows || stored->series.summarised)
            continue;
        link_reading *link = find_link(r, stored->key.to, stored->key.name);
        if (link) {
            count_samples(link->measured, &stored->series, common_part(slice, r->reader->range));
            link->has_samples[edge] = true;
        }
    }
}

/* A slice that the range cuts is counted from its samples. Once those have expired, it counts by the share of
 * its time up that is within the range. */
static void add_edge(site_reading *r, size_t edge) {
    kbn_time_range slice = edge_slice(r, edge);
    bool cut = is_cut(r, slice);
    for (size_t i = 0; cut && i < KBN_COUNT(r->names) && r->names[i]; i++)
        read_edge_samples(r, r->names[i], edge);
    KBN_TABLE_EACH (link_reading, link, r->links) {
        const kbn_timeline_spans *spans = &link->measured->spans;
        int64_t within_ms = kbn_spans_time_up(spans, common_part(slice, r->reader->range));
        if (link->has_samples[edge] || !within_ms)
            continue;
        double share = cut ? (double)within_ms / (double)kbn_spans_time_up(spans, slice) : 1;
        kbn_histogram_merge(&link->measured->histogram, &link->edges[edge], share);
    }
}

static void finish_links(site_reading *r, bool is_gone) {
    kbn_time_range window = {.start_ms = r->window.start_ms,
                             .end_ms = KBN_MIN(r->window.end_ms, r->reader->now_wall_ms)};
    KBN_TABLE_EACH (link_reading, link, r->links) {
        kbn_timeline_spans *spans = &link->measured->spans;
        kbn_runs_to_spans(&r->reports, &link->runs, window, r->reader->now_wall_ms, is_gone, spans);
        r->reader->changes += spans->count;
        r->is_too_large |= r->reader->changes > KBN_MAX_AVAILABILITY_CHANGES;
        if (r->is_too_large)
            return;
    }
    size_t edges = r->window.end_ms - r->window.start_ms > KBN_SLICE_MS ? EDGES : 1;
    for (size_t edge = 0; edge < edges; edge++)
        add_edge(r, edge);
}

static void free_link(void *memory) {
    link_reading *link = memory;
    free(link->runs.items);
    for (size_t edge = 0; edge < EDGES; edge++)
        kbn_histogram_free(&link->edges[edge]);
    free(link);
}

static void site_reading_free(site_reading *r) {
    kbn_table_clear(&r->links, free_link);
    free(r->reports.items);
}

bool kbn_site_reader_add(kbn_site_reader *reader, const char *site, bool is_gone, kbn_error *err) {
    kbn_time_range range = reader->range;
    KBN_AUTO(site_reading_free)
    site_reading r = {.reader = reader,
                      .site = site,
                      .names = {site, kbn_catalog_former_name(reader->catalog, site)},
                      .window = {.start_ms = range.start_ms / KBN_SLICE_MS * KBN_SLICE_MS,
                                 .end_ms = (range.end_ms + KBN_SLICE_MS - 1) / KBN_SLICE_MS * KBN_SLICE_MS}};
    for (size_t i = 0; i < KBN_COUNT(r.names) && r.names[i]; i++)
        if (!kbn_store_read_rollups(reader->store, r.names[i], r.window, add_rollup, &r, err))
            return false;
    join_runs(&r);
    if (!r.is_too_large)
        finish_links(&r, is_gone);
    if (reader->links.count > KBN_MAX_AVAILABILITY_LINKS)
        return kbn_fail(err,
                        "that is more than %d links; ask with an account that is limited to some brokers",
                        KBN_MAX_AVAILABILITY_LINKS);
    return !r.is_too_large || kbn_fail(err, "that is more than %d changes of state; ask for a shorter range",
                                       KBN_MAX_AVAILABILITY_CHANGES);
}

static void note_first_report(void *context, const kbn_rollup *rollup) {
    int64_t *wall_ms = context;
    KBN_EACH (run, rollup->reports)
        *wall_ms = KBN_MIN(*wall_ms, run->first_ms);
}

bool kbn_site_reader_first_report(const kbn_site_reader *reader, const char *site, int64_t *wall_ms,
                                  kbn_error *err) {
    const char *former = kbn_catalog_former_name(reader->catalog, site);
    kbn_time_range nothing = {0};
    *wall_ms = KBN_NEVER;
    return kbn_store_read_rollups(reader->store, site, nothing, note_first_report, wall_ms, err) &&
           (!former ||
            kbn_store_read_rollups(reader->store, former, nothing, note_first_report, wall_ms, err));
}

void kbn_site_reader_free(kbn_site_reader *reader) {
    KBN_EACH (link, reader->links) {
        free((*link)->spans.items);
        kbn_histogram_free(&(*link)->histogram);
    }
    free(reader->links.items);
    kbn_arena_free(&reader->arena);
}
