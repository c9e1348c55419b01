#include <ctype.h>
#include <stdio.h>

#include "commands.h"
#include "output.h"

static const char *count(const xmlNode *status, const char *name) {
    const char *value = kbn_element_get(status, name);
    return value ? value : "?";
}

static void print_contact(const xmlNode *contact) {
    const char *kind = count(contact, "kind"), *name = kbn_element_get(contact, "name");
    const char *problem = kbn_element_get(contact, "problem");
    printf("%c%-10s %s%s%s since %s%s%s\n", toupper((unsigned char)*kind), kind + (*kind != 0),
           name ? name : "", name ? ", " : "", count(contact, "state"), count(contact, "since"),
           problem ? ": " : "", problem ? problem : "");
}

int kbnctl_status(kbnctl *ctl, int argc, char **argv) {
    kbn_command_line line = {.name = "kbnctl status",
                             .synopsis = "[OPTIONS]",
                             .about = "Counts the brokers, links and alerts that the token may see."};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    kbn_api_request request = {.path = "/api/v1/status"};
    if (ctl->format != KBNCTL_TABLE)
        return kbnctl_show(ctl, request, &(kbnctl_table){0}, kbnctl_as_one_row);
    kbn_error err;
    KBN_AUTO_DOCUMENT *status = kbn_api_document(&ctl->api, &request, &err);
    if (!status)
        return kbnctl_fail(ctl, &err);
    printf("Aggregator  %s, at %s\n", count(status, "version"), count(status, "time"));
    printf("Brokers     %s, %s silent\n", count(status, "brokers"), count(status, "brokers_silent"));
    printf("Links       %s, %s down, %s unknown\n", count(status, "links"), count(status, "links_down"),
           count(status, "links_unknown"));
    printf("Alerts      %s firing, %s pending\n", count(status, "alerts_firing"),
           count(status, "alerts_pending"));
    for (const xmlNode *contact = status->children; contact; contact = contact->next)
        print_contact(contact);
    return KBN_EXIT_OK;
}
