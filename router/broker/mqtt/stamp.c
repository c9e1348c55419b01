#include "stamp.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/router/broker/mqtt.h"

static const char *kind_of(bool as_bridge) {
    return as_bridge ? "/bridge/" : "/plain/";
}

char *kbn_mqtt_stamp_topic(const kbn_mqtt_env *env, bool as_bridge, const kbn_strings *filters) {
    uint64_t sum = 0;
    KBN_EACH (filter, *filters)
        sum += kbn_hash_text(0, *filter);
    KBN_AUTO_FREE char *leaf = kbn_format("stamp%s%016" PRIx64, kind_of(as_bridge), sum);
    return kbn_router_own_topic(env->site->name, leaf);
}

const char *kbn_mqtt_stamp_find(const kbn_strings *filters) {
    KBN_EACH (filter, *filters)
        if (kbn_text_starts_with(*filter, KBN_OWN_TOPICS) && strstr(*filter, "/stamp/"))
            return *filter;
    return NULL;
}

bool kbn_mqtt_stamp_fits(const kbn_strings *filters, const kbn_mqtt_connack *broker) {
    const char *stamp = kbn_mqtt_stamp_find(filters);
    if (broker->version == KBN_MQTT_5)
        return !stamp;
    return stamp && strstr(strstr(stamp, "/stamp/"), kind_of(broker->as_bridge));
}
