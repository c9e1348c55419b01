/* The stock rules, which make XPath optional, and the set of rules that a mesh file amounts to. */
#include "incidents/symptom.h"
#include "kbn/base/text.h"
#include "rules/program.h"

/* A stock rule that starts with this reads nothing but the attributes of that element. */
#define ON_ROOT "/network"

#define TROUBLED_LINK                                                                                        \
    "FROM STREAM kbn:events [RANGE 15s STEP 1s]\n"                                                           \
    "WHERE {\n"                                                                                              \
    "  ?alert a kbn:FiringAlert ; kbn:rule ?rule ; kbn:link ?link .\n"                                       \
    "  FILTER (?rule IN ('link-down', 'link-slow', 'link-lossy'))\n"

/* None has an action: costs follow delay and loss by themselves. */
static const kbn_rule_spec stock_rules[] = {
    {
        .name = "link-down",
        .when = "//link[@state = 'down' and @kind = 'broker']",
        .severity = KBN_CRITICAL,
        .summary = "{@from} to {@to} is down: {@reason}",
    },
    {
        .name = "broker-silent",
        .when = "//broker[@state = 'silent']",
        .severity = KBN_CRITICAL,
        .summary = "{@id} has stopped reporting",
    },
    {
        .name = "broker-down",
        /* The monitor has given the broker a few seconds already. */
        .when = "//broker[@service = 'down']",
        .severity = KBN_CRITICAL,
        .summary = "{@id} is down: {@service_reason}",
    },
    {
        .name = "broker-dropping",
        /* The rate covers a minute, so bursts make one alert. */
        .when = "//broker[@dropped_per_s > 0]",
        .severity = KBN_WARNING,
        .summary = "the broker at {@id} drops {@dropped_per_s} messages a second; look for a bridge or a "
                   "subscriber that is slow or away",
    },
    {
        .name = "bridge-down",
        .when = "//broker[@bridges_down > 0]",
        .clear = "not(@service = 'down')",
        /* A broker that has just started needs a moment to connect them. */
        .for_ms = 10000,
        .severity = KBN_WARNING,
        .summary = "{@id} has {@bridges_down} of its bridges down: {@service_lost_bridges}",
    },
    {
        .name = "link-lossy",
        .when = "//link[@loss_pct > 5 and @state = 'up' and @kind = 'broker']",
        .clear = "not(@loss_pct >= 2) or @state = 'down'",
        /* This is longer than a monitor's loss window, so that an outage that is over does not fire the rule.
         */
        .for_ms = 15000,
        .severity = KBN_WARNING,
        .summary = "{@from} to {@to} loses {@loss_pct}% of its probes",
    },
    {
        .name = "link-slow",
        .when =
            "//link[@rtt_ms > 20 and @rtt_ms > 3 * @baseline_rtt_ms and @rtt_ms > @baseline_rtt_ms + 20 and "
            "@kind = 'broker']",
        .clear = "@rtt_ms < 2 * @baseline_rtt_ms + 10",
        .for_ms = 2000,
        .severity = KBN_WARNING,
        .summary =
            "{@from} to {@to} takes {round(@rtt_ms)} ms; it usually takes {round(@baseline_rtt_ms)} ms",
    },
    {
        .name = "link-saturated",
        .when = "//link[@saturated]",
        /* Routes that have another way take it well within this time. */
        .for_ms = 10000,
        .severity = KBN_WARNING,
        .summary = "{@from} to {@to} is given more than the {@full_mbps} Mbit/s that it carries, and routes "
                   "have found no way with room",
    },
    {
        .name = "link-mtu",
        .when = "//link[@mtu_black_hole]",
        .severity = KBN_WARNING,
        .summary = "{@from} to {@to} drops packets over {@path_mtu} bytes, and no ICMP says so; let ICMP "
                   "through, or lower the MTU of the route",
    },
    {
        .name = "link-budget",
        .when = "//link[@monthly_budget_bytes > 0 and @month_forecast_bytes > @monthly_budget_bytes]",
        .clear = "not(@month_forecast_bytes > 0.95 * @monthly_budget_bytes)",
        .severity = KBN_WARNING,
        .summary = "{@from} to {@to} has used {round(@month_bytes div 100000) div 10} MB this month, and is "
                   "on course "
                   "for {round(@month_forecast_bytes div 100000) div 10} MB; its budget is "
                   "{@monthly_budget_bytes div 1000000} MB",
    },
    {
        .name = "router-absent",
        .when = "//broker[@router = 'absent']",
        .severity = KBN_CRITICAL,
        .summary = "the router at {@id} does not report",
    },
    {
        .name = "router-cut-off",
        .when =
            "//broker[contains(@router_trouble, 'broker_down') or contains(@router_trouble, 'unreachable')]",
        .for_ms = 10000,
        .severity = KBN_CRITICAL,
        .summary = "the router at {@id} cannot deliver: {@router_cause_cut_off}",
    },
    {
        .name = "router-failing",
        .when = "//broker[contains(@router_trouble, 'failures')]",
        .severity = KBN_CRITICAL,
        .summary = "the router at {@id} cannot take messages: {@router_cause_failing}",
    },
    {
        .name = "router-overflow",
        .when = "//broker[contains(@router_trouble, 'overflowed')]",
        .severity = KBN_CRITICAL,
        .summary = "the router at {@id} has dropped messages: {@router_cause_overflow}",
    },
    {
        .name = "router-refusals",
        .when = "//broker[contains(@router_trouble, 'refused') or contains(@router_trouble, 'malformed')]",
        .severity = KBN_WARNING,
        .summary = "the router at {@id} has set messages aside: {@router_cause_refusals}",
    },
    {
        .name = "router-denied",
        .when = "//broker[contains(@router_trouble, 'denied')]",
        .severity = KBN_CRITICAL,
        .summary =
            "the router at {@id} has refused what its mesh file does not allow: {@router_cause_denied}",
    },
    {
        .name = "flow-single-path",
        .when = "//broker[contains(@router_trouble, 'single_paths')]",
        /* A link that has come back is held down for a while. */
        .for_ms = 30000,
        .severity = KBN_WARNING,
        .summary = "a flow from {@id} is not redundant: {@router_cause_single_paths}",
    },
    {
        .name = "router-damaged",
        .when = "//broker[contains(@router_trouble, 'damaged')]",
        .severity = KBN_CRITICAL,
        .summary = "the router at {@id} has found its data folder damaged: {@router_cause_damaged}",
    },
    {
        .name = "router-missed",
        .when = "//broker[contains(@router_trouble, 'missed')]",
        .severity = KBN_CRITICAL,
        .summary = "the router at {@id} has missed messages: {@router_cause_missed}",
    },
    {
        .name = "router-misconfigured",
        .when = "//broker[contains(@router_trouble, 'misconfigured')]",
        .severity = KBN_WARNING,
        .summary = "the broker at {@id} does not suit its router: {@router_cause_misconfigured}",
    },
    {
        .name = "duplicate-site",
        .when = "//broker[contains(@router_trouble, 'duplicate_site')]",
        .severity = KBN_CRITICAL,
        .summary = "two routers run under the name {@id}: {@router_cause_duplicate_site}",
    },
    {
        .name = "router-disk-failing",
        .when = "//broker[contains(@router_trouble, 'disk_failing')]",
        .severity = KBN_CRITICAL,
        .summary = "the router at {@id} cannot write to its disk: {@router_cause_disk_failing}",
    },
    {
        .name = "router-retained-incomplete",
        .when = "//broker[contains(@router_trouble, 'retained_incomplete')]",
        .severity = KBN_WARNING,
        .summary = "the router at {@id} lacks retained values: {@router_cause_retained_incomplete}",
    },
    {
        .name = "leftover-bridge",
        .when = "//broker[contains(@router_trouble, 'echoes')]",
        .severity = KBN_WARNING,
        .summary = "messages come back to {@id} by another way: {@router_cause_echoes}",
    },
    {
        .name = "mesh-differs",
        .when = "//broker[@router_mesh_differs]",
        /* A change takes a moment to reach every site. */
        .for_ms = 30000,
        .severity = KBN_WARNING,
        .summary = "the router at {@id} has another mesh file than the others",
    },
    {
        .name = "ontology-differs",
        .when = "//broker[@router_ontology_differs]",
        .for_ms = 10000,
        .severity = KBN_WARNING,
        .summary = "the router at {@id} has another ontology than the others, so filters save less traffic",
    },
    {
        .name = "query-stopped",
        .when = "//broker[contains(@router_trouble, 'stopped_queries')]",
        .severity = KBN_WARNING,
        .summary = "the router at {@id} has stopped a query: {@router_cause_stopped_queries}",
    },
    {
        .name = "certificate-expiring",
        .when = "//broker[@certificate_days < 30]",
        .severity = KBN_WARNING,
        .summary =
            "the certificate of {@id}, or its copy of the authority's, has {@certificate_days} days left; "
            "run \"kbnctl renew\", copy the site's keys folder to it, and reload its daemons",
    },
    {
        .name = "store-failing",
        .when = ON_ROOT "[@store = 'failing']",
        .severity = KBN_CRITICAL,
        .summary =
            "the aggregator cannot write to its store, so history waits at the monitors and no setting "
            "can be changed; free or mend its disk, and do not restart it first. Its log has the cause",
    },
    {
        .name = "aggregator-certificate-expiring",
        .when = ON_ROOT "[@aggregator_certificate_days < 30]",
        .severity = KBN_WARNING,
        .summary = "the aggregator's certificate has {@aggregator_certificate_days} days left; run \"kbnctl "
                   "renew\" or get a new one from its issuer, and reload the aggregator",
    },
    {
        .name = "authority-expiring",
        .when = ON_ROOT "[@authority_days < 30]",
        .severity = KBN_WARNING,
        .summary =
            "the authority's certificate has {@authority_days} days left; run \"kbnctl renew\", copy each "
            "host's keys folder to it, and reload all daemons",
    },
    {
        .name = KBN_FAILING_SITE,
        .is_pattern = true,
        .when = "SELECT ?site (COUNT(DISTINCT ?link) AS ?links) (MAX(?in) AS ?all)\n" TROUBLED_LINK
                "  ?alert kbn:from ?peer ; kbn:to ?site ; kbn:linksIn ?in\n"
                "}\n"
                "GROUP BY ?site\n"
                "HAVING (COUNT(DISTINCT ?peer) >= 2 && 2 * COUNT(DISTINCT ?link) > MAX(?in))",
        .severity = KBN_CRITICAL,
        .summary = "{?site} is failing: {?links} of the {?all} links to it are down, slow or lossy",
    },
    {
        .name = KBN_SHARED_CAUSE,
        .is_pattern = true,
        .when =
            "SELECT ?provider (GROUP_CONCAT(DISTINCT ?circuit; SEPARATOR = ', ') AS ?links)\n" TROUBLED_LINK
            "  ?link label:provider ?provider ; kbn:circuit ?circuit\n"
            "}\n"
            "GROUP BY ?provider\n"
            "HAVING (COUNT(DISTINCT ?circuit) >= 2)",
        .severity = KBN_WARNING,
        .summary = "links of the provider {?provider} are in trouble together: {?links}",
    },
};

