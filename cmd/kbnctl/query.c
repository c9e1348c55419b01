#include <stdio.h>

#include "commands.h"
#include "output.h"

static const char *text_of(const xmlNode *element) {
    const xmlNode *text = element->children;
    return text && text->type == XML_TEXT_NODE ? (const char *)text->content : NULL;
}

/* A value stands alone, so that a shell can take it as it is. */
static void print_result(const kbnctl *ctl, xmlNode *result) {
    const char *value = text_of(result);
    if (value && ctl->format == KBNCTL_TABLE) {
        puts(value);
        return;
    }
    if (value)
        kbn_set_text(kbn_element_add(result, "row"), "value", value);
    KBNCTL_EACH_CHILD (row, result) {
        kbn_set_text(row, "value", text_of(row));
    }
    kbnctl_print(ctl, result, &(kbnctl_table){.when_empty = "Nothing is selected."});
}

int kbnctl_query(kbnctl *ctl, int argc, char **argv) {
    kbn_command_line line = {
        .name = "kbnctl query",
        .synopsis = "[OPTIONS] XPATH",
        .about = "Prints what an XPath 1.0 expression selects in the network document, or its value.\n"
                 "  kbnctl query '//link[@rtt_ms > 100]'\n"
                 "  kbnctl query 'count(//link[@state = \"down\"])'",
        .least_arguments = 1,
        .most_arguments = 1};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    KBN_AUTO_BUFFER query = {0};
    kbn_form_add(&query, "xpath", kbnctl_argument(ctl, 0));
    kbn_api_request request = {.path = "/api/v1/query", .query = query.data};
    if (ctl->format == KBNCTL_JSON || ctl->format == KBNCTL_XML)
        return kbnctl_show(ctl, request, NULL, NULL);
    kbn_error err;
    KBN_AUTO_DOCUMENT *result = kbn_api_document(&ctl->api, &request, &err);
    if (!result)
        return kbnctl_fail(ctl, &err);
    print_result(ctl, result);
    return KBN_EXIT_OK;
}
