#include "inquiry.h"

#include <string.h>

#include "kbn/base/text.h"

#define DEFAULT_RANGE_MS (INT64_C(30) * 86400000)
#define AT(field) offsetof(kbn_availability_row, field)

/* A time in milliseconds is one in thousandths of a second. */
const kbn_figure kbn_figures[KBN_FIGURE_COUNT] = {
    {.name = "up_pct", .title = "Up", .unit = "%", .offset = AT(up_pct)},
    {.name = "unknown_pct", .title = "Unknown", .unit = "%", .offset = AT(unknown_pct)},
    {.name = "outages", .title = "Outages", .offset = AT(outages), .is_count = true},
    {.name = "down_s", .title = "Down for", .offset = AT(down_ms)},
    {.name = "longest_outage_s", .title = "Longest", .offset = AT(longest_outage_ms)},
    {.name = "rtt_p50_ms", .title = "Median", .unit = "ms", .offset = AT(rtt[0])},
    {.name = "rtt_p95_ms", .title = "p95", .unit = "ms", .offset = AT(rtt[1])},
    {.name = "rtt_p99_ms", .title = "p99", .unit = "ms", .offset = AT(rtt[2])},
    {.name = "loss_pct", .title = "Loss", .unit = "%", .offset = AT(loss_pct)},
    {.name = "up_s", .offset = AT(up_ms)},
    {.name = "unknown_s", .offset = AT(unknown_ms)},
};

kbn_milli kbn_figure_of(const kbn_figure *figure, const kbn_availability_row *row) {
    int64_t value;
    memcpy(&value, (const char *)row + figure->offset, sizeof value);
    return figure->is_count ? value * 1000 : value;
}

static bool read_month(const char *month, int64_t now_wall_ms, kbn_range *range, kbn_error *err) {
    int64_t within_ms = now_wall_ms;
    KBN_AUTO_FREE char *first_day = kbn_format("%.20s-01T00:00:00Z", month);
    if (strcasecmp(month, "last") == 0)
        within_ms = kbn_month_start_ms(now_wall_ms, -1);
    else if (strcasecmp(month, "this") != 0 && !kbn_time_parse(first_day, &within_ms, NULL))
        return kbn_fail(
            err, "month: \"%.40s\" is not a month; write \"last\", \"this\" or one such as 2026-03", month);
    *range = (kbn_range){.start_wall_ms = kbn_month_start_ms(within_ms, 0),
                         .end_wall_ms = kbn_month_start_ms(within_ms, 1)};
    return true;
}

bool kbn_inquiry_begin(kbn_inquiry *inquiry, const kbn_reader *reader, const kbn_fields *fields,
                       kbn_error *err) {
    inquiry->snapshot = kbn_reader_snapshot_for_availability(reader);
    int64_t now_wall_ms = inquiry->snapshot.wall_ms;
    const char *month = kbn_fields_get(fields, "month");
    if (month &&
        (kbn_fields_get(fields, "start") || kbn_fields_get(fields, "end") || kbn_fields_get(fields, "range")))
        return kbn_fail(err, "month: give either a month, or a start, an end or a range");
    inquiry->is_month = month != NULL;
    if (month ? !read_month(month, now_wall_ms, &inquiry->range, err)
              : !kbn_range_read(fields, DEFAULT_RANGE_MS, now_wall_ms, &inquiry->range, err))
        return false;
    inquiry->query = (kbn_availability_query){.start_wall_ms = inquiry->range.start_wall_ms,
                                              .end_wall_ms = inquiry->range.end_wall_ms,
                                              .from = kbn_fields_get(fields, "from"),
                                              .to = kbn_fields_get(fields, "to"),
                                              .by = kbn_fields_get(fields, "by")};
    return true;
}

bool kbn_inquiry_answer(kbn_inquiry *inquiry, const kbn_reader *reader, kbn_error *err) {
    return kbn_reader_read_availability(reader, &inquiry->snapshot, &inquiry->query, &inquiry->result, err);
}

void kbn_inquiry_free(kbn_inquiry *inquiry) {
    kbn_availability_snapshot_free(&inquiry->snapshot);
    kbn_availability_free(&inquiry->result);
}

void kbn_inquiry_describe(const kbn_inquiry *inquiry, xmlNode *element) {
    const kbn_availability *result = &inquiry->result;
    kbn_set_time(element, "start", result->start_wall_ms);
    kbn_set_time(element, "end", result->end_wall_ms);
    kbn_set_text(element, "by", inquiry->query.by);
    if (inquiry->query.by)
        kbn_set_integer(element, "unlabelled", result->unlabelled);
    kbn_set_integer(element, "outage_count", result->total.outages);
    if (result->total.is_rough)
        kbn_set_flag(element, "rough", true);
}

static void describe_ends(const kbn_link_key *key, xmlNode *element) {
    kbn_set_text(element, "from", key->from);
    kbn_set_text(element, "to", key->to);
    kbn_set_text(element, "name", key->name);
}

void kbn_describe_availability(const kbn_availability_row *row, xmlNode *element) {
    describe_ends(&row->key, element);
    kbn_set_text(element, "value", row->value);
    if (!row->key.from)
        kbn_set_integer(element, "links", row->links);
    for (const kbn_figure *figure = kbn_figures; figure < kbn_figures + KBN_FIGURE_COUNT; figure++)
        if (kbn_figure_of(figure, row) != KBN_NO_VALUE)
            kbn_set_milli(element, figure->name, kbn_figure_of(figure, row));
    if (row->is_rough)
        kbn_set_flag(element, "rough", true);
    KBN_EACH (label, row->labels)
        kbn_set_text(element, label->name, label->value);
}

void kbn_describe_outage(const kbn_outage *outage, xmlNode *element) {
    describe_ends(outage->key, element);
    kbn_set_time(element, "start", outage->start_wall_ms);
    kbn_set_time(element, "end", outage->end_wall_ms);
    kbn_set_milli(element, "down_s", outage->down_ms);
    if (outage->lasts)
        kbn_set_flag(element, "lasts", true);
    if (outage->site_was_silent)
        kbn_set_flag(element, "site_silent", true);
}
