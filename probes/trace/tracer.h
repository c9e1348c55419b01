/* tracer.h: traces all of a monitor's links. It starts surveys and searches for the MTU when they are due, so
 * many at a time, and keeps each link's latest traceroute. No clock or I/O: packets leave through a hook. */
#pragma once

#include "kbn/base/clock.h"
#include "kbn/base/random.h"
#include "trace/survey.h"
#include "trace/timing.h"

enum { KBN_MAX_MTU_SEARCHES = 8 };
/* At most so many surveys run at once, for each cause. */
extern const size_t kbn_max_surveys[KBN_TRACE_CAUSE_COUNT];

typedef struct kbn_traced_link kbn_traced_link;

/* This is where a link's probes go now. */
typedef struct {
    kbn_ip far_end, source;
    uint16_t far_port;
} kbn_traced_flow;

/* Each hook gets the link's context. None may call the tracer, except that `send` may pass on answers. */
typedef struct {
    /* Returns false while the link has no address. */
    bool (*look)(void *context, kbn_link_signs *signs, kbn_traced_flow *flow);
    /* Returns whether a bandwidth test is filling the link. */
    bool (*is_busy)(void *context, int64_t now_ns);
    /* Returns the time at which the packet left. */
    int64_t (*send)(void *context, const kbn_trace_packet *packet, int64_t now_ns);
    /* The link has a traceroute that should be reported at once. */
    void (*on_urgent_news)(void *context);
} kbn_tracer_hooks;

/* Set the first two fields, and zero the rest. */
typedef struct {
    const kbn_tracer_hooks *hooks;
    kbn_random random;
    KBN_ARRAY(kbn_traced_link *) links;
    KBN_ARRAY(kbn_traced_link *) active; /* These have a survey or a search running. */
    kbn_survey_pool pool;
    size_t surveys[KBN_TRACE_CAUSE_COUNT], searches;
    size_t first_served; /* The links take turns at being the first to get a free place. */
    int64_t next_look_ns, next_tick_ns;
} kbn_tracer;

/* Remove its links first. */
void kbn_tracer_free(kbn_tracer *tracer);
/* Starts and steps what is due. Returns the time of the next step. */
int64_t kbn_tracer_step(kbn_tracer *tracer, int64_t now_ns, int64_t wall_ms);

/* A thrifty link is traced far less often. The caller removes the link. */
KBN_NONNULL kbn_traced_link *kbn_tracer_add(kbn_tracer *tracer, bool is_thrifty, void *context);
void kbn_traced_link_remove(kbn_traced_link *link); /* Accepts NULL. */

/* These two only take note, and send nothing. The first returns whether the link was waiting for the answer.
 */
bool kbn_traced_link_take_answer(kbn_traced_link *link, const kbn_trace_answer *answer);
void kbn_traced_link_take_mtu_limit(kbn_traced_link *link, uint32_t bytes);
bool kbn_traced_link_is_active(const kbn_traced_link *link);
void *kbn_traced_link_context(const kbn_traced_link *link);

/* Returns the latest traceroute, or NULL. It lasts until the next step. */
const kbn_traceroute *kbn_traced_link_latest(const kbn_traced_link *link);
/* Returns the same if it is to be reported: once when it has changed, and otherwise seldom or with `again`.
 */
const kbn_traceroute *kbn_traced_link_take_news(kbn_traced_link *link, bool again);
/* Returns whether nothing is running, and nothing was due at the last look. */
bool kbn_traced_link_is_settled(const kbn_traced_link *link);
