/* message.h: a message as filters see it: named values from its JSON payload, its properties and its topic.
 */
#pragma once

#include "kbn/knowledge/ontology.h"

enum { KBN_MAX_FIELD_NAME = 256, KBN_MAX_MESSAGE_VALUES = 65536, KBN_MAX_JSON_DEPTH = 64 };

typedef struct kbn_message kbn_message;

/* One serves many messages in turn, and so allocates next to nothing for each. */
KBN_NONNULL kbn_message *kbn_message_new(void);
void kbn_message_free(kbn_message *message); /* Accepts NULL. */

/* Starts the next message, and copies what it needs. Returns false if the payload is not JSON within the
 * limits; the message then has only its topic and properties. With a NULL topic, the payload's own "topic"
 * and "prop" stand for those. */
bool kbn_message_read(kbn_message *message, const char *topic, const void *payload, size_t size);
/* An MQTT 5 user property. Of several with one name, the first counts. */
void kbn_message_add_property(kbn_message *message, const char *name, const char *value);
