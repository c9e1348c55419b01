/* Converts random bridges, and compares the flows with a model that passes one message from bridge to bridge.
 * Some have rings and parallel bridges. test_convert_trees.py holds conversions to real brokers. */
#include <stdio.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/bridges.h"
#include "kbn/model/flow.h"
#include "kbn/model/topic.h"
#include "testing.h"

enum { SEEDS = 400, MOST_SITES = 5, MOST_BRIDGES = MOST_SITES, MOST_LINES = 3, TOPICS_EACH = 150 };
enum { OUT, IN };

/* Topics use some of these names too. One is a word of the mesh file, and one has a brace. */
static const char *const names[MOST_SITES] = {"hub", "north", "south", "all", "{to}"};

typedef struct {
    bool goes[2];
    const char *prefixes[2]; /* They are those of the sender in each direction. */
    char filters[2][64];
} line;

typedef struct {
    size_t ends[2]; /* The first has the bridge in its file. */
    line lines[MOST_LINES];
    size_t line_count;
    bool queues;
} bridge;

typedef struct {
    size_t site_count, bridge_count;
    bridge bridges[MOST_BRIDGES];
    kbn_buffer files[MOST_SITES];
} network;

static const char *or_quotes(const char *text) {
    return *text ? text : "\"\"";
}

static line random_line(kbn_random *random, const char *site, kbn_buffer *file, kbn_arena *arena) {
    KBN_AUTO_FREE char *named = kbn_format("%s/", site);
    const char *own = kbn_arena_strdup(arena, named), *way = PICK(random, "out", "in", "both");
    const char *pattern = PICK(random, "#", "#", "a/#", "b/#", "+", "a/+", "+/b", "a", "north/#", "");
    line made = {.goes = {*way != 'i', *way != 'o'},
                 .prefixes = {PICK(random, "", "", "", "a/", "b/"), PICK(random, "", "", own, own, "a/")}};
    if (!*pattern) {
        made.prefixes[OUT] = PICK(random, "a", "a/b");
        made.prefixes[IN] = PICK(random, "b", site);
    }
    for (int side = OUT; side <= IN; side++)
        snprintf(made.filters[side], sizeof made.filters[side], "%s%s", made.prefixes[side], pattern);
    kbn_buffer_printf(file, "topic %s %s 1 %s %s\n", or_quotes(pattern), way, or_quotes(made.prefixes[OUT]),
                      or_quotes(made.prefixes[IN]));
    return made;
}

static void make_network(kbn_random *random, network *net, kbn_arena *arena) {
    net->site_count = 2 + kbn_random_below(random, MOST_SITES - 1);
    net->bridge_count = net->site_count - kbn_random_chance(random, 0.7);
    bool is_mixed = kbn_random_chance(random, 0.2), queues = kbn_random_chance(random, 0.5);
    for (size_t i = 0; i < net->site_count; i++)
        kbn_buffer_printf(&net->files[i], "listener 1883 192.0.2.%zu\n", i);
    for (size_t i = 0; i < net->bridge_count; i++) {
        bridge *made = &net->bridges[i];
        size_t one = KBN_MIN(i + 1, net->site_count - 1), near = kbn_random_chance(random, 0.2);
        made->ends[near] = one;
        made->ends[!near] = kbn_random_below(random, one);
        made->queues = is_mixed ? kbn_random_chance(random, 0.5) : queues;
        kbn_buffer *file = &net->files[made->ends[0]];
        kbn_buffer_printf(file, "connection c%zu\naddress 192.0.2.%zu\ncleansession %s\n", i, made->ends[1],
                          made->queues ? "false" : "true");
        made->line_count = 1 + kbn_random_below(random, MOST_LINES);
        for (size_t j = 0; j < made->line_count; j++)
            made->lines[j] = random_line(random, names[made->ends[0]], file, arena);
    }
}

