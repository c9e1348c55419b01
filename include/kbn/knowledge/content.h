/* content.h: a message as filters see it: named values from its JSON payload, its properties and its topic.
 */
#pragma once

#include "kbn/knowledge/ontology.h"

enum { KBN_MAX_FIELD_NAME = 256, KBN_MAX_MESSAGE_VALUES = 65536, KBN_MAX_JSON_DEPTH = 64 };

typedef struct kbn_content kbn_content;

/* One kbn_content serves many messages in turn, and so allocates next to nothing for each. */
KBN_NONNULL kbn_content *kbn_content_new(void);
/* This one also keeps the digits of each number. */
KBN_NONNULL kbn_content *kbn_content_new_exact(void);
void kbn_content_free(kbn_content *message); /* Accepts NULL. */

/* Starts the next message, and copies what it needs. Returns false if the payload is not JSON within the
 * limits; the message then has only its topic and properties. With a NULL topic, the payload's own "topic"
 * and "prop" stand for those. */
bool kbn_content_read(kbn_content *message, const char *topic, const void *payload, size_t size);
/* Adds an MQTT 5 user property. Of several with one name, the first counts. */
void kbn_content_add_property(kbn_content *message, const char *name, const char *value);
