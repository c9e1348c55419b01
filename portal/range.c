#include "range.h"

#define LONGEST_MS (INT64_C(3660) * 86400 * 1000)
enum { SHORTEST_MS = 1000 };

bool kbn_range_read(const kbn_fields *options, int64_t default_ms, int64_t now_wall_ms, kbn_range *range,
                    kbn_error *err) {
    int64_t length_ms = default_ms;
    *range = (kbn_range){.end_wall_ms = now_wall_ms, .ends_now = !kbn_fields_get(options, "end")};
    if (!kbn_fields_get_duration(options, "range", &length_ms, err) ||
        !kbn_fields_get_time(options, "end", &range->end_wall_ms, err))
        return false;
    range->start_wall_ms = KBN_MAX(0, range->end_wall_ms - length_ms);
    if (!kbn_fields_get_time(options, "start", &range->start_wall_ms, err))
        return false;
    length_ms = range->end_wall_ms - range->start_wall_ms;
    return (length_ms >= SHORTEST_MS && length_ms <= LONGEST_MS) ||
           kbn_fail(err, "a range must end from one second to ten years after it starts");
}

static xmlNode *add_span(xmlNode *parent, const char *name, int64_t start_wall_ms, int64_t end_wall_ms) {
    xmlNode *span = kbn_element_add(parent, name);
    kbn_set_time(span, "start", KBN_MAX(0, start_wall_ms));
    kbn_set_time(span, "end", end_wall_ms);
    return span;
}

void kbn_range_describe(const kbn_range *range, xmlNode *parent) {
    int64_t start = range->start_wall_ms, end = range->end_wall_ms, half = (end - start) / 2;
    xmlNode *element = add_span(parent, "range", start, end);
    add_span(element, "earlier", start - half, end - half);
    if (range->ends_now) {
        kbn_set_text(element, "last", kbn_duration_format(end - start).text);
        return;
    }
    add_span(element, "later", start + half, end + half);
    add_span(element, "wider", start - half, end + half);
}
