#include "trace/survey.h"

#include <assert.h>
#include <string.h>

#include "trace/loss.h"

#define LONGEST_NS (120 * KBN_SECOND_NS)
#define LONGEST_FOR_LOSS_NS (180 * KBN_SECOND_NS)
#define HOP_GAP_NS (100 * KBN_MS_NS)
#define FAR_END_GAP_FOR_LOSS_NS (250 * KBN_MS_NS)
enum {
    TRIES = 3,
    TRIES_ON_A_LOSSY_LINK = 6,
    SAMPLES = 5,
    TRIES_FOR_A_NEW_ADDRESS = 10, /* One of two balanced routers answers them all once in 500 times. */
    SILENT_HOPS_TO_A_CUT = 5,
    TTL_BITS = 8,
};

typedef struct {
    kbn_ip address;
    int switches; /* So often has another address answered than the time before. */
    int tries, answers;
    int large_tries;
    bool has_answered_large;
    int64_t rtts_ns[SAMPLES];
    size_t samples;
    int64_t booked_ns; /* The next probe has its turn at the router then. It is 0 if none is booked. */

    /* These describe the latest probe. */
    bool is_waiting, is_large;
    uint32_t seq;
    kbn_ip rationed; /* It was counted against this router, or against none. */
    int64_t sent_ns, deadline_ns, next_ns;
} hop;

struct kbn_survey {
    kbn_survey_pool *pool;
    kbn_survey_plan plan; /* This copy has no `previous`. */
    kbn_ip_hop previous[KBN_MAX_IP_HOPS + 1];
    size_t previous_count;
    hop hops[KBN_MAX_IP_HOPS + 1]; /* Both arrays are indexed by TTL. */
    size_t end;                    /* This is the far end's TTL, or 0 until it has answered. */
    kbn_ip refused_by;
    bool is_serial; /* Answers without a number have been ambiguous, so one probe waits at a time. */
    bool has_restarted, is_loss_placed, is_over;
    uint32_t number;
    int64_t stepped_ns, next_send_ns, deadline_ns;
};

static void begin(kbn_survey *survey, int64_t now_ns) {
    memset(survey->hops, 0, sizeof survey->hops);
    survey->end = 0;
    survey->is_loss_placed = false;
    survey->deadline_ns =
        now_ns + (survey->plan.places_loss ? LONGEST_FOR_LOSS_NS : LONGEST_NS) + 20 * survey->plan.rtt_ns;
}

kbn_survey *kbn_survey_start(kbn_survey_pool *pool, const kbn_survey_plan *plan, int64_t now_ns) {
    kbn_survey *survey = kbn_alloc(1, sizeof *survey);
    *survey = (kbn_survey){.pool = pool, .plan = *plan, .number = plan->first_number, .stepped_ns = now_ns};
    survey->plan.previous = NULL;
    survey->previous_count = plan->previous ? plan->previous->hop_count : 0;
    for (size_t ttl = 1; ttl <= survey->previous_count; ttl++)
        survey->previous[ttl] = plan->previous->hops[ttl - 1];
    begin(survey, now_ns);
    KBN_APPEND(pool->running, survey);
    return survey;
}

void kbn_survey_free(kbn_survey *survey) {
    if (!survey)
        return;
    size_t at = 0;
    while (survey->pool->running.items[at] != survey)
        at++;
    KBN_REMOVE(survey->pool->running, at);
    free(survey);
}

/* ---- Counting answers ---- */

static bool is_known(const hop *at) {
    return kbn_ip_is_set(&at->address);
}

static bool are_others(const kbn_ip *a, const kbn_ip *b) {
    return kbn_ip_is_set(a) && kbn_ip_is_set(b) && !kbn_ip_equal(a, b);
}

/* `rtt_ns` is negative for a probe that is lost. */
static void count_try(hop *at, int64_t rtt_ns) {
    at->tries++;
    if (rtt_ns < 0)
        return;
    at->answers++;
    at->rtts_ns[at->samples++ % SAMPLES] = rtt_ns;
}

static bool pass_the_same_way(const kbn_survey *a, const kbn_survey *b, size_t last_ttl) {
    if (!kbn_ip_equal(&a->plan.source, &b->plan.source) || last_ttl == a->end || last_ttl == b->end ||
        !is_known(&a->hops[last_ttl]) || !is_known(&b->hops[last_ttl]))
        return false;
    for (size_t ttl = 1; ttl <= last_ttl; ttl++)
        if (are_others(&a->hops[ttl].address, &b->hops[ttl].address))
            return false;
    return true;
}

