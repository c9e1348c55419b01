#include "faulty_network.h"

#include <stdio.h>
#include <string.h>

#include "engine/incident_review.h"
#include "engine/pattern_runner.h"
#include "kbn/base/csv.h"

enum { STEP_MS = 1000, MOST_LAG_MS = 8000, WARM_UP_STEPS = 30, HOPS = 4 };

static size_t below(faulty_network *n, size_t limit) {
    return (size_t)kbn_random_below(&n->random, limit);
}

static size_t add_site(faulty_network *n) {
    static const int64_t intervals_ms[] = {1000, 1000, 1000, 2000, 5000};
    return KBN_APPEND(n->sites, (site){.name = kbn_format("s%04zu", n->sites.count),
                                       .interval_ms = intervals_ms[below(n, KBN_COUNT(intervals_ms))],
                                       .silent_ms = KBN_NEVER});
}

static void add_circuit(faulty_network *n, size_t a, size_t b) {
    size_t index = KBN_APPEND(n->circuits, (circuit){.ends = {a, b}});
    KBN_APPEND(n->sites.items[a].circuits, index);
    KBN_APPEND(n->sites.items[b].circuits, index);
}

/* A provider has about eight circuits, and a hop is shared by two to five of one provider's. */
static void share_out(faulty_network *n) {
    n->provider_count = KBN_MAX(2, n->circuits.count / 8);
    KBN_EACH (c, n->circuits)
        c->provider = below(n, n->provider_count);
    for (size_t provider = 0; provider < n->provider_count; provider++) {
        size_t left = 0;
        KBN_EACH (c, n->circuits) {
            if (c->provider != provider)
                continue;
            if (left == 0) {
                left = 2 + below(n, 4);
                n->hop_count++;
            }
            c->shared_hop = n->hop_count;
            left--;
        }
    }
}

static void start(faulty_network *n) {
    share_out(n);
    KBN_AUTO_BUFFER mesh = {0};
    KBN_EACH (s, n->sites) {
        kbn_buffer_printf(&mesh, "[broker %s]\nhost = 127.0.0.1\n", s->name);
        KBN_EACH (index, s->circuits) {
            const circuit *c = &n->circuits.items[*index];
            kbn_buffer_printf(&mesh, "%s%s", index == s->circuits.items ? "peers = " : ", ",
                              n->sites.items[c->ends[&n->sites.items[c->ends[0]] == s]].name);
        }
        kbn_buffer_add_char(&mesh, '\n');
    }
    KBN_EACH (c, n->circuits)
        kbn_buffer_printf(&mesh, "[link %s -> %s]\nlabel.provider = p%zu\n", n->sites.items[c->ends[0]].name,
                          n->sites.items[c->ends[1]].name, c->provider);
    n->world = world_new(mesh.data);
    n->world.engine->journal->enabled = false;
    for (int i = 0; i < WARM_UP_STEPS; i++)
        faulty_network_step(n);
}

faulty_network faulty_network_of_hubs(uint64_t seed, size_t hubs, size_t factories) {
    faulty_network n = {.random = {seed}};
    for (size_t hub = 0; hub < hubs; hub++) {
        add_site(&n);
        for (size_t other = 0; other < hub; other++)
            add_circuit(&n, other, hub);
    }
    for (size_t i = 0; i < factories; i++) {
        size_t factory = add_site(&n), first = below(&n, hubs);
        add_circuit(&n, first, factory);
        if (hubs > 1 && below(&n, 4))
            add_circuit(&n, (first + 1) % hubs, factory);
    }
    start(&n);
    return n;
}

static size_t site_named(faulty_network *n, kbn_table *indexes, const char *name) {
    size_t *known = kbn_table_get_text(indexes, name);
    if (known)
        return *known;
    size_t index = add_site(n);
    kbn_table_put_text(indexes, name, kbn_memdup(&index, sizeof index));
    return index;
}

