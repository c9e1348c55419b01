/* salvage.h: gives each entry of a logged batch a checksum, so that damage to a record costs only the
 * messages that it has hit. */
#pragma once

#include "kbn/router/mesh/batch.h"

/* Appends the checksums. A batch of one entry gets none, since nothing of it could be saved. */
void kbn_salvage_prepare(kbn_cursor batch, kbn_buffer *checksums);
/* Appends the entries of a damaged batch that still match their checksums. */
void kbn_salvage(kbn_cursor batch, kbn_cursor checksums, kbn_buffer *sound);
