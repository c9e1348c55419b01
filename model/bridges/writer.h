/* writer.h: writes a conversion as a mesh file, with comments that say where each flow came from. */
#pragma once

#include "merge.h"

typedef struct {
    const kbn_bridged_sites *sites;
    const kbn_bridge_chains *chains; /* The sites in their middle get transit. */
    const kbn_merged_flows *flows;
    const kbn_strings *problems;
    int64_t max_age_ms; /* This is for the flows that the bridges would not queue. */
} kbn_converted_mesh;

void kbn_converted_mesh_write(const kbn_converted_mesh *mesh, kbn_buffer *out);
