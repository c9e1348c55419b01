#include "trace/mtu.h"

#include <math.h>

#define PAIR_GAP_NS (200 * KBN_MS_NS)
#define REORDERING_NS (30 * KBN_MS_NS)
#define FALSE_ALARM_CHANCE 1e-8
enum {
    SMALLEST = 256, /* The link's own probes are nearly this large, and are known to pass. */
    MISSES_TO_GO_ON = 2,
    MOST_CONFIRMATIONS = 40,
    MOST_PAIRS = 200,
    MOST_UNANSWERED_PAIRS = 10,
    /* A packet's number has its pair above its size, so that a late reply still says what has passed. */
    SIZE_BITS = 16,
    PAIR_NUMBERS = 1 << 15,
};

kbn_mtu_search kbn_mtu_search_start(kbn_path_mtu previous, int64_t rtt_ns, double loss, uint32_t first_number,
                                    int64_t now_ns) {
    /* A large packet is likelier to be lost than a probe is. */
    double chance = fmin(fmax(2 * loss, 0.1), 0.9);
    return (kbn_mtu_search){.previous = previous,
                            .rtt_ns = rtt_ns,
                            .confirmations =
                                (int)fmin(ceil(log(FALSE_ALARM_CHANCE) / log(chance)), MOST_CONFIRMATIONS),
                            .first_pair = first_number % PAIR_NUMBERS,
                            .ceiling = KBN_LARGEST_SOUGHT_MTU,
                            .passes = SMALLEST,
                            .stepped_ns = now_ns};
}

static bool is_confirming(const kbn_mtu_search *search) {
    return search->vanishes == search->passes + 1;
}

static int next_size(const kbn_mtu_search *search) {
    int known = search->previous.bytes;
    if (!search->vanishes)
        return search->ceiling;
    if (is_confirming(search))
        return search->vanishes;
    if (known >= search->passes && known < search->vanishes)
        return known + (known == search->passes);
    return (search->passes + search->vanishes) / 2;
}

static void finish(kbn_mtu_search *search, int bytes, bool has_black_hole) {
    search->is_over = true;
    search->result = (kbn_path_mtu){.bytes = (uint16_t)bytes, .has_black_hole = has_black_hole};
}

static void count_miss(kbn_mtu_search *search) {
    bool is_as_before = search->previous.has_black_hole && search->previous.bytes == search->passes;
    search->misses++;
    if (!is_confirming(search) && search->misses >= MISSES_TO_GO_ON) {
        search->vanishes = search->size;
        search->misses = 0;
    } else if (is_confirming(search) &&
               search->misses >= (is_as_before ? MISSES_TO_GO_ON : search->confirmations)) {
        finish(search, search->passes, true);
    }
}

static void end_pair(kbn_mtu_search *search) {
    search->is_waiting = false;
    search->unanswered_pairs = search->has_control_arrived ? 0 : search->unanswered_pairs + 1;
    if (search->has_control_arrived)
        count_miss(search);
    else if (search->unanswered_pairs == MOST_UNANSWERED_PAIRS)
        finish(search, 0, false);
}

static kbn_trace_packet packet_of(const kbn_mtu_search *search, int size) {
    uint32_t pair = (search->first_pair + search->pair) % PAIR_NUMBERS;
    return (kbn_trace_packet){.seq = KBN_MTU_SEQ | pair << SIZE_BITS | (uint32_t)size,
                              .ttl = KBN_FULL_TTL,
                              .ip_bytes = (uint16_t)size};
}

static kbn_trace_packet start_pair(kbn_mtu_search *search, int64_t now_ns) {
    int size = next_size(search);
    if (size != search->size)
        search->misses = 0;
    search->size = size;
    search->pair++;
    search->is_waiting = search->owes_control = true;
    search->has_control_arrived = false;
    search->deadline_ns = now_ns + kbn_trace_timeout_ns(search->rtt_ns);
    search->next_ns = now_ns + PAIR_GAP_NS;
    return packet_of(search, size);
}

bool kbn_mtu_search_step(kbn_mtu_search *search, bool may_send, int64_t now_ns, kbn_trace_packet *packet) {
    bool has_stalled = now_ns - search->stepped_ns > KBN_TRACE_STALL_NS;
    search->stepped_ns = now_ns;
    if (has_stalled || search->is_over)
        return false;
    if (search->is_waiting && search->owes_control) {
        /* A full queue drops large packets before small ones, but not one size and never the next below. */
        search->owes_control = false;
        *packet = packet_of(search, is_confirming(search) ? search->passes : 0);
        return true;
    }
    if (search->is_waiting && now_ns >= search->deadline_ns)
        end_pair(search);
    if (search->is_over || search->is_waiting)
        return false;
    if (search->passes >= search->ceiling)
        finish(search, search->ceiling, false);
    else if (search->pair == MOST_PAIRS)
        finish(search, 0, false);
    if (search->is_over || !may_send || now_ns < search->next_ns)
        return false;
    *packet = start_pair(search, now_ns);
    return true;
}

bool kbn_mtu_search_take_reply(kbn_mtu_search *search, uint32_t seq, int64_t now_ns) {
    uint32_t pair = ((seq >> SIZE_BITS) - search->first_pair) % PAIR_NUMBERS;
    int size = (int)(seq % (1U << SIZE_BITS));
    if (!(seq & KBN_MTU_SEQ) || !pair || pair > search->pair || size > KBN_LARGEST_SOUGHT_MTU)
        return false;
    search->passes = KBN_MAX(search->passes, size);
    /* What seemed to vanish was only lost. */
    if (search->passes >= search->vanishes)
        search->vanishes = 0;
    if (size >= search->size) {
        search->is_waiting = false;
    } else if (pair == search->pair && !search->has_control_arrived) {
        search->has_control_arrived = true;
        search->deadline_ns = now_ns + search->rtt_ns / 4 + REORDERING_NS;
    }
    return true;
}

void kbn_mtu_search_take_limit(kbn_mtu_search *search, uint32_t bytes) {
    if (bytes < KBN_MIN_PATH_MTU || bytes >= (uint32_t)search->ceiling)
        return;
    search->ceiling = (int)bytes;
    if (search->vanishes > search->ceiling)
        search->vanishes = 0;
    if (search->size > search->ceiling) {
        search->is_waiting = false;
        search->next_ns = 0;
    }
}
