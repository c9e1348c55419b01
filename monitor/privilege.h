/* privilege.h: gives up the privilege that opening a capture needed. */
#pragma once

#include "kbn/base/error.h"

/* Becomes the user `name` if the process is root, and drops all capabilities for good. The folders in
 * `spool_folder`, which may be NULL, are given to that user, so that they stay writable. */
bool kbn_privilege_drop(const char *name, const char *spool_folder, kbn_error *err);