static void count_for_all(kbn_survey *survey, size_t ttl, int64_t rtt_ns) {
    KBN_EACH (other, survey->pool->running) {
        /* The probes of a link that is down may be dropped for its destination alone. */
        bool is_telling = rtt_ns >= 0 || !survey->plan.is_down;
        if (*other == survey || (is_telling && pass_the_same_way(survey, *other, ttl)))
            count_try(&(*other)->hops[ttl], rtt_ns);
    }
}

static void give_up_probe(kbn_survey *survey, size_t ttl) {
    hop *at = &survey->hops[ttl];
    at->is_waiting = false;
    if (at->is_large) {
        at->large_tries++;
        return;
    }
    count_for_all(survey, ttl, -1);
    if (is_known(at))
        return;
    at->next_ns = at->sent_ns + KBN_ICMP_GAP_NS;
    if (survey->plan.is_down && kbn_ip_is_set(&at->rationed))
        kbn_rations_note_silence(&survey->pool->rations, &at->rationed, at->sent_ns);
}

static void take_router(kbn_survey *survey, size_t ttl, const kbn_trace_answer *answer, int64_t rtt_ns) {
    hop *at = &survey->hops[ttl];
    kbn_rations_note_answer(&survey->pool->rations, &answer->from, kbn_ip_equal(&at->rationed, &answer->from),
                            answer->arrived_ns);
    at->has_answered_large |= at->is_large;
    if (at->is_large || ttl == survey->end)
        return;
    at->switches += are_others(&at->address, &answer->from);
    at->address = answer->from;
    count_for_all(survey, ttl, rtt_ns);
}

static void take_far_end(kbn_survey *survey, size_t ttl, const kbn_trace_answer *answer, int64_t rtt_ns) {
    if (ttl != survey->end && answer->arrival_ttl && answer->arrival_ttl <= ttl)
        ttl -= answer->arrival_ttl - 1U;
    if (survey->end && ttl > survey->end)
        return;
    hop *at = &survey->hops[ttl];
    if (ttl != survey->end)
        *at = (hop){.address = survey->plan.far_end};
    survey->end = ttl;
    count_try(at, rtt_ns);
}

/* Returns the TTL of the probe that an answer without a number is for, or 0. */
static size_t guess_ttl(kbn_survey *survey, const kbn_ip *from) {
    size_t unknown = 0, unknown_count = 0;
    for (size_t ttl = 1; ttl <= KBN_MAX_IP_HOPS; ttl++) {
        const hop *at = &survey->hops[ttl];
        if (at->is_waiting && kbn_ip_equal(&at->address, from))
            return ttl;
        if (at->is_waiting && (!is_known(at) || survey->is_serial)) {
            unknown = ttl;
            unknown_count++;
        }
    }
    if (unknown_count == 1)
        return unknown;
    /* The answers to the other probes are still to come, and must not be taken for a later one's. */
    for (size_t ttl = 1; ttl <= KBN_MAX_IP_HOPS && !survey->is_serial; ttl++) {
        hop *at = &survey->hops[ttl];
        if (at->is_waiting)
            survey->next_send_ns = KBN_MAX(survey->next_send_ns, at->deadline_ns);
        at->is_waiting = false;
    }
    survey->is_serial = true;
    return 0;
}

static size_t ttl_of(const kbn_survey *survey, uint32_t seq) {
    size_t ttl = seq % (1U << TTL_BITS);
    return ttl <= KBN_MAX_IP_HOPS && survey->hops[ttl].is_waiting && survey->hops[ttl].seq == seq ? ttl : 0;
}

bool kbn_survey_take_answer(kbn_survey *survey, const kbn_trace_answer *answer) {
    size_t ttl = answer->has_seq ? ttl_of(survey, answer->seq) : 0;
    if (answer->kind == KBN_UNREACHABLE) {
        survey->refused_by = answer->from;
        if (!kbn_ip_equal(&answer->from, &survey->plan.far_end))
            return ttl != 0;
    } else if (!answer->has_seq) {
        ttl = guess_ttl(survey, &answer->from);
    }
    if (!ttl)
        return false;
    survey->hops[ttl].is_waiting = false;
    int64_t rtt_ns = KBN_MAX(answer->arrived_ns - survey->hops[ttl].sent_ns, 0);
    if (answer->kind == KBN_TTL_EXCEEDED)
        take_router(survey, ttl, answer, rtt_ns);
    else if (!survey->hops[ttl].is_large)
        take_far_end(survey, ttl, answer, rtt_ns);
    return true;
}

