/* Random flows under random faults. KBN_SEED names the first schedule, and KBN_SCHEDULES says how many are
 * tried.
 *
 * In some schedules the sites go over from one mesh file to another, one by one. In others, one site without
 * transit has a copy that lets it send, get and carry everything. */
#include <string.h>

#include "checks.h"
#include "faults.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "random_faults.h"
#include "random_flows.h"

enum { DEFAULT_SCHEDULES = 400, STEPS = 40, PATIENCE_MS = 90000, LOOK_MS = 250, NOBODY = -1 };
/* An age leaves out the time on the wires, and a router cannot take back what its slow broker has. */
enum { AGE_SLACK_MS = 5000 };

/* How often a publication has arrived at a site, for each of its arrivals by the present file. */
typedef struct {
    int copies[MAX_SITES][MAX_FLOWS + 1];
    bool is_promised;  /* All sites had the present file by then. */
    bool is_owed;      /* Its origin had, so it must arrive, though perhaps under a former topic. */
    unsigned reached;  /* the sites that have got it */
    unsigned unmarked; /* the sites that have got it as a retained value, and have set no marker since */
    bool may_stray;
} outcome;

typedef struct {
    flow_model model, former;
    int cheat;             /* the site that has edited its copy */
    unsigned not_reloaded; /* the sites that still have the former file */
    unsigned kinds;
    bool reloads, has_strays;
    KBN_ARRAY(outcome) outcomes;
} schedule;

static struct { int64_t marks, deliveries, renamed, denied, too_old, values_compared; } seen;

/* ---- No byte goes astray ---- */

static bool may_get(const flow_model *model, const world *w, const publication *sent, int index) {
    if (flow_model_is_private(model, sent))
        return false;
    /* Only an origin knows which sites have subscribed. The others go by what is subscribable. */
    bool has_asked = w->sites[index].subscribed || sent->origin == ((const schedule *)w->test)->cheat;
    bool is_subscriber = model->is_subscribable && sent->topic == 0 && !*sent->prefix && has_asked;
    return model->transit >> index & 1U || is_subscriber || flow_model_arrivals(model, sent, index).count;
}

static void check_frame(world *w, int from, int to, kbn_cursor frame) {
    const schedule *run = w->test;
    /* Nobody can keep a site from giving away what it has. */
    if (from == run->cheat)
        return;
    const uint8_t *mark = frame.at;
    while ((mark = memmem(mark, (size_t)(frame.end - mark), MARK_START, sizeof MARK_START - 1)) &&
           frame.end - mark >= MARK_BYTES) {
        int number;
        memcpy(&number, mark + sizeof MARK_START - 1, sizeof number);
        mark += MARK_BYTES;
        /* The end of a fragment can cut a mark short, and then the next one tells. */
        if (frame.end - mark < MARK_BYTES || memcmp(mark, mark - MARK_BYTES, MARK_BYTES) != 0)
            continue;
        const publication *sent = &w->publications.items[number];
        seen.marks++;
        check(w,
              to == sent->origin || run->outcomes.items[number].may_stray ||
                  may_get(&run->model, w, sent, to) || may_get(&run->former, w, sent, to),
              "%c gets bytes of %d from %c", 'a' + to, number, 'a' + from);
    }
}

/* ---- Deliveries ---- */

static void write_topic(const char *prefix, const publication *sent, int number, char topic[32]) {
    snprintf(topic, 32, "%st%d/%d", prefix, sent->topic, sent->retain ? -1 : number);
}

/* Returns which of the arrivals has this topic, or NOBODY. */
static int find_arrival(const model_arrivals *arrivals, const publication *sent, int number,
                        const char *topic) {
    for (int i = 0; i < arrivals->count; i++) {
        char allowed[32];
        write_topic(arrivals->items[i].prefix, sent, number, allowed);
        if (strcmp(allowed, topic) == 0)
            return i;
    }
    return NOBODY;
}

/* Messages on one topic match the same flows, so they have one priority and keep their order. */
static void check_order(const site *at, int number, int arrival) {
    const world *w = at->world;
    const schedule *run = w->test;
    const publication *sent = &w->publications.items[number];
    if (world_may_come_late(w, sent))
        return;
    for (int later = number + 1; later < (int)run->outcomes.count; later++) {
        const publication *other = &w->publications.items[later];
        bool is_alike = other->origin == sent->origin && other->topic == sent->topic &&
                        strcmp(other->prefix, sent->prefix) == 0;
        check(w,
              !is_alike || !run->outcomes.items[later].copies[at->index][arrival] ||
                  world_may_overtake(w, other),
              "%s gets %d after %d", at->name, number, later);
    }
}

