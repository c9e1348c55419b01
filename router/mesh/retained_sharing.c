#include "retained_sharing.h"

#include <string.h>

void kbn_retained_sharing_free(kbn_retained_sharing *sharing) {
    kbn_flow_arrivals_free(&sharing->from_sender);
    kbn_flow_arrivals_free(&sharing->from_author);
}

static bool is_author(const kbn_site *site, const kbn_batch_item *value) {
    return strcmp(value->version.author, site->name) == 0;
}

/* Whether the receiver is to have the value under each topic that it would arrive under from the sender. It
 * leaves those in `sharing->from_sender`. */
static bool is_owed(kbn_retained_sharing *sharing, const kbn_batch_item *value, const kbn_site *sender,
                    const kbn_site *receiver) {
    const kbn_mesh *mesh = sharing->sites->context->mesh;
    kbn_flow_arrivals *arrivals = &sharing->from_sender;
    kbn_flows_find_arrivals(mesh, sender->config, receiver->name, value->message.topic, arrivals);
    if (!arrivals->count)
        return false;
    if (!value->author_topic && is_author(sender, value))
        return true;
    const char *original = value->author_topic ? value->author_topic : value->message.topic;
    if (strcmp(original, KBN_UNKNOWN_TOPIC) == 0)
        return false;
    if (is_author(receiver, value))
        return arrivals->count == 1 && kbn_flow_arrivals_have(arrivals, original);
    const kbn_mesh_broker *author = kbn_mesh_find_broker(mesh, value->version.author, NULL);
    /* The file no longer says where a removed site's values went, unless the flows are open to every origin.
     */
    if (!author)
        return !value->author_topic && kbn_flows_are_open(&arrivals->matches);
    kbn_flows_find_arrivals(mesh, author, receiver->name, original, &sharing->from_author);
    KBN_EACH (arrival, *arrivals)
        if (!kbn_flow_arrivals_have(&sharing->from_author, arrival->topic))
            return false;
    return true;
}

bool kbn_retained_may_pass(kbn_retained_sharing *sharing, const kbn_batch_item *value, const kbn_site *sender,
                           const kbn_site *receiver) {
    bool may_carry = sender->has_transit || is_author(sender, value) || is_author(receiver, value);
    return may_carry && is_owed(sharing, value, sender, receiver);
}

bool kbn_retained_is_common(kbn_retained_sharing *sharing, const kbn_batch_item *value,
                            const kbn_site *site) {
    const kbn_site *self = sharing->sites->self;
    const char *topic = value->message.topic;
    if (!is_owed(sharing, value, self, site) || !kbn_flow_arrivals_have(&sharing->from_sender, topic))
        return false;
    kbn_flows_find_arrivals(sharing->sites->context->mesh, site->config, self->name, topic,
                            &sharing->from_sender);
    return kbn_flow_arrivals_have(&sharing->from_sender, topic);
}
