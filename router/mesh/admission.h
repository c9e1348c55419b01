/* admission.h: decides on which topics a message from another site is published here.
 *
 * A message travels once and under the topic that it had at its origin. This site's own mesh file then says
 * which flows bring it here, and under what names. So an origin cannot send more by editing its own copy. */
#pragma once

#include "arrivals.h"
#include "flow_counts.h"
#include "kbn/router/mesh/extension.h"
#include "receive_windows.h"

/* One topic on which a message is to be published. */
typedef struct {
    char *topic; /* The receiver frees it. NULL stands for the message's own. */
    bool is_for_extension;
    int64_t max_age_ms;
} kbn_admitted_topic;
typedef KBN_ARRAY(kbn_admitted_topic) kbn_admitted_topics;

/* Its owner sets the first seven fields, which are borrowed, and zeroes the rest. */
typedef struct {
    kbn_router_context *context;
    const kbn_sites *sites;
    kbn_flow_counts *counts;
    kbn_retained_sharing *sharing;
    kbn_receive_windows *windows;
    const kbn_core_hooks *hooks;
    const kbn_core_extension *extension;
    kbn_flow_arrivals arrivals;
    kbn_strings extension_topics;
} kbn_admission;

/* Decodes an entry of a batch from `source`, and appends its topics. It counts and reports whatever it does
 * not admit. `item` is of use only if there are topics. */
void kbn_admission_take(kbn_admission *admission, const kbn_batch_source *source, kbn_cursor encoded,
                        kbn_batch_item *item, kbn_admitted_topics *topics);
/* Counts a message from `origin` that has passed its flows' greatest age. `topic` is its topic there. */
void kbn_admission_count_too_old(kbn_admission *admission, const kbn_site *origin, const char *topic);
void kbn_admission_free(kbn_admission *admission);
