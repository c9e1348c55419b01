/* Compares traceroutes, and places a fault on a hop.
 *
 * A router makes its ICMP on a slow path, so one hop's delay or loss alone says nothing about the packets
 * that it forwards. Only what goes on to the end of the path counts. */
#include <stdio.h>

#include "kbn/model/traceroute.h"

enum { NOTABLE_DELAY_US = 15000, NOTABLE_LOSS = 1000 };

const char *const kbn_path_fault_names[KBN_PATH_FAULT_COUNT] = {"none", "black-hole", "delay", "loss", "cut"};

static const kbn_ip_hop *hop_at(const kbn_traceroute *traceroute, size_t number) {
    return &traceroute->hops[number - 1];
}

static bool answers(const kbn_traceroute *traceroute, size_t number) {
    return kbn_ip_is_set(&hop_at(traceroute, number)->address);
}

static bool differ(const kbn_ip_hop *a, const kbn_ip_hop *b) {
    return kbn_ip_is_set(&a->address) && kbn_ip_is_set(&b->address) && !a->is_balanced && !b->is_balanced &&
           !kbn_ip_equal(&a->address, &b->address);
}

size_t kbn_traceroute_first_change(const kbn_traceroute *before, const kbn_traceroute *now) {
    size_t shorter = KBN_MIN(before->hop_count, now->hop_count);
    bool is_as_long = before->hop_count == now->hop_count;
    for (size_t number = 1; number <= shorter; number++) {
        const kbn_ip_hop *was = hop_at(before, number), *is = hop_at(now, number);
        if (differ(was, is))
            return number;
        /* A balancer's branches may differ in length, which moves all the hops behind it. */
        if (!is_as_long && (was->is_balanced || is->is_balanced))
            return differ(hop_at(before, before->hop_count), hop_at(now, now->hop_count)) ? shorter : 0;
    }
    return is_as_long ? 0 : shorter;
}

/* Returns the number of the last hop before `number` that answers, or 0. */
static size_t answering_before(const kbn_traceroute *traceroute, size_t number) {
    do
        number--;
    while (number && !answers(traceroute, number));
    return number;
}

static kbn_path_fault fault_at(const kbn_traceroute *now, kbn_path_fault_kind kind, size_t bad, size_t good,
                               int32_t amount) {
    kbn_path_fault fault = {.kind = kind,
                            .hop = (uint8_t)bad,
                            .is_far_end = bad == now->hop_count && !now->is_cut,
                            .first_bad = hop_at(now, bad)->address,
                            .amount = amount};
    if (good)
        fault.last_good = hop_at(now, good)->address;
    return fault;
}

/* Returns whether the hops up to `number` can be the start of the earlier path. */
static bool follows(const kbn_traceroute *now, size_t number, const kbn_traceroute *whole) {
    return number < whole->hop_count && (!number || !differ(hop_at(now, number), hop_at(whole, number)));
}

static kbn_path_fault find_cut(const kbn_traceroute *now, const kbn_traceroute *whole) {
    size_t good = answering_before(now, now->hop_count);
    kbn_path_fault fault = fault_at(now, KBN_PATH_CUT, good + 1, good, 0);
    if (!whole || !follows(now, good, whole))
        return fault;
    while (fault.hop < whole->hop_count && !answers(whole, fault.hop))
        fault.hop++;
    fault.first_bad = hop_at(whole, fault.hop)->address;
    fault.is_far_end = fault.hop == whole->hop_count;
    return fault;
}

static kbn_path_fault find_loss(const kbn_traceroute *now) {
    size_t bad = now->hop_count, good = bad;
    int32_t at_end = hop_at(now, bad)->loss;
    if (at_end < NOTABLE_LOSS)
        return (kbn_path_fault){.kind = KBN_PATH_SOUND};
    while (--good && hop_at(now, good)->loss != 0)
        if (hop_at(now, good)->loss != KBN_NOT_MEASURED)
            bad = good;
    return fault_at(now, KBN_PATH_LOSSY, bad, good, at_end);
}

/* Returns the least round trip from that hop on, or KBN_NOT_MEASURED. */
static int32_t lasting_rtt_us(const kbn_traceroute *traceroute, size_t number) {
    int32_t least_us = KBN_NOT_MEASURED;
    for (number = KBN_MIN(number, traceroute->hop_count); number <= traceroute->hop_count; number++) {
        int32_t rtt_us = hop_at(traceroute, number)->rtt_us;
        if (rtt_us != KBN_NOT_MEASURED && (least_us == KBN_NOT_MEASURED || rtt_us < least_us))
            least_us = rtt_us;
    }
    return least_us;
}

