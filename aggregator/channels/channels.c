/* Names and frees the channels of a plan. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "channels/coordination.h"

void kbn_planned_channels_free(kbn_channels *channels) {
    kbn_channels_free(&channels->plan);
    free(channels->filters.items);
    free(channels->links.items);
    kbn_buffer_free(&channels->json);
    kbn_arena_free(&channels->arena);
}

kbn_number_text kbn_channel_name(const kbn_channels *channels, const kbn_channel *channel) {
    kbn_number_text name;
    snprintf(name.text, sizeof name.text, "%08" PRIx64 "%s",
             channels->filters.items[channel->filters.items[0]].id >> 32, channel->noise ? "-noise" : "");
    return name;
}

const kbn_channel *kbn_channel_named(const kbn_channels *channels, const char *name) {
    KBN_EACH (channel, channels->plan.channels)
        if (strcmp(kbn_channel_name(channels, channel).text, name) == 0)
            return channel;
    return NULL;
}