static bool is_subscribed(const bridge *self, int way, const char *topic) {
    KBN_AUTO(kbn_strings_free) kbn_strings filters = {0};
    for (const line *each = self->lines; each < self->lines + self->line_count; each++) {
        if (each->goes[way])
            kbn_strings_add(&filters, each->filters[way]);
        else if (way == IN)
            kbn_strings_remove(&filters, each->filters[way]);
    }
    KBN_EACH (filter, filters)
        if (kbn_topic_matches(*filter, topic))
            return true;
    return false;
}

static char *rename_topic(const bridge *self, int way, const char *topic) {
    for (const line *each = self->lines; each < self->lines + self->line_count; each++) {
        const char *strip = each->prefixes[way], *add = each->prefixes[!way];
        if (each->goes[way] && (*strip || *add) && kbn_topic_matches(each->filters[way], topic))
            return kbn_format("%s%s", add, topic + (kbn_text_starts_with(topic, strip) ? strlen(strip) : 0));
    }
    return kbn_strdup(topic);
}

typedef struct {
    size_t site;
    const bridge *by;
    const char *topic;
    unsigned passed; /* It has a bit for each site so far. */
    size_t hops, queuing_hops;
} message;

typedef struct {
    kbn_strings deliveries;
    unsigned transit;
    bool is_inexact;
} outcome;

static char *describe(const char *site, const char *topic, bool queued) {
    return kbn_format("%s gets %s%s", site, topic, queued ? " even after an outage" : "");
}

/* NOLINTNEXTLINE(misc-no-recursion): it passes each of a few sites once. */
static void pass_on(const network *net, message at, outcome *result) {
    for (const bridge *each = net->bridges; each < net->bridges + net->bridge_count; each++) {
        int way = each->ends[0] == at.site ? OUT : IN;
        if (each == at.by || each->ends[way] != at.site || !is_subscribed(each, way, at.topic))
            continue;
        KBN_AUTO_FREE char *topic = rename_topic(each, way, at.topic);
        message next = {.site = each->ends[!way],
                        .by = each,
                        .topic = topic,
                        .passed = at.passed | 1U << at.site,
                        .hops = at.hops + 1,
                        .queuing_hops = at.queuing_hops + each->queues};
        KBN_AUTO_FREE char *delivery = describe(names[next.site], topic, next.queuing_hops);
        bool loops = next.passed & 1U << next.site;
        result->is_inexact |= loops || kbn_strings_has(&result->deliveries, delivery) ||
                              (next.queuing_hops && next.queuing_hops < next.hops);
        result->transit |= at.by ? 1U << at.site : 0;
        kbn_strings_add(&result->deliveries, delivery);
        if (!loops)
            pass_on(net, next, result);
    }
}

static void follow_flows(const kbn_mesh *mesh, const char *from, const char *topic, kbn_strings *deliveries) {
    const kbn_mesh_broker *origin = kbn_mesh_find_broker(mesh, from, NULL);
    KBN_AUTO(kbn_flow_matches_free) kbn_flow_matches matches = {0};
    kbn_flows_find(mesh, origin, NULL, topic, &matches);
    KBN_EACH (match, matches) {
        KBN_AUTO_BUFFER renamed = {0};
        require(kbn_flow_rename(*match, from, topic, &renamed, NULL));
        require(kbn_mesh_find_path(mesh, origin, kbn_mesh_find_broker(mesh, match->to, NULL), NULL));
        KBN_AUTO_FREE char *delivery =
            describe(match->to, renamed.data, match->flow->service.max_age_ms == KBN_ANY_AGE);
        if (!kbn_strings_has(deliveries, delivery))
            kbn_strings_add(deliveries, delivery);
    }
}

static bool are_the_same(const kbn_strings *a, const kbn_strings *b) {
    KBN_EACH (each, *a)
        if (!kbn_strings_has(b, *each))
            return false;
    return a->count == b->count;
}

static char *random_topic(kbn_random *random, const network *net) {
    KBN_AUTO_BUFFER topic = {0};
    for (uint64_t count = 1 + kbn_random_below(random, 4); count--;)
        kbn_buffer_printf(
            &topic, "%s%s",
            PICK(random, "a", "a", "b", "b", "z", "north", names[kbn_random_below(random, net->site_count)]),
            count ? "/" : "");
    return kbn_buffer_take(&topic);
}

