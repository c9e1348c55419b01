/* groups.h: which filters share a channel. */
#pragma once

#include "kbn/knowledge/channel.h"

typedef KBN_ARRAY(uint32_t) kbn_positions;

typedef struct {
    kbn_positions filters; /* the head first */
    kbn_positions samples; /* the messages that it carries */
    kbn_positions sites;   /* all different */
    bool noise;
    double rate;
    double cost; /* of its tree, as estimated */
} kbn_group;
typedef KBN_ARRAY(kbn_group) kbn_groups;

kbn_groups kbn_groups_form(const kbn_channel_demand *demand);
void kbn_groups_free(kbn_groups *groups);
