/* The history of a broker, or between two ends. It can have many rows, so it is written as text, without a
 * tree, on the worker. */
#include <string.h>

#include "api.h"
#include "history_subject.h"
#include "reader/history.h"

/* A sender's clock is known only to within a few seconds, so its newest sample may lie that far ahead. */
enum { DEFAULT_RANGE_MS = 3600000, CLOCK_SLACK_MS = 3000, MOST_FIELDS = 3 * KBN_MAX_HISTORY_COLUMNS };

/* A column of the answer. */
typedef struct {
    const char *name, *suffix;
} field;

typedef struct {
    kbn_history_query query;
    kbn_history_labels labels; /* Only CSV has them. */
} question;

/* One link's part of the answer. */
typedef struct {
    const kbn_link_history *link;
    KBN_ARRAY(const kbn_milli *) values; /* By field. An item is NULL or missing if the link lacks it. */
    kbn_labels labels;
} source;

typedef struct {
    const source *source;
    size_t index;
} row;

typedef struct {
    kbn_media media;
    KBN_ARRAY(field) fields;
    KBN_ARRAY(source) sources;
    KBN_ARRAY(row) rows;
    kbn_strings label_names;
    bool summarised, named, of_broker;
} answer;

static void answer_free(answer *a) {
    KBN_EACH (each, a->sources)
        free(each->values.items);
    free(a->fields.items);
    free(a->sources.items);
    free(a->rows.items);
    kbn_strings_free(&a->label_names);
}

static void add_field(answer *a, source *s, field wanted, const kbn_milli *values) {
    size_t at = 0;
    while (at < a->fields.count && (strcmp(a->fields.items[at].name, wanted.name) != 0 ||
                                    strcmp(a->fields.items[at].suffix, wanted.suffix) != 0))
        at++;
    if (at == a->fields.count)
        KBN_APPEND(a->fields, wanted);
    while (s->values.count <= at)
        KBN_APPEND(s->values, NULL);
    s->values.items[at] = values;
}

static void add_source(answer *a, const kbn_link_history *link) {
    source s = {.link = link};
    KBN_EACH (column, link->series.columns) {

        add_field(a, &s, (field){.name = column->name, .suffix = ""}, column->values);
        if (column->least && column->most) {
            add_field(a, &s, (field){.name = column->name, .suffix = "_min"}, column->least);
            add_field(a, &s, (field){.name = column->name, .suffix = "_max"}, column->most);
        }
    }
    a->summarised |= link->series.summarised;
    a->named |= link->key.name || link->key.kind != KBN_KIND_BROKER;
    KBN_APPEND(a->sources, s);
}

static int by_time(const void *left, const void *right) {
    const row *a = left, *b = right;
    const kbn_link_history *first = a->source->link, *second = b->source->link;
    int order = KBN_ORDER(first->series.wall_ms[a->index], second->series.wall_ms[b->index]);
    if (!order)
        order = kbn_link_key_compare(&first->key, &second->key);
    return order ? order : KBN_ORDER(a->index, b->index);
}

static bool gather(answer *a, const kbn_histories *past, kbn_error *err) {
    KBN_TABLE_EACH (kbn_link_history, link, past->links) {
        add_source(a, link);
        if (a->fields.count > MOST_FIELDS)
            return kbn_fail(err, "these links have too many metrics for one answer; give name or kind");
    }
    KBN_EACH (each, a->sources)
        for (size_t index = 0; index < each->link->series.rows; index++)
            KBN_APPEND(a->rows, (row){.source = each, .index = index});
    if (a->sources.count > 1)
        KBN_SORT(a->rows, by_time);
    return true;
}

static void gather_labels(answer *a, const kbn_reader *reader, kbn_history_labels *labels) {
    KBN_EACH (each, a->sources) {
        each->labels = kbn_reader_history_labels_of(reader, labels, &each->link->key);
        kbn_labels_add_names(each->labels, &a->label_names);
    }
}

/* No name or value here needs an escape. A NULL value is absent. */
static void write_field(kbn_media media, field column, const char *value, kbn_buffer *out) {
    if (media == KBN_CSV)
        kbn_buffer_printf(out, ",%s", value ? value : "");
    else if (value)
        kbn_buffer_printf(out, media == KBN_JSON ? ",\"%s%s\":%s" : " %s%s=\"%s\"", column.name,
                          column.suffix, value);
}

static void write_text(kbn_media media, const char *name, const char *text, kbn_buffer *out) {
    if (media == KBN_CSV) {
        kbn_buffer_add_char(out, ',');
        kbn_buffer_add_csv(out, text ? text : "");
    } else if (text && media == KBN_JSON) {
        kbn_buffer_printf(out, ",\"%s\":", name);
        kbn_buffer_add_json(out, text);
    } else if (text) {
        kbn_buffer_printf(out, " %s=\"", name);
        kbn_buffer_add_xml(out, text);
        kbn_buffer_add_char(out, '"');
    }
}

