#include "trace/tracer.h"

#define LOOK_GAP_NS (250 * KBN_MS_NS)
enum { REPEAT_NEWS_MS = 3600000 };

const size_t kbn_max_surveys[KBN_TRACE_CAUSE_COUNT] = {
    [KBN_TRACE_ROUTINE] = 1, [KBN_TRACE_CHANGE] = 8, [KBN_TRACE_LOSS] = 16, [KBN_TRACE_CUT] = 16};

struct kbn_traced_link {
    kbn_tracer *tracer;
    void *context;
    kbn_trace_timing timing;
    kbn_survey *survey; /* This and the next are NULL unless one is running. */
    kbn_mtu_search *search;
    kbn_trace_cause cause; /* The survey runs for this cause, along this flow, and with this MTU. */
    kbn_traced_flow flow;
    kbn_path_mtu surveyed_mtu;
    bool is_settled;

    kbn_path_mtu mtu;
    kbn_traceroute *latest;
    kbn_traceroute *whole; /* This is the last one that was not cut, and its probes went to this port. */
    uint16_t whole_port;
    bool has_news;
    int64_t news_wall_ms;
};

kbn_traced_link *kbn_tracer_add(kbn_tracer *tracer, bool is_thrifty, void *context) {
    kbn_traced_link *link = kbn_alloc(1, sizeof *link);
    *link = (kbn_traced_link){.tracer = tracer, .context = context, .timing = {.is_thrifty = is_thrifty}};
    KBN_APPEND(tracer->links, link);
    return link;
}

bool kbn_traced_link_is_active(const kbn_traced_link *link) {
    return link->survey || link->search;
}

static void stop_survey(kbn_traced_link *link) {
    link->tracer->surveys[link->cause] -= link->survey != NULL;
    kbn_survey_free(link->survey);
    link->survey = NULL;
}

static void stop_search(kbn_traced_link *link) {
    link->tracer->searches -= link->search != NULL;
    free(link->search);
    link->search = NULL;
}

static void list_active(kbn_tracer *tracer) {
    tracer->active.count = 0;
    KBN_EACH (link, tracer->links)
        if (kbn_traced_link_is_active(*link))
            KBN_APPEND(tracer->active, *link);
}

void kbn_traced_link_remove(kbn_traced_link *link) {
    if (!link)
        return;
    kbn_tracer *tracer = link->tracer;
    stop_survey(link);
    stop_search(link);
    KBN_EACH (slot, tracer->links)
        if (*slot == link)
            *slot = tracer->links.items[--tracer->links.count];
    list_active(tracer);
    free(link->latest);
    free(link->whole);
    free(link);
}

void kbn_tracer_free(kbn_tracer *tracer) {
    kbn_rations_free(&tracer->pool.rations);
    free(tracer->pool.running.items);
    free(tracer->links.items);
    free(tracer->active.items);
}

/* ---- Results ---- */

static void keep(kbn_traceroute **slot, const kbn_traceroute *traceroute) {
    kbn_traceroute *copy = kbn_traceroute_copy(traceroute);
    free(*slot);
    *slot = copy;
}

static void announce(kbn_traced_link *link, bool is_urgent) {
    link->has_news = true;
    link->news_wall_ms = link->latest->wall_ms;
    if (is_urgent)
        link->tracer->hooks->on_urgent_news(link->context);
}

static bool is_same_mtu(kbn_path_mtu a, kbn_path_mtu b) {
    return a.bytes == b.bytes && a.has_black_hole == b.has_black_hole;
}

static bool takes_another_way(const kbn_traceroute *before, const kbn_traceroute *now) {
    return before->is_cut != now->is_cut || (now->is_cut && before->hop_count != now->hop_count) ||
           kbn_traceroute_first_change(before, now);
}

