/* privilege.h: gives up the privilege that opening a capture needed. */
#pragma once

#include "kbn/base/error.h"

/* Becomes the user `name` if the process is root, and drops all capabilities for good. What is in
 * `folder`, which may be NULL, is given to that user, so that it stays writable. */
bool kbn_privilege_drop(const char *name, const char *folder, bool gives_folder_too, kbn_error *err);
