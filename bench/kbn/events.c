#include "events.h"

#include "../chance.h"

#define PUBLICATION UINT64_MAX

static bool is_term(kbn_field_type type) {
    return type >= KBN_FIELD_CLASS;
}

/* Publishers use the first half of the values, by rank. Subscribers use the second for the ranks that they do
 * not share. */
static size_t draw_rank(kbn_bench_traffic *t, size_t half, bool subscriber) {
    size_t rank = kbn_chance_zipf(&t->random, half, t->scenario->zipf);
    kbn_random of_rank = {.state = rank + (uint64_t)t->scenario->seed * half};
    return subscriber && !kbn_random_chance(&of_rank, t->scenario->overlap_pct / 100) ? half + rank : rank;
}

static kbn_term draw_term(kbn_bench_traffic *t, kbn_field_type type, bool subscriber) {
    const kbn_term_pool *pool = &t->vocabulary->pools[type];
    return pool->items[draw_rank(t, pool->count / 2, subscriber)];
}

/* Any kind of the term but its topmost, which says next to nothing. */
static kbn_term draw_kind(kbn_bench_traffic *t, kbn_term term) {
    const kbn_ontology *ontology = t->vocabulary->ontology;
    kbn_terms kinds = kbn_ontology_kinds(ontology, term);
    kbn_term kind = kinds.items[kbn_random_below(&t->random, kinds.count)];
    return kbn_ontology_kinds(ontology, kind).count > 1 ? kind : term;
}

static void add_value(kbn_bench_traffic *t, kbn_field_type type, bool subscriber, kbn_buffer *out) {
    size_t values = (size_t)t->scenario->values;
    const char *quote = subscriber ? "'" : "\"";
    if (type == KBN_FIELD_NUMBER)
        kbn_buffer_printf(out, "%zu", (size_t)kbn_random_below(&t->random, values));
    else if (type == KBN_FIELD_FLAG)
        kbn_buffer_add_text(out, kbn_random_chance(&t->random, 0.5) ? "true" : "false");
    else if (type == KBN_FIELD_TEXT)
        kbn_buffer_printf(out, "%sv%zu%s", quote, draw_rank(t, values, subscriber), quote);
    else
        kbn_buffer_printf(out, subscriber ? "<%s>" : "\"%s\"",
                          kbn_ontology_iri(t->vocabulary->ontology, draw_term(t, type, subscriber)));
}

static void add_test(kbn_bench_traffic *t, size_t attribute, kbn_buffer *out) {
    kbn_field_type type = t->attributes.items[attribute];
    kbn_test_kind kind =
        type == KBN_FIELD_FLAG
            ? KBN_TEST_EQUAL
            : (kbn_test_kind)kbn_chance_weighted(&t->random, t->scenario->test_mix, KBN_TEST_KINDS);
    kbn_buffer_printf(out, "a%zu ", attribute);
    if (kind == KBN_TEST_RANGE && is_term(type)) {
        kbn_term wanted = draw_kind(t, draw_term(t, type, true));
        kbn_buffer_printf(out, "IS_A <%s>", kbn_ontology_iri(t->vocabulary->ontology, wanted));
    } else if (kind == KBN_TEST_LOOSE && type == KBN_FIELD_TEXT) {
        kbn_buffer_printf(out, "LIKE 'v%zu%%'", draw_rank(t, (size_t)t->scenario->values, true));
    } else if (kind == KBN_TEST_SET) {
        for (size_t i = 0; i < 3; i++) {
            kbn_buffer_add_text(out, i ? ", " : "IN (");
            add_value(t, type, true, out);
        }
        kbn_buffer_add_char(out, ')');
    } else {
        const char *bound = kbn_random_chance(&t->random, 0.5) ? "> " : "<= ";
        if (is_term(type))
            kbn_buffer_add_text(out, kind == KBN_TEST_LOOSE ? "SUBSUMES " : "EQUIVALENT_TO ");
        else
            kbn_buffer_add_text(out, type == KBN_FIELD_NUMBER && kind != KBN_TEST_EQUAL ? bound : "= ");
        add_value(t, type, true, out);
    }
}

/* Whether the next of `left` candidates is among the `*wanted` that are still to be picked. */
static bool picks(kbn_random *random, size_t *wanted, size_t left) {
    bool picked = kbn_random_below(random, left) < *wanted;
    *wanted -= picked;
    return picked;
}