static void end_survey(kbn_traced_link *link, int64_t now_ns, int64_t wall_ms) {
    kbn_ip_hop room[KBN_MAX_IP_HOPS];
    kbn_traceroute result = kbn_survey_result(link->survey, room);
    stop_survey(link);
    kbn_trace_timing_note_end(&link->timing, &result, now_ns);
    if (!result.hop_count)
        return;
    result.wall_ms = wall_ms;
    result.mtu = link->mtu.bytes;
    result.has_black_hole = link->mtu.has_black_hole;
    if (!is_same_mtu(link->mtu, link->surveyed_mtu))
        result.black_hole_hop = 0;
    bool is_first = !link->latest || !link->latest->hop_count;
    bool is_urgent = link->cause == KBN_TRACE_CHANGE || link->cause == KBN_TRACE_LOSS ||
                     (is_first ? result.is_cut : takes_another_way(link->latest, &result));
    keep(&link->latest, &result);
    if (!result.is_cut) {
        keep(&link->whole, &result);
        link->whole_port = link->flow.far_port;
    }
    if (is_first || is_urgent || llabs(wall_ms - link->news_wall_ms) >= REPEAT_NEWS_MS)
        announce(link, is_urgent);
}

static void end_search(kbn_traced_link *link, int64_t now_ns, int64_t wall_ms) {
    kbn_path_mtu was = link->mtu, found = link->search->result;
    stop_search(link);
    kbn_trace_timing_note_mtu_check(&link->timing, kbn_random_unit(&link->tracer->random), now_ns);
    if (!found.bytes || is_same_mtu(was, found))
        return;
    link->mtu = found;
    /* A traceroute places a black hole, and another MTU hints at another path. */
    link->timing.has_changed |= found.has_black_hole || was.bytes;
    if (!link->latest && !found.has_black_hole)
        return;
    if (!link->latest)
        keep(&link->latest, &(kbn_traceroute){0});
    link->latest->wall_ms = wall_ms;
    link->latest->mtu = found.bytes;
    link->latest->has_black_hole = found.has_black_hole;
    link->latest->black_hole_hop = 0;
    announce(link, found.has_black_hole || was.has_black_hole);
}

const kbn_traceroute *kbn_traced_link_latest(const kbn_traced_link *link) {
    return link->latest;
}

const kbn_traceroute *kbn_traced_link_take_news(kbn_traced_link *link, bool again) {
    bool is_wanted = link->has_news || again;
    link->has_news = false;
    return is_wanted ? link->latest : NULL;
}

bool kbn_traced_link_is_settled(const kbn_traced_link *link) {
    return link->is_settled && !kbn_traced_link_is_active(link);
}

void *kbn_traced_link_context(const kbn_traced_link *link) {
    return link->context;
}

/* ---- Starting ---- */

static void start_survey(kbn_traced_link *link, kbn_trace_cause cause, const kbn_link_signs *signs,
                         const kbn_traced_flow *flow, int64_t now_ns) {
    kbn_tracer *tracer = link->tracer;
    bool seeks_black_hole = link->mtu.has_black_hole && signs->is_up;
    kbn_survey_plan plan = {.far_end = flow->far_end,
                            .source = flow->source,
                            .previous = link->whole,
                            .has_new_flow = link->whole && link->whole_port != flow->far_port,
                            .is_down = signs->is_down,
                            .is_lossy = link->timing.is_lossy,
                            .places_loss = cause == KBN_TRACE_LOSS,
                            .rtt_ns = signs->most_rtt_ns,
                            .distance = signs->distance,
                            .black_hole = seeks_black_hole ? (uint16_t)(link->mtu.bytes + 1) : 0,
                            .first_number = (uint32_t)kbn_random_next(&tracer->random)};
    stop_survey(link);
    kbn_trace_timing_note_start(&link->timing, cause, signs, now_ns);
    link->survey = kbn_survey_start(&tracer->pool, &plan, now_ns);
    link->cause = cause;
    link->flow = *flow;
    link->surveyed_mtu = link->mtu;
    tracer->surveys[cause]++;
}

static void start_search(kbn_traced_link *link, const kbn_link_signs *signs, int64_t now_ns) {
    kbn_mtu_search search = kbn_mtu_search_start(link->mtu, signs->most_rtt_ns, signs->loss,
                                                 (uint32_t)kbn_random_next(&link->tracer->random), now_ns);
    link->search = kbn_memdup(&search, sizeof search);
    link->tracer->searches++;
}

/* A name with several addresses, or a NAT, can move the far end. What is running would then mix two paths. */
static void follow_flow(kbn_traced_link *link, const kbn_traced_flow *flow) {
    bool has_moved = kbn_ip_is_set(&link->flow.far_end) && !kbn_ip_equal(&link->flow.far_end, &flow->far_end);
    if (!has_moved)
        return;
    stop_survey(link);
    stop_search(link);
    link->flow = *flow;
    link->timing.has_changed = true;
    link->timing.next_mtu_check_ns = 0;
}

