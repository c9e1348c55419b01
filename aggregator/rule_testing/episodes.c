#include "rule_testing/episodes.h"

#include "kbn/aggregator/backtest.h"

typedef struct {
    kbn_alert_facts alert;
    int64_t fired_ms, resolved_ms;
} episode;

static int by_time(const void *left, const void *right) {
    const episode *a = *(episode *const *)left, *b = *(episode *const *)right;
    return a->fired_ms != b->fired_ms ? KBN_ORDER(a->fired_ms, b->fired_ms)
                                      : kbn_link_key_compare(&a->alert.subject, &b->alert.subject);
}

static void show(const episode *e, int64_t duration_ms, xmlNode *backtest) {
    const kbn_link_key *subject = &e->alert.subject;
    xmlNode *element = kbn_element_add(backtest, "episode");
    kbn_set_text(element, subject->to ? "from" : "broker", subject->from);
    kbn_set_text(element, "to", subject->to);
    kbn_set_text(element, "name", subject->name);
    kbn_set_text(element, "kind", subject->to ? kbn_link_kind_names[subject->kind] : NULL);
    kbn_set_time(element, "fired", e->fired_ms);
    if (e->resolved_ms != KBN_NEVER)
        kbn_set_time(element, "resolved", e->resolved_ms);
    kbn_set_integer(element, "duration_ms", duration_ms);
    kbn_set_text(element, "summary", e->alert.summary);
}

void kbn_episodes_view(kbn_cursor events, int64_t end_wall_ms, xmlNode *backtest) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    KBN_ARRAY(episode *) all = {0};
    kbn_table firing = {0};
    kbn_cursor content;
    kbn_event event;
    for (kbn_record_kind kind;
         kbn_record_next(&events, &kind, &content) && kbn_event_decode(content, &event);) {
        episode *e = kbn_table_remove(&firing, &event.alert.id, sizeof event.alert.id);
        if (e) {
            e->resolved_ms = event.wall_ms;
            continue;
        }
        e = kbn_arena_alloc(&arena, 1, sizeof *e);
        *e = (episode){.alert = event.alert, .fired_ms = event.wall_ms, .resolved_ms = KBN_NEVER};
        kbn_table_put(&firing, &event.alert.id, sizeof event.alert.id, e);
        KBN_APPEND(all, e);
    }
    KBN_SORT(all, by_time);
    int64_t firing_ms = 0;
    for (size_t i = 0; i < all.count; i++) {
        int64_t duration_ms = KBN_MIN(all.items[i]->resolved_ms, end_wall_ms) - all.items[i]->fired_ms;
        firing_ms += duration_ms;
        if (i < KBN_MAX_EPISODES)
            show(all.items[i], duration_ms, backtest);
    }
    kbn_element_lists(backtest, "episode");
    kbn_set_integer(backtest, "episode_count", (int64_t)all.count);
    kbn_set_integer(backtest, "firing_ms", firing_ms);
    kbn_table_clear(&firing, NULL);
    free(all.items);
}
