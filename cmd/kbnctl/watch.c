#include <stdio.h>
#include <string.h>
#include <time.h>

#include "commands.h"
#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "kbn/client/follower.h"
#include "output.h"

enum { CHANGES_SHOWN = 10 };

/* A reroute has a row for each change. */
static const char *const csv_columns[] = {"event",  "time", "rule",   "state",  "severity",
                                          "broker", "from", "to",     "name",   "old_next",
                                          "next",   "cost", "reason", "summary"};

typedef struct {
    kbnctl *ctl;
    kbn_follower *follower;
    int64_t events_left;
    size_t first_refusals;
    bool was_connected, complained;
} watcher;

static void copy_members(json_t *object, xmlNode *element) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (kbn_element_get(element, key))
            continue;
        if (json_is_number(value))
            kbn_set_milli(element, key, kbn_milli_from_double(json_number_value(value)));
        else if (json_is_boolean(value))
            kbn_set_flag(element, key, json_is_true(value));
        else
            kbn_set_text(element, key, json_string_value(value));
    }
}

static xmlNode *as_element(json_t *event) {
    xmlNode *element = kbn_document_new("event");
    copy_members(event, element);
    const json_t *changes = json_object_get(event, "changes");
    for (size_t i = 0; i < json_array_size(changes); i++)
        copy_members(json_array_get(changes, i), kbn_element_add(element, "change"));
    return element;
}

/* Without an event it writes the header. */
static void write_csv_row(const xmlNode *event, const xmlNode *change, kbn_buffer *out) {
    for (size_t i = 0; i < KBN_COUNT(csv_columns); i++) {
        const char *value = change ? kbn_element_get(change, csv_columns[i]) : NULL;
        if (!value)
            value = event ? kbn_element_get(event, csv_columns[i]) : csv_columns[i];
        kbn_buffer_add_csv(out, value ? value : "");
        kbn_buffer_add_char(out, i + 1 < KBN_COUNT(csv_columns) ? ',' : '\n');
    }
}

static void write_csv(xmlNode *event, kbn_buffer *out) {
    if (!xmlFirstElementChild(event))
        write_csv_row(event, NULL, out);
    KBNCTL_EACH_CHILD (change, event)
        write_csv_row(event, change, out);
}

/* Adds `before` and the attribute, if there is one. */
static bool say(const xmlNode *element, const char *before, const char *attribute, kbn_buffer *out) {
    KBN_AUTO_FREE char *value = kbn_strdup(kbn_element_get(element, attribute));
    if (!value)
        return false;
    kbn_text_make_plain(value);
    kbn_buffer_printf(out, "%s%s", before, value);
    return true;
}

static void describe_changes(xmlNode *event, kbn_buffer *out) {
    size_t count = 0;
    KBNCTL_EACH_CHILD (change, event) {
        if (count++ >= CHANGES_SHOWN)
            continue;
        say(change, "\n                   to ", "to", out);
        if (!say(change, ": next ", "next", out))
            kbn_buffer_add_text(out, ": unreachable");
        say(change, " over ", "link_name", out);
        say(change, ", was ", "old_next", out);
        say(change, ", cost ", "cost", out);
    }
    if (count > CHANGES_SHOWN || kbn_element_get(event, "omitted"))
        kbn_buffer_add_text(out, "\n                   and more: see kbnctl routes");
}

static void describe(xmlNode *event, const char *kind, kbn_buffer *out) {
    struct tm local;
    char clock[16];
    strftime(clock, sizeof clock, "%T", localtime_r(&(time_t){time(NULL)}, &local));
    kbn_buffer_printf(out, "%s  %-7.40s ", clock, kind);
    if (strcmp(kind, "reset") == 0) {
        kbn_buffer_add_text(out, " events were missed; see kbnctl alerts and kbnctl routes");
    } else if (strcmp(kind, "reroute") == 0) {
        say(event, " ", "from", out);
        say(event, ": ", "reason", out);
        describe_changes(event, out);
    } else if (strcmp(kind, "alert") == 0) {
        say(event, " ", "rule", out);
        say(event, " ", "state", out);
        say(event, ", ", "severity", out);
        say(event, ", on ", "broker", out);
        say(event, ", on ", "from", out);
        say(event, " -> ", "to", out);
        say(event, " ", "name", out);
        say(event, ": ", "summary", out);
    } else if (strcmp(kind, "path") == 0) {
        say(event, " ", "from", out);
        say(event, " -> ", "to", out);
        say(event, " ", "name", out);
        say(event, ": ", "summary", out);
    } else {
        say(event, " ", "who", out);
        say(event, ": ", "what", out);
    }
    kbn_buffer_add_char(out, '\n');
}

