#include "mqtt/reasons.h"

#include "kbn/base/text.h"

kbn_mqtt_verdict kbn_mqtt_verdict_of(int reason) {
    switch (reason) {
    case KBN_MQTT_RC_SERVER_UNAVAILABLE:
    case KBN_MQTT_RC_SERVER_BUSY:
    case KBN_MQTT_RC_PACKET_IDENTIFIER_IN_USE:
    case KBN_MQTT_RC_RECEIVE_MAXIMUM_EXCEEDED:
    case KBN_MQTT_RC_MESSAGE_RATE_TOO_HIGH:
    case KBN_MQTT_RC_QUOTA_EXCEEDED:
    case KBN_MQTT_RC_USE_ANOTHER_SERVER:
    case KBN_MQTT_RC_CONNECTION_RATE_EXCEEDED:
        return KBN_MQTT_BUSY;
    default:
        return reason < KBN_MQTT_RC_UNSPECIFIED_ERROR ? KBN_MQTT_ACCEPTED : KBN_MQTT_REFUSED;
    }
}

void kbn_mqtt_explain(int reason, const kbn_mqtt_packet *packet, kbn_error *words) {
    KBN_AUTO_BUFFER text = {0};
    kbn_buffer_add_text(&text, reason ? kbn_mqtt_reason_name(reason) : "Normal disconnection");
    if (packet && packet->reason_string && *packet->reason_string)
        kbn_buffer_printf(&text, " (%.200s)", packet->reason_string);
    if (packet && packet->server_reference)
        kbn_buffer_printf(&text, "; it refers to %.200s", packet->server_reference);
    kbn_text_make_plain(text.data);
    kbn_error_set(words, KBN_FAULT_UNAVAILABLE, "%s", text.data);
}

bool kbn_mqtt_fail_connack(const kbn_mqtt_packet *connack, kbn_error *err) {
    if (connack->reason == KBN_MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION && connack->connack.version == KBN_MQTT_5)
        return kbn_fail_as(
            err, KBN_FAULT_DENIED,
            "the broker speaks only MQTT 3.1.1, and MQTT 5 is needed; upgrade it, or turn MQTT 5 on");
    kbn_error words;
    kbn_mqtt_explain(connack->reason, connack, &words);
    return kbn_fail_as(
        err, kbn_mqtt_verdict_of(connack->reason) == KBN_MQTT_BUSY ? KBN_FAULT_UNAVAILABLE : KBN_FAULT_DENIED,
        "the broker refuses the connection: %s", words.text);
}

static bool blames_a_packet(int reason) {
    switch (reason) {
    case KBN_MQTT_RC_MALFORMED_PACKET:
    case KBN_MQTT_RC_PROTOCOL_ERROR:
    case KBN_MQTT_RC_TOPIC_NAME_INVALID:
    case KBN_MQTT_RC_PACKET_TOO_LARGE:
    case KBN_MQTT_RC_PAYLOAD_FORMAT_INVALID:
    case KBN_MQTT_RC_RETAIN_NOT_SUPPORTED:
    case KBN_MQTT_RC_QOS_NOT_SUPPORTED:
        return true;
    default:
        return false;
    }
}

bool kbn_mqtt_fail_disconnect(const kbn_mqtt_packet *disconnect, kbn_error *err) {
    kbn_error words;
    kbn_mqtt_explain(disconnect->reason, disconnect, &words);
    return kbn_fail_as(err, blames_a_packet(disconnect->reason) ? KBN_FAULT_INVALID : KBN_FAULT_UNAVAILABLE,
                       "the broker has hung up: %s", words.text);
}
