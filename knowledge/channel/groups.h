/* groups.h: decides which filters share a channel. */
#pragma once

#include "kbn/knowledge/channel.h"

typedef KBN_ARRAY(uint32_t) kbn_positions;

typedef struct {
    kbn_positions filters; /* The head comes first. */
    kbn_positions samples; /* The messages that the group carries. */
    kbn_positions sites;   /* They are distinct. */
    bool noise;
    double rate;
    double cost; /* The estimated cost of its tree. */
} kbn_group;
typedef KBN_ARRAY(kbn_group) kbn_groups;

kbn_groups kbn_groups_form(const kbn_channel_demand *demand);
void kbn_groups_free(kbn_groups *groups);