static void write_row(const answer *a, const row *r, kbn_buffer *out) {
    kbn_media media = a->media;
    const kbn_link_key *key = &r->source->link->key;
    const kbn_series *series = &r->source->link->series;
    kbn_time_text time = kbn_time_format(series->wall_ms[r->index]);
    if (media == KBN_CSV)
        kbn_buffer_add_text(out, time.text);
    else if (media == KBN_JSON)
        kbn_buffer_printf(out, "%s{\"time\":\"%s\"", r > a->rows.items ? "," : "", time.text);
    else
        kbn_buffer_printf(out, "  <sample time=\"%s\"", time.text);
    if (a->named) {
        write_text(media, "name", key->name, out);
        write_text(media, "kind", kbn_link_kind_names[key->kind], out);
    }
    kbn_link_state state = (kbn_link_state)series->states[r->index];
    if (a->of_broker)
        write_text(media, "service", state == KBN_LINK_UNKNOWN ? NULL : kbn_link_state_names[state], out);
    else
        write_text(media, "state", kbn_link_state_names[state], out);
    if (a->summarised)
        write_field(media, (field){.name = "samples", .suffix = ""},
                    kbn_milli_format((series->summarised ? series->samples[r->index] : 1) * 1000).text, out);
    for (size_t i = 0; i < a->fields.count; i++) {
        const kbn_milli *values = i < r->source->values.count ? r->source->values.items[i] : NULL;
        kbn_milli value = values ? values[r->index] : KBN_NO_VALUE;
        write_field(media, a->fields.items[i], value == KBN_NO_VALUE ? NULL : kbn_milli_format(value).text,
                    out);
    }
    KBN_EACH (name, a->label_names)
        write_text(media, *name, kbn_labels_get(r->source->labels, *name), out);
    static const char *const row_ends[] = {[KBN_XML] = "/>\n", [KBN_JSON] = "}", [KBN_CSV] = "\n"};
    kbn_buffer_add_text(out, row_ends[media]);
}

static void write_csv_header(const answer *a, kbn_buffer *out) {
    kbn_buffer_printf(out, "time%s,%s%s", a->named ? ",name,kind" : "", a->of_broker ? "service" : "state",
                      a->summarised ? ",samples" : "");
    KBN_EACH (column, a->fields)
        kbn_buffer_printf(out, ",%s%s", column->name, column->suffix);
    KBN_EACH (name, a->label_names)
        kbn_buffer_printf(out, ",%s", *name);
    kbn_buffer_add_char(out, '\n');
}

/* Writes the root without its end. */
static void write_opening(kbn_media media, const kbn_history_query *query, kbn_buffer *out) {
    KBN_AUTO_DOCUMENT *root = kbn_document_new("history");
    kbn_history_describe_subject(query, root);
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
    question *asked = request->state;
    const kbn_history_query *query = &asked->query;
    KBN_AUTO(kbn_histories_free) kbn_histories past = {0};
    KBN_AUTO(answer_free) answer a = {.media = request->media, .of_broker = query->with_broker};
    if (!kbn_reader_read_histories(&request->reader, query, &past, err) || !gather(&a, &past, err))
        return false;
    gather_labels(&a, &request->reader, &asked->labels);
    kbn_buffer *out = &request->output;
    if (request->media == KBN_CSV)
        write_csv_header(&a, out);
    else
        write_opening(request->media, query, out);
    KBN_EACH (each, a.rows)
        write_row(&a, each, out);
    if (request->media != KBN_CSV)
        kbn_buffer_add_text(out, request->media == KBN_JSON ? "]}\n" : "</history>\n");
    return true;
}

static void release(void *state) {
    kbn_history_labels_free(&((question *)state)->labels);
}

bool kbn_get_history(kbn_request *request, kbn_error *err) {
    const kbn_fields *asked = &request->fields;
    question *state = kbn_request_new_state(request, sizeof *state, release);
    kbn_history_query *query = &state->query;
    query->end_wall_ms = kbn_wall_ms();
    if (!kbn_history_read_subject(&request->reader, asked, query, err) ||
        !kbn_fields_get_time(asked, "end", &query->end_wall_ms, err))
        return false;
    query->parallel_too = !query->with_broker && !query->link.name && !kbn_fields_get(asked, "kind");
    query->start_wall_ms = KBN_MAX(0, query->end_wall_ms - DEFAULT_RANGE_MS);
    if (!kbn_fields_get(asked, "end"))
        query->end_wall_ms += CLOCK_SLACK_MS;
    if (!kbn_fields_get_time(asked, "start", &query->start_wall_ms, err) ||
        !kbn_fields_get_duration(asked, "step", &query->step_ms, err))
        return false;
    if (query->start_wall_ms > query->end_wall_ms)
        return kbn_fail(err, "start is after end");
    if (request->media == KBN_CSV)
        kbn_reader_copy_history_labels(&request->reader, &state->labels);
    return kbn_request_run_blocking(request, read_and_write, kbn_answer_output, request, err);
}
