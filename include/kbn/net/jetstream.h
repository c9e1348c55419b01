/* jetstream.h: sends and reads reports through a NATS JetStream stream. Calls wait for the server, so a
 * daemon makes them on a worker thread, one at a time. Each call connects if it must, and after a failure
 * it may pick any of the servers. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/model/mesh.h"

typedef struct kbn_jetstream kbn_jetstream;

/* Checks that the files that the settings name can be read. */
bool kbn_jetstream_check(const kbn_jetstream_settings *settings, kbn_error *err);

/* Returns the subject NAME.DOMAIN.BROKER, with "_" for a NULL domain. Bytes that a subject cannot hold are
 * percent-encoded. The caller frees it. */
KBN_NONNULL char *kbn_jetstream_subject(const kbn_jetstream_settings *settings, const char *domain,
                                        const char *broker);
/* Returns whether the subject is that of the broker. */
bool kbn_jetstream_subject_is_of(const char *subject, const char *broker);
/* Returns a filter for the subjects of one domain, or of all domains for NULL. The caller frees it. */
KBN_NONNULL char *kbn_jetstream_filter(const kbn_jetstream_settings *settings, const char *domain);

/* Copies the settings, and opens nothing yet. */
KBN_NONNULL kbn_jetstream *kbn_jetstream_new(const kbn_jetstream_settings *settings);
bool kbn_jetstream_has_settings(const kbn_jetstream *stream, const kbn_jetstream_settings *settings);
/* Makes the call in progress fail soon, and all later calls at once. Any thread may call it. */
void kbn_jetstream_interrupt(kbn_jetstream *stream);
/* Disconnects and frees the client. It accepts NULL. */
void kbn_jetstream_free(kbn_jetstream *stream);

/* Returns true once a majority of the replicas has the message. After a failure they may have it too. */
bool kbn_jetstream_publish(kbn_jetstream *stream, const char *subject, const kbn_buffer *body,
                           kbn_error *err);

/* A reader's position, which is after the message with this sequence number. A zeroed position is before
 * the first message. The times are by the servers' clocks. */
typedef struct {
    int64_t stream_created_ns;
    uint64_t sequence;
    int64_t stored_ns;
} kbn_jetstream_position;

typedef struct {
    char *subject, *body;
    size_t size;
    int64_t stored_wall_ms;
    int64_t sender_wall_ms; /* This is the time in its Date header, or -1. */
} kbn_jetstream_message;

/* A zeroed batch is empty. Its strings live in `arena`. */
typedef struct {
    KBN_ARRAY(kbn_jetstream_message) messages;
    kbn_jetstream_position end;
    uint64_t waiting;         /* So many messages follow this batch. */
    uint64_t expired;         /* The stream dropped so many unread messages, of any subject. */
    int64_t newest_wall_ms;   /* The stream's newest message has this time. */
    const char *weak_replica; /* It names a replica that is offline or behind, or is NULL. */
    kbn_arena arena;
} kbn_jetstream_batch;

/* Acknowledges all up to `after`, and reads the next messages that match, in order and without a gap. It
 * waits half a second for the first. It makes the stream if there is none. Use one filter for all calls. */
bool kbn_jetstream_read(kbn_jetstream *stream, const char *filter, kbn_jetstream_position after,
                        kbn_jetstream_batch *batch, kbn_error *err);
void kbn_jetstream_batch_free(kbn_jetstream_batch *batch);
