/* survey.h: one traceroute in the making. It says which TTL to probe when, and sums the answers up. No clock
 * or I/O.
 *
 * The surveys of one monitor run in a pool. They share the routers' rations, and what one learns of a hop
 * that others are known to pass counts for those too. */
#pragma once

#include "trace/packet.h"
#include "trace/rations.h"

typedef struct kbn_survey kbn_survey;

/* A zeroed pool is empty. Its owner frees the rations and the array. */
typedef struct {
    kbn_rations rations;
    KBN_ARRAY(kbn_survey *) running;
} kbn_survey_pool;

/* Everything is copied. */
typedef struct {
    kbn_ip far_end;
    kbn_ip source;                  /* Surveys from different sources share no answers. */
    const kbn_traceroute *previous; /* This is the link's last one that was not cut, or NULL. */
    bool has_new_flow;              /* The ports have changed since then, so a balancer may choose anew. */
    bool is_down, is_lossy;
    bool places_loss;      /* This takes about a minute, and otherwise a survey takes seconds. */
    int64_t rtt_ns;        /* This and the next two are 0 if they are not known. */
    uint8_t distance;      /* The link's own probes cross so many hops. */
    uint16_t black_hole;   /* Packets of this size vanish. */
    uint32_t first_number; /* Packets are numbered from here, so that a stale answer is not taken. */
} kbn_survey_plan;

KBN_NONNULL kbn_survey *kbn_survey_start(kbn_survey_pool *pool, const kbn_survey_plan *plan, int64_t now_ns);
void kbn_survey_free(kbn_survey *survey); /* Accepts NULL. */

/* Call it each tick. Returns whether there is a packet to send now, unless `may_send` is false. */
bool kbn_survey_step(kbn_survey *survey, bool may_send, int64_t now_ns, kbn_trace_packet *packet);
/* Says when the packet of the last step really left. */
void kbn_survey_note_sent(kbn_survey *survey, const kbn_trace_packet *packet, int64_t left_ns);
/* Returns whether the answer was to one of its packets. */
bool kbn_survey_take_answer(kbn_survey *survey, const kbn_trace_answer *answer);

bool kbn_survey_is_over(const kbn_survey *survey);
/* Returns the hops, which it keeps in `room`, without the time and the MTU. There are none if the survey has
 * run out of time, or the far end of a link that is up has not answered. */
kbn_traceroute kbn_survey_result(const kbn_survey *survey, kbn_ip_hop room[KBN_MAX_IP_HOPS]);
