#include "chains.h"

#include "kbn/base/clock.h"
#include "kbn/model/topic.h"

enum { MAX_WAY_SHOWN = 300 };

typedef struct {
    KBN_ARRAY(const kbn_bridge_hop *) departures;
    kbn_bridge_chains arrivals; /* They are those from the present origin. */
} junction;

typedef struct {
    junction *junctions;     /* There is one for each site. */
    kbn_bridge_chains found; /* They are those from the present origin, with the shortest first. */
    size_t total;
    kbn_table reported; /* Each line gets one problem of each kind. */
    kbn_remap_space *space;
    kbn_remarks *remarks;
} search;

typedef enum { LOOP, REPEAT, PARTIAL_QUEUE } problem_kind;

static bool is_first_report(search *self, problem_kind kind, const kbn_mosquitto_option *line) {
    uintptr_t key[] = {kind, (uintptr_t)line};
    return !kbn_table_put(&self->reported, key, sizeof key, self);
}

/* Returns the sites as in "a > b > c". The caller frees the text. */
static char *describe_way(const kbn_bridge_chain *chain) {
    KBN_ARRAY(const char *) names = {0};
    for (const kbn_bridge_chain *at = chain; at; at = at->before)
        KBN_APPEND(names, at->hop->to->name);
    KBN_AUTO_BUFFER text = {0};
    kbn_buffer_add_text(&text, chain->origin->name);
    for (size_t i = names.count; i--;)
        kbn_buffer_printf(&text, " > %s", text.size > MAX_WAY_SHOWN && i ? "..." : names.items[i]);
    free(names.items);
    return kbn_buffer_take(&text);
}

static bool has_passed(search *self, const kbn_bridge_chain *chain, const kbn_bridged_site *site) {
    for (; chain; chain = chain->before, self->space->steps++)
        if (chain->hop->from == site)
            return true;
    return false;
}

static bool take_same_hops(search *self, const kbn_bridge_chain *a, const kbn_bridge_chain *b) {
    for (; a && b && a->hop == b->hop; self->space->steps++) {
        a = a->before;
        b = b->before;
    }
    return a == b;
}

/* Each site on a loop finds it. It is told once, unless it has a line that no loop has had yet. */
static void report_loop(search *self, const kbn_bridge_chain *chain) {
    bool is_new = false;
    for (const kbn_bridge_chain *at = chain; at; at = at->before)
        is_new |= is_first_report(self, LOOP, at->rule->subscriber);
    if (!is_new)
        return;
    KBN_AUTO_FREE char *way = describe_way(chain);
    bool echo = chain->before && chain->before->hop->connection == chain->hop->connection;
    kbn_findings_add(
        &self->remarks->problems, chain->rule->subscriber,
        "messages on %.200s come back to their origin (%s), and a flow never brings them back; %s",
        chain->remap.filter, way,
        echo ? "the cause is try_private false" : "break the loop, and add its links to the mesh later");
}

static void report_repeat(search *self, const kbn_bridge_chain *chain, const kbn_bridge_chain *earlier) {
    if (!is_first_report(self, REPEAT, chain->rule->subscriber))
        return;
    KBN_AUTO_FREE char *way = describe_way(chain);
    KBN_AUTO_FREE char *other_way = describe_way(earlier);
    kbn_findings_add(
        &self->remarks->problems, chain->rule->subscriber,
        "messages on %.200s arrive twice, by this line (%s) and by %s:%d (%s), and a flow delivers "
        "them once; remove one of the two ways",
        chain->remap.filter, way, earlier->rule->subscriber->file, earlier->rule->subscriber->line,
        other_way);
}

/* A flow has one max_age from end to end, so it cannot wait out one hop's outage and not another's. */
static void check_queues(search *self, const kbn_bridge_chain *chain) {
    if (chain->shortest_queue_ms || !chain->longest_queue_ms)
        return;
    const kbn_mosquitto_option *forgets = NULL, *queues = NULL;
    for (const kbn_bridge_chain *at = chain; at; at = at->before) {
        if (at->rule->queue_ms)
            queues = at->rule->subscriber;
        else
            forgets = at->rule->subscriber;
    }
    if (!queues || !is_first_report(self, PARTIAL_QUEUE, forgets))
        return;
    KBN_AUTO_FREE char *way = describe_way(chain);
    kbn_findings_add(
        &self->remarks->problems, forgets,
        "messages on %.200s (%s) wait out an outage at %s:%d, and not at this line. Their flow has one "
        "max_age, and drops them at both; give the lines the same QoS and kind of session",
        chain->remap.filter, way, queues->file, queues->line);
}

static bool replaces(search *self, const kbn_bridge_chain *wide, const kbn_bridge_chain *narrow) {
    return wide->shortest_queue_ms >= narrow->shortest_queue_ms &&
           wide->longest_queue_ms >= narrow->longest_queue_ms &&
           kbn_remap_covers(self->space, &wide->remap, &narrow->remap);
}

