#include "availability/figures.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "kbn/base/text.h"

enum { ALL_PCT = 100000 };

const int kbn_percentiles[KBN_PERCENTILE_COUNT] = {50, 95, 99};

typedef struct {
    kbn_availability_row row;
    kbn_histogram histogram;
} link_group;

typedef struct {
    const kbn_catalog *catalog;
    const kbn_grant *grant;
    kbn_availability *out;
    char *by; /* This is in lower case, as labels are. */
    kbn_table groups, label_names;
    link_group total;
} summing;

/* Only all is 100 and only nothing is 0, so that one second of a month still shows. */
static kbn_milli percent_of(int64_t part, int64_t whole) {
    if (whole == 0)
        return KBN_NO_VALUE;
    kbn_milli percent = llround(ALL_PCT * (double)part / (double)whole);
    return KBN_MAX(part > 0, KBN_MIN(percent, ALL_PCT - (part < whole)));
}

static void finish_row(const summing *s, kbn_availability_row *row, const kbn_histogram *histogram) {
    row->up_pct = percent_of(row->up_ms, row->up_ms + row->down_ms);
    row->unknown_pct = percent_of(row->unknown_ms, row->up_ms + row->down_ms + row->unknown_ms);
    bool sees_rtt = kbn_sees_metric(s->grant, kbn_metrics[KBN_RTT].name);
    for (size_t i = 0; i < KBN_PERCENTILE_COUNT; i++)
        row->rtt[i] = sees_rtt ? kbn_histogram_percentile(histogram, kbn_percentiles[i]) : KBN_NO_VALUE;
    bool sees_loss = kbn_sees_metric(s->grant, kbn_metrics[KBN_LOSS].name);
    row->loss_pct = sees_loss ? kbn_histogram_loss(histogram) : KBN_NO_VALUE;
}

static int by_start(const void *left, const void *right) {
    const kbn_outage *a = left, *b = right;
    return a->start_wall_ms != b->start_wall_ms ? KBN_ORDER(a->start_wall_ms, b->start_wall_ms)
                                                : kbn_link_key_compare(a->key, b->key);
}

static int longest_first(const void *left, const void *right) {
    const kbn_outage *a = left, *b = right;
    return a->down_ms != b->down_ms ? KBN_ORDER(b->down_ms, a->down_ms) : by_start(a, b);
}

static void drop_short_outages(kbn_availability *out) {
    KBN_SORT(out->outages, longest_first);
    out->outages.count = KBN_MIN(out->outages.count, KBN_MAX_LISTED_OUTAGES);
}

static void end_outage(kbn_availability *out, kbn_availability_row *row, kbn_outage *outage) {
    if (outage->down_ms) {
        row->outages++;
        row->down_ms += outage->down_ms;
        row->longest_outage_ms = KBN_MAX(row->longest_outage_ms, outage->down_ms);
        outage->lasts = outage->end_wall_ms == out->end_wall_ms;
        KBN_APPEND(out->outages, *outage);
    }
    if (out->outages.count == 2 * (size_t)KBN_MAX_LISTED_OUTAGES)
        drop_short_outages(out);
    *outage = (kbn_outage){.key = outage->key};
}

static void add_times(kbn_availability *out, const kbn_timeline_spans *spans, kbn_availability_row *row) {
    kbn_link_key *key = kbn_arena_alloc(&out->arena, 1, sizeof *key);
    *key = row->key;
    kbn_outage outage = {.key = key};
    int64_t before_ms = 0;
    KBN_EACH (span, *spans) {
        int64_t start_ms = KBN_MAX(span->start_ms, out->start_wall_ms);
        int64_t end_ms = KBN_MIN(span->end_ms, out->end_wall_ms);
        if (end_ms <= start_ms)
            continue;
        if (span->phase == KBN_PHASE_UP || start_ms > before_ms)
            end_outage(out, row, &outage);
        before_ms = end_ms;
        if (span->phase == KBN_PHASE_UP)
            row->up_ms += end_ms - start_ms;
        if (span->phase != KBN_PHASE_DOWN && span->phase != KBN_PHASE_CUT_OFF)
            continue;
        if (!outage.down_ms)
            outage.start_wall_ms = start_ms;
        outage.end_wall_ms = end_ms;
        outage.down_ms += end_ms - start_ms;
        outage.site_was_silent |= span->phase == KBN_PHASE_CUT_OFF;
    }
    end_outage(out, row, &outage);
    row->unknown_ms = out->end_wall_ms - out->start_wall_ms - row->up_ms - row->down_ms;
}

static void add_to_group(link_group *group, const kbn_availability_row *link,
                         const kbn_histogram *histogram) {
    kbn_availability_row *row = &group->row;
    row->links++;
    row->up_ms += link->up_ms;
    row->down_ms += link->down_ms;
    row->unknown_ms += link->unknown_ms;
    row->outages += link->outages;
    row->longest_outage_ms = KBN_MAX(row->longest_outage_ms, link->longest_outage_ms);
    row->is_rough |= link->is_rough;
    kbn_histogram_merge(&group->histogram, histogram, 1);
}

