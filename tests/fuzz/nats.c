#include <string.h>

#include "broker/nats/consumer.h"
#include "kbn/net/mqtt_codec.h"
#include "kbn/net/nats_properties.h"
#include "kbn/router/broker/nats.h"
#include "targets.h"

static void insist(bool condition) {
    if (!condition)
        abort();
}

/* What is taken must be a valid message, and must go back to the same subject as a marked delivery. */
static void on_message(void *context, const kbn_nats_message *message) {
    KBN_AUTO_BUFFER topic = {0}, subject = {0}, properties = {0}, headers = {0};
    kbn_nats_place place;
    kbn_nats_ack_subject_read(message->reply, &place);
    kbn_nats_status(message->headers);
    kbn_nats_is_delivery(message);
    bool has_topic = kbn_nats_topic_of(message->subject, &topic, NULL);
    bool has_properties = kbn_nats_properties_of(message->headers, (kbn_nats_response){0}, &properties, NULL);
    insist(kbn_mqtt_message_check(&(kbn_message){.topic = topic.data,
                                                 .properties = properties.data,
                                                 .properties_size = properties.size},
                                  NULL));
    if (!has_topic || !has_properties)
        return;
    insist(kbn_nats_subject_of(topic.data, &subject, NULL) && strcmp(subject.data, message->subject) == 0);
    if (!kbn_nats_headers_of(kbn_cursor_of(&properties), subject.data, (uint64_t[]){1, 2}, false, &headers,
                             NULL))
        return;
    kbn_nats_message delivery = {
        .subject = subject.data, .headers = kbn_cursor_of(&headers), .payload = message->payload};
    insist(kbn_nats_is_delivery(&delivery) &&
           strstr(headers.data, "\r\n\r\n") == headers.data + headers.size - 4);
    kbn_nats_publish(*(kbn_nats **)context, &delivery, NULL);
}

/* The size of the pieces, and then what a server sends after its greeting. */
void fuzz_nats_client(char *input, size_t size) {
    static const char greeting[] = "INFO {\"headers\":true}\r\n";
    kbn_nats *nats = kbn_nats_new((kbn_nats_hooks){.message = on_message, .context = &nats}, NULL);
    kbn_nats_receive(nats, kbn_cursor_over(greeting, strlen(greeting)), 1, NULL);
    kbn_nats_log_in(nats, &(kbn_nats_connect){.name = "fuzz", .keep_alive_ms = 1000}, 1);
    size_t piece = 1U + (uint8_t)*input;
    bool is_open = true;
    for (size_t at = 1; at < size && is_open; at += piece) {
        size_t length = KBN_MIN(piece, size - at);
        KBN_AUTO_FREE void *exact = kbn_memdup(input + at, length);
        is_open = kbn_nats_receive(nats, kbn_cursor_over(exact, length), (int64_t)at, NULL) &&
                  kbn_nats_tick(nats, (int64_t)at, 0, NULL);
    }
    kbn_nats_free(nats);
}

/* JetStream's answer to STREAM.MSG.GET. */
void fuzz_nats_stored(char *input, size_t size) {
    json_auto_t *answer = json_loadb(input, size, JSON_ALLOW_NUL, NULL);
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_nats_message message;
    kbn_nats_place place;
    if (!kbn_nats_stored_read(answer, &arena, &message, &place))
        return;
    insist(place.seq && kbn_cursor_left(message.headers) + kbn_cursor_left(message.payload) < size);
    kbn_nats_is_delivery(&message);
    kbn_nats_fingerprint(&message);
}

/* JetStream's answer to STREAM.LIST. */
void fuzz_nats_streams(char *input, size_t size) {
    KBN_AUTO(kbn_strings_free) kbn_strings names = {0};
    kbn_nats_find_read_streams(kbn_cursor_over(input, size), "plant.*.>", &names);
    KBN_EACH (name, names)
        insist(!strpbrk(*name, " \r\n"));
}
