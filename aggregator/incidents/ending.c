/* Puts into words why an alert has ended without a recovery. */
#include "kbn/aggregator/alerts.h"
#include "kbn/base/text.h"

const char *const kbn_alert_ending_causes[KBN_ALERT_ENDING_COUNT] = {
    [KBN_ENDED_BY_SITE_REMOVAL] = "the site has left the mesh file",
    [KBN_ENDED_BY_RENAMING] = "the site has been renamed",
    [KBN_ENDED_BY_FORGETTING] = "an operator has had the site forgotten",
    [KBN_ENDED_BY_PLANNING] = "the site is now planned",
    [KBN_ENDED_BY_LINK_REMOVAL] = "the link is no longer measured",
    [KBN_ENDED_BY_RULE_REMOVAL] = "the rule has been removed or changed",
};

char *kbn_alert_summary_at_end(const char *summary, kbn_alert_ending ending) {
    if (ending == KBN_ENDED_BY_RECOVERY)
        return kbn_strdup(summary);
    return kbn_format("%s (ended without a recovery, because %s)", summary, kbn_alert_ending_causes[ending]);
}
