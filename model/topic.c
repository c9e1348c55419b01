#include "kbn/model/topic.h"

#include <string.h>

#include "kbn/base/text.h"

bool kbn_topic_filter_check(const char *filter, kbn_error *err) {
    size_t length = strlen(filter);
    if (length == 0 || length > KBN_MAX_TOPIC || !kbn_text_is_plain(filter, length))
        return kbn_fail(err, "a topic filter is 1 to %d bytes of UTF-8 without control characters",
                        KBN_MAX_TOPIC);
    for (const char *at = filter; (at = strpbrk(at, "+#")); at++) {
        bool starts_level = at == filter || at[-1] == '/';
        if (*at == '#' && (!starts_level || at[1]))
            return kbn_fail(err, "in \"%.60s\", \"#\" must be the whole last level, as in plant/#", filter);
        if (!starts_level || (at[1] && at[1] != '/'))
            return kbn_fail(err, "in \"%.60s\", \"+\" must be a whole level, as in plant/+/status", filter);
    }
    return true;
}