static kbn_path_fault find_delay(const kbn_traceroute *now, const kbn_traceroute *usual) {
    size_t bad = now->hop_count, good = bad;
    int32_t is_us = lasting_rtt_us(now, bad), was_us = lasting_rtt_us(usual, usual->hop_count);
    int32_t rise_us = is_us - was_us;
    if (was_us == KBN_NOT_MEASURED || rise_us < KBN_MAX(NOTABLE_DELAY_US, was_us / 8))
        return (kbn_path_fault){.kind = KBN_PATH_SOUND};
    while (--good) {
        if (hop_at(now, good)->rtt_us == KBN_NOT_MEASURED)
            continue;
        if (lasting_rtt_us(now, good) - lasting_rtt_us(usual, good) < rise_us / 2)
            break;
        bad = good;
    }
    return fault_at(now, KBN_PATH_SLOW, bad, good, rise_us);
}

kbn_path_fault kbn_traceroute_find_fault(const kbn_traceroute *now, const kbn_traceroute *usual,
                                         const kbn_traceroute *whole) {
    if (!now->hop_count)
        return (kbn_path_fault){.kind = KBN_PATH_SOUND};
    if (now->is_cut)
        return find_cut(now, whole);
    kbn_path_fault fault = find_loss(now);
    if (fault.kind == KBN_PATH_SOUND && usual && usual->hop_count)
        fault = find_delay(now, usual);
    if (fault.kind == KBN_PATH_SOUND && now->has_black_hole && now->black_hole_hop)
        fault = fault_at(now, KBN_PATH_BLACK_HOLE, now->black_hole_hop,
                         answering_before(now, now->black_hole_hop), now->mtu);
    return fault;
}

kbn_path_fault kbn_traceroute_find_longest_step(const kbn_traceroute *now) {
    kbn_path_fault longest = {.kind = KBN_PATH_SOUND};
    for (size_t number = 1, good = 0; number <= now->hop_count; number++) {
        if (hop_at(now, number)->rtt_us == KBN_NOT_MEASURED)
            continue;
        int32_t step_us = lasting_rtt_us(now, number) - (good ? lasting_rtt_us(now, good) : 0);
        if (step_us >= NOTABLE_DELAY_US && step_us > longest.amount)
            longest = fault_at(now, KBN_PATH_SLOW, number, good, step_us);
        good = number;
    }
    return longest;
}

kbn_path_sentence kbn_path_fault_describe(const kbn_path_fault *fault) {
    char what[64], address[64] = "", after[64] = "";
    int rounded = (int)((fault->amount + INT64_C(500)) / 1000);
    if (fault->kind == KBN_PATH_SOUND)
        return (kbn_path_sentence){.text = "no hop is at fault"};
    if (fault->kind == KBN_PATH_BLACK_HOLE)
        snprintf(what, sizeof what, "packets over %d bytes vanish", fault->amount);
    else if (fault->kind == KBN_PATH_SLOW)
        snprintf(what, sizeof what, "%d ms are added", rounded);
    else if (fault->kind == KBN_PATH_LOSSY)
        snprintf(what, sizeof what, "%d%% of the packets are lost", rounded);
    else
        snprintf(what, sizeof what, "nothing answers");
    if (kbn_ip_is_set(&fault->first_bad))
        snprintf(address, sizeof address, " (%s)", kbn_ip_format(&fault->first_bad).text);
    if (kbn_ip_is_set(&fault->last_good))
        snprintf(after, sizeof after, ", after %s", kbn_ip_format(&fault->last_good).text);
    kbn_path_sentence out;
    snprintf(out.text, sizeof out.text, "%s at %shop %u%s%s", what, fault->is_far_end ? "the far end, " : "",
             fault->hop, address, after);
    return out;
}

kbn_path_sentence kbn_traceroute_describe_change(const kbn_traceroute *before, const kbn_traceroute *now) {
    kbn_path_sentence out = {.text = "no hop has changed"};
    size_t number = kbn_traceroute_first_change(before, now);
    char length[48] = "";
    if (before->hop_count != now->hop_count)
        snprintf(length, sizeof length, "; the number of hops went from %u to %u", before->hop_count,
                 now->hop_count);
    if (number)
        snprintf(out.text, sizeof out.text, "hop %zu is %s, and was %s%s", number,
                 kbn_ip_format(&hop_at(now, number)->address).text,
                 kbn_ip_format(&hop_at(before, number)->address).text, length);
    return out;
}
