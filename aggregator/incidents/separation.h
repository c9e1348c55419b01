/* separation.h: finds what stands between two sites, along the links of the mesh file. It only reads. */
#pragma once

#include "kbn/aggregator/network.h"

typedef struct {
    const kbn_mesh *mesh;
    const kbn_network *network;
    bool (*is_dead)(const void *context, const char *site);
    const void *context;
} kbn_separation_input;

/* If working links and living sites with transit lead from `from` to `to`, it appends nothing. Otherwise it
 * appends the sites at which such paths end that start at `to`: the dead ones, and those behind a link that
 * is down. The names are the mesh's, so the caller frees only the array. */
void kbn_separation_find(const kbn_separation_input *input, const char *from, const char *to,
                         kbn_strings *barriers);
