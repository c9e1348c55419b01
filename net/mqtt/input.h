/* input.h: cuts the bytes that arrive into packets. Only a packet that spans two reads is copied. */
#pragma once

#include "kbn/net/mqtt_codec.h"

/* A packet may be this much larger than the largest payload. Of one that is larger still, only this much is
 * kept, and the rest is skipped. */
enum { KBN_MQTT_HEAD_BYTES = 1 << 20 };

/* Set the decoder's version, and zero the rest. */
typedef struct {
    kbn_mqtt_decoder decoder;
    kbn_buffer partial; /* the start of a packet */
    size_t skipped;     /* of that packet, after `partial` */
    bool passed_on;     /* That packet is whole, and the caller has had it. */
} kbn_mqtt_input;

/* Takes bytes until a packet is complete, and all of them if none is. The packet is good until the next call.
 * A PUBLISH whose payload is too large has NULL for it, with its true size. */
kbn_mqtt_decoded kbn_mqtt_input_next(kbn_mqtt_input *input, kbn_cursor *bytes, kbn_mqtt_packet *packet,
                                     kbn_error *err);
void kbn_mqtt_input_free(kbn_mqtt_input *input);