/* The pattern-stopped rule is added even without the stock rules, or a pattern could stop unnoticed. */
static void watch_patterns(kbn_rules *rules, kbn_problems *problems) {
    const kbn_rule *taken = kbn_rules_find(rules, KBN_PATTERN_STOPPED);
    bool any = false;
    KBN_EACH (rule, *rules)
        any |= (*rule)->spec.is_pattern;
    if (taken)
        kbn_problems_add(problems, taken->spec.file, taken->spec.when_line,
                         "\"" KBN_PATTERN_STOPPED "\" is the name of a built-in rule; choose another");
    else if (any)
        KBN_APPEND(*rules, kbn_rule_of_stopped_patterns());
}

/* A section without "when" gives labels or a runbook to a stock rule, which may be turned off. */
static void add_notes(const kbn_rules *rules, const kbn_rule_spec *notes, kbn_problems *problems) {
    kbn_rule *rule = kbn_rules_find(rules, notes->name);
    if (rule) {
        kbn_rule_set_notes(rule, notes);
        return;
    }
    kbn_suggestion near = {.word = notes->name};
    for (size_t i = 0; i < KBN_COUNT(stock_rules); i++) {
        if (kbn_text_equal(stock_rules[i].name, notes->name))
            return;
        kbn_suggestion_offer(&near, stock_rules[i].name);
    }
    kbn_problems_add(problems, notes->file, notes->when_line,
                     "[rule %s] has no \"when\", and is no stock rule; %s%s%s", notes->name,
                     near.best ? "did you mean \"" : "add a line \"when = ...\"", near.best ? near.best : "",
                     near.best ? "\"?" : "");
}