static void check_published(site *at, const kbn_message *message) {
    world *w = at->world;
    const schedule *run = w->test;
    int number = world_number_of(message);
    if (kbn_topic_matches("kbn/router/+/marker", message->topic))
        KBN_EACH (result, run->outcomes)
            result->unmarked &= ~(1U << at->index);
    if (number < 0 || at->index == run->cheat || kbn_text_starts_with(message->topic, "kbn/"))
        return;
    if (w->is_logged)
        printf("%" PRId64 " %s: the router delivers %d on %s\n", world_now_ms(w), at->name, number,
               message->topic);
    const publication *sent = &w->publications.items[number];
    outcome *result = &run->outcomes.items[number];
    result->unmarked |= (unsigned)message->retain << at->index;
    result->reached |= 1U << at->index;
    if (result->may_stray)
        return;
    char own[32];
    write_topic(sent->prefix, sent, number, own);
    model_arrivals present = flow_model_arrivals(&run->model, sent, at->index);
    model_arrivals former = flow_model_arrivals(&run->former, sent, at->index);
    int arrival = find_arrival(&present, sent, number, message->topic);
    bool is_restored = sent->retain && at->index == sent->origin && strcmp(own, message->topic) == 0;
    check(w,
          arrival != NOBODY || is_restored || find_arrival(&former, sent, number, message->topic) != NOBODY,
          "%s gets %d on %s", at->name, number, message->topic);
    if (sent->retain || !result->is_promised)
        return;
    check(w, arrival != NOBODY, "%s gets %d by the former file", at->name, number);
    int *copies = &result->copies[at->index][arrival], max_age_ms = present.items[arrival].max_age_ms;
    check(w, !*copies || world_may_repeat(at, sent), "%s gets %d twice on %s", at->name, number,
          message->topic);
    bool age_is_known = run->kinds == NETWORK && sent->taken_ms;
    check(w, !max_age_ms || !age_is_known || world_now_ms(w) - sent->taken_ms < max_age_ms + AGE_SLACK_MS,
          "%s gets %d although it is too old", at->name, number);
    /* A broker's old save can repeat a message whose first copy was dropped as too old. */
    if (!*copies && !(max_age_ms && sent->may_repeat))
        check_order(at, number, arrival);
    ++*copies;
    seen.deliveries++;
    seen.renamed += strcmp(own, message->topic) != 0;
}

/* ---- The outcome ---- */

static bool are_joined(const world *w, int from, int to, const model_arrivals *arrivals) {
    const schedule *run = w->test;
    return from != run->cheat && to != run->cheat &&
           flow_model_has_path(&run->model, w, from, to, arrivals->may_avoid_metered);
}

static bool may_be_too_old(const model_arrivals *arrivals) {
    for (int i = 0; i < arrivals->count; i++)
        if (arrivals->items[i].max_age_ms)
            return true;
    return false;
}

static bool is_delivered(const world *w, int number, bool explain) {
    const schedule *run = w->test;
    const publication *sent = &w->publications.items[number];
    const outcome *result = &run->outcomes.items[number];
    if (sent->retain || sent->excused || !result->is_owed || w->sites[sent->origin].damaged_records)
        return true;
    for (int to = 0; to < w->site_count; to++) {
        model_arrivals arrivals = flow_model_arrivals(&run->model, sent, to);
        model_arrivals former = flow_model_arrivals(&run->former, sent, to);
        if (!result->is_promised && (result->reached >> to & 1U || may_be_too_old(&former)))
            continue;
        for (int i = 0; i < arrivals.count; i++) {
            if (result->copies[to][i] || arrivals.items[i].max_age_ms ||
                !are_joined(w, sent->origin, to, &arrivals))
                continue;
            if (explain)
                printf("%c lacks %d under \"%s\"\n", 'a' + to, number, arrivals.items[i].prefix);
            return false;
        }
    }
    return true;
}

/* Whether another topic than that of the publication, at any site, has given values to this topic. */
static bool has_other_source(const world *w, const publication *sent, int index, const char *topic) {
    const schedule *run = w->test;
    KBN_EACH (other, w->publications) {
        if (!other->retain || (other->origin == sent->origin && other->topic == sent->topic &&
                               strcmp(other->prefix, sent->prefix) == 0))
            continue;
        char own[32];
        write_topic(other->prefix, other, 0, own);
        model_arrivals present = flow_model_arrivals(&run->model, other, index);
        model_arrivals former = flow_model_arrivals(&run->former, other, index);
        if ((other->origin == index && strcmp(own, topic) == 0) ||
            find_arrival(&present, other, 0, topic) != NOBODY ||
            find_arrival(&former, other, 0, topic) != NOBODY)
            return true;
    }
    return false;
}

