#include "mqtt/input.h"

enum { MAX_PACKET_BYTES = KBN_MAX_MESSAGE_BYTES + KBN_MQTT_HEAD_BYTES, MAX_IDLE_BYTES = 256 << 10 };

static void fill_up_to(kbn_buffer *partial, size_t size, kbn_cursor *bytes) {
    size_t taken = KBN_MIN(size - partial->size, kbn_cursor_left(*bytes));
    kbn_buffer_add(partial, bytes->at, taken);
    bytes->at += taken;
}

static kbn_mqtt_decoded skip(kbn_mqtt_input *input, size_t size, kbn_cursor *bytes, kbn_mqtt_packet *packet,
                             kbn_error *err) {
    fill_up_to(&input->partial, KBN_MQTT_HEAD_BYTES, bytes);
    size_t left = size - input->partial.size - input->skipped, taken = KBN_MIN(left, kbn_cursor_left(*bytes));
    input->skipped += taken;
    bytes->at += taken;
    if (taken < left)
        return KBN_MQTT_INCOMPLETE;
    return kbn_mqtt_decode_head(&input->decoder, kbn_cursor_of(&input->partial), packet, err)
               ? KBN_MQTT_COMPLETE
               : KBN_MQTT_MALFORMED;
}

static kbn_mqtt_decoded gather(kbn_mqtt_input *input, kbn_cursor *bytes, kbn_mqtt_packet *packet,
                               kbn_error *err) {
    kbn_buffer *partial = &input->partial;
    size_t size = 0;
    while (kbn_mqtt_measure(kbn_cursor_of(partial), &size) == KBN_MQTT_INCOMPLETE && kbn_cursor_more(bytes))
        fill_up_to(partial, partial->size + 1, bytes);
    if (size > MAX_PACKET_BYTES)
        return skip(input, size, bytes, packet, err);
    if (size) {
        kbn_buffer_reserve(partial, size - partial->size);
        fill_up_to(partial, size, bytes);
    }
    kbn_cursor gathered = kbn_cursor_of(partial);
    return kbn_mqtt_decode(&input->decoder, &gathered, packet, err);
}

static void forget_packet(kbn_mqtt_input *input) {
    if (input->partial.capacity > MAX_IDLE_BYTES)
        kbn_buffer_free(&input->partial);
    kbn_buffer_truncate(&input->partial, 0);
    input->skipped = 0;
}

kbn_mqtt_decoded kbn_mqtt_input_next(kbn_mqtt_input *input, kbn_cursor *bytes, kbn_mqtt_packet *packet,
                                     kbn_error *err) {
    if (input->passed_on)
        forget_packet(input);
    size_t size = 0;
    bool in_place = !input->partial.size && kbn_mqtt_measure(*bytes, &size) == KBN_MQTT_COMPLETE &&
                    size <= KBN_MIN(kbn_cursor_left(*bytes), (size_t)MAX_PACKET_BYTES);
    kbn_mqtt_decoded result =
        in_place ? kbn_mqtt_decode(&input->decoder, bytes, packet, err) : gather(input, bytes, packet, err);
    input->passed_on = !in_place && result == KBN_MQTT_COMPLETE;
    if (result == KBN_MQTT_COMPLETE && packet->message.payload_size > KBN_MAX_MESSAGE_BYTES)
        packet->message.payload = NULL;
    return result;
}

void kbn_mqtt_input_free(kbn_mqtt_input *input) {
    kbn_mqtt_decoder_free(&input->decoder);
    kbn_buffer_free(&input->partial);
    *input = (kbn_mqtt_input){0};
}
