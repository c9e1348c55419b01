/* rebuild.h: notices that a spool's folder or files were deleted or replaced, and writes them anew. */
#pragma once

#include "state.h"

/* Makes sure that the folder is ours and has each segment that was written. A file that is still open is
 * copied, which waits for the disk, and any other counts as damage. After a failure, call it again. */
bool kbn_spool_rebuild_if_gone(kbn_spool *spool, kbn_error *err);
