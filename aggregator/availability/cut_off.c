#include "availability/cut_off.h"

typedef KBN_ARRAY(size_t) index_list;

/* These are what the links into a silent site say of it. Both pass on to the silent sites behind it. */
enum { HAS_LOST_LINK = 1, MAY_BE_REACHABLE = 2 };

typedef struct {
    index_list in, out; /* These are links. */
    size_t silent_links;
    bool is_ever_silent, is_listed, is_cut_off;
    unsigned evidence;
    KBN_ARRAY(kbn_time_range) cut_off;
} site_state;

typedef struct {
    int64_t wall_ms;
    uint32_t link;
    kbn_phase phase;
} phase_change;

typedef struct {
    const kbn_timed_link *links;
    kbn_phase *phases; /* There is one for each link. */
    site_state *sites;
    index_list silent; /* These are the sites that are silent, or were at the last look. */
    index_list waiting;
    KBN_ARRAY(phase_change) changes;
    size_t steps;
} sweep;

static int by_time(const void *left, const void *right) {
    return KBN_ORDER(((const phase_change *)left)->wall_ms, ((const phase_change *)right)->wall_ms);
}

static void add_changes(sweep *s, uint32_t link) {
    const kbn_timeline_spans *spans = s->links[link].spans;
    for (size_t i = 0; i < spans->count; i++) {
        const kbn_phase_span *span = &spans->items[i];
        KBN_APPEND(s->changes, (phase_change){.wall_ms = span->start_ms, .link = link, .phase = span->phase});
        if (i + 1 == spans->count || span[1].start_ms > span->end_ms)
            KBN_APPEND(s->changes,
                       (phase_change){.wall_ms = span->end_ms, .link = link, .phase = KBN_PHASE_ABSENT});
    }
}

/* Only the links at a site that is ever silent matter. */
static void prepare(sweep *s, size_t link_count) {
    for (size_t i = 0; i < link_count; i++)
        KBN_EACH (span, *s->links[i].spans)
            s->sites[s->links[i].from].is_ever_silent |= span->phase == KBN_PHASE_SILENT;
    for (size_t i = 0; i < link_count; i++) {
        site_state *from = &s->sites[s->links[i].from], *to = &s->sites[s->links[i].to];
        s->phases[i] = KBN_PHASE_ABSENT;
        if (!from->is_ever_silent && !to->is_ever_silent)
            continue;
        KBN_APPEND(from->out, i);
        KBN_APPEND(to->in, i);
        add_changes(s, (uint32_t)i);
    }
    KBN_SORT(s->changes, by_time);
}

/* Returns whether the change concerns a silent site. */
static bool apply(sweep *s, const phase_change *change) {
    const kbn_timed_link *link = &s->links[change->link];
    site_state *from = &s->sites[link->from];
    bool was_silent = s->phases[change->link] == KBN_PHASE_SILENT,
         is_silent = change->phase == KBN_PHASE_SILENT;
    s->phases[change->link] = change->phase;
    from->silent_links = from->silent_links - was_silent + is_silent;
    if (is_silent && !from->is_listed) {
        from->is_listed = true;
        KBN_APPEND(s->silent, link->from);
    }
    return was_silent || is_silent || s->sites[link->to].silent_links;
}

static unsigned own_evidence(sweep *s, const site_state *site) {
    unsigned evidence = 0;
    bool has_link = false;
    KBN_EACH (link, site->in) {
        kbn_phase phase = s->phases[*link];
        has_link |= phase != KBN_PHASE_ABSENT;
        if (phase == KBN_PHASE_DOWN)
            evidence |= HAS_LOST_LINK;
        else if (phase == KBN_PHASE_UP || phase == KBN_PHASE_UNKNOWN)
            evidence |= MAY_BE_REACHABLE;
    }
    s->steps += 1 + site->in.count;
    return has_link ? evidence : MAY_BE_REACHABLE;
}

