#include <ctype.h>
#include <stdio.h>
#include <string.h>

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

static void print_incident(const xmlNode *incident) {
    const char *who = kbn_element_get(incident, "acknowledged_by");
    printf("Incident    %.*s, %s%s%s: %s\n", KBNCTL_SHORT_ID, count(incident, "id"),
           count(incident, "severity"), who ? ", acknowledged by " : "", who ? who : "",
           count(incident, "summary"));
}

static bool print_incidents(const kbnctl *ctl, kbn_error *err) {
    enum { MOST_PRINTED = 10 };
    KBN_AUTO_DOCUMENT *incidents =
        kbn_api_document(&ctl->api, &(kbn_api_request){.path = "/api/v1/incidents"}, err);
    if (!incidents)
        return false;
    size_t seen = 0;
    KBNCTL_EACH_CHILD (incident, incidents)
        if (seen++ < MOST_PRINTED)
            print_incident(incident);
    if (seen > MOST_PRINTED)
        printf("Incidents   %zu more; \"kbnctl incidents\" lists them all\n", seen - MOST_PRINTED);
    return true;
}

int kbnctl_status(kbnctl *ctl, int argc, char **argv) {
    kbn_command_line line = {.name = "kbnctl status",
                             .synopsis = "[OPTIONS]",
                             .about = "Says what the open incidents are, and counts the brokers, links and "
                                      "alerts that the token may see."};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    kbn_api_request request = {.path = "/api/v1/status"};
    if (ctl->format != KBNCTL_TABLE)
        return kbnctl_show(ctl, request, &(kbnctl_table){0}, kbnctl_as_one_row);
    kbn_error err;
    KBN_AUTO_DOCUMENT *status = kbn_api_document(&ctl->api, &request, &err);
    const char *open = status ? kbn_element_get(status, "incidents_open") : NULL;
    if (!status || (open && strcmp(open, "0") != 0 && !print_incidents(ctl, &err)))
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
