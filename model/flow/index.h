/* index.h: the index of a mesh's flows by their filters, which kbn_flows_find() reads. */
#pragma once

#include "kbn/model/flow.h"

/* Call it once, when the mesh has all of its flows. */
void kbn_flows_build_index(kbn_mesh *mesh);