static const char *write_file(const char *folder, const char *name, const kbn_buffer *text) {
    static char path[512];
    snprintf(path, sizeof path, "%s/%s.conf", folder, name);
    FILE *file = fopen(path, "w");
    require(file && fputs(text->data, file) >= 0 && fclose(file) == 0);
    return path;
}

static kbn_mesh *convert(const network *net, const char *folder, kbn_conversion *conversion) {
    kbn_site_file sites[MOST_SITES] = {0};
    for (size_t i = 0; i < net->site_count; i++) {
        sites[i] = (kbn_site_file){.name = names[i], .path = names[i]};
        require(
            kbn_mosquitto_read_copy(write_file(folder, names[i], &net->files[i]), &sites[i].config, NULL));
    }
    kbn_error err;
    if (!kbn_bridges_convert(sites, net->site_count, KBN_DEFAULT_BRIDGE_MAX_AGE_MS, conversion, &err))
        fail_with("%s", err.text);
    for (size_t i = 0; i < net->site_count; i++)
        kbn_mosquitto_free(&sites[i].config);
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(write_file(folder, "mesh", &conversion->mesh), NULL, &problems);
    kbn_flows_review(mesh, &problems);
    if (problems.count)
        fail_with("%s\n%s", conversion->mesh.data, problems.lines.items[0]);
    return mesh;
}

/* Returns how many deliveries it has compared. */
static size_t compare(const network *net, const kbn_mesh *mesh, unsigned seed, const char *text) {
    kbn_random random = {seed};
    size_t compared = 0;
    for (size_t i = 0; i < TOPICS_EACH * net->site_count; i++) {
        size_t origin = i % net->site_count;
        KBN_AUTO_FREE char *topic = random_topic(&random, net);
        outcome wanted = {0};
        KBN_AUTO(kbn_strings_free) kbn_strings got = {0};
        pass_on(net, (message){.site = origin, .topic = topic}, &wanted);
        follow_flows(mesh, names[origin], topic, &got);
        if (wanted.is_inexact || !are_the_same(&wanted.deliveries, &got))
            fail_with("%s\nseed %u: %s from %s has %zu deliveries by the bridges and %zu by the flows", text,
                      seed, topic, names[origin], wanted.deliveries.count, got.count);
        for (size_t site = 0; site < net->site_count; site++)
            require(!(wanted.transit & 1U << site) || kbn_mesh_has_transit(mesh, names[site]));
        compared += got.count;
        kbn_strings_free(&wanted.deliveries);
    }
    return compared;
}

TEST(a_conversion_without_problems_delivers_just_what_the_bridges_do) {
    const char *folder = scratch_folder(), *more = getenv("KBN_BRIDGE_SEEDS");
    unsigned seeds = more ? (unsigned)strtoul(more, NULL, 10) : SEEDS;
    size_t compared = 0, refused = 0;
    for (unsigned seed = 0; seed < seeds; seed++) {
        kbn_random random = {seed};
        KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
        KBN_AUTO(kbn_conversion_free) kbn_conversion conversion = {0};
        network net = {0};
        make_network(&random, &net, &arena);
        kbn_mesh *mesh = convert(&net, folder, &conversion);
        bool is_plain_tree = net.bridge_count < net.site_count;
        for (size_t i = 0; i < net.bridge_count; i++)
            is_plain_tree &= net.bridges[i].queues == net.bridges[0].queues;
        if (is_plain_tree && conversion.problems.count)
            fail_with("seed %u: %s", seed, conversion.problems.items[0]);
        if (conversion.problems.count)
            refused++;
        else
            compared += compare(&net, mesh, seed, conversion.mesh.data);
        kbn_mesh_free(mesh);
        for (size_t i = 0; i < net.site_count; i++)
            kbn_buffer_free(&net.files[i]);
    }
    require(refused > 0 && compared > seeds);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_conversion_without_problems_delivers_just_what_the_bridges_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
