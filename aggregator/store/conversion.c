#include "store/conversion.h"

#include <math.h>
#include <string.h>

#include "availability/rollup_builder.h"
#include "store/chunk.h"
#include "store/rollups.h"

enum { ROWS_PER_STEP = 16384, CHUNKS_PER_STEP = 256 };

/* Neighbouring chunks are mostly of one site and time, so their rollups are merged before they are written.
 */
typedef struct {
    kbn_db *db;
    char *site;
    kbn_table hours;
} conversion;

static void keep_rollup(void *context, const kbn_rollup *rollup) {
    conversion *c = context;
    kbn_rollup *hour = kbn_table_get(&c->hours, &rollup->start_ms, sizeof rollup->start_ms);
    if (!hour) {
        hour = kbn_alloc(1, sizeof *hour);
        hour->start_ms = rollup->start_ms;
        kbn_table_put(&c->hours, &hour->start_ms, sizeof hour->start_ms, hour);
    }
    kbn_rollup_merge(hour, rollup);
}

static void write_rollups(conversion *c) {
    KBN_TABLE_EACH (kbn_rollup, hour, c->hours) {
        kbn_rollups_write(c->db, c->site, hour);
        kbn_rollup_free(hour);
    }
    kbn_table_clear(&c->hours, free);
}

static int by_value(const void *left, const void *right) {
    return KBN_ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

/* Returns the median time between two samples. */
static int64_t guess_interval(const kbn_series *series) {
    int64_t gaps[KBN_MAX_CHUNK_ROWS];
    size_t count = 0;
    for (size_t row = 1; row < series->rows; row++)
        if (series->wall_ms[row] > series->wall_ms[row - 1])
            gaps[count++] = series->wall_ms[row] - series->wall_ms[row - 1];
    kbn_sort(gaps, count, sizeof *gaps, by_value);
    return count ? KBN_MIN(gaps[(count - 1) / 2], KBN_MAX_INTERVAL_MS) : KBN_DEFAULT_INTERVAL_MS;
}

static void take_value(const kbn_series *series, size_t row, kbn_metric metric, kbn_values *values) {
    const kbn_column *column = kbn_series_find(series, kbn_metrics[metric].name);
    if (column && column->values[row] != KBN_NO_VALUE)
        kbn_values_set(values, metric, column->values[row]);
}

/* A link that is down has no round trip and loses all probes, so the mean loss tells for how long it was. */
static int64_t guess_time_down(const kbn_values *means, int64_t samples) {
    if (!kbn_values_has(means, KBN_RTT) || samples < 2)
        return KBN_SUMMARY_STEP_MS;
    double share = kbn_values_has(means, KBN_LOSS) ? (double)means->of[KBN_LOSS] / 100e3 : 0.5;
    double one_sample = 1 / (double)samples;
    return llround(KBN_SUMMARY_STEP_MS * fmin(fmax(share, one_sample), 1 - one_sample));
}

static void add_sample(kbn_rollup_builder *builder, int64_t wall_ms, int64_t interval_ms,
                       kbn_link_report *sample) {
    kbn_rollup_builder_add(builder, wall_ms,
                           &(kbn_report){.interval_ms = interval_ms, .links = sample, .link_count = 1});
}

/* A summary says "unknown" if any one sample did, and has a round trip if any was up. */
static void add_summary(kbn_rollup_builder *builder, const kbn_series *series, size_t row,
                        kbn_link_report *sample) {
    int64_t down_ms = 0;
    if (sample->state == KBN_LINK_DOWN) {
        down_ms = KBN_MAX(1, guess_time_down(&sample->values, series->samples[row]));
        sample->values.present &= ~KBN_METRIC_BIT(KBN_LOSS);
        add_sample(builder, series->wall_ms[row], down_ms, sample);
    }
    if (down_ms < KBN_SUMMARY_STEP_MS) {
        if (down_ms || kbn_values_has(&sample->values, KBN_RTT))
            sample->state = KBN_LINK_UP;
        add_sample(builder, series->wall_ms[row] + down_ms, KBN_SUMMARY_STEP_MS - down_ms, sample);
    }
    /* This closes the five minutes, so that even one missing summary is a silence. */
    add_sample(builder, series->wall_ms[row] + KBN_SUMMARY_STEP_MS - 1, 1, sample);
}

static void convert_chunk(conversion *c, const kbn_series *series, const char *to, const char *name) {
    kbn_rollup_builder builder = {.visit = keep_rollup, .context = c, .is_rough = true};
    int64_t interval_ms = guess_interval(series), next_ms = 0;
    for (size_t row = 0; row < series->rows; row++) {
        int64_t wall_ms = series->wall_ms[row];
        if (wall_ms < next_ms || wall_ms > KBN_NEVER / 2) /* Only a damaged chunk has such a time. */
            continue;
        next_ms = wall_ms + (series->summarised ? KBN_SUMMARY_STEP_MS : 0);
        kbn_link_report sample = {.to = to, .name = name, .state = (kbn_link_state)series->states[row]};
        take_value(series, row, KBN_RTT, &sample.values);
        take_value(series, row, KBN_LOSS, &sample.values);
        if (series->summarised)
            add_summary(&builder, series, row, &sample);
        else
            add_sample(&builder, wall_ms, interval_ms, &sample);
    }
    kbn_rollup_builder_finish(&builder);
}

static bool is_between_sites(sqlite3_stmt *row) {
    kbn_link_key key = {.from = kbn_db_text(row, 1), .to = kbn_db_text(row, 2)};
    return sqlite3_column_int(row, 4) == KBN_KIND_BROKER && !kbn_is_broker_series(&key);
}

bool kbn_conversion_step(kbn_db *db) {
    int64_t newest = kbn_db_fact(db, KBN_FACT_UNCONVERTED), left = 0;
    if (!newest)
        return false;
    conversion c = {.db = db};
    sqlite3_stmt *row = kbn_db_query(db,
                                     "SELECT chunk, source, target, nullif(name, ''), kind, data FROM chunks"
                                     " CROSS JOIN links USING (link) WHERE chunk <= ? ORDER BY chunk DESC",
                                     "i", newest);
    for (size_t rows = 0, chunks = 0; !left && kbn_db_row(db, row); chunks++) {
        KBN_AUTO(kbn_series_free) kbn_series series = {0};
        if (rows >= ROWS_PER_STEP || chunks >= CHUNKS_PER_STEP) {
            left = sqlite3_column_int64(row, 0);
        } else if (is_between_sites(row) && kbn_chunk_decode(kbn_db_bytes(row, 5), &series)) {
            if (c.site && strcmp(c.site, kbn_db_text(row, 1)) != 0)
                write_rollups(&c);
            kbn_string_set(&c.site, kbn_db_text(row, 1));
            convert_chunk(&c, &series, kbn_db_text(row, 2), kbn_db_text(row, 3));
            rows += series.rows;
        }
    }
    sqlite3_reset(row);
    write_rollups(&c);
    free(c.site);
    kbn_db_set_fact(db, KBN_FACT_UNCONVERTED, left);
    return true;
}
