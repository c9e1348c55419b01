/* intake.h: takes one filter's reports from the stream. Its place there is a setting, so it is committed
 * with the reports that it counts, and the stream hears of them only afterwards. */
#pragma once

#include "cluster/contact.h"

typedef struct kbn_intake kbn_intake;

/* How much longer a broker may be silent, so that a stream that stalls is found out first. */
enum { KBN_INTAKE_GRACE_MS = 3000 };

/* Starts at the stored place, or else at the stream's beginning. */
KBN_NONNULL kbn_intake *kbn_intake_open(kbn_aggregator *aggregator, const char *filter);
const char *kbn_intake_filter(const kbn_intake *intake);
bool kbn_intake_follows_mesh(const kbn_intake *intake);
/* Reads on if it may. Returns when it next wants a look. */
int64_t kbn_intake_look(kbn_intake *intake, kbn_instant now);
void kbn_intake_close(kbn_intake *intake);
