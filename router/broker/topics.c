#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "kbn/router/broker.h"

/* RabbitMQ reads a dot in a topic as a slash, so the name keeps none. */
char *kbn_router_own_topic(const char *site, const char *leaf) {
    KBN_AUTO_BUFFER encoded = {0};
    kbn_buffer_add_url(&encoded, site);
    KBN_AUTO_FREE char *name = kbn_topic_escape(kbn_buffer_text(&encoded), ".");
    return kbn_format(KBN_OWN_TOPICS "%s/%s", name, leaf);
}
