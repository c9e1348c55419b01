#include "kbn/client/spool_health.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/log.h"

void kbn_spool_health_check(kbn_spool_health *health, const kbn_spool *spool, const char *url) {
    kbn_spool_status status = kbn_spool_status_of(spool);
    if (status.rebuilds > health->rebuilds)
        kbn_log_warning(
            "files of the spool for %s were deleted, and are written anew; keep cleaners away from "
            "the data folder",
            url);
    if (status.damaged_bytes > health->damaged_bytes)
        kbn_log_warning(
            "the spool for %s is damaged: the reports in %" PRIu64
            " bytes are lost, and what is left of them is in its folder \"damaged\"; check the disk",
            url, status.damaged_bytes - health->damaged_bytes);
    if (status.read_error && !health->is_unreadable)
        kbn_log_warning("the spool for %s cannot be read: %s", url, strerror(status.read_error));
    health->rebuilds = status.rebuilds;
    health->damaged_bytes = status.damaged_bytes;
    health->is_unreadable = status.read_error;
}

void kbn_spool_health_note_write(kbn_spool_health *health, const kbn_error *failure, const char *url) {
    if (failure && !health->is_failing)
        kbn_log_warning("%s; up to %d MiB of reports for %s wait in memory until the disk is freed or mended",
                        failure->text, KBN_MOST_PENDING_BYTES >> 20, url);
    if (!failure && health->is_failing)
        kbn_log_info("the spool for %s can be written again", url);
    health->is_failing = failure != NULL;
}