faulty_network faulty_network_of_file(uint64_t seed, const char *path) {
    faulty_network n = {.random = {seed}};
    kbn_error err;
    KBN_AUTO_CSV *csv = kbn_csv_open(path, (const char *[]){"from", "to"}, 2, &err);
    if (!csv)
        fail_with("%s", err.text);
    kbn_table indexes = {0};
    while (kbn_csv_next(csv, &err) == KBN_CSV_ROW) {
        size_t from = site_named(&n, &indexes, kbn_csv_text(csv, kbn_csv_find(csv, "from")));
        size_t to = site_named(&n, &indexes, kbn_csv_text(csv, kbn_csv_find(csv, "to")));
        if (from < to)
            add_circuit(&n, from, to);
    }
    kbn_table_clear(&indexes, free);
    start(&n);
    return n;
}

void faulty_network_free(faulty_network *n) {
    world_free(&n->world);
    KBN_EACH (s, n->sites) {
        free(s->name);
        free(s->circuits.items);
    }
    free(n->sites.items);
    free(n->circuits.items);
}

/* ---- Faults ---- */

fault faulty_network_draw(faulty_network *n, fault_kind kind) {
    static const harm harms[] = {HARM_CUT, HARM_CUT, HARM_LOSS, HARM_DELAY};
    const size_t counts[FAULT_KIND_COUNT] = {n->sites.count,    n->sites.count, n->circuits.count,
                                             n->provider_count, n->hop_count,   1};
    fault f = {.kind = kind, .harm = harms[below(n, KBN_COUNT(harms))], .index = below(n, counts[kind])};
    f.index += kind == FAULT_HOP;
    if (kind == FAULT_BROKER || kind == FAULT_AGGREGATOR)
        f.harm = HARM_CUT;
    return f;
}

bool fault_hits(const faulty_network *n, fault f, size_t circuit_index) {
    const circuit *c = &n->circuits.items[circuit_index];
    switch (f.kind) {
    case FAULT_SITE:
    case FAULT_BROKER:
        return c->ends[0] == f.index || c->ends[1] == f.index;
    case FAULT_LINK:
        return circuit_index == f.index;
    case FAULT_PROVIDER:
        return c->provider == f.index;
    case FAULT_HOP:
        return c->shared_hop == f.index;
    default:
        return false;
    }
}

static kbn_ip address_of(int net, size_t number) {
    return (kbn_ip){{[10] = 0xff, 0xff, 10, (uint8_t)net, (uint8_t)(number >> 8), (uint8_t)number}};
}

char *fault_name(const faulty_network *n, fault f) {
    if (f.kind == FAULT_SITE || f.kind == FAULT_BROKER)
        return kbn_format("%s %s", f.kind == FAULT_SITE ? "site" : "broker", n->sites.items[f.index].name);
    if (f.kind == FAULT_LINK) {
        const circuit *c = &n->circuits.items[f.index];
        return kbn_format("link %s %s", n->sites.items[c->ends[0]].name, n->sites.items[c->ends[1]].name);
    }
    kbn_ip hop = address_of(1, f.index);
    if (f.kind == FAULT_HOP)
        return kbn_format("hop %s", kbn_ip_format(&hop).text);
    return f.kind == FAULT_PROVIDER ? kbn_format("provider p%zu", f.index) : kbn_strdup("aggregator");
}

char *cause_name(const kbn_cause *cause) {
    const char *kind = kbn_cause_kind_names[cause->kind], *from = cause->subject.from,
               *to = cause->subject.to;
    if (cause->about)
        return kbn_format("%s %s", kind, cause->about);
    if (to)
        return strcmp(from, to) < 0 ? kbn_format("link %s %s", from, to) : kbn_format("link %s %s", to, from);
    return from ? kbn_format("%s %s", kind, from) : kbn_strdup(kind);
}

static int64_t soon(faulty_network *n) {
    return n->world.now.steady_ms + STEP_MS + (int64_t)below(n, MOST_LAG_MS);
}

