#include "random_flows.h"

#include <stdio.h>
#include <string.h>

#include "random_faults.h"

static bool has(unsigned set, int member) {
    return set >> member & 1U;
}

static unsigned some_of(world *w, int count) {
    return 1 + (unsigned)pick(w, (1 << count) - 1);
}

flow_model flow_model_new(world *w, unsigned transit, bool is_subscribable) {
    flow_model model = {
        .flow_count = 1 + pick(w, MAX_FLOWS), .transit = transit, .is_subscribable = is_subscribable};
    for (int i = 0; i < model.flow_count; i++) {
        model_flow *flow = &model.flows[i];
        flow->from = some_of(w, w->site_count);
        flow->to = some_of(w, w->site_count);
        flow->topics = some_of(w, TOPICS);
        flow->excepts_retained = pick(w, 6) == 0;
        flow->naming = (unsigned)pick(w, NAMING_COUNT);
        flow->max_age_ms = pick(w, 4) ? 0 : 200 + pick(w, 2000);
        flow->priority = pick(w, 3);
        flow->is_redundant = pick(w, 4) == 0;
        flow->avoids_metered = pick(w, 6) == 0;
    }
    for (int i = 0; i < w->site_count; i++) {
        model.wants[i] = pick(w, 4) ? 0 : 1U << pick(w, TOPICS);
        model.keeps[i] = pick(w, 3) ? 0 : 1U << pick(w, TOPICS);
        for (int peer = 0; peer < i; peer++) {
            bool is_metered = w->wires[i][peer].exists && pick(w, 6) == 0;
            model.metered[i] |= (unsigned)is_metered << peer;
            model.metered[peer] |= (unsigned)is_metered << i;
        }
    }
    return model;
}

/* ---- The file ---- */

static void write_sites(kbn_buffer *out, const char *key, unsigned sites) {
    kbn_buffer_printf(out, "%s = %s", key, sites ? "" : "none");
    for (int i = 0; i < MAX_SITES; i++)
        if (has(sites, i))
            kbn_buffer_printf(out, "%c,", 'a' + i);
    kbn_buffer_add_char(out, '\n');
}

static void write_filters(kbn_buffer *out, const char *prefix, unsigned topics, const char *last_level) {
    for (int topic = 0; topic < TOPICS; topic++)
        if (has(topics, topic))
            kbn_buffer_printf(out, "%st%d/%s,", prefix, topic, last_level);
}

static void write_flow(kbn_buffer *out, const model_flow *flow, int number) {
    static const char *const namings[] = {[PLAIN] = "",
                                          [BY_ORIGIN] = "add_prefix = by/{from}/",
                                          [MERGED] = "add_prefix = all-",
                                          [ADDRESSED] = "strip_prefix = to/{to}/"};
    static const char *const priorities[] = {"low", "normal", "high"};
    const char *prefix = flow->naming == ADDRESSED ? "to/{to}/" : "";
    kbn_buffer_printf(out, "[flow f%d]\n%s\npriority = %s\n", number, namings[flow->naming],
                      priorities[flow->priority]);
    kbn_buffer_printf(out, "redundant = %s\nmetered = %s\n", flow->is_redundant ? "on" : "off",
                      flow->avoids_metered ? "off" : "on");
    write_sites(out, "from", flow->from);
    write_sites(out, "to", flow->to);
    kbn_buffer_add_text(out, "topics = ");
    write_filters(out, prefix, flow->topics, "#");
    kbn_buffer_add_text(out, "\nexcept = ");
    write_filters(out, prefix, flow->excepts_retained ? flow->topics : 0, "-1");
    kbn_buffer_add_char(out, '\n');
    if (flow->max_age_ms)
        kbn_buffer_printf(out, "max_age = %dms\n", flow->max_age_ms);
}

kbn_mesh *flow_model_write(const flow_model *model, const world *w) {
    KBN_AUTO_BUFFER text = {0};
    if (model->is_subscribable)
        kbn_buffer_add_text(&text, "[knowledge]\nsubscribable = t0/#\n");
    kbn_buffer_add_text(&text, "[router]\ncompression = off\n" JOIN_WINDOW);
    write_sites(&text, "transit", model->transit);
    for (int i = 0; i < model->flow_count; i++)
        write_flow(&text, &model->flows[i], i);
    for (int a = 0; a < w->site_count; a++)
        for (int b = 0; b < w->site_count; b++)
            if (has(model->metered[a], b))
                kbn_buffer_printf(&text, "[link %c -> %c]\nmetered = on\n", 'a' + a, 'a' + b);
    KBN_AUTO(kbn_strings_free) kbn_strings own_lines = {0};
    for (int i = 0; i < w->site_count; i++) {
        KBN_AUTO_BUFFER lines = {0};
        kbn_buffer_add_text(&lines, "topics = ");
        write_filters(&lines, "", model->wants[i], "#");
        kbn_buffer_add_text(&lines, "\nprivate = ");
        write_filters(&lines, "", model->keeps[i], "#");
        write_filters(&lines, "to/+/", model->keeps[i], "#");
        kbn_strings_add(&own_lines, lines.data);
    }
    return world_read_mesh(w, text.data, (const char *const *)own_lines.items);
}

/* ---- What it allows ---- */

bool flow_model_is_private(const flow_model *model, const publication *sent) {
    return has(model->keeps[sent->origin], sent->topic);
}

static void add_arrival(model_arrivals *all, model_arrival arrival) {
    for (int i = 0; i < all->count; i++) {
        model_arrival *same = &all->items[i];
        if (strcmp(same->prefix, arrival.prefix) != 0)
            continue;
        same->max_age_ms =
            same->max_age_ms && arrival.max_age_ms ? KBN_MAX(same->max_age_ms, arrival.max_age_ms) : 0;
        return;
    }
    all->items[all->count++] = arrival;
}

model_arrivals flow_model_arrivals(const flow_model *model, const publication *sent, int to) {
    model_arrivals all = {0};
    if (to == sent->origin || flow_model_is_private(model, sent))
        return all;
    char addressed[] = {'t', 'o', '/', (char)('a' + to), '/', '\0'};
    if (!*sent->prefix && has(model->wants[to], sent->topic))
        add_arrival(&all, (model_arrival){0});
    for (const model_flow *flow = model->flows; flow < model->flows + model->flow_count; flow++) {
        if (!has(flow->from, sent->origin) || !has(flow->to, to) || !has(flow->topics, sent->topic) ||
            (flow->excepts_retained && sent->retain) ||
            strcmp(sent->prefix, flow->naming == ADDRESSED ? addressed : "") != 0)
            continue;
        model_arrival arrival = {.max_age_ms = flow->max_age_ms};
        if (flow->naming == BY_ORIGIN)
            snprintf(arrival.prefix, sizeof arrival.prefix, "by/%c/", 'a' + sent->origin);
        else if (flow->naming == MERGED)
            snprintf(arrival.prefix, sizeof arrival.prefix, "all-");
        add_arrival(&all, arrival);
        all.may_avoid_metered |= flow->avoids_metered;
    }
    return all;
}

bool flow_model_has_path(const flow_model *model, const world *w, int from, int to, bool avoids_metered) {
    unsigned reached = 1U << from;
    for (int round = 0; round < w->site_count; round++)
        for (int a = 0; a < w->site_count; a++)
            for (int b = 0; b < w->site_count; b++)
                if (has(reached, a) && (a == from || has(model->transit, a)) && w->wires[a][b].exists &&
                    !(avoids_metered && has(model->metered[a], b)))
                    reached |= 1U << b;
    return has(reached, to);
}
