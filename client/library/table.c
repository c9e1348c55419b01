#include "table.h"

#include <stdatomic.h>
#include <string.h>

#include "kbn/base/arena.h"
#include "kbn/base/text.h"

struct kbn_client_route {
    const char *to, *next, *link_name;
    const char **via;
    size_t via_count;
    double cost_ms;
};

struct kbn_client_table {
    atomic_size_t holders;
    kbn_client_route *routes;
    size_t count;
    kbn_arena arena;
};

static const char *copy_text(const json_t *object, const char *key, kbn_arena *arena) {
    return kbn_arena_strdup(arena, json_string_value(json_object_get(object, key)));
}

static bool read_route(const json_t *object, kbn_arena *arena, kbn_client_route *route) {
    const json_t *vias = json_object_get(object, "vias");
    *route = (kbn_client_route){.to = copy_text(object, "to", arena),
                                .next = copy_text(object, "next", arena),
                                .link_name = copy_text(object, "link_name", arena),
                                .via = kbn_arena_alloc(arena, json_array_size(vias), sizeof(char *)),
                                .via_count = json_array_size(vias),
                                .cost_ms = json_number_value(json_object_get(object, "cost"))};
    for (size_t i = 0; i < route->via_count; i++)
        if (!(route->via[i] = copy_text(json_array_get(vias, i), "broker", arena)))
            return false;
    return route->to && route->next;
}

static int by_destination(const void *a, const void *b) {
    return strcmp(((const kbn_client_route *)a)->to, ((const kbn_client_route *)b)->to);
}

kbn_client_table *kbn_client_table_parse(const json_t *document, kbn_error *err) {
    const json_t *routes = json_object_get(document, "routes");
    kbn_client_table *table = kbn_alloc(1, sizeof *table);
    atomic_init(&table->holders, 1);
    table->count = json_array_size(routes);
    table->routes = kbn_arena_alloc(&table->arena, table->count, sizeof *table->routes);
    bool good = json_is_array(routes);
    for (size_t i = 0; good && i < table->count; i++)
        good = read_route(json_array_get(routes, i), &table->arena, &table->routes[i]);
    if (!good) {
        kbn_error_set(err, KBN_FAULT_INVALID, "the answer is not a routing table; check the URL");
        kbn_client_table_release(table);
        return NULL;
    }
    kbn_sort(table->routes, table->count, sizeof *table->routes, by_destination);
    return table;
}

kbn_client_table *kbn_client_table_hold(kbn_client_table *table) {
    if (table)
        atomic_fetch_add(&table->holders, 1);
    return table;
}

void kbn_client_table_release(kbn_client_table *table) {
    if (!table || atomic_fetch_sub(&table->holders, 1) > 1)
        return;
    kbn_arena_free(&table->arena);
    free(table);
}

static bool same_path(const kbn_client_route *a, const kbn_client_route *b) {
    bool same = strcmp(a->to, b->to) == 0 && strcmp(a->next, b->next) == 0 &&
                kbn_text_equal(a->link_name, b->link_name) && a->via_count == b->via_count;
    for (size_t i = 0; same && i < a->via_count; i++)
        same = strcmp(a->via[i], b->via[i]) == 0;
    return same;
}

bool kbn_client_table_same_paths(const kbn_client_table *a, const kbn_client_table *b) {
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = same_path(&a->routes[i], &b->routes[i]);
    return same;
}

size_t kbn_client_table_count(const kbn_client_table *table) {
    return table ? table->count : 0;
}

const kbn_client_route *kbn_client_table_at(const kbn_client_table *table, size_t index) {
    return table && index < table->count ? &table->routes[index] : NULL;
}

const kbn_client_route *kbn_client_table_find(const kbn_client_table *table, const char *to) {
    const kbn_client_route wanted = {.to = to};
    return table && to ? bsearch(&wanted, table->routes, table->count, sizeof wanted, by_destination) : NULL;
}

const char *kbn_client_route_to(const kbn_client_route *route) {
    return route->to;
}

const char *kbn_client_route_next(const kbn_client_route *route) {
    return route->next;
}

const char *kbn_client_route_link_name(const kbn_client_route *route) {
    return route->link_name;
}

double kbn_client_route_cost_ms(const kbn_client_route *route) {
    return route->cost_ms;
}

const char *kbn_client_route_via(const kbn_client_route *route, size_t index) {
    return index < route->via_count ? route->via[index] : NULL;
}