static void set_circuit(faulty_network *n, size_t index, const fault *faults, size_t count) {
    circuit *c = &n->circuits.items[index];
    c->is_hop_at_fault = false;
    for (size_t end = 0; end < 2; end++) {
        harm worst = HARM_NONE;
        bool hangs = false;
        for (const fault *f = faults; f && f < faults + count; f++) {
            if (f->kind == FAULT_BROKER)
                hangs |= c->ends[!end] == f->index;
            else if (fault_hits(n, *f, index))
                worst = KBN_MAX(worst, f->harm);
            c->is_hop_at_fault |= f->kind == FAULT_HOP && fault_hits(n, *f, index);
        }
        c->broker_hangs[end] = hangs && worst != HARM_CUT;
        worst = hangs ? HARM_CUT : worst;
        if (worst != c->harm[end]) {
            c->changes_ms[end] = soon(n);
            c->traces_ms[end] = c->changes_ms[end] + STEP_MS + (int64_t)below(n, MOST_LAG_MS);
        }
        c->harm[end] = worst;
    }
}

/* Reports travel over the same lines as probes, so a site without any is silent too. */
static void set_site(faulty_network *n, size_t index, const fault *faults, size_t count) {
    site *s = &n->sites.items[index];
    bool has_line = false, is_silent = false, hangs = false;
    KBN_EACH (entry, s->circuits) {
        const circuit *c = &n->circuits.items[*entry];
        size_t end = c->ends[1] == index;
        has_line |= c->harm[end] != HARM_CUT || c->broker_hangs[end];
    }
    for (const fault *f = faults; f && f < faults + count; f++) {
        is_silent |= f->kind == FAULT_AGGREGATOR;
        hangs |= f->kind == FAULT_BROKER && f->index == index;
    }
    if (is_silent || !has_line) {
        s->silent_ms = KBN_MIN(s->silent_ms, n->world.now.steady_ms);
        s->returns_ms = KBN_NEVER;
    } else if (s->silent_ms != KBN_NEVER) {
        s->returns_ms = soon(n);
    }
    if (hangs != s->hangs)
        s->service_changes_ms = soon(n);
    s->hangs = hangs;
}

void faulty_network_set(faulty_network *n, const fault *faults, size_t count) {
    for (size_t i = 0; i < n->circuits.count; i++)
        set_circuit(n, i, faults, count);
    for (size_t i = 0; i < n->sites.count; i++)
        set_site(n, i, faults, count);
}

/* ---- Reports ---- */

/* The path is the site's gateway, the shared hop, a hop of the circuit's own, and the far host. A fault that
 * is not the shared hop's shows at the hop after it. */
static kbn_traceroute *traceroute_of(const faulty_network *n, size_t index, size_t end, kbn_arena *arena) {
    const circuit *c = &n->circuits.items[index];
    harm shown = c->broker_hangs[end] ? HARM_NONE : c->shown[end];
    size_t first_bad = c->is_hop_at_fault ? 1 : 2;
    const kbn_ip addresses[HOPS] = {address_of(0, c->ends[end]), address_of(1, c->shared_hop),
                                    address_of(2, index), address_of(3, c->ends[!end])};
    kbn_traceroute *path = kbn_arena_alloc(arena, 1, sizeof *path);
    *path = (kbn_traceroute){.wall_ms = n->world.now.wall_ms,
                             .hops = kbn_arena_alloc(arena, HOPS, sizeof(kbn_ip_hop)),
                             .hop_count = shown == HARM_CUT ? (uint8_t)(first_bad + 1) : HOPS,
                             .is_cut = shown == HARM_CUT};
    for (size_t i = 0; i < path->hop_count; i++) {
        bool is_bad = i >= first_bad;
        path->hops[i] =
            (kbn_ip_hop){.address = addresses[i],
                         .rtt_us = (int32_t)(i + 1) * 2500 + (is_bad && shown == HARM_DELAY ? 200000 : 0),
                         .loss = is_bad && shown == HARM_LOSS ? 15000 : 0};
        if (is_bad && shown == HARM_CUT)
            path->hops[i] = (kbn_ip_hop){.rtt_us = KBN_NOT_MEASURED, .loss = KBN_NOT_MEASURED};
    }
    return path;
}