/* ---- Choosing the next probe ---- */

static bool repeats_an_earlier_hop(const kbn_survey *survey, size_t ttl) {
    for (size_t earlier = 1; earlier + 1 < ttl; earlier++)
        if (kbn_ip_equal(&survey->hops[earlier].address, &survey->hops[ttl].address))
            return true;
    return false;
}

/* Returns the TTL of the last router that answers, or 0. In a routing loop, that is the last before it
 * closes. */
static size_t last_answering(const kbn_survey *survey) {
    size_t last = 0;
    for (size_t ttl = 1; ttl < KBN_MAX_IP_HOPS; ttl++) {
        if (!is_known(&survey->hops[ttl]))
            continue;
        if (repeats_an_earlier_hop(survey, ttl))
            break;
        last = ttl;
    }
    return last;
}

/* Returns the highest TTL that is worth probing now. */
static size_t horizon(const kbn_survey *survey) {
    size_t distance = survey->plan.distance;
    if (survey->end)
        return survey->end;
    if (!survey->plan.is_down)
        return distance && !survey->hops[distance].tries ? distance : KBN_MAX_IP_HOPS;
    size_t farthest = KBN_MAX(last_answering(survey) + SILENT_HOPS_TO_A_CUT, survey->previous_count);
    return KBN_MIN(farthest, KBN_MAX_IP_HOPS);
}

static int tries_of(const kbn_survey *survey) {
    return survey->plan.is_lossy ? TRIES_ON_A_LOSSY_LINK : TRIES;
}

static bool lacks_samples(const kbn_survey *survey, size_t ttl) {
    const hop *at = &survey->hops[ttl];
    if (!is_known(at))
        return at->tries < tries_of(survey);
    if (survey->plan.is_down)
        return false;
    if (ttl == survey->end)
        return at->tries < SAMPLES;
    bool is_new = at->switches || are_others(&at->address, &survey->previous[ttl].address);
    return at->tries < (is_new && at->switches < 2 ? TRIES_FOR_A_NEW_ADDRESS : TRIES);
}

static bool lacks_large_probe(const kbn_survey *survey, size_t ttl) {
    const hop *at = &survey->hops[ttl];
    return survey->plan.black_hole && ttl < survey->end && is_known(at) && !at->has_answered_large &&
           at->large_tries < tries_of(survey);
}

static bool wants_probe(const kbn_survey *survey, size_t ttl) {
    bool counts_loss =
        survey->plan.places_loss && survey->end && !survey->is_loss_placed && is_known(&survey->hops[ttl]);
    return lacks_samples(survey, ttl) || lacks_large_probe(survey, ttl) || counts_loss;
}

/* A first answer or a large probe is one that no other survey can give. A few more are wanted soon, unless
 * others are already waiting for the router and will share theirs. */
static bool has_turn(kbn_survey *survey, hop *at, const kbn_ip *router, bool is_large, int64_t now_ns) {
    kbn_rations *rations = &survey->pool->rations;
    if (survey->plan.is_down && kbn_rations_is_silent(rations, router))
        return true;
    bool is_needed = !is_known(at) || is_large || (at->tries < TRIES && survey->pool->running.count == 1);
    if (!is_needed && !at->booked_ns)
        return kbn_rations_take_spare(rations, router, now_ns);
    if (!at->booked_ns)
        at->booked_ns = kbn_rations_book(rations, router, now_ns);
    return now_ns >= at->booked_ns;
}

/* Starts a probe of that hop, unless its router's ration is used up. */
static bool start_probe(kbn_survey *survey, size_t ttl, int64_t now_ns, kbn_trace_packet *packet) {
    hop *at = &survey->hops[ttl];
    kbn_ip expected = is_known(at) ? at->address : survey->previous[ttl].address;
    if (ttl == survey->end || (ttl == survey->previous_count && !is_known(at)))
        expected = (kbn_ip){.bytes = {0}};
    bool is_large = !lacks_samples(survey, ttl) && lacks_large_probe(survey, ttl);
    if (kbn_ip_is_set(&expected) && !has_turn(survey, at, &expected, is_large, now_ns))
        return false;
    at->booked_ns = 0;
    at->is_waiting = true;
    at->is_large = is_large;
    at->seq = (survey->number++ << TTL_BITS | (uint32_t)ttl) & ~KBN_MTU_SEQ;
    at->rationed = expected;
    at->sent_ns = now_ns;
    at->deadline_ns = now_ns + kbn_trace_timeout_ns(survey->plan.rtt_ns);
    at->next_ns = now_ns + (survey->plan.places_loss ? FAR_END_GAP_FOR_LOSS_NS : HOP_GAP_NS);
    /* Large probes go far enough apart that a narrow link carries mostly other packets. */
    survey->next_send_ns = now_ns + (at->is_large ? 8 : 1) * KBN_TRACE_TICK_NS * 3 / 4;
    *packet = (kbn_trace_packet){.seq = at->seq,
                                 .ttl = ttl == survey->end ? KBN_FULL_TTL : (uint8_t)ttl,
                                 .ip_bytes = at->is_large ? survey->plan.black_hole : 0};
    return true;
}

