/* paths.h: which sites one origin's messages can reach, by the file's links alone. */
#pragma once

#include "kbn/model/flow.h"

/* Returns, for each broker of the mesh by its position, the site before it on a path of the fewest hops from
 * `from`, or NULL if it has no path. The caller frees the array. */
KBN_NONNULL const kbn_mesh_broker **kbn_mesh_paths_from(const kbn_mesh *mesh, const kbn_mesh_broker *from);
/* Does what kbn_mesh_find_path() does, with the result of kbn_mesh_paths_from() for that origin. */
bool kbn_mesh_trace_path(const kbn_mesh *mesh, const kbn_mesh_broker *const *before,
                         const kbn_mesh_broker *from, const kbn_mesh_broker *to, kbn_strings *via);
