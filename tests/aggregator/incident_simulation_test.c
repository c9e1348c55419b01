/* Puts seeded faults on networks of many shapes, and counts how often the incidents are the right ones.
 * With KBN_VERBOSE set, it prints each miss. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "faulty_network.h"
#include "kbn/base/text.h"
#include "notify/calls.h"

enum { FAULT_SECONDS = 45, MOST_RECOVERY_SECONDS = 120, CALM_SECONDS = 10 };

typedef struct {
    size_t tried[FAULT_KIND_COUNT], right[FAULT_KIND_COUNT];
    size_t untellable, with_two_calls;
    size_t pairs, pairs_with_two, pairs_named;
} score;

typedef struct {
    kbn_strings causes;
    size_t calls;
} outcome;

static void free_outcome(outcome *o) {
    kbn_strings_free(&o->causes);
}

static bool is_any_open(const kbn_engine *engine) {
    KBN_EACH (incident, engine->incidents.all)
        if (!(*incident)->is_closed)
            return true;
    return kbn_table_count(&engine->alerts) > 0;
}

static void step(faulty_network *n, outcome *o) {
    const kbn_callee webhook = {0};
    kbn_engine *engine = n->world.engine;
    faulty_network_step(n);
    kbn_calls_enrol(engine, webhook.id);
    int64_t due_ms;
    for (kbn_incident_call call; (call = kbn_calls_begin(engine, &webhook, n->world.now, &due_ms)).kind;
         o->calls++)
        kbn_calls_end(engine, &webhook, &call, true, n->world.now);
}

/* The recovery counts too, since it must open no incident of its own. */
static outcome run(faulty_network *n, const fault *faults, size_t count) {
    const kbn_engine *engine = n->world.engine;
    int64_t began_wall_ms = n->world.now.wall_ms;
    outcome o = {0};
    faulty_network_set(n, faults, count);
    for (int i = 0; i < FAULT_SECONDS; i++)
        step(n, &o);
    faulty_network_set(n, NULL, 0);
    for (int i = 0, calm = 0; calm < CALM_SECONDS; i++) {
        require(i < MOST_RECOVERY_SECONDS);
        step(n, &o);
        calm = is_any_open(engine) ? 0 : calm + 1;
    }
    KBN_EACH (incident, engine->incidents.all)
        if ((*incident)->opened_wall_ms > began_wall_ms && !(*incident)->is_merged)
            KBN_APPEND(o.causes, cause_name(&(*incident)->cause));
    return o;
}

static size_t count_hits(const faulty_network *n, fault f, const fault *also) {
    size_t count = 0;
    for (size_t i = 0; i < n->circuits.count; i++)
        count += fault_hits(n, f, i) && (!also || fault_hits(n, *also, i));
    return count;
}

/* Links cannot tell a fault from another that hits just the same ones. Only a site's power or broker, and a
 * hop, leave more evidence than that. */
static bool can_be_told(const faulty_network *n, fault f) {
    if (f.kind == FAULT_AGGREGATOR || f.kind == FAULT_BROKER || (f.kind == FAULT_SITE && f.harm == HARM_CUT))
        return true;
    size_t hits = count_hits(n, f, NULL);
    if (hits < 2 && f.kind != FAULT_LINK)
        return false;
    for (size_t i = 0; i < n->sites.count; i++) {
        fault twin = {.kind = FAULT_SITE, .index = i};
        bool is_other = f.kind != FAULT_SITE || f.index != i;
        if (is_other && n->sites.items[i].circuits.count == hits && count_hits(n, twin, &f) == hits)
            return f.kind == FAULT_LINK && f.harm != HARM_CUT;
    }
    return true;
}

static void print_miss(const char *network, const faulty_network *n, const fault *faults, size_t count,
                       const outcome *o) {
    if (!getenv("KBN_VERBOSE"))
        return;
    printf("%s:", network);
    for (const fault *f = faults; f < faults + count; f++) {
        KBN_AUTO_FREE char *name = fault_name(n, *f);
        printf(" [%s, harm %d, %zu circuits]", name, f->harm, count_hits(n, *f, NULL));
    }
    printf(" gave %zu calls and", o->calls);
    KBN_EACH (cause, o->causes)
        printf(" [%s]", *cause);
    printf("\n");
}

static bool names(const outcome *o, const faulty_network *n, fault f) {
    KBN_AUTO_FREE char *name = fault_name(n, f);
    return kbn_strings_has(&o->causes, name);
}