static char *draw_filter(kbn_bench_traffic *t) {
    kbn_buffer text = {0};
    size_t wanted = 2 + kbn_chance_poisson(&t->random, t->scenario->predicates - 2);
    for (size_t i = 0; i < t->attributes.count; i++) {
        if (picks(&t->random, &wanted, t->attributes.count - i)) {
            kbn_buffer_add_text(&text, text.size ? " AND " : "");
            add_test(t, i, &text);
        }
    }
    return kbn_buffer_take(&text);
}

static void draw_message(kbn_bench_traffic *t) {
    kbn_buffer_truncate(&t->payload, 0);
    kbn_buffer_printf(&t->payload, "{\"n\":%zu", t->published++);
    size_t wanted = kbn_chance_poisson(&t->random, t->scenario->fields);
    for (size_t i = 0; i < t->attributes.count; i++) {
        if (picks(&t->random, &wanted, t->attributes.count - i)) {
            kbn_buffer_printf(&t->payload, ",\"a%zu\":", i);
            add_value(t, t->attributes.items[i], false, &t->payload);
        }
    }
    kbn_buffer_add_char(&t->payload, '}');
}

/* As near to the mix as their number allows. Classes stand in for a sort of term that the ontology lacks. */
static void choose_attributes(kbn_bench_traffic *t) {
    const kbn_scenario *s = t->scenario;
    double total = 0, so_far = 0;
    for (size_t type = 0; type < KBN_FIELD_TYPES; type++)
        total += s->type_mix[type];
    for (kbn_field_type type = 0; type < KBN_FIELD_TYPES; type++) {
        so_far += s->type_mix[type];
        while ((double)t->attributes.count + 0.5 < so_far / total * s->attributes)
            KBN_APPEND(t->attributes,
                       is_term(type) && t->vocabulary->pools[type].count < 2 ? KBN_FIELD_CLASS : type);
    }
}

static void schedule(kbn_bench_traffic *t, uint64_t now_us, uint64_t what) {
    const kbn_scenario *s = t->scenario;
    double mean_s;
    if (what == PUBLICATION)
        mean_s = 1 / s->rate;
    else
        mean_s = t->subscribers.items[what].active ? s->active_s : s->idle_s;
    if (what == PUBLICATION || s->idle_s > 0)
        kbn_heap_push(&t->due, now_us + (uint64_t)(kbn_chance_exponential(&t->random, mean_s) * 1e6), what);
}

kbn_bench_traffic kbn_bench_traffic_make(const kbn_scenario *scenario, const kbn_vocabulary *vocabulary,
                                         size_t sites) {
    kbn_bench_traffic t = {
        .scenario = scenario, .vocabulary = vocabulary, .random = {.state = (uint64_t)scenario->seed + 3}};
    choose_attributes(&t);
    size_t publishers = (size_t)scenario->publishers;
    for (uint32_t site = 0; site < sites; site++)
        if (picks(&t.random, &publishers, sites - site))
            KBN_APPEND(t.publishers, site);
    double active_share = KBN_MAX(scenario->active_s / (scenario->active_s + scenario->idle_s), 0.1);
    while ((double)t.subscribers.count < scenario->filters / active_share) {
        kbn_bench_subscriber subscriber = {.text = draw_filter(&t)};
        subscriber.filter = kbn_filter_parse(subscriber.text, vocabulary->ontology, NULL);
        subscriber.site = (uint32_t)kbn_random_below(&t.random, sites);
        subscriber.active = kbn_random_chance(&t.random, active_share);
        schedule(&t, 0, KBN_APPEND(t.subscribers, subscriber));
    }
    schedule(&t, 0, PUBLICATION);
    return t;
}

kbn_bench_traffic_event kbn_bench_traffic_next(kbn_bench_traffic *traffic) {
    kbn_heap_item next = {0};
    kbn_heap_pop(&traffic->due, &next);
    kbn_bench_traffic_event event = {.time_s = (double)next.key / 1e6};
    if (next.value == PUBLICATION) {
        event.origin =
            traffic->publishers.items[kbn_random_below(&traffic->random, traffic->publishers.count)];
        draw_message(traffic);
        event.payload = &traffic->payload;
    } else {
        traffic->subscribers.items[next.value].active ^= true;
        event.switched = &traffic->subscribers.items[next.value];
    }
    schedule(traffic, next.key, next.value);
    return event;
}

void kbn_bench_traffic_free(kbn_bench_traffic *traffic) {
    KBN_EACH (subscriber, traffic->subscribers) {
        free(subscriber->text);
        kbn_filter_free(subscriber->filter);
    }
    free(traffic->subscribers.items);
    free(traffic->publishers.items);
    free(traffic->attributes.items);
    free(traffic->due.items);
    kbn_buffer_free(&traffic->payload);
}
