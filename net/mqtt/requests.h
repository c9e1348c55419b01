/* requests.h: what the client asks of the broker, by publishing and subscribing, and the answers to that. */
#pragma once

#include "mqtt/client_state.h"

/* Sends those of the client's own retries that are due, as far as the quota allows. */
void kbn_mqtt_send_backlog(kbn_mqtt *self);
/* Takes a PUBACK, PUBREC, PUBCOMP, SUBACK or UNSUBACK. */
void kbn_mqtt_take_answer(kbn_mqtt *self, const kbn_mqtt_packet *packet);
/* Reports the requests that get no answer, and that are over because they have been written. */
void kbn_mqtt_finish_written(kbn_mqtt *self);