static int retained_at(const world *w, int index, const char *topic) {
    const kbn_message *value = broker_retained(&w->sites[index].broker, topic);
    return value ? world_number_of(value) : NOBODY;
}

/* A topic with one source ends with that source's value. An origin that has lost its folder cannot know what
 * its clients have deleted meanwhile, and the other test has the topics with several sources. */
static bool has_converged(const world *w, const publication *sent, bool explain) {
    const schedule *run = w->test;
    char own[32], topic[32];
    write_topic(sent->prefix, sent, 0, own);
    if (!sent->retain || run->has_strays || w->sites[sent->origin].state_losses ||
        has_other_source(w, sent, sent->origin, own))
        return true;
    for (int to = 0; to < w->site_count; to++) {
        model_arrivals arrivals = flow_model_arrivals(&run->model, sent, to);
        for (int i = 0; i < arrivals.count && are_joined(w, sent->origin, to, &arrivals); i++) {
            write_topic(arrivals.items[i].prefix, sent, 0, topic);
            if (has_other_source(w, sent, to, topic))
                continue;
            seen.values_compared++;
            if (retained_at(w, to, topic) == retained_at(w, sent->origin, own))
                continue;
            if (explain)
                printf("%c retains %d on %s, and %c has %d on %s\n", 'a' + to, retained_at(w, to, topic),
                       topic, 'a' + sent->origin, retained_at(w, sent->origin, own), own);
            return false;
        }
    }
    return true;
}

static bool is_settled(const world *w, bool explain) {
    for (int number = 0; number < (int)w->publications.count; number++)
        if (!is_delivered(w, number, explain) || !has_converged(w, &w->publications.items[number], explain))
            return false;
    return true;
}

/* ---- A schedule ---- */

static world *random_world(uint64_t seed) {
    kbn_random random = {~seed};
    KBN_AUTO_BUFFER links = {0};
    for (uint64_t i = 1, sites = 3 + kbn_random_below(&random, 4); i < sites; i++)
        for (uint64_t j = 0, parent = kbn_random_below(&random, i); j < i; j++)
            if (j == parent || kbn_random_chance(&random, 0.5))
                kbn_buffer_printf(&links, "%c%c ", (int)('a' + i), (int)('a' + j));
    world *w = world_new_empty(seed, links.data);
    w->marks_payloads = true;
    w->check_frame = check_frame;
    w->check_published = check_published;
    return w;
}

static void hand_out_files(world *w, schedule *run) {
    unsigned transit = (unsigned)pick(w, 1 << w->site_count);
    bool is_subscribable = pick(w, 4) == 0;
    bool reloads = run->reloads = pick(w, 3) == 0;
    int suspect = pick(w, w->site_count);
    run->cheat = !reloads && pick(w, 2) && !(transit >> suspect & 1U) ? suspect : NOBODY;
    run->model = flow_model_new(w, transit, is_subscribable);
    run->former = reloads ? flow_model_new(w, transit, is_subscribable) : run->model;
    w->mesh = flow_model_write(&run->model, w);
    for (int i = 0; i < w->site_count; i++) {
        if (reloads)
            w->sites[i].own_mesh = flow_model_write(&run->former, w);
        if (i == run->cheat)
            w->sites[i].own_mesh =
                world_read_mesh(w, "[knowledge]\nsubscribable = #\n[flow all]\ntopics = #", NULL);
        run->not_reloaded |= (unsigned)reloads << i;
        w->sites[i].wants = (1U << TOPICS) - 1;
        world_start(w, i);
    }
    world_run(w, 10);
}

static void reload(world *w, int index) {
    schedule *run = w->test;
    if (!(run->not_reloaded >> index & 1U))
        return;
    if (w->is_logged)
        printf("%" PRId64 " %c: gets the present file\n", world_now_ms(w), 'a' + index);
    kbn_mesh *former = w->sites[index].own_mesh;
    w->sites[index].own_mesh = NULL;
    world_reload(w, index);
    kbn_mesh_free(former);
    run->not_reloaded &= ~(1U << index);
}

static void publish_at_random(world *w) {
    publication what = {.origin = pick(w, w->site_count), .qos = pick(w, 3), .retain = pick(w, 4) == 0};
    what.topic = pick(w, what.retain ? RETAINED_TOPICS : TOPICS);
    if (!what.retain || pick(w, 3))
        what.size = (size_t)4 * MARK_BYTES + (size_t)pick(w, pick(w, 40) ? 300 : 100000);
    if (pick(w, 4) == 0)
        snprintf(what.prefix, sizeof what.prefix, "to/%c/", 'a' + pick(w, w->site_count));
    world_publish(w, what);
}

