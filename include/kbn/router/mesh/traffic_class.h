/* traffic_class.h: the classes in which messages travel. Between two sites each class has windows of its own,
 * so it keeps its order, and waits for no other.
 *
 * A class is a priority, whether its messages must wait rather than cross a metered link, and whether they
 * are of a new flow, which the other sites may not have yet. */
#pragma once

#include "kbn/model/flow.h"

/* Classes are stored and sent by number. */
typedef enum {
    KBN_CLASS_NORMAL,
    KBN_CLASS_NEW = 2 * KBN_PRIORITY_COUNT, /* This is added to the usual class. */
    KBN_CLASS_COUNT = 2 * KBN_CLASS_NEW
} kbn_traffic_class;

/* This holds even where no link is metered: one may become so while a message waits, or be so in a hub's
 * file. */
static inline kbn_traffic_class kbn_class_of(kbn_flow_service service) {
    return (kbn_traffic_class)(service.priority + (service.metered ? 0 : KBN_PRIORITY_COUNT));
}

static inline kbn_priority kbn_class_priority(kbn_traffic_class traffic) {
    return (kbn_priority)((unsigned)traffic % KBN_PRIORITY_COUNT);
}

static inline bool kbn_class_avoids_metered(kbn_traffic_class traffic) {
    return (unsigned)traffic % KBN_CLASS_NEW >= KBN_PRIORITY_COUNT;
}

static inline bool kbn_class_is_new(kbn_traffic_class traffic) {
    return traffic >= KBN_CLASS_NEW;
}
