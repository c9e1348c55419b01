/* Random schedules of faults. KBN_SEED names the first, and KBN_SCHEDULES says how many are tried. */
#include "checks.h"
#include "random_faults.h"

/* So many take about a minute under the sanitizers, as in CI. */
enum { DEFAULT_SCHEDULES = 1300, STEPS = 40, PATIENCE_MS = 90000, LOOK_MS = 250 };

static const char plain[] = "[router]\n" JOIN_WINDOW;
static const char subscribable[] = "[router]\n" JOIN_WINDOW "[knowledge]\nsubscribable = #";

static int64_t channelled; /* how many messages have taken a channel */

static world *random_world(uint64_t seed, bool subscribing) {
    kbn_random random = {~seed};
    KBN_AUTO_BUFFER links = {0};
    unsigned wants[MAX_SITES];
    uint64_t sites = 3 + kbn_random_below(&random, kbn_random_chance(&random, 0.1) ? MAX_SITES - 2 : 3);
    for (uint64_t i = 0; i < sites; i++) {
        wants[i] = (unsigned)kbn_random_below(&random, subscribing ? 2 : 1U << TOPICS);
        for (uint64_t j = 0, parent = i ? kbn_random_below(&random, i) : 0; j < i; j++)
            if (j == parent || kbn_random_chance(&random, subscribing ? 0.8 : 0.4))
                kbn_buffer_printf(&links, "%c%c ", (int)('a' + i), (int)('a' + j));
    }
    world *w = world_new(seed, links.data, wants, subscribing ? subscribable : plain);
    world_vary(w);
    return w;
}

static void publish_at_random(world *w) {
    bool retain = pick(w, 5) == 0 && !w->mesh->knowledge.subscribable.count;
    size_t size = retain && pick(w, 3) == 0 ? 0 : 1 + (size_t)pick(w, pick(w, 40) ? 300 : 150000);
    int origin = pick(w, w->site_count), topic = pick(w, retain ? RETAINED_TOPICS : TOPICS);
    world_publish(w, (publication){.origin = origin,
                                   .topic = topic,
                                   .size = size,
                                   .qos = pick(w, 3),
                                   .retain = retain,
                                   .expires = !retain && pick(w, 4) == 0});
}

static bool is_settled(const world *w) {
    for (int i = 0; i < w->site_count; i++)
        if (world_counter(w, i, KBN_ROUTER_LOG_BYTES) || w->sites[i].served != w->sites[i].subscribed)
            return false;
    return world_all_delivered(w) && world_retained_agree(w);
}

static void subscribe_at_random(world *w) {
    world_subscribe(w, pick(w, w->site_count), pick(w, TOPICS));
}

static void run_schedule(uint64_t seed) {
    bool subscribing = seed % 8 < 2;
    world *w = random_world(seed, subscribing);
    unsigned kinds = world_choose_kinds(w, subscribing);
    for (int i = 0; subscribing && i < 3 * w->site_count; i++)
        subscribe_at_random(w);
    for (int step = 0; step < STEPS; step++) {
        if (subscribing)
            (pick(w, 6) ? world_give_random_channel : subscribe_at_random)(w);
        if (pick(w, 2) == 0)
            world_strike(w, kinds);
        for (int burst = pick(w, 4); burst; burst--)
            publish_at_random(w);
        world_run(w, pick(w, 4) ? pick(w, 30) : pick(w, 700));
    }
    world_heal(w);
    world_run(w, 100);
    for (int waited_ms = 0; !is_settled(w); waited_ms += LOOK_MS) {
        if (waited_ms >= PATIENCE_MS)
            world_explain(w);
        if (waited_ms >= PATIENCE_MS)
            fail_with("seed %" PRIu64 ": %s", seed,
                      !world_all_delivered(w)    ? "a message is lost"
                      : !world_retained_agree(w) ? "retained values differ"
                                                 : "a log is not empty, or a subscription not active");
        world_run(w, LOOK_MS);
    }
    for (int i = 0; i < w->site_count; i++)
        if (world_counter(w, i, KBN_ROUTER_MALFORMED) || world_counter(w, i, KBN_ROUTER_OVERFLOWED) ||
            w->sites[i].dead_letters)
            fail_with("seed %" PRIu64 ": a router has dropped something", seed);
    for (int i = 0; i < w->site_count; i++)
        channelled += world_counter(w, i, KBN_ROUTER_CHANNELLED);
    world_free(w);
}

/* A loop would keep a log from emptying, or bring a message back to its origin. A quarter of the schedules
 * have subscriptions, and channels of any shape. */
TEST(random_faults_lose_repeat_reorder_and_roll_back_nothing) {
    world_for_each_seed(DEFAULT_SCHEDULES, run_schedule);
    assert_true(getenv("KBN_SEED") || getenv("KBN_SCHEDULES") || channelled > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_faults_lose_repeat_reorder_and_roll_back_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
