/* init.h: the part of "kbnctl init" that writes a mesh file. */
#pragma once

#include "kbn/client/api.h"

/* Links every two of `sites`, each NAME, NAME=HOST or NAME=URL. `aggregators` are valid URLs, at least one.
 */
bool kbnctl_write_mesh(const char *path, const kbn_strings *aggregators, const kbn_strings *sites,
                       kbn_error *err);
