/* init.h: the part of "kbnctl init" that writes a mesh file. */
#pragma once

#include "kbn/client/api.h"

/* Writes a mesh file with a link between every two of `sites`, each of which is NAME, NAME=HOST or
 * NAME=URL. `aggregators` must hold at least one URL, and only valid ones. */
bool kbnctl_write_mesh(const char *path, const kbn_strings *aggregators, const kbn_strings *sites,
                       kbn_error *err);