kbn_rules kbn_rules_compile(const kbn_mesh *mesh, kbn_problems *problems) {
    kbn_rules rules = {0};
    KBN_EACH (spec, mesh->rules) {
        kbn_rule *rule = spec->when ? kbn_rule_compile(spec, mesh, problems) : NULL;
        if (rule)
            KBN_APPEND(rules, rule);
    }
    for (size_t i = 0; mesh->aggregator.stock_rules && i < KBN_COUNT(stock_rules); i++) {
        /* A pattern on a label that the mesh does not use is left out, as it would only cost memory. */
        KBN_AUTO(kbn_problems_free) kbn_problems unused_label = {0};
        const kbn_rule_spec *spec = &stock_rules[i];
        kbn_rule *rule = kbn_rules_find(&rules, spec->name)
                             ? NULL
                             : kbn_rule_compile(spec, mesh, spec->is_pattern ? &unused_label : problems);
        if (rule) {
            rule->origin = KBN_RULE_STOCK;
            rule->program->of_root_alone = kbn_text_starts_with(spec->when, ON_ROOT);
            if (rule->program->of_root_alone)
                rule->why_not_native = "it reads only <network> itself, so its snapshot has no brokers";
            KBN_APPEND(rules, rule);
        }
    }
    watch_patterns(&rules, problems);
    KBN_EACH (spec, mesh->rules)
        if (!spec->when)
            add_notes(&rules, spec, problems);
    return rules;
}