static void print_event(kbnctl_format format, const char *kind, json_t *event) {
    KBN_AUTO_DOCUMENT *element = as_element(event);
    KBN_AUTO_BUFFER out = {0};
    if (format == KBNCTL_JSON) {
        json_dumpf(event, stdout, JSON_COMPACT | JSON_REAL_PRECISION(15));
        kbn_buffer_add_char(&out, '\n');
    } else if (format == KBNCTL_XML) {
        kbn_document_write_xml(element, &out);
        kbn_buffer_consume(&out, strcspn(out.data, "\n") + 1); /* This drops the XML declaration. */
    } else if (format == KBNCTL_CSV) {
        write_csv(element, &out);
    } else {
        describe(element, kind, &out);
    }
    fputs(kbn_buffer_text(&out), stdout);
}

static void on_event(void *context, const char *kind, const char *data) {
    watcher *self = context;
    json_auto_t *members = json_loads(data, 0, NULL);
    json_auto_t *event = json_pack("{s:s,s:s}", "event", kind, "time", kbn_time_format(kbn_wall_ms()).text);
    if (!event)
        return;
    json_object_update(event, members);
    print_event(self->ctl->format, kind, event);
    if (fflush(stdout) != 0 || --self->events_left == 0)
        kbn_follower_stop(self->follower);
}

static void on_connected(void *context, const char *url) {
    watcher *self = context;
    self->was_connected = true;
    self->complained = false;
    fprintf(stderr, "kbnctl watch: following %s\n", url);
}

static void on_failure(void *context, const kbn_error *err) {
    watcher *self = context;
    /* A wrong token or broker name is reported at once, because retrying would never end. */
    if (!self->was_connected && err->fault != KBN_FAULT_UNAVAILABLE &&
        ++self->first_refusals == self->ctl->api.urls.count) {
        self->ctl->exit_code = kbnctl_fail(self->ctl, err);
        kbn_follower_stop(self->follower);
    } else if (!self->complained) {
        fprintf(stderr, "kbnctl watch: %s; trying again\n", err->text);
        self->complained = true;
    }
}

int kbnctl_watch(kbnctl *ctl, int argc, char **argv) {
    const char *broker = NULL, *count = NULL;
    const kbn_option options[] = {
        {"broker", "BROKER", "only this broker's events", .value = &broker},
        {"count", "N", "end after so many events", .value = &count},
    };
    kbn_command_line line = {
        .name = "kbnctl watch",
        .synopsis = "[OPTIONS]",
        .about =
            "Prints alerts, reroutes and changed paths as they happen, through restarts of the aggregator.",
        .options = options,
        .option_count = KBN_COUNT(options)};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    watcher self = {.ctl = ctl, .events_left = INT64_MAX};
    kbn_error err;
    if (count && !kbn_parse_integer(count, 1, INT32_MAX, &self.events_left, &err))
        return kbn_usage_error(line.name, "--count: %s", err.text);
    if (ctl->format == KBNCTL_CSV) {
        KBN_AUTO_BUFFER header = {0};
        write_csv_row(NULL, NULL, &header);
        fputs(kbn_buffer_text(&header), stdout);
    }
    uv_loop_t *loop = uv_default_loop();
    self.follower = kbn_follower_start(loop, &(kbn_follower_options){.api = &ctl->api,
                                                                     .broker = broker,
                                                                     .on_connected = on_connected,
                                                                     .on_event = on_event,
                                                                     .on_failure = on_failure,
                                                                     .context = &self});
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    return ctl->exit_code;
}
