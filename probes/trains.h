/* trains.h: both ends of a bandwidth test, which sends trains of packets back to back.
 * The sender asks the receiver to grant the test. It then sends a train and queries how that arrived, again
 * and again until capacity.h has seen enough. The receiver only notes arrival times, for one sender at a
 * time. */
#pragma once

#include "prober_state.h"

/* KBN_TLV_TRAIN holds a kind, a verdict, a count of two bytes and the train's number of four. In a query,
 * room follows for as many arrival times as the train had packets, so that no reply outgrows its request. */
enum { TRAIN_PACKET, TRAIN_QUERY, TRAIN_END };
enum { TRAIN_GRANTED = 1, TRAIN_BUSY };
enum { KIND_AT = 0, VERDICT_AT = 1, COUNT_AT = 2, NUMBER_AT = 4, TIMES_AT = 8, TIME_BYTES = 4 };

/* A queue is taken to have drained this long after a train's last packet. */
#define SETTLING_NS (20 * KBN_MS_NS)

/* Starts a test if one is due, and sends what the current one needs. Returns the time of the next step. */
int64_t kbn_train_sender_step(kbn_prober *prober, int64_t now_ns);
/* Reads the receiver's answer to a query. Returns whether the next step has moved, so the timer must be set.
 */
bool kbn_train_sender_handle_reply(kbn_probe_path *path, const kbn_tlv *tlv, int64_t now_ns);
/* Returns whether replies on this path may be queued behind our own train. */
bool kbn_train_in_flight(const kbn_probe_path *path);

/* Handles a packet of the far end's test, and returns whether it needs a reply, which it has written into the
 * TLV. `path` may be NULL. */
bool kbn_train_receiver_handle(kbn_prober *prober, kbn_probe_path *path, const kbn_datagram *datagram,
                               const kbn_tlv *tlv);
