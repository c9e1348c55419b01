/* One link's history. It can have many rows, so it is written as text, without a tree, on the worker. */
#include <string.h>

#include "api.h"
#include "work.h"

enum { DEFAULT_RANGE_MS = 3600000 };

/* A column of the answer. */
typedef struct {
    const char *name, *suffix;
    const kbn_milli *values;
} field;
typedef KBN_ARRAY(field) fields;

static fields visible_fields(const kbn_grant *grant, const kbn_series *series) {
    fields visible = {0};
    KBN_EACH (column, series->columns) {
        if (!kbn_sees_metric(grant, column->name))
            continue;
        KBN_APPEND(visible, (field){column->name, "", column->values});
        if (column->least && column->most) {
            KBN_APPEND(visible, (field){column->name, "_min", column->least});
            KBN_APPEND(visible, (field){column->name, "_max", column->most});
        }
    }
    return visible;
}

/* No name or value here needs an escape. A NULL value is absent. */
static void write_field(kbn_media media, field column, const char *value, kbn_buffer *out) {
    if (media == KBN_CSV)
        kbn_buffer_printf(out, ",%s", value ? value : "");
    else if (value)
        kbn_buffer_printf(out, media == KBN_JSON ? ",\"%s%s\":%s" : " %s%s=\"%s\"", column.name,
                          column.suffix, value);
}

static void write_row(kbn_media media, const kbn_series *series, const fields *columns, size_t row,
                      kbn_buffer *out) {
    kbn_time_text time = kbn_time_format(series->wall_ms[row]);
    const char *state = kbn_link_state_names[series->states[row]];
    if (media == KBN_CSV)
        kbn_buffer_printf(out, "%s,%s", time.text, state);
    else if (media == KBN_JSON)
        kbn_buffer_printf(out, "%s{\"time\":\"%s\",\"state\":\"%s\"", row ? "," : "", time.text, state);
    else
        kbn_buffer_printf(out, "  <sample time=\"%s\" state=\"%s\"", time.text, state);
    if (series->summarised)
        write_field(media, (field){"samples", "", NULL}, kbn_milli_format(series->samples[row] * 1000).text,
                    out);
    KBN_EACH (column, *columns) {
        kbn_milli value = column->values[row];
        write_field(media, *column, value == KBN_NO_VALUE ? NULL : kbn_milli_format(value).text, out);
    }
    kbn_buffer_add_text(out, media == KBN_CSV ? "\n" : media == KBN_JSON ? "}" : "/>\n");
}

static void write_csv_header(const kbn_series *series, const fields *columns, kbn_buffer *out) {
    kbn_buffer_add_text(out, series->summarised ? "time,state,samples" : "time,state");
    KBN_EACH (column, *columns)
        kbn_buffer_printf(out, ",%s%s", column->name, column->suffix);
    kbn_buffer_add_char(out, '\n');
}

/* Writes the root without its end. */
static void write_opening(kbn_media media, const kbn_history_query *query, kbn_buffer *out) {
    KBN_AUTO_DOCUMENT *root = kbn_document_new("history");
    kbn_describe_subject(&query->link, root);
    kbn_set_time(root, "start", query->start_wall_ms);
    kbn_set_time(root, "end", query->end_wall_ms);
    if (query->step_ms)
        kbn_set_integer(root, "step_ms", query->step_ms);
    kbn_media_write(media, root, out);
    kbn_buffer_truncate(out, out->size - strlen(media == KBN_JSON ? "}\n" : "/>\n"));
    kbn_buffer_add_text(out, media == KBN_JSON ? ",\"samples\":[" : ">\n");
}

static bool read_and_write(void *context, kbn_error *err) {
    kbn_request *request = context;
    const kbn_history_query *query = request->state;
    KBN_AUTO(kbn_series_free) kbn_series series = {0};
    if (!kbn_aggregator_read_history(request->portal->aggregator, query, &series, err))
        return err->fault == KBN_FAULT_MISSING && kbn_fail_no_link(&query->link, err);
    fields columns = visible_fields(request->grant, &series);
    kbn_buffer *out = &request->output;
    if (request->media == KBN_CSV)
        write_csv_header(&series, &columns, out);
    else
        write_opening(request->media, query, out);
    for (size_t row = 0; row < series.rows; row++)
        write_row(request->media, &series, &columns, row, out);
    kbn_buffer_add_text(out, request->media == KBN_CSV    ? ""
                             : request->media == KBN_JSON ? "]}\n"
                                                          : "</history>\n");
    free(columns.items);
    return true;
}

bool kbn_get_history(kbn_request *request, kbn_error *err) {
    const kbn_fields *asked = &request->fields;
    kbn_history_query *query = kbn_request_keep(request, sizeof *query, NULL);
    query->end_wall_ms = kbn_wall_ms();
    if (!kbn_read_link_key(asked, &query->link, err) ||
        !kbn_fields_get_time(asked, "end", &query->end_wall_ms, err))
        return false;
    query->start_wall_ms = KBN_MAX(0, query->end_wall_ms - DEFAULT_RANGE_MS);
    if (!kbn_fields_get_time(asked, "start", &query->start_wall_ms, err) ||
        !kbn_fields_get_duration(asked, "step", &query->step_ms, err))
        return false;
    if (query->start_wall_ms > query->end_wall_ms)
        return kbn_fail(err, "start is after end");
    if (!kbn_sees_broker(request->grant, query->link.from))
        return kbn_fail_no_link(&query->link, err);
    return kbn_work_start(request->portal, read_and_write, kbn_answer_output, request, err);
}