static kbn_link_report link_report_of(faulty_network *n, size_t index, size_t end, kbn_arena *arena) {
    circuit *c = &n->circuits.items[index];
    int64_t now_ms = n->world.now.steady_ms;
    if (now_ms >= c->changes_ms[end])
        c->shown[end] = c->harm[end];
    harm shown = c->shown[end];
    kbn_link_report link = {.to = n->sites.items[c->ends[!end]].name,
                            .state = shown == HARM_CUT ? KBN_LINK_DOWN : KBN_LINK_UP};
    if (shown != HARM_CUT || c->broker_hangs[end]) {
        kbn_values_measure(&link.values, KBN_RTT,
                           (shown == HARM_DELAY ? 210 : 10) + kbn_random_unit(&n->random));
        kbn_values_measure(&link.values, KBN_LOSS,
                           shown == HARM_LOSS ? 8 + 14 * kbn_random_unit(&n->random) : 0);
    }
    if (now_ms >= c->traces_ms[end]) {
        link.traceroute = traceroute_of(n, index, end, arena);
        c->traces_ms[end] = KBN_NEVER;
    }
    return link;
}

/* A monitor reports a change of state at once. */
static bool has_news(const faulty_network *n, size_t index) {
    const site *s = &n->sites.items[index];
    KBN_EACH (entry, s->circuits) {
        const circuit *c = &n->circuits.items[*entry];
        size_t end = c->ends[1] == index;
        if (n->world.now.steady_ms >= c->changes_ms[end] &&
            (c->harm[end] == HARM_CUT) != (c->shown[end] == HARM_CUT))
            return true;
    }
    return s->hangs != s->shows_hang && n->world.now.steady_ms >= s->service_changes_ms;
}

static void report(faulty_network *n, size_t index) {
    site *s = &n->sites.items[index];
    int64_t now_ms = n->world.now.steady_ms;
    if (now_ms >= s->returns_ms)
        s->silent_ms = KBN_NEVER;
    if (now_ms >= s->silent_ms || (now_ms < s->report_ms && !has_news(n, index)))
        return;
    s->report_ms = now_ms + s->interval_ms;
    if (now_ms >= s->service_changes_ms)
        s->shows_hang = s->hangs;
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_report sent = {.broker = s->name,
                       .seq = KBN_NOT_GIVEN,
                       .time_ms = KBN_NOT_GIVEN,
                       .interval_ms = s->interval_ms,
                       .service = &(kbn_service){.state = s->shows_hang ? KBN_SERVICE_DOWN : KBN_SERVICE_UP},
                       .links = kbn_arena_alloc(&arena, s->circuits.count, sizeof(kbn_link_report))};
    KBN_EACH (entry, s->circuits)
        sent.links[sent.link_count++] =
            link_report_of(n, *entry, n->circuits.items[*entry].ends[1] == index, &arena);
    kbn_report_sort(&sent);
    require(kbn_engine_ingest(n->world.engine, &sent, 1, KBN_NOT_GIVEN, n->world.now, NULL));
    /* The daemon reviews after each report, so incidents must cope with evidence that is half in. */
    kbn_incidents_review(n->world.engine, n->world.now);
}

void faulty_network_step(faulty_network *n) {
    world *w = &n->world;
    w->now.steady_ms += STEP_MS;
    w->now.wall_ms += STEP_MS;
    for (size_t i = 0; i < n->sites.count; i++)
        report(n, i);
    kbn_engine_tick(w->engine, w->now);
    kbn_patterns_tick(w->engine, w->now);
    kbn_incidents_review(w->engine, w->now);
}
