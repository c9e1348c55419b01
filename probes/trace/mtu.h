/* mtu.h: finds the largest IP packet that crosses a link, and whether larger ones vanish in silence. No clock
 * or I/O.
 *
 * The kernel refuses what it knows to be too large, from the interface, the route or ICMP. So a black hole is
 * a size that the kernel allows and that does not arrive, which is just what stalls a TCP connection. Each
 * large packet is followed by a smaller one, and has vanished only if that one is answered. */
#pragma once

#include "trace/packet.h"

enum { KBN_LARGEST_SOUGHT_MTU = 9000 };

typedef struct {
    uint16_t bytes; /* It is 0 if the MTU is not known. */
    bool has_black_hole;
} kbn_path_mtu;

/* All fields but the last two are private. */
typedef struct {
    kbn_path_mtu previous;
    int64_t rtt_ns;
    int confirmations; /* The first size that vanishes must do so this often. */
    uint32_t first_pair, pair;
    int ceiling, passes, vanishes; /* `vanishes` is 0 while no size is thought to. */
    int size, misses;              /* The latest large packet's size has vanished so often. */
    int unanswered_pairs;
    bool is_waiting, owes_control, has_control_arrived;
    int64_t deadline_ns, next_ns, stepped_ns;

    bool is_over;
    kbn_path_mtu result; /* It stays unknown if the link is too bad to tell. */
} kbn_mtu_search;

/* `loss` is the link's, from 0 to 1. Packets are numbered from `first_number`. */
kbn_mtu_search kbn_mtu_search_start(kbn_path_mtu previous, int64_t rtt_ns, double loss, uint32_t first_number,
                                    int64_t now_ns);
/* Call it each tick, until it returns false. Otherwise it has given a packet to send now. */
bool kbn_mtu_search_step(kbn_mtu_search *search, bool may_send, int64_t now_ns, kbn_trace_packet *packet);
/* The far end has answered that packet. Returns whether it was one of this search. */
bool kbn_mtu_search_take_reply(kbn_mtu_search *search, uint32_t seq, int64_t now_ns);
/* The kernel or a router has said that no more than so many bytes fit. */
void kbn_mtu_search_take_limit(kbn_mtu_search *search, uint32_t bytes);
