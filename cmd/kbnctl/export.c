#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "kbn/aggregator/archive.h"
#include "kbn/aggregator/catalog.h"
#include "kbn/base/clock.h"
#include "kbn/base/text.h"

enum { FLUSH_BYTES = 64 << 10 };

/* CSV starts with its columns' names, so one pass finds the columns and a second writes the rows. */
typedef struct {
    kbn_strings metrics, label_names;
    kbn_catalog catalog;
    bool of_brokers, summarised, xml, broken;
    const char *to;
    kbn_buffer out;
} export;

static bool is_wanted(const export *e, const kbn_link_history *link) {
    return link->series.rows && kbn_is_broker_series(&link->key) == e->of_brokers &&
           (!e->to || strcmp(e->to, link->key.to) == 0);
}

/* What was stored under a site's earlier name has the labels of today, as in the API. */
static kbn_labels labels_of(const export *e, kbn_link_key key, kbn_arena *arena) {
    key.from = kbn_catalog_present_name(&e->catalog, key.from);
    if (key.kind == KBN_KIND_BROKER)
        key.to = kbn_catalog_present_name(&e->catalog, key.to);
    return kbn_catalog_labels(&e->catalog, &(kbn_grant){.role = KBN_ADMIN}, &key, arena);
}

static bool find_columns(void *context, const kbn_histories *part) {
    export *e = context;
    KBN_TABLE_EACH (kbn_link_history, link, part->links) {
        if (!is_wanted(e, link))
            continue;
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        kbn_labels_add_names(labels_of(e, link->key, &arena), &e->label_names);
        e->summarised |= link->series.summarised;
        KBN_EACH (column, link->series.columns)
            if (!kbn_strings_has(&e->metrics, column->name))
                kbn_strings_add(&e->metrics, column->name);
    }
    return true;
}

/* `text` may be NULL. */
static void add_field(export *e, const char *name, const char *ending, const char *text, bool is_number) {
    if (e->xml && text) {
        kbn_buffer_printf(&e->out, " %s%s=\"", name, ending);
        kbn_buffer_add_xml(&e->out, text);
        kbn_buffer_add_char(&e->out, '"');
    } else if (!e->xml) {
        if (text && is_number)
            kbn_buffer_add_text(&e->out, text);
        else if (text)
            kbn_buffer_add_csv(&e->out, text);
        kbn_buffer_add_char(&e->out, ',');
    }
}

static void add_value(export *e, const char *name, const char *ending, const kbn_milli *values, size_t row) {
    add_field(e, name, ending,
              values && values[row] != KBN_NO_VALUE ? kbn_milli_format(values[row]).text : NULL, true);
}

static void flush(export *e) {
    e->broken |= fwrite(kbn_buffer_text(&e->out), 1, e->out.size, stdout) != e->out.size;
    kbn_buffer_truncate(&e->out, 0);
}

static void add_subject(export *e, const kbn_link_key *key, kbn_link_state state) {
    if (e->of_brokers) {
        add_field(e, "broker", "", key->from, false);
        add_field(e, "service", "", state == KBN_LINK_UNKNOWN ? NULL : kbn_link_state_names[state], false);
        return;
    }
    add_field(e, "from", "", key->from, false);
    add_field(e, "to", "", key->to, false);
    add_field(e, "name", "", key->name, false);
    add_field(e, "kind", "", kbn_link_kind_names[key->kind], false);
    add_field(e, "state", "", kbn_link_state_names[state], false);
}

static void add_row(export *e, const kbn_link_history *link, kbn_labels labels, size_t row) {
    const kbn_series *series = &link->series;
    kbn_buffer_add_text(&e->out, e->xml ? "<sample" : "");
    add_field(e, "time", "", kbn_time_format(series->wall_ms[row]).text, true);
    add_subject(e, &link->key, (kbn_link_state)series->states[row]);
    if (e->summarised)
        add_value(e, "samples", "", &(kbn_milli){series->samples ? series->samples[row] * 1000 : 1000}, 0);
    KBN_EACH (name, e->metrics) {
        const kbn_column *column = kbn_series_find(series, *name);
        const kbn_milli *values = column ? column->values : NULL;
        add_value(e, *name, "", values, row);
        if (e->summarised) {
            add_value(e, *name, "_min", column && column->least ? column->least : values, row);
            add_value(e, *name, "_max", column && column->most ? column->most : values, row);
        }
    }
    KBN_EACH (name, e->label_names)
        add_field(e, *name, "", kbn_labels_get(labels, *name), false);
    kbn_buffer_truncate(&e->out, e->out.size - !e->xml);
    kbn_buffer_add_text(&e->out, e->xml ? "/>\n" : "\n");
}

