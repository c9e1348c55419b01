#include "availability/rollup.h"

#include <assert.h>

kbn_link_rollup *kbn_rollup_add_link(kbn_rollup *rollup, const char *to, const char *name) {
    kbn_link_rollup *link = kbn_arena_alloc(&rollup->arena, 1, sizeof *link);
    link->to = kbn_arena_strdup(&rollup->arena, to);
    link->name = kbn_arena_strdup(&rollup->arena, name);
    KBN_APPEND(rollup->links, link);
    return link;
}

kbn_link_rollup *kbn_rollup_ensure_link(kbn_rollup *rollup, const char *to, const char *name) {
    for (size_t i = kbn_table_count(&rollup->index); i < rollup->links.count; i++) {
        kbn_link_rollup *known = rollup->links.items[i];
        kbn_table_put_text(&rollup->index, kbn_link_index_of(NULL, known->to, known->name).text, known);
    }
    kbn_link_rollup *link = kbn_table_get_text(&rollup->index, kbn_link_index_of(NULL, to, name).text);
    return link ? link : kbn_rollup_add_link(rollup, to, name);
}

static int compare_counts(const kbn_delay_count *a, const kbn_delay_count *b) {
    return a->slice != b->slice ? KBN_ORDER(a->slice, b->slice) : KBN_ORDER(a->bin, b->bin);
}

/* Reports mostly come in order, so the search starts from the end. */
void kbn_link_rollup_add_delay(kbn_link_rollup *link, kbn_delay_count count) {
    assert(count.slice < KBN_SLICES);
    size_t at = link->delays.count;
    while (at && compare_counts(&link->delays.items[at - 1], &count) > 0)
        at--;
    if (at && compare_counts(&link->delays.items[at - 1], &count) == 0)
        link->delays.items[at - 1].weight += count.weight;
    else
        KBN_INSERT(link->delays, at, count);
}

void kbn_rollup_merge(kbn_rollup *rollup, const kbn_rollup *more) {
    assert(rollup->start_ms == more->start_ms);
    rollup->is_rough |= more->is_rough;
    KBN_EACH (run, more->reports)
        KBN_APPEND(rollup->reports, *run);
    KBN_EACH (entry, more->links) {
        const kbn_link_rollup *source = *entry;
        kbn_link_rollup *link = kbn_rollup_ensure_link(rollup, source->to, source->name);
        KBN_EACH (run, source->runs)
            KBN_APPEND(link->runs, *run);
        KBN_EACH (count, source->delays)
            kbn_link_rollup_add_delay(link, *count);
        for (size_t slice = 0; slice < KBN_SLICES; slice++) {
            link->loss[slice].sum += source->loss[slice].sum;
            link->loss[slice].weight += source->loss[slice].weight;
        }
    }
}

void kbn_rollup_join(kbn_rollup *rollup) {
    KBN_AUTO_FREE kbn_state_runs **runs = kbn_alloc(rollup->links.count, sizeof(kbn_state_runs *));
    for (size_t i = 0; i < rollup->links.count; i++)
        runs[i] = &rollup->links.items[i]->runs;
    kbn_runs_join(&rollup->reports, runs, rollup->links.count);
}

void kbn_rollup_free(kbn_rollup *rollup) {
    KBN_EACH (link, rollup->links) {
        free((*link)->runs.items);
        free((*link)->delays.items);
    }
    free(rollup->links.items);
    free(rollup->reports.items);
    kbn_table_clear(&rollup->index, NULL);
    kbn_arena_free(&rollup->arena);
    *rollup = (kbn_rollup){0};
}
