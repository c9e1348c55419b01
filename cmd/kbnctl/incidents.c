/* kbnctl incidents and acknowledge. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "commands.h"
#include "kbn/base/clock.h"
#include "kbn/base/text.h"
#include "output.h"

#define PATH "/api/v1/incidents"

static const kbnctl_column columns[] = {
    {"short_id", "ID", KBNCTL_TEXT, false},       {"state", "STATE", KBNCTL_TEXT, false},
    {"severity", "SEVERITY", KBNCTL_TEXT, false}, {"cause", "CAUSE", KBNCTL_TEXT, false},
    {"alerts", "ALERTS", KBNCTL_NUMBER, false},   {"acknowledged_by", "ACKNOWLEDGED", KBNCTL_TEXT, true},
    {"summary", "SUMMARY", KBNCTL_TEXT, false},
};

static void as_rows(xmlNode *answer, xmlNode *rows) {
    KBNCTL_EACH_CHILD (incident, answer) {
        xmlNode *row = kbn_element_copy(rows, incident);
        const char *id = kbn_element_get(row, "id"), *unlisted = kbn_element_get(row, "unlisted");
        KBN_AUTO_FREE char *short_id = kbn_strndup(id ? id : "", KBNCTL_SHORT_ID);
        kbn_set_text(row, "short_id", short_id);
        kbn_set_integer(row, "alerts",
                        (int64_t)xmlChildElementCount(row) + (unlisted ? strtoll(unlisted, NULL, 10) : 0));
    }
}

static bool add_time(kbn_buffer *query, const char *name, const char *text, kbn_error *err) {
    int64_t wall_ms;
    if (!text)
        return true;
    if (!kbnctl_read_time(text, &wall_ms, err))
        return kbn_fail_within(err, "--%s", name);
    kbn_form_add(query, name, kbn_time_format(wall_ms).text);
    return true;
}

int kbnctl_incidents(kbnctl *ctl, int argc, char **argv) {
    const char *start = NULL, *end = NULL;
    const kbn_option options[] = {
        {"start", "TIME", "list closed ones too, from this time or so long ago, such as 7d", .value = &start},
        {"end", "TIME", "list those that began before this time", .value = &end},
    };
    kbn_command_line line = {.name = "kbnctl incidents",
                             .synopsis = "[OPTIONS]",
                             .about = "Lists the open incidents, each with its cause, or those of a range.",
                             .options = options,
                             .option_count = KBN_COUNT(options)};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    KBN_AUTO_BUFFER query = {0};
    kbn_error err;
    if (!add_time(&query, "start", start, &err) || !add_time(&query, "end", end, &err))
        return kbn_usage_error(line.name, "%s", err.text);
    const char *none = start || end ? "There was no incident in this range." : "No incident is open.";
    return kbnctl_show(ctl, (kbn_api_request){.path = PATH, .query = query.data},
                       &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = none}, as_rows);
}

/* Returns the one open incident whose id starts so, or NULL. */
static const xmlNode *find_open(xmlNode *incidents, const char *start, kbn_error *err) {
    const xmlNode *found = NULL;
    size_t count = 0;
    KBNCTL_EACH_CHILD (incident, incidents) {
        const char *id = kbn_element_get(incident, "id");
        if (id && *start && strncasecmp(id, start, strlen(start)) == 0) {
            found = incident;
            count++;
        }
    }
    if (count > 1)
        kbn_error_set(err, KBN_FAULT_INVALID,
                      "%zu open incidents have an id that starts with \"%s\"; give more of it", count, start);
    else if (!found)
        kbn_error_set(err, KBN_FAULT_MISSING,
                      "no open incident has the id \"%.60s\"; \"kbnctl incidents\" lists them", start);
    return count == 1 ? found : NULL;
}

int kbnctl_acknowledge(kbnctl *ctl, int argc, char **argv) {
    const char *comment = NULL;
    bool lift = false;
    const kbn_option options[] = {
        {"comment", "TEXT", "say what you are doing about it", .value = &comment},
        {"lift", NULL, "take the acknowledgement back", .flag = &lift},
    };
    kbn_command_line line = {.name = "kbnctl acknowledge",
                             .synopsis = "[OPTIONS] ID",
                             .about =
                                 "Notes that you are working on an incident, which ends the reminders of it "
                                 "until it gets worse. The start of its id is enough.",
                             .options = options,
                             .option_count = KBN_COUNT(options),
                             .least_arguments = 1,
                             .most_arguments = 1};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR, line, argc, argv))
        return ctl->exit_code;
    kbn_error err;
    KBN_AUTO_DOCUMENT *incidents = kbn_api_document(&ctl->api, &(kbn_api_request){.path = PATH}, &err);
    const xmlNode *incident = incidents ? find_open(incidents, kbnctl_argument(ctl, 0), &err) : NULL;
    if (!incident)
        return kbnctl_fail(ctl, &err);
    const char *id = kbn_element_get(incident, "id");
    if (lift)
        return kbnctl_delete(ctl, "/api/v1/acknowledgements", "id", id);
    KBN_AUTO_BUFFER form = {0};
    kbn_form_add(&form, "id", id);
    kbn_form_add(&form, "comment", comment);
    int exit_code =
        kbnctl_call(ctl, &(kbn_api_request){.path = "/api/v1/acknowledgements", .form = form.data});
    if (exit_code == KBN_EXIT_OK)
        printf("Acknowledged: %s\n", kbn_element_get(incident, "summary"));
    return exit_code;
}
