/* retained_history.h: the values that the broker has had on one topic, and at which markers.
 *
 * A broker that crashes comes back with the values of its last save, and with the marker of that time. The
 * history tells a value that is merely old from one that a client has published since. */
#pragma once

#include "kbn/model/message.h"

/* A value that stands at every marker to come. */
#define KBN_STILL_THERE UINT64_MAX

/* How a value has come to the router. These are stored by number. */
typedef enum {
    KBN_VALUE_GIVEN,  /* It is from another site, or a scan has found it. */
    KBN_VALUE_LIVE,   /* The router took it from its broker as it was published. */
    KBN_VALUE_QUEUED, /* It may have waited in the broker's queue for the router. */
} kbn_value_source;

typedef struct {
    uint32_t content; /* 0 for none */
    kbn_value_source source;
    /* The broker had at least the marker `since` when it got the value, and lost that before `until` was set.
     */
    uint64_t since, until;
} kbn_former_value;

/* Zeroed means none. */
typedef struct {
    KBN_ARRAY(kbn_former_value) values; /* the oldest first */
    uint64_t forgotten_until; /* Before this marker, the broker may have had values that the history lacks. */
} kbn_retained_history;

/* Stands for a message's payload and properties. It is 0 just for a deletion. */
uint32_t kbn_retained_content(const kbn_message *message);

/* Brokers and routers count a value's life down in whole seconds, and each from another moment. */
enum { KBN_EXPIRY_SLACK_S = 5 };
/* Whether two messages are the same value, with about the same life left. */
bool kbn_retained_is_same(const kbn_message *a, const kbn_message *b);

/* Adds a value that is about to be replaced. The broker counts as having it until the history is closed. */
void kbn_retained_history_add(kbn_retained_history *history, uint32_t content, kbn_value_source source,
                              uint64_t since);
/* The broker has the present value, and the next marker is `marker`. */
void kbn_retained_history_close(kbn_retained_history *history, uint64_t marker);
/* The broker has gone back to `marker`, so it may again have any value that it has had since. */
void kbn_retained_history_reopen(kbn_retained_history *history, uint64_t marker);

/* Whether a save with this marker may have held the value, among those that the history has. */
bool kbn_retained_history_held(const kbn_retained_history *history, uint32_t content, uint64_t marker);
/* Whether the broker has had the value at any time that the history knows of. */
bool kbn_retained_history_has(const kbn_retained_history *history, uint32_t content);
/* Whether the value has come by `least` or a later source, and the broker has still had it after this marker
 * was set. */
bool kbn_retained_history_taken_since(const kbn_retained_history *history, uint32_t content,
                                      kbn_value_source least, uint64_t marker);

void kbn_retained_history_encode(const kbn_retained_history *history, kbn_buffer *out);
void kbn_retained_history_decode(kbn_cursor *in, kbn_retained_history *history);
void kbn_retained_history_free(kbn_retained_history *history);
