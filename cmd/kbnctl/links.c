#include <string.h>

#include "commands.h"
#include "kbn/base/text.h"
#include "kbn/model/link.h"
#include "output.h"

static const kbnctl_column columns[] = {
    {"from", "FROM", KBNCTL_TEXT, false},        {"to", "TO", KBNCTL_TEXT, false},
    {"name", "NAME", KBNCTL_TEXT, true},         {"kind", "KIND", KBNCTL_TEXT, false},
    {"state", "STATE", KBNCTL_TEXT, false},      {"since", "FOR", KBNCTL_AGE, true},
    {"rtt_ms", "RTT ms", KBNCTL_NUMBER, false},  {"jitter_ms", "JITTER ms", KBNCTL_NUMBER, true},
    {"loss_pct", "LOSS %", KBNCTL_NUMBER, true}, {"bandwidth_mbps", "Mbit/s", KBNCTL_NUMBER, true},
    {"cost", "COST", KBNCTL_NUMBER, true},       {"reason", "REASON", KBNCTL_TEXT, true},
};

static const kbnctl_column usage_columns[] = {
    {"from", "FROM", KBNCTL_TEXT, false},
    {"to", "TO", KBNCTL_TEXT, false},
    {"name", "NAME", KBNCTL_TEXT, true},
    {"month_bytes", "MONTH", KBNCTL_BYTES, false},
    {"month_forecast_bytes", "FORECAST", KBNCTL_BYTES, false},
    {"monthly_budget_bytes", "BUDGET", KBNCTL_BYTES, true},
    {"month_message_bytes", "MESSAGES", KBNCTL_BYTES, true},
    {"month_routing_bytes", "ROUTING", KBNCTL_BYTES, true},
    {"month_heartbeat_bytes", "HEARTBEATS", KBNCTL_BYTES, true},
    {"month_probe_bytes", "PROBES", KBNCTL_BYTES, true},
    {"month_bandwidth_test_bytes", "TESTS", KBNCTL_BYTES, true},
    {"month_report_bytes", "REPORTS", KBNCTL_BYTES, true},
};

typedef struct {
    const char *from, *to, *state, *kind;
} link_filter;

static bool has(const xmlNode *link, const char *attribute, const char *wanted) {
    return !wanted || kbn_text_equal(kbn_element_get(link, attribute), wanted);
}

/* XML has lost the types, and a name may look like a number. */
static void add_link(xmlNode *links, const xmlNode *link) {
    static const char *const texts[] = {"from", "to", "name", "reason", "address"};
    xmlNode *copy = kbn_element_add(links, "link");
    for (const xmlAttr *attribute = link->properties; attribute; attribute = attribute->next) {
        const char *name = (const char *)attribute->name, *value = kbn_element_get(link, name);
        bool typed = kbn_word_find(texts, KBN_COUNT(texts), name) == KBN_COUNT(texts);
        kbn_milli number;
        if (typed && kbn_milli_parse(value, strlen(value), &number))
            kbn_set_milli(copy, name, number);
        else if (typed && (strcmp(value, "true") == 0 || strcmp(value, "false") == 0))
            kbn_set_flag(copy, name, *value == 't');
        else
            kbn_set_text(copy, name, value);
    }
}

static bool normalize(const char **word, const char *const *known, size_t count) {
    size_t index = *word ? kbn_word_find(known, count, *word) : 0;
    if (*word && index < count)
        *word = known[index];
    return index < count;
}

int kbnctl_links(kbnctl *ctl, int argc, char **argv) {
    link_filter only = {0};
    bool shows_usage = false;
    const kbn_option options[] = {
        {"from", "BROKER", "only the links from this broker", .value = &only.from},
        {"to", "BROKER", "only the links to this broker", .value = &only.to},
        {"state", "STATE", "only those that are up, down or unknown", .value = &only.state},
        {"kind", "KIND", "only those to a broker, or to a client", .value = &only.kind},
        {"usage", NULL, "show KBN's own bytes on each link this month, by purpose", .flag = &shows_usage},
    };
    kbn_command_line line = {.name = "kbnctl links",
                             .synopsis = "[OPTIONS]",
                             .about = "Lists links with their latest values.",
                             .options = options,
                             .option_count = KBN_COUNT(options)};
    if (!kbnctl_parse(ctl, KBNCTL_AGGREGATOR | KBNCTL_FORMATS, line, argc, argv))
        return ctl->exit_code;
    if (!normalize(&only.state, kbn_link_state_names, KBN_LINK_STATE_COUNT))
        return kbn_usage_error(line.name, "--state is up, down or unknown");
    if (!normalize(&only.kind, kbn_link_kind_names, KBN_LINK_KIND_COUNT))
        return kbn_usage_error(line.name, "--kind is broker or client");

    kbn_error err;
    KBN_AUTO_DOCUMENT *network =
        kbn_api_document(&ctl->api, &(kbn_api_request){.path = "/api/v1/network"}, &err);
    if (!network)
        return kbnctl_fail(ctl, &err);
    KBN_AUTO_DOCUMENT *links = kbn_document_new("links");
    kbn_element_lists(links, "link");
    KBNCTL_EACH_CHILD (broker, network) {
        KBNCTL_EACH_CHILD (link, broker) {
            if (has(link, "from", only.from) && has(link, "to", only.to) && has(link, "state", only.state) &&
                has(link, "kind", only.kind))
                add_link(links, link);
        }
    }
    bool filtered = only.from || only.to || only.state || only.kind;
    kbnctl_table table = {KBNCTL_COLUMNS(columns)};
    if (shows_usage)
        table = (kbnctl_table){KBNCTL_COLUMNS(usage_columns)};
    table.when_empty =
        filtered ? "No link matches." : "No links yet. Start kbn-monitor, or try kbnctl import.";
    kbnctl_print(ctl, links, &table);
    return KBN_EXIT_OK;
}
