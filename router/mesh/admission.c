#include "admission.h"

#include <string.h>

#include "dead_letters.h"
#include "kbn/model/topic.h"

void kbn_admission_free(kbn_admission *admission) {
    kbn_flow_arrivals_free(&admission->arrivals);
    kbn_strings_free(&admission->extension_topics);
}

static void find_arrivals(kbn_admission *admission, const kbn_site *origin, const char *topic) {
    kbn_flows_find_arrivals(admission->context->mesh, origin->config, admission->sites->self->name, topic,
                            &admission->arrivals);
}

void kbn_admission_count_too_old(kbn_admission *admission, const kbn_site *origin, const char *topic) {
    admission->context->counters[KBN_ROUTER_EXPIRED]++;
    find_arrivals(admission, origin, topic);
    kbn_flow_counts_add(admission->counts, &admission->arrivals.matches, KBN_FLOW_TOO_OLD, 0);
}

static void take_withdrawn(kbn_admission *admission, const kbn_site *origin,
                           const kbn_batch_withdrawn *withdrawn) {
    if (!withdrawn->ends_message)
        return;
    if (withdrawn->reason == KBN_WITHDRAWN_TOO_OLD && withdrawn->topic)
        kbn_admission_count_too_old(admission, origin, withdrawn->topic);
    else
        admission->context->counters[KBN_ROUTER_WITHDRAWN]++;
    if (withdrawn->reason == KBN_WITHDRAWN_IN_TRANSIT && withdrawn->was_retained)
        kbn_receive_windows_note_refusal(admission->windows, origin);
}

static void deny(kbn_admission *admission, const kbn_site *origin, const kbn_batch_item *item,
                 const char *why) {
    kbn_router_report(admission->context, KBN_ROUTER_DENIED, 1,
                      "%s has sent a message on %.80s, %s; give both sites the same mesh file", origin->name,
                      item->message.topic, why);
    if (item->message.retain)
        kbn_receive_windows_note_refusal(admission->windows, origin);
}

/* A site without transit may give a value back to its author. That cannot tell whether it is genuine, and so
 * keeps it to itself. */
static bool check_author(const kbn_admission *admission, const kbn_site *origin, kbn_batch_item *item) {
    if (!item->message.retain)
        return true;
    if (!kbn_retained_may_pass(admission->sharing, item, origin, admission->sites->self))
        return false;
    if (!origin->has_transit && strcmp(item->version.author, origin->name) != 0)
        item->author_topic = KBN_UNKNOWN_TOPIC;
    return true;
}

static void admit_by_flows(kbn_admission *admission, const kbn_site *origin, kbn_batch_item *item,
                           kbn_admitted_topics *topics) {
    find_arrivals(admission, origin, item->message.topic);
    if (!admission->arrivals.count) {
        deny(admission, origin, item, "which no flow brings from there to this site");
        return;
    }
    if (!check_author(admission, origin, item)) {
        deny(admission, origin, item, "in the place of a site that it may not stand in for");
        return;
    }
    kbn_flow_counts_add(admission->counts, &admission->arrivals.matches, KBN_FLOW_RECEIVED,
                        item->message.payload_size);
    KBN_EACH (arrival, admission->arrivals) {
        bool is_renamed = strcmp(arrival->topic, item->message.topic) != 0;
        if (arrival->flaw)
            kbn_dead_letter(
                admission->context, admission->hooks,
                (kbn_refusal){.message = &item->message, .origin = origin->name, .reason = arrival->flaw});
        else
            KBN_APPEND(*topics, (kbn_admitted_topic){.topic = is_renamed ? kbn_strdup(arrival->topic) : NULL,
                                                     .max_age_ms = arrival->service.max_age_ms});
    }
}

/* Returns whether the mesh file lets this site's subscriptions see the message. */
static bool admit_for_extension(kbn_admission *admission, const kbn_site *origin, const kbn_batch_item *item,
                                kbn_admitted_topics *topics) {
    const kbn_core_extension *extension = admission->extension;
    if (!item->subscribable || !kbn_mesh_lets_subscribe(admission->context->mesh, origin->config,
                                                        admission->sites->self->config, item->message.topic))
        return false;
    if (extension->add_topics)
        extension->add_topics(extension->context, origin, &item->message, &admission->extension_topics);
    KBN_EACH (topic, admission->extension_topics)
        KBN_APPEND(*topics, (kbn_admitted_topic){
                                .topic = *topic, .is_for_extension = true, .max_age_ms = KBN_ANY_AGE});
    admission->extension_topics.count = 0;
    return true;
}

void kbn_admission_take(kbn_admission *admission, const kbn_batch_source *source, kbn_cursor encoded,
                        kbn_batch_item *item, kbn_admitted_topics *topics) {
    const kbn_site *origin = source->origin;
    kbn_batch_withdrawn withdrawn;
    if (kbn_batch_withdrawn_decode(encoded, &withdrawn)) {
        take_withdrawn(admission, origin, &withdrawn);
        return;
    }
    if (!kbn_batch_item_decode(encoded, item) || kbn_topic_is_local(item->message.topic)) {
        kbn_router_report(admission->context, KBN_ROUTER_MALFORMED, 1, "dropped a damaged message from %s",
                          origin->name);
        return;
    }
    bool is_only_for_subscribers = kbn_mask_has(item->subscribers_only, source->slot);
    if (!is_only_for_subscribers)
        admit_by_flows(admission, origin, item, topics);
    bool is_subscribable = admit_for_extension(admission, origin, item, topics);
    if (is_only_for_subscribers && !is_subscribable && origin != admission->sites->self)
        deny(admission, origin, item, "which is not subscribable between the two sites");
}
