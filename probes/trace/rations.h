/* rations.h: keeps all links' probes of one router below the rate at which it sends ICMP, so that its limit
 * does not look like loss. Linux allows six at once, and then one a second. No clock or I/O. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/model/traceroute.h"
#include "wire.h"

#define KBN_ICMP_GAP_NS (1050 * KBN_MS_NS)

/* A zeroed struct has asked nothing of any router. */
typedef struct {
    kbn_table by_address;
} kbn_rations;

/* Counts a probe that cannot be done without, and returns the time from which it may be sent. Such probes may
 * go in a burst, and take turns in the order in which they were booked. */
int64_t kbn_rations_book(kbn_rations *rations, const kbn_ip *router, int64_t now_ns);
/* Counts a probe and returns true, if the router has not been asked for a while and no probe is booked. */
bool kbn_rations_take_spare(kbn_rations *rations, const kbn_ip *router, int64_t now_ns);
/* Notes an answer. `was_counted` says that its probe was counted for that same router. */
void kbn_rations_note_answer(kbn_rations *rations, const kbn_ip *router, bool was_counted, int64_t now_ns);
/* Notes that a probe got no answer. Unless the router has answered another since that was sent, it is silent
 * until it does, and links that are down need not wait for their turn. */
void kbn_rations_note_silence(kbn_rations *rations, const kbn_ip *router, int64_t sent_ns);
bool kbn_rations_is_silent(const kbn_rations *rations, const kbn_ip *router);
/* Forgets the routers that have not been asked for a while. */
void kbn_rations_tidy(kbn_rations *rations, int64_t now_ns);
void kbn_rations_free(kbn_rations *rations);