/* The hop that has waited longest goes first, so that none starves on a long path. */
static bool choose_probe(kbn_survey *survey, int64_t now_ns, kbn_trace_packet *packet) {
    bool is_refused[KBN_MAX_IP_HOPS + 1] = {false};
    for (size_t last = horizon(survey);;) {
        size_t best = 0;
        for (size_t ttl = 1; ttl <= last; ttl++) {
            const hop *at = &survey->hops[ttl];
            if (at->is_waiting && survey->is_serial)
                return false;
            if (!at->is_waiting && !is_refused[ttl] && now_ns >= at->next_ns && wants_probe(survey, ttl) &&
                (!best || at->sent_ns < survey->hops[best].sent_ns))
                best = ttl;
        }
        if (!best || start_probe(survey, best, now_ns, packet))
            return best != 0;
        is_refused[best] = true;
    }
}

static bool place_loss(const kbn_survey *survey, kbn_ip_hop *hops) {
    kbn_hop_counts counts[KBN_MAX_IP_HOPS] = {{0}};
    for (size_t ttl = 1; ttl <= survey->end; ttl++) {
        const hop *at = &survey->hops[ttl];
        if (is_known(at))
            counts[ttl - 1] = (kbn_hop_counts){.sent = at->tries, .lost = at->tries - at->answers};
    }
    return kbn_place_loss(counts, survey->end, hops);
}

static void check_progress(kbn_survey *survey, int64_t now_ns) {
    if (survey->plan.places_loss && survey->end && !survey->is_loss_placed)
        survey->is_loss_placed = place_loss(survey, (kbn_ip_hop[KBN_MAX_IP_HOPS]){{.loss = 0}});
    bool is_complete = true, has_moved = false;
    for (size_t ttl = 1, last = horizon(survey); ttl <= last; ttl++) {
        const hop *at = &survey->hops[ttl];
        is_complete &= !wants_probe(survey, ttl);
        has_moved |= at->switches == 1;
    }
    /* The path has changed while it was being traced, so the hops may be of two paths. */
    if (is_complete && has_moved && !survey->has_restarted) {
        survey->has_restarted = true;
        begin(survey, now_ns);
    } else {
        survey->is_over = is_complete || now_ns >= survey->deadline_ns;
    }
}

bool kbn_survey_step(kbn_survey *survey, bool may_send, int64_t now_ns, kbn_trace_packet *packet) {
    bool has_stalled = now_ns - survey->stepped_ns > KBN_TRACE_STALL_NS;
    survey->stepped_ns = now_ns;
    if (has_stalled || survey->is_over)
        return false;
    for (size_t ttl = 1; ttl <= KBN_MAX_IP_HOPS; ttl++)
        if (survey->hops[ttl].is_waiting && now_ns >= survey->hops[ttl].deadline_ns)
            give_up_probe(survey, ttl);
    check_progress(survey, now_ns);
    return may_send && !survey->is_over && now_ns >= survey->next_send_ns &&
           choose_probe(survey, now_ns, packet);
}

void kbn_survey_note_sent(kbn_survey *survey, const kbn_trace_packet *packet, int64_t left_ns) {
    survey->hops[ttl_of(survey, packet->seq)].sent_ns = left_ns;
}

bool kbn_survey_is_over(const kbn_survey *survey) {
    return survey->is_over;
}

/* ---- The result ---- */