/* Compares a chain with those that have arrived at its end, and returns whether it adds anything. */
static bool is_news(search *self, const kbn_bridge_chain *chain, const kbn_bridge_chains *arrivals) {
    KBN_EACH (each, *arrivals) {
        kbn_bridge_chain *earlier = *each;
        if (earlier->redundant || !kbn_remap_overlaps(self->space, &earlier->remap, &chain->remap))
            continue;
        if (!take_same_hops(self, earlier, chain))
            report_repeat(self, chain, earlier);
        if (replaces(self, earlier, chain))
            return false;
        earlier->redundant = replaces(self, chain, earlier);
    }
    return true;
}

static bool may_follow(const kbn_bridge_chain *before, const kbn_bridge_hop *hop) {
    return !before || before->hop->connection != hop->connection || hop->echoes;
}

/* Looks for a hop that takes the chain's messages back to their origin. */
static void check_return(search *self, const kbn_bridge_chain *chain) {
    KBN_EACH (hop, self->junctions[chain->hop->to->index].departures) {
        if ((*hop)->to != chain->origin || !may_follow(chain, *hop))
            continue;
        KBN_EACH (rule, (*hop)->rules) {
            kbn_bridge_chain loop = {.origin = chain->origin, .before = chain, .hop = *hop, .rule = rule};
            if (kbn_remap_compose(self->space, &chain->remap, &rule->remap, &loop.remap))
                report_loop(self, &loop);
        }
    }
}

static void take_rule(search *self, const kbn_bridged_site *origin, const kbn_bridge_chain *before,
                      const kbn_bridge_hop *hop, const kbn_bridge_hop_rule *rule) {
    kbn_bridge_chain chain = {
        .origin = origin,
        .before = before,
        .hop = hop,
        .rule = rule,
        .remap = rule->remap,
        .shortest_queue_ms = KBN_MIN(rule->queue_ms, before ? before->shortest_queue_ms : KBN_NEVER),
        .longest_queue_ms = KBN_MAX(rule->queue_ms, before ? before->longest_queue_ms : 0)};
    if (before && !kbn_remap_compose(self->space, &before->remap, &rule->remap, &chain.remap))
        return;
    /* A later line has narrowed a wildcard to topics that never leave their site. */
    if (kbn_topic_is_local(chain.remap.filter))
        return;
    check_return(self, &chain);
    kbn_bridge_chains *arrivals = &self->junctions[hop->to->index].arrivals;
    if (!is_news(self, &chain, arrivals))
        return;
    kbn_bridge_chain *kept = kbn_arena_alloc(&self->space->arena, 1, sizeof *kept);
    *kept = chain;
    KBN_APPEND(*arrivals, kept);
    KBN_APPEND(self->found, kept);
    self->total++;
}

static bool is_over_limit(const search *self) {
    return self->total > KBN_MAX_BRIDGE_CHAINS || kbn_remap_space_is_spent(self->space);
}

/* Tries each hop from the end of `before`, or from the origin if that is NULL. */
static void extend(search *self, const kbn_bridged_site *origin, const kbn_bridge_chain *before) {
    const kbn_bridged_site *site = before ? before->hop->to : origin;
    KBN_EACH (each, self->junctions[site->index].departures) {
        const kbn_bridge_hop *hop = *each;
        if (!may_follow(before, hop) || has_passed(self, before, hop->to))
            continue;
        for (size_t i = 0; i < hop->rules.count && !is_over_limit(self); i++)
            take_rule(self, origin, before, hop, &hop->rules.items[i]);
    }
}

static void follow_from(search *self, const kbn_bridged_site *origin, kbn_bridge_chains *chains) {
    self->found.count = 0;
    extend(self, origin, NULL);
    for (size_t i = 0; i < self->found.count && !is_over_limit(self); i++)
        if (!self->found.items[i]->redundant)
            extend(self, origin, self->found.items[i]);
    KBN_EACH (chain, self->found) {
        self->junctions[(*chain)->hop->to->index].arrivals.count = 0;
        if ((*chain)->redundant)
            continue;
        check_queues(self, *chain);
        KBN_APPEND(*chains, *chain);
    }
}

bool kbn_bridge_chains_follow(const kbn_bridged_sites *sites, const kbn_bridge_hops *hops,
                              kbn_remap_space *space, kbn_bridge_chains *chains, kbn_remarks *remarks,
                              kbn_error *err) {
    search self = {
        .junctions = kbn_alloc(sites->all.count, sizeof(junction)), .space = space, .remarks = remarks};
    KBN_EACH (hop, *hops)
        if (hop->rules.count)
            KBN_APPEND(self.junctions[hop->from->index].departures, hop);
    KBN_EACH (site, sites->all)
        follow_from(&self, *site, chains);
    for (size_t i = 0; i < sites->all.count; i++) {
        free(self.junctions[i].departures.items);
        free(self.junctions[i].arrivals.items);
    }
    free(self.junctions);
    free(self.found.items);
    kbn_table_clear(&self.reported, NULL);
    return self.total <= KBN_MAX_BRIDGE_CHAINS ||
           kbn_fail(err,
                    "there are more chains of topic lines than the limit of %d; convert fewer sites, and add "
                    "the rest to their flows",
                    KBN_MAX_BRIDGE_CHAINS);
}
