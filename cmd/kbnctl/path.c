#include "path.h"

#include <stdio.h>

#include "commands.h"
#include "kbn/base/text.h"

static const kbnctl_column columns[] = {
    {"when", NULL, KBNCTL_TEXT, false},           {"number", "HOP", KBNCTL_TEXT, false},
    {"address", "ADDRESS", KBNCTL_TEXT, false},   {"rtt_ms", "RTT ms", KBNCTL_NUMBER, false},
    {"loss_pct", "LOSS %", KBNCTL_NUMBER, false}, {"balanced", "BALANCED", KBNCTL_TEXT, true},
    {"fault", "FAULT", KBNCTL_TEXT, true},        {"path_mtu", NULL, KBNCTL_NUMBER, false},
};

static void add_rows(xmlNode *traceroute, xmlNode *rows) {
    KBNCTL_EACH_CHILD (hop, traceroute) {
        xmlNode *row = kbn_element_copy(rows, hop);
        kbn_set_text(row, "when", kbn_element_get(traceroute, "when"));
        kbn_set_text(row, "path_mtu", kbn_element_get(traceroute, "path_mtu"));
    }
}

static void print_table(const kbnctl *ctl, xmlNode *traceroute) {
    const char *when = kbn_element_get(traceroute, "when"), *time = kbn_element_get(traceroute, "time");
    const char *mtu = kbn_element_get(traceroute, "path_mtu");
    if (when && time)
        printf("%s, as of %s:\n", kbn_text_equal(when, "now") ? "Now" : "\nBefore", time);
    KBN_AUTO_DOCUMENT *rows = kbn_document_new("rows");
    add_rows(traceroute, rows);
    kbnctl_print(ctl, rows,
                 &(kbnctl_table){KBNCTL_COLUMNS(columns), .when_empty = "The hops are not known."});
    if (mtu)
        printf("The path's MTU is %s bytes%s.\n", mtu,
               kbn_element_get(traceroute, "mtu_black_hole") ? "; larger packets vanish, and no ICMP says so"
                                                             : "");
}

void kbnctl_print_path(const kbnctl *ctl, xmlNode *path) {
    KBN_AUTO_DOCUMENT *rows = kbn_document_new("rows");
    KBNCTL_EACH_CHILD (traceroute, path) {
        if (ctl->format == KBNCTL_CSV)
            add_rows(traceroute, rows);
        else
            print_table(ctl, traceroute);
    }
    const char *summary = kbn_element_get(path, "summary");
    if (ctl->format == KBNCTL_CSV)
        kbnctl_print(ctl, rows, &(kbnctl_table){KBNCTL_COLUMNS(columns)});
    else if (summary)
        printf("\nOn this path, %s.\n", summary);
    else if (!xmlFirstElementChild(path))
        puts("No traceroute of this link is known.");
}

int kbnctl_path(kbnctl *ctl, int argc, char **argv) {
    kbn_command_line line = {.name = "kbnctl path",
                             .synopsis = "[OPTIONS] FROM TO [NAME]",
                             .about = "Shows the IP hops of a link, now and before, and the first bad one.",
                             .least_arguments = 2,
                             .most_arguments = 3};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    KBN_AUTO_BUFFER query = {0};
    kbn_form_add(&query, "from", kbnctl_argument(ctl, 0));
    kbn_form_add(&query, "to", kbnctl_argument(ctl, 1));
    kbn_form_add(&query, "name", kbnctl_argument(ctl, 2));
    kbn_api_request request = {.path = "/api/v1/path", .query = query.data};
    if (ctl->format == KBNCTL_JSON || ctl->format == KBNCTL_XML)
        return kbnctl_show(ctl, request, NULL, NULL);
    kbn_error err;
    KBN_AUTO_DOCUMENT *path = kbn_api_document(&ctl->api, &request, &err);
    if (!path)
        return kbnctl_fail(ctl, &err);
    kbnctl_print_path(ctl, path);
    return KBN_EXIT_OK;
}
