/* data_folder.h: the folder in which a monitor or a router keeps its state when --data names none. */
#pragma once

#include "kbn/base/error.h"

/* Returns BASE/PROGRAM/SITE-ID, which the caller frees, or NULL if there is no base. The ID stands for the
 * path of the mesh file, so two meshes on one host do not share a folder. It touches no file. */
char *kbn_data_folder_default(const char *program, const char *mesh_file, const char *site, kbn_error *err);

/* Makes a default folder, checks that it can be written, and logs where it is. */
bool kbn_data_folder_prepare(const char *path, kbn_error *err);