static bool write_rows(void *context, const kbn_histories *part) {
    export *e = context;
    KBN_TABLE_EACH (kbn_link_history, link, part->links) {
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        kbn_labels labels = labels_of(e, link->key, &arena);
        for (size_t row = 0; is_wanted(e, link) && row < link->series.rows && !e->broken; row++) {
            add_row(e, link, labels, row);
            if (e->out.size > FLUSH_BYTES)
                flush(e);
        }
    }
    return !e->broken;
}

static void add_header(export *e) {
    kbn_buffer_printf(&e->out, "time,%s%s", e->of_brokers ? "broker,service" : "from,to,name,kind,state",
                      e->summarised ? ",samples" : "");
    KBN_EACH (name, e->metrics) {
        kbn_buffer_printf(&e->out, ",%s", *name);
        if (e->summarised)
            kbn_buffer_printf(&e->out, ",%s_min,%s_max", *name, *name);
    }
    KBN_EACH (name, e->label_names)
        kbn_buffer_printf(&e->out, ",%s", *name);
    kbn_buffer_add_char(&e->out, '\n');
}

static bool write_all(export *e, const char *store, const kbn_history_query *query, kbn_error *err) {
    KBN_AUTO(kbn_archive_close) kbn_archive *archive = kbn_archive_open(store, err);
    if (!archive)
        return false;
    kbn_catalog_decode(kbn_archive_catalog(archive), &e->catalog);
    if (!kbn_archive_scan(archive, query, find_columns, e, err))
        return false;
    if (e->xml)
        kbn_buffer_add_text(&e->out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<history>\n");
    else
        add_header(e);
    if (!kbn_archive_scan(archive, query, write_rows, e, err))
        return false;
    kbn_buffer_add_text(&e->out, e->xml ? "</history>\n" : "");
    flush(e);
    return (!e->broken && fflush(stdout) == 0) || kbn_fail_errno(err, "cannot write");
}

int kbnctl_export(kbnctl *ctl, int argc, char **argv) {
    const char *data = NULL, *start = NULL, *end = NULL, *step = NULL;
    kbn_history_query query = {.end_wall_ms = KBN_NEVER};
    export e = {0};
    const kbn_option options[] = {
        {"data", "DIR",
         "the aggregator's folder, or a backup (default: ask it, or " KBN_DEFAULT_DATA_FOLDER ")",
         .value = &data},
        {"from", "BROKER", "only its links", .value = &query.link.from},
        {"to", "BROKER", "only the links to it", .value = &e.to},
        {"brokers", NULL, "the brokers' own values, in place of the links'", .flag = &e.of_brokers},
        {"start", "TIME", "RFC 3339, or how long ago (default: the oldest)", .value = &start},
        {"end", "TIME", "the same (default: the newest)", .value = &end},
        {"step", "DURATION", "the mean, least and most of each step, in place of samples", .value = &step},
    };
    kbn_command_line line = {
        .name = "kbnctl export",
        .synopsis = "[OPTIONS]",
        .about = "Prints history as CSV, or with --format xml as flat XML. Run it on the aggregator's host.",
        .options = options,
        .option_count = KBN_COUNT(options)};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    kbn_error err;
    if (ctl->format == KBNCTL_JSON)
        return kbn_usage_error(line.name, "the format is csv or xml");
    if ((start && !kbnctl_read_time(start, &query.start_wall_ms, &err)) ||
        (end && !kbnctl_read_time(end, &query.end_wall_ms, &err)) ||
        (step && !kbn_parse_duration(step, &query.step_ms, &err)))
        return kbn_usage_error(line.name, "%s", err.text);
    if (e.of_brokers && e.to)
        return kbn_usage_error(line.name, "--to is for links; with --brokers, name one broker by --from");
    query.with_broker = e.of_brokers;
    e.xml = ctl->format == KBNCTL_XML;
    KBN_AUTO_FREE char *store = kbnctl_find_store(ctl, data, &err);
    bool written = store && write_all(&e, store, &query, &err);
    kbn_strings_free(&e.metrics);
    kbn_strings_free(&e.label_names);
    kbn_catalog_free(&e.catalog);
    kbn_buffer_free(&e.out);
    return written ? KBN_EXIT_OK : kbnctl_fail(ctl, &err);
}