/* Passes the evidence of the waiting sites on, along the links between silent sites. */
static void spread(sweep *s) {
    while (s->waiting.count) {
        const site_state *site = &s->sites[s->waiting.items[--s->waiting.count]];
        KBN_EACH (link, site->out) {
            size_t number = s->links[*link].to;
            site_state *next = &s->sites[number];
            if (s->phases[*link] == KBN_PHASE_SILENT && next->silent_links &&
                site->evidence & ~next->evidence) {
                next->evidence |= site->evidence;
                KBN_APPEND(s->waiting, number);
            }
        }
        s->steps += site->out.count;
    }
}

static void gather_evidence(sweep *s) {
    KBN_EACH (number, s->silent) {
        site_state *site = &s->sites[*number];
        site->evidence = site->silent_links ? own_evidence(s, site) : 0;
        if (site->evidence)
            KBN_APPEND(s->waiting, *number);
    }
    spread(s);
    /* Nothing is known of a site that only silent sites lead to, so its links are not known to be down. */
    KBN_EACH (number, s->silent) {
        site_state *site = &s->sites[*number];
        if (site->silent_links && !site->evidence) {
            site->evidence = MAY_BE_REACHABLE;
            KBN_APPEND(s->waiting, *number);
        }
    }
    spread(s);
}

static void judge(sweep *s, int64_t wall_ms) {
    gather_evidence(s);
    size_t kept = 0;
    KBN_EACH (number, s->silent) {
        site_state *site = &s->sites[*number];
        bool is_cut_off = site->evidence == HAS_LOST_LINK;
        if (is_cut_off && !site->is_cut_off)
            KBN_APPEND(site->cut_off, (kbn_time_range){.start_ms = wall_ms, .end_ms = KBN_NEVER});
        else if (!is_cut_off && site->is_cut_off)
            site->cut_off.items[site->cut_off.count - 1].end_ms = wall_ms;
        site->is_cut_off = is_cut_off;
        site->is_listed = site->silent_links > 0;
        if (site->is_listed)
            s->silent.items[kept++] = *number;
    }
    s->silent.count = kept;
}

static void split_silence(const site_state *site, kbn_timeline_spans *spans) {
    kbn_timeline_spans out = {0};
    size_t next = 0;
    KBN_EACH (span, *spans) {
        kbn_phase_span rest = *span;
        for (; span->phase == KBN_PHASE_SILENT && next < site->cut_off.count; next++) {
            const kbn_time_range *range = &site->cut_off.items[next];
            kbn_phase_span cut = {.start_ms = KBN_MAX(range->start_ms, rest.start_ms),
                                  .end_ms = KBN_MIN(range->end_ms, rest.end_ms),
                                  .phase = KBN_PHASE_CUT_OFF};
            if (cut.start_ms < cut.end_ms) {
                kbn_spans_add(
                    &out,
                    (kbn_phase_span){.start_ms = rest.start_ms, .end_ms = cut.start_ms, .phase = rest.phase});
                kbn_spans_add(&out, cut);
                rest.start_ms = cut.end_ms;
            }
            if (range->end_ms > rest.end_ms)
                break;
        }
        kbn_spans_add(&out, rest);
    }
    free(spans->items);
    *spans = out;
}

bool kbn_cut_off_mark(const kbn_timed_link *links, size_t link_count, size_t site_count, size_t most_steps) {
    sweep s = {.links = links,
               .phases = kbn_alloc(link_count, sizeof *s.phases),
               .sites = kbn_alloc(site_count, sizeof *s.sites)};
    prepare(&s, link_count);
    for (size_t i = 0; i < s.changes.count && s.steps <= most_steps;) {
        int64_t wall_ms = s.changes.items[i].wall_ms;
        bool matters = false;
        for (; i < s.changes.count && s.changes.items[i].wall_ms == wall_ms; i++)
            matters |= apply(&s, &s.changes.items[i]);
        if (matters)
            judge(&s, wall_ms);
    }
    for (size_t i = 0; i < link_count; i++)
        if (s.sites[links[i].from].cut_off.count)
            split_silence(&s.sites[links[i].from], links[i].spans);
    for (size_t i = 0; i < site_count; i++) {
        free(s.sites[i].in.items);
        free(s.sites[i].out.items);
        free(s.sites[i].cut_off.items);
    }
    free(s.phases);
    free(s.sites);
    free(s.silent.items);
    free(s.waiting.items);
    free(s.changes.items);
    return s.steps <= most_steps;
}