/* A router takes a new flow's messages only once its broker has confirmed the filters. */
static bool has_present_file(const world *w, int index) {
    const schedule *run = w->test;
    return !(run->not_reloaded >> index & 1U) && w->sites[index].router &&
           kbn_core_is_subscribed(kbn_pipeline_core(w->sites[index].router));
}

static bool all_have_present_file(const world *w) {
    for (int i = 0; i < w->site_count; i++)
        if (!has_present_file(w, i))
            return false;
    return true;
}

/* Only the marker tells a router that has lost its folder from a new one, whose broker's values are its
 * clients'. */
static void strike(world *w) {
    schedule *run = w->test;
    int losses[MAX_SITES] = {0};
    for (int i = 0; i < w->site_count; i++)
        losses[i] = w->sites[i].state_losses;
    world_strike(w, run->kinds);
    for (int i = 0; i < w->site_count; i++) {
        KBN_EACH (result, run->outcomes) {
            result->may_stray |= w->sites[i].state_losses > losses[i] && result->unmarked >> i & 1U;
            run->has_strays |= result->may_stray;
        }
    }
}

static void count_what_routers_have_seen(const world *w) {
    const schedule *run = w->test;
    bool files_differ = run->cheat != NOBODY || run->reloads;
    for (int i = 0; i < w->site_count; i++) {
        int64_t denied = world_counter(w, i, KBN_ROUTER_DENIED);
        check(w, !denied || files_differ, "%c has refused something, although all have one file", 'a' + i);
        check(w, !world_counter(w, i, KBN_ROUTER_MALFORMED) && !w->sites[i].dead_letters,
              "%c has dropped something", 'a' + i);
        seen.denied += denied;
        seen.too_old += world_counter(w, i, KBN_ROUTER_EXPIRED);
    }
}

static void run_schedule(uint64_t seed) {
    schedule run = {0};
    world *w = random_world(seed);
    w->test = &run;
    hand_out_files(w, &run);
    world_vary(w);
    run.kinds = world_choose_kinds(w, run.model.is_subscribable || run.cheat != NOBODY);
    /* To a router without its folder, a value that the former file has left behind looks like a client's. */
    if (run.reloads)
        run.kinds &= ~(unsigned)FOLDERS;
    for (int i = 0; run.model.is_subscribable && i < w->site_count; i++)
        if (pick(w, 2))
            world_subscribe(w, i, 0);
    bool is_promised = !run.not_reloaded;
    for (int step = 0; step < STEPS; step++) {
        if (run.model.is_subscribable)
            world_give_random_channel(w);
        if (step > STEPS / 4)
            reload(w, pick(w, w->site_count));
        is_promised = is_promised || all_have_present_file(w);
        if (pick(w, 2) == 0)
            strike(w);
        for (int burst = pick(w, 4); burst; burst--)
            publish_at_random(w);
        while (run.outcomes.count < w->publications.count) {
            bool is_owed =
                is_promised || has_present_file(w, w->publications.items[run.outcomes.count].origin);
            KBN_APPEND(run.outcomes, (outcome){.is_promised = is_promised, .is_owed = is_owed});
        }
        world_run(w, pick(w, 4) ? pick(w, 30) : pick(w, 700));
    }
    for (int i = 0; i < w->site_count; i++)
        reload(w, i);
    world_heal(w);
    /* What a fault has held up gets time to go astray, too. */
    world_run(w, 3000);
    for (int waited_ms = 0; !is_settled(w, waited_ms >= PATIENCE_MS); waited_ms += LOOK_MS) {
        check(w, waited_ms < PATIENCE_MS, "it has not settled");
        world_run(w, LOOK_MS);
    }
    count_what_routers_have_seen(w);
    world_free(w);
    free(run.outcomes.items);
}

TEST(random_flows_deliver_what_they_say_and_leak_no_byte) {
    world_for_each_seed(DEFAULT_SCHEDULES, run_schedule);
    printf("%" PRId64 " marks in frames, %" PRId64 " deliveries, %" PRId64 " renamed, %" PRId64
           " denied, %" PRId64 " too old\n",
           seen.marks, seen.deliveries, seen.renamed, seen.denied, seen.too_old);
    assert_true(getenv("KBN_SEED") ||
                (seen.marks && seen.renamed && seen.denied && seen.too_old && seen.values_compared));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_flows_deliver_what_they_say_and_leak_no_byte)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
