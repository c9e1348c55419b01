/* problems.h: puts into words what the clients have found wrong with the broker. */
#pragma once

#include "inbox.h"
#include "session.h"

/* Of several faults it names the one that does the most harm. The result may point into `room`. */
kbn_broker_problems kbn_mqtt_find_problems(const kbn_mqtt_session *session, const kbn_mqtt_inbox *inbox,
                                           kbn_error *room);