static void look_at(kbn_traced_link *link, int64_t now_ns) {
    kbn_tracer *tracer = link->tracer;
    kbn_link_signs signs;
    kbn_traced_flow flow;
    if (!tracer->hooks->look(link->context, &signs, &flow))
        return;
    follow_flow(link, &flow);
    if (signs.is_down)
        stop_search(link);
    /* The survey would see the outage as loss, or its end as a cut. */
    if (link->survey && (link->timing.was_down ? signs.is_up : signs.is_down)) {
        stop_survey(link);
        link->timing.has_changed = true;
    }
    kbn_trace_cause cause = KBN_TRACE_ROUTINE;
    bool wants_survey = kbn_trace_timing_is_due(&link->timing, &signs, now_ns, &cause);
    bool wants_search = signs.is_up && now_ns >= link->timing.next_mtu_check_ns;
    link->is_settled = (signs.is_up || signs.is_down) && !wants_survey && !wants_search;
    /* A short survey starts again when the link changes under it. Counting loss takes too long for that. */
    bool is_free = !link->survey || (link->cause != KBN_TRACE_LOSS && cause != KBN_TRACE_ROUTINE);
    if (wants_survey && is_free && tracer->surveys[cause] < kbn_max_surveys[cause])
        start_survey(link, cause, &signs, &flow, now_ns);
    if (wants_search && !link->search && tracer->searches < KBN_MAX_MTU_SEARCHES)
        start_search(link, &signs, now_ns);
}

/* ---- Running ---- */

static void step_link(kbn_traced_link *link, int64_t now_ns, int64_t wall_ms) {
    const kbn_tracer_hooks *hooks = link->tracer->hooks;
    bool may_send = !hooks->is_busy(link->context, now_ns);
    kbn_trace_packet packet;
    if (link->survey && kbn_survey_step(link->survey, may_send || link->timing.was_down, now_ns, &packet))
        kbn_survey_note_sent(link->survey, &packet, hooks->send(link->context, &packet, now_ns));
    while (link->search && kbn_mtu_search_step(link->search, may_send, now_ns, &packet))
        hooks->send(link->context, &packet, now_ns);
    bool has_ended = false;
    if (link->search && (has_ended |= link->search->is_over))
        end_search(link, now_ns, wall_ms);
    if (link->survey && kbn_survey_is_over(link->survey)) {
        end_survey(link, now_ns, wall_ms);
        has_ended = true;
    }
    link->is_settled &= !has_ended;
}

int64_t kbn_tracer_step(kbn_tracer *tracer, int64_t now_ns, int64_t wall_ms) {
    if (!tracer->links.count)
        return KBN_NEVER;
    if (now_ns >= tracer->next_look_ns) {
        tracer->next_look_ns = now_ns + LOOK_GAP_NS;
        tracer->first_served = (tracer->first_served + 1) % tracer->links.count;
        for (size_t i = 0; i < tracer->links.count; i++)
            look_at(tracer->links.items[(tracer->first_served + i) % tracer->links.count], now_ns);
        list_active(tracer);
        kbn_rations_tidy(&tracer->pool.rations, now_ns);
    }
    if (now_ns >= tracer->next_tick_ns) {
        tracer->next_tick_ns = now_ns + KBN_TRACE_TICK_NS;
        /* No link should always be the first at a ration. */
        size_t first = (size_t)kbn_random_next(&tracer->random) % (tracer->active.count + 1);
        for (size_t i = 0; i < tracer->active.count; i++)
            step_link(tracer->active.items[(first + i) % tracer->active.count], now_ns, wall_ms);
    }
    return tracer->active.count ? KBN_MIN(tracer->next_tick_ns, tracer->next_look_ns) : tracer->next_look_ns;
}

bool kbn_traced_link_take_answer(kbn_traced_link *link, const kbn_trace_answer *answer) {
    if (answer->kind == KBN_FROM_FAR_END && answer->seq & KBN_MTU_SEQ)
        return link->search && kbn_mtu_search_take_reply(link->search, answer->seq, answer->arrived_ns);
    return link->survey && kbn_survey_take_answer(link->survey, answer);
}

void kbn_traced_link_take_mtu_limit(kbn_traced_link *link, uint32_t bytes) {
    if (link->search)
        kbn_mtu_search_take_limit(link->search, bytes);
}
