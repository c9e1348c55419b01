/* merge.h: turns chains into few flows. Chains that differ only in their sites share a flow, with {from} and
 * {to} where their topics follow the sites' names, and so do those that differ only in their filter. */
#pragma once

#include "chains.h"

typedef KBN_ARRAY(const kbn_bridged_site *) kbn_bridged_site_list;

/* What a [flow] section will say. */
typedef struct {
    kbn_bridged_site_list from, to;
    kbn_strings topics, exceptions;
    char *strip, *add;
    int64_t queue_ms;  /* It is the shortest on any hop. */
    bool bare_prefix;  /* All its chains have a rule for a bare prefix. */
    kbn_table sources; /* These are the topic lines that it comes from, as kbn_mosquitto_option. */
} kbn_merged_flow;

typedef KBN_ARRAY(kbn_merged_flow *) kbn_merged_flows;

/* Fills the empty `flows`, which borrow the sites and the options. */
void kbn_bridge_chains_merge(const kbn_bridge_chains *chains, kbn_remap_space *space, kbn_merged_flows *flows,
                             kbn_remarks *remarks);
void kbn_merged_flows_free(kbn_merged_flows *flows);
