/* nats_properties.h: how the properties of an MQTT 5 message map to NATS headers. docs/nats.md has the table.
 * Properties have the form that they have in kbn_message. */
#pragma once

#include "kbn/net/nats_codec.h"

/* Where the answer to a request is to go. `at` is NULL in a part that is absent. */
typedef struct {
    kbn_cursor topic, correlation;
} kbn_nats_response;

kbn_nats_response kbn_nats_response_of(kbn_cursor properties);

/* Appends a header block for a message that a router delivers on `subject`. Its Nats-Msg-Id is made of `id`,
 * and marks it as a delivery. The response topic becomes a header too, unless a reply subject stands for it.
 * It fails if a property cannot be a header. */
bool kbn_nats_headers_of(kbn_cursor properties, const char *subject, const uint64_t id[2], bool has_reply,
                         kbn_buffer *headers, kbn_error *err);

/* Whether some router has delivered this message. The mark holds for one subject, so a client that copies the
 * headers of a message into its answer has made a new message. */
bool kbn_nats_is_delivery(const kbn_nats_message *message);

/* Appends the properties that the headers stand for. A part of `response` that is present takes the place of
 * its header. It fails if a header cannot be a property. */
bool kbn_nats_properties_of(kbn_cursor headers, kbn_nats_response response, kbn_buffer *properties,
                            kbn_error *err);