static int by_value(const void *a, const void *b) {
    return KBN_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static int32_t median_rtt_us(const hop *at) {
    size_t count = KBN_MIN(at->samples, SAMPLES);
    if (!count)
        return KBN_NOT_MEASURED;
    int64_t sorted_ns[SAMPLES];
    memcpy(sorted_ns, at->rtts_ns, sizeof sorted_ns);
    kbn_sort(sorted_ns, count, sizeof *sorted_ns, by_value);
    return (int32_t)(KBN_MIN(sorted_ns[(count - 1) / 2], 600 * KBN_SECOND_NS) / 1000);
}

static bool is_balanced(const kbn_survey *survey, size_t ttl) {
    const hop *at = &survey->hops[ttl];
    const kbn_ip_hop *was = &survey->previous[ttl];
    if (at->switches > 1 || kbn_ip_equal(&at->address, &was->address))
        return at->switches > 1 || was->is_balanced;
    return survey->plan.has_new_flow && survey->end == survey->previous_count && ttl < survey->end &&
           are_others(&at->address, &was->address);
}

static kbn_ip_hop untimed_hop(kbn_ip address) {
    return (kbn_ip_hop){.address = address, .rtt_us = KBN_NOT_MEASURED, .loss = KBN_NOT_MEASURED};
}

/* Whoever refuses the link's own probes spends all its ICMP on those, and may have none left for ours. It is
 * the last hop that packets reach. Returns the number of hops with it. */
static size_t add_refuser(const kbn_survey *survey, size_t count, kbn_ip_hop *hops) {
    size_t number = count + 1;
    for (size_t ttl = 1; ttl < KBN_MAX_IP_HOPS; ttl++) {
        if (ttl <= count && kbn_ip_equal(&hops[ttl - 1].address, &survey->refused_by))
            return ttl;
        if (ttl > count && kbn_ip_equal(&survey->previous[ttl].address, &survey->refused_by))
            number = ttl;
    }
    if (number == KBN_MAX_IP_HOPS)
        return count;
    hops[number - 1] = untimed_hop(survey->refused_by);
    return number;
}

/* A few probes cannot measure loss, but a hop from which none was lost further on has none to speak of. */
static void note_no_loss(const kbn_survey *survey, kbn_ip_hop *hops) {
    const hop *end = &survey->hops[survey->end];
    for (size_t ttl = 1; ttl <= survey->end && end->answers == end->tries; ttl++)
        if (is_known(&survey->hops[ttl]))
            hops[ttl - 1].loss = 0;
}

static uint8_t find_black_hole(const kbn_survey *survey) {
    size_t first = survey->end;
    for (size_t ttl = first - 1; ttl && !survey->hops[ttl].has_answered_large; ttl--)
        if (survey->hops[ttl].large_tries >= tries_of(survey))
            first = ttl;
    return (uint8_t)first;
}

static kbn_traceroute result_without_end(const kbn_survey *survey, kbn_ip_hop *hops) {
    size_t count = last_answering(survey);
    if (kbn_ip_is_set(&survey->refused_by))
        count = add_refuser(survey, count, hops);
    assert(count < KBN_MAX_IP_HOPS);
    bool is_cut = !count || !kbn_ip_equal(&hops[count - 1].address, &survey->plan.far_end);
    if (is_cut)
        hops[count++] = untimed_hop((kbn_ip){.bytes = {0}});
    return (kbn_traceroute){.hops = hops, .hop_count = (uint8_t)count, .is_cut = is_cut};
}

/* A hop that has not had its probes in time must not pass for a silent one. */
static bool has_unprobed_hop(const kbn_survey *survey) {
    for (size_t ttl = 1, last = horizon(survey); ttl <= last; ttl++)
        if (lacks_large_probe(survey, ttl) || (!is_known(&survey->hops[ttl]) && lacks_samples(survey, ttl)))
            return true;
    return false;
}

kbn_traceroute kbn_survey_result(const kbn_survey *survey, kbn_ip_hop room[KBN_MAX_IP_HOPS]) {
    for (size_t ttl = 1; ttl <= KBN_MAX_IP_HOPS; ttl++) {
        const hop *at = &survey->hops[ttl];
        room[ttl - 1] = (kbn_ip_hop){.address = at->address,
                                     .rtt_us = median_rtt_us(at),
                                     .loss = KBN_NOT_MEASURED,
                                     .is_balanced = is_known(at) && is_balanced(survey, ttl)};
    }
    if (has_unprobed_hop(survey))
        return (kbn_traceroute){.hops = room};
    if (!survey->end)
        return survey->plan.is_down ? result_without_end(survey, room) : (kbn_traceroute){.hops = room};
    if (survey->plan.places_loss)
        place_loss(survey, room);
    else if (!survey->plan.is_lossy && !survey->plan.is_down)
        note_no_loss(survey, room);
    return (kbn_traceroute){.hops = room,
                            .hop_count = (uint8_t)survey->end,
                            .black_hole_hop = survey->plan.black_hole ? find_black_hole(survey) : 0};
}
