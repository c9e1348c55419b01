#include "exits.h"

#include "kbn/base/text.h"

/* This sums up some of a site's links. */
typedef struct {
    size_t count, up, unmetered_up;
    const kbn_mesh_link *metered;  /* This is the first metered one that is up, or else any metered one. */
    const kbn_mesh_link *budgeted; /* This is the first with a budget. */
    const kbn_mesh_link *first;
    bool metered_is_up;
} link_sum;

static void add_link(link_sum *sum, const kbn_mesh_link *link, bool is_up) {
    sum->count++;
    sum->up += is_up;
    sum->unmetered_up += is_up && !link->metered;
    if (link->metered && (!sum->metered || (is_up && !sum->metered_is_up))) {
        sum->metered = link;
        sum->metered_is_up = is_up;
    }
    if (!sum->budgeted && link->monthly_budget_bytes)
        sum->budgeted = link;
    if (!sum->first)
        sum->first = link;
}

static bool is_metered(const link_sum *sum) {
    return sum->metered && !sum->unmetered_up;
}

static const kbn_mesh_link *charged_link(const char *source, const link_sum *own, const link_sum *all) {
    if (is_metered(own))
        return own->metered;
    if (!own->count && is_metered(all))
        return all->metered;
    if (own->budgeted && !own->budgeted->metered)
        return own->budgeted;
    return source ? own->first : NULL;
}

static void add_exit(kbn_exits *exits, const char *source, const link_sum *own, const link_sum *all) {
    for (size_t i = 0; i < exits->count; i++)
        if (kbn_text_equal(exits->items[i].source, source))
            return;
    if (exits->count == KBN_MAX_EXITS)
        return;
    /* Once all else has died, the kernel may have moved its default route to the metered line. */
    exits->items[exits->count++] = (kbn_exit){.source = source,
                                              .metered = is_metered(own) || is_metered(all),
                                              .suspect = own->count && !own->up,
                                              .charged = charged_link(source, own, all)};
}

static link_sum sum_from(const kbn_mesh_broker *site, const bool *is_down, const char *source) {
    link_sum sum = {0};
    for (size_t i = 0; i < site->links.count; i++)
        if (kbn_text_equal(site->links.items[i].source, source))
            add_link(&sum, &site->links.items[i], !is_down[i]);
    return sum;
}

static void add_exits(kbn_exits *exits, const kbn_mesh_broker *site, const bool *is_down, const link_sum *all,
                      bool metered) {
    link_sum own = sum_from(site, is_down, NULL);
    if (is_metered(&own) == metered)
        add_exit(exits, NULL, &own, all);
    KBN_EACH (link, site->links) {
        if (!link->source)
            continue;
        own = sum_from(site, is_down, link->source);
        if (is_metered(&own) == metered)
            add_exit(exits, link->source, &own, all);
    }
}

kbn_exits kbn_exits_of(const kbn_mesh_broker *site, const bool *is_down) {
    link_sum all = {0};
    for (size_t i = 0; i < site->links.count; i++)
        add_link(&all, &site->links.items[i], !is_down[i]);
    kbn_exits exits = {0};
    add_exits(&exits, site, is_down, &all, false);
    add_exits(&exits, site, is_down, &all, true);
    return exits;
}
