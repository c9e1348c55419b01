#include "tables.h"

size_t kbn_bench_tables_cover(const kbn_bench_tables *tables, const kbn_filter_numbers *positions,
                              size_t *coverers) {
    KBN_AUTO_FREE const kbn_filter **filters = kbn_alloc(positions->count, sizeof(kbn_filter *));
    for (size_t i = 0; i < positions->count; i++)
        filters[i] = tables->traffic->subscribers.items[positions->items[i]].filter;
    kbn_filters_cover(filters, positions->count, true, coverers);
    size_t uncovered = 0;
    for (size_t i = 0; i < positions->count; i++) {
        uncovered += coverers[i] == i;
        coverers[i] = positions->items[coverers[i]];
    }
    return uncovered;
}

void kbn_bench_tables_refresh(kbn_bench_tables *tables, uint32_t site) {
    const kbn_bench_subscriber *subscribers = tables->traffic->subscribers.items;
    kbn_filter_numbers active = {0};
    KBN_EACH (position, tables->at_site[site]) {
        if (tables->numbers[*position]) {
            kbn_index_remove(tables->index, tables->numbers[*position] - 1);
            tables->numbers[*position] = 0;
            tables->announced--;
        }
        if (subscribers[*position].active)
            KBN_APPEND(active, *position);
    }
    KBN_AUTO_FREE size_t *coverers = kbn_alloc(active.count, sizeof *coverers);
    tables->announced += kbn_bench_tables_cover(tables, &active, coverers);
    KBN_EACH (position, active) {
        if (coverers[position - active.items] != *position)
            continue;
        uint32_t number = kbn_index_add(tables->index, subscribers[*position].filter);
        KBN_RESERVE(tables->announcers, number + 1);
        tables->announcers.items[number] = *position;
        tables->numbers[*position] = number + 1;
    }
    free(active.items);
}

kbn_bench_tables kbn_bench_tables_make(const kbn_bench_traffic *traffic, size_t sites) {
    kbn_bench_tables tables = {.traffic = traffic,
                               .index = kbn_index_new(traffic->vocabulary->ontology),
                               .content = kbn_content_new(),
                               .sites = sites};
    tables.at_site = kbn_alloc(sites, sizeof *tables.at_site);
    tables.listed = kbn_alloc(sites, sizeof *tables.listed);
    tables.numbers = kbn_alloc(traffic->subscribers.count, sizeof *tables.numbers);
    for (uint32_t i = 0; i < traffic->subscribers.count; i++)
        KBN_APPEND(tables.at_site[traffic->subscribers.items[i].site], i);
    for (uint32_t site = 0; site < sites; site++)
        kbn_bench_tables_refresh(&tables, site);
    return tables;
}

void kbn_bench_tables_match(kbn_bench_tables *tables, const kbn_buffer *payload) {
    KBN_EACH (site, tables->wanting)
        tables->listed[site->node] = false;
    tables->matched.count = tables->wanting.count = 0;
    kbn_content_read(tables->content, "bench/kbn", payload->data, payload->size);
    const kbn_filter_numbers *numbers = kbn_index_match(tables->index, tables->content);
    KBN_EACH (number, *numbers) {
        uint32_t position = tables->announcers.items[*number];
        uint32_t site = tables->traffic->subscribers.items[position].site;
        KBN_APPEND(tables->matched, position);
        if (!tables->listed[site])
            KBN_APPEND(tables->wanting, (kbn_tree_member){site, KBN_ANY_DELAY});
        tables->listed[site] = true;
    }
}

bool kbn_bench_tables_verify(kbn_bench_tables *tables) {
    for (size_t site = 0; site < tables->sites; site++) {
        bool wants = false;
        KBN_EACH (position, tables->at_site[site]) {
            const kbn_bench_subscriber *subscriber = &tables->traffic->subscribers.items[*position];
            wants |= subscriber->active && kbn_filter_matches(subscriber->filter, tables->content);
        }
        if (wants != tables->listed[site])
            return false;
    }
    return true;
}

void kbn_bench_tables_free(kbn_bench_tables *tables) {
    kbn_index_free(tables->index);
    kbn_content_free(tables->content);
    for (size_t site = 0; site < tables->sites; site++)
        free(tables->at_site[site].items);
    free(tables->at_site);
    free(tables->announcers.items);
    free(tables->numbers);
    free(tables->listed);
    free(tables->matched.items);
    free(tables->wanting.items);
}