/* A link that lacks the label takes it from its near site. */
static const char *group_value(const char *by, const kbn_availability_row *link) {
    static const char *const ends[] = {"from", "to", "name"}, *const prefixes[] = {"", "label.", "from."};
    size_t end = kbn_word_find(ends, KBN_COUNT(ends), by);
    if (end < KBN_COUNT(ends))
        return (const char *[]){link->key.from, link->key.to, link->key.name}[end];
    const char *value = NULL;
    for (size_t i = 0; i < KBN_COUNT(prefixes) && !value; i++) {
        KBN_AUTO_FREE char *name = kbn_format("%s%s", prefixes[i], by);
        value = kbn_labels_get(link->labels, name);
    }
    return value;
}

static link_group *ensure_group(summing *s, const char *value) {
    link_group *group = kbn_table_get_text(&s->groups, value);
    if (!group) {
        group = kbn_alloc(1, sizeof *group);
        group->row.value = value;
        kbn_table_put_text(&s->groups, value, group);
    }
    return group;
}

static bool is_in_range(const kbn_availability *out, const kbn_timeline_spans *spans) {
    KBN_EACH (span, *spans)
        if (KBN_MIN(span->end_ms, out->end_wall_ms) > KBN_MAX(span->start_ms, out->start_wall_ms))
            return true;
    return false;
}

static void add_link(summing *s, const kbn_measured_link *link) {
    kbn_availability *out = s->out;
    kbn_availability_row row = {.key = {.from = kbn_arena_strdup(&out->arena, link->key.from),
                                        .to = kbn_arena_strdup(&out->arena, link->key.to),
                                        .name = kbn_arena_strdup(&out->arena, link->key.name)},
                                .labels = kbn_catalog_labels(s->catalog, s->grant, &link->key, &out->arena),
                                .links = 1,
                                .is_rough = link->is_rough};
    KBN_EACH (label, row.labels)
        if (!kbn_table_put_text(&s->label_names, label->name, s))
            KBN_APPEND(out->label_names, label->name);
    const char *value = s->by ? group_value(s->by, &row) : NULL;
    if (s->by && !value) {
        out->unlabelled++;
        return;
    }
    add_times(out, &link->spans, &row);
    add_to_group(&s->total, &row, &link->histogram);
    if (value) {
        add_to_group(ensure_group(s, value), &row, &link->histogram);
    } else {
        finish_row(s, &row, &link->histogram);
        KBN_APPEND(out->rows, row);
    }
}

static int by_value(const void *left, const void *right) {
    return strverscmp(((const kbn_availability_row *)left)->value,
                      ((const kbn_availability_row *)right)->value);
}

static int by_text(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void finish_groups(summing *s) {
    KBN_TABLE_EACH (link_group, group, s->groups) {
        finish_row(s, &group->row, &group->histogram);
        KBN_APPEND(s->out->rows, group->row);
        kbn_histogram_free(&group->histogram);
    }
    if (s->by)
        KBN_SORT(s->out->rows, by_value);
    kbn_table_clear(&s->groups, free);
    finish_row(s, &s->total.row, &s->total.histogram);
    s->out->total = s->total.row;
    kbn_histogram_free(&s->total.histogram);
}

/* For a limited account the label may well be a hidden link's, so it is refused only if it looks mistyped. */
static bool check_label(const summing *s, kbn_error *err) {
    if (!s->by || s->out->rows.count || !s->out->unlabelled || strcmp(s->by, "name") == 0)
        return true;
    kbn_suggestion near = {.word = s->by};
    KBN_EACH (name, s->out->label_names) {
        kbn_suggestion_offer(&near, *name);
        if (kbn_text_starts_with(*name, "from."))
            kbn_suggestion_offer(&near, *name + strlen("from."));
    }
    if (near.best)
        return kbn_fail(err, "by: none of these links has the label \"%.80s\"; did you mean \"%s\"?", s->by,
                        near.best);
    return !kbn_sees_all_brokers(s->grant) ||
           kbn_fail(err,
                    "by: none of these links has the label \"%.80s\"; set it in the mesh file, or group by "
                    "\"from\" or \"to\"",
                    s->by);
}

bool kbn_figures_make(kbn_measured_link *const *links, size_t count, const kbn_availability_query *query,
                      const kbn_catalog *catalog, const kbn_grant *grant, kbn_availability *availability,
                      kbn_error *err) {
    KBN_AUTO_FREE char *by = kbn_strdup(query->by);
    for (char *at = by; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    summing s = {.catalog = catalog, .grant = grant, .out = availability, .by = by};
    for (size_t i = 0; i < count; i++) {
        const kbn_link_key *key = &links[i]->key;
        if ((!query->from || strcmp(query->from, key->from) == 0) &&
            (!query->to || strcmp(query->to, key->to) == 0) && is_in_range(availability, &links[i]->spans))
            add_link(&s, links[i]);
    }
    finish_groups(&s);
    kbn_table_clear(&s.label_names, NULL);
    KBN_SORT(availability->label_names, by_text);
    drop_short_outages(availability);
    KBN_SORT(availability->outages, by_start);
    return check_label(&s, err);
}

void kbn_availability_free(kbn_availability *availability) {
    free(availability->rows.items);
    free(availability->outages.items);
    free(availability->label_names.items);
    kbn_arena_free(&availability->arena);
    *availability = (kbn_availability){0};
}
