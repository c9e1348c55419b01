/* retained_suspects.h: the topics whose retained value may have changed, at a broker that does not say which
 * of its messages were retained. Each is asked for by name.
 *
 * The value that the broker then shows has already travelled as an ordinary message. If later ones have
 * followed that, sending the value would take the other sites' subscribers back in time. */
#pragma once

#include "kbn/base/table.h"
#include "kbn/model/message.h"

/* A zeroed one is empty. */
typedef struct {
    kbn_table waiting, asked; /* by topic */
    size_t waiting_bytes;
} kbn_retained_suspects;

/* Notes the message's topic. `is_live` says that a client has just published it. Returns false if there is no
 * room. */
bool kbn_retained_suspects_add(kbn_retained_suspects *suspects, const kbn_message *message, bool is_live);
/* Adds the topics that have waited longest to `names`, up to so many and so many bytes. */
void kbn_retained_suspects_ask(kbn_retained_suspects *suspects, size_t max_count, size_t max_bytes,
                               kbn_strings *names);
/* The scan has ended. */
void kbn_retained_suspects_forget_asked(kbn_retained_suspects *suspects);
void kbn_retained_suspects_free(kbn_retained_suspects *suspects);

/* Whether the value is also the latest message that a client has published on its topic. */
bool kbn_retained_suspects_is_latest(const kbn_retained_suspects *suspects, const kbn_message *value);
/* Returns whether the value must wait for the next scan, because another message has come since this one
 * began. One that two scans in a row have found waits no longer, since those messages were not retained. */
bool kbn_retained_suspects_put_off(kbn_retained_suspects *suspects, const kbn_message *value);