static void try_one(const char *network, faulty_network *n, fault_kind kind, score *s) {
    fault f = faulty_network_draw(n, kind);
    if (!can_be_told(n, f)) {
        s->untellable++;
        return;
    }
    KBN_AUTO(free_outcome) outcome o = run(n, &f, 1);
    bool is_right = o.causes.count == 1 && names(&o, n, f);
    s->tried[kind]++;
    s->right[kind] += is_right;
    s->with_two_calls += o.calls == 2;
    if (!is_right || o.calls != 2)
        print_miss(network, n, &f, 1, &o);
}

/* An aggregator that is cut off sees no second fault, and neither does it see one within the first. */
static void try_two(const char *network, faulty_network *n, score *s) {
    fault two[2];
    for (size_t i = 0; i < 2; i++)
        two[i] = faulty_network_draw(n, (fault_kind)kbn_random_below(&n->random, FAULT_AGGREGATOR));
    size_t shared = count_hits(n, two[0], &two[1]);
    if (shared == count_hits(n, two[0], NULL) || shared == count_hits(n, two[1], NULL))
        return;
    KBN_AUTO(free_outcome) outcome o = run(n, two, 2);
    s->pairs++;
    s->pairs_with_two += o.causes.count == 2;
    s->pairs_named += o.causes.count == 2 && names(&o, n, two[0]) && names(&o, n, two[1]);
    if (o.causes.count != 2)
        print_miss(network, n, two, 2, &o);
}

static void try_network(const char *name, faulty_network n, size_t rounds, score *s) {
    for (size_t round = 0; round < rounds; round++) {
        for (fault_kind kind = 0; kind < FAULT_KIND_COUNT; kind++)
            try_one(name, &n, kind, s);
        for (int i = 0; i < 4; i++)
            try_two(name, &n, s);
    }
    faulty_network_free(&n);
}

static void judge(const score *s) {
    size_t tried = 0, right = 0;
    for (fault_kind kind = 0; kind < FAULT_KIND_COUNT; kind++) {
        printf("%s: %zu of %zu; ", kbn_cause_kind_names[kind], s->right[kind], s->tried[kind]);
        require(s->tried[kind] > 0);
        tried += s->tried[kind];
        right += s->right[kind];
    }
    printf("\none fault: %zu of %zu gave one incident with the right cause, and %zu two calls; %zu more "
           "could not be "
           "told\ntwo faults: %zu of %zu gave two incidents, and %zu with both causes right\n",
           right, tried, s->with_two_calls, s->untellable, s->pairs_with_two, s->pairs, s->pairs_named);
    assert_true(100 * right >= 95 * tried);
    assert_true(100 * s->with_two_calls >= 90 * tried);
    assert_true(100 * s->pairs_with_two >= 90 * s->pairs);
}

static uint64_t first_seed(void) {
    const char *text = getenv("KBN_SEED");
    return text ? strtoull(text, NULL, 10) : 1;
}

TEST(faults_on_hubs_and_spokes_get_their_incidents) {
    static const size_t shapes[][2] = {{1, 8}, {2, 12}, {2, 12}, {2, 6}, {3, 30}, {2, 20}};
    score s = {0};
    for (size_t i = 0; i < KBN_COUNT(shapes); i++) {
        KBN_AUTO_FREE char *name = kbn_format("%zu hubs, %zu factories", shapes[i][0], shapes[i][1]);
        try_network(name, faulty_network_of_hubs(100 * first_seed() + i, shapes[i][0], shapes[i][1]), 8, &s);
    }
    judge(&s);
}

TEST(faults_on_public_backbones_get_their_incidents) {
    const char *data = getenv("KBN_DATA");
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/topologies/*.csv", data ? data : "../shared/data");
    glob_t files;
    if (glob(pattern, 0, NULL, &files) != 0) {
        printf("there is no %s; KBN_DATA names the folder of the data sets\n", pattern);
        skip();
    }
    score s = {0};
    for (size_t i = 0; i < files.gl_pathc; i++) {
        if (strstr(files.gl_pathv[i], ".expected."))
            continue;
        faulty_network n = faulty_network_of_file(100 * first_seed() + i, files.gl_pathv[i]);
        try_network(strrchr(files.gl_pathv[i], '/') + 1, n, n.circuits.count > 200 ? 2 : 5, &s);
    }
    globfree(&files);
    judge(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_on_hubs_and_spokes_get_their_incidents),
        cmocka_unit_test(faults_on_public_backbones_get_their_incidents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
