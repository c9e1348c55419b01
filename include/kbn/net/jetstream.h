/* jetstream.h: reports through a NATS JetStream stream. Calls wait for the server, so a daemon makes them on
 * a worker, one thread at a time. Each connects if need be, and after a failure tries any of the servers
 * anew. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/model/mesh.h"

typedef struct kbn_jetstream kbn_jetstream;

/* Whether the files that the settings name can be read. */
bool kbn_jetstream_check(const kbn_jetstream_settings *settings, kbn_error *err);

/* NAME.DOMAIN.BROKER, with "_" for a NULL domain. Bytes that a subject cannot hold are percent-encoded.
 * The caller frees it. */
KBN_NONNULL char *kbn_jetstream_subject(const kbn_jetstream_settings *settings, const char *domain,
                                        const char *broker);
bool kbn_jetstream_subject_is_of(const char *subject, const char *broker);
/* Matches the subjects of one domain, or with NULL all. The caller frees it. */
KBN_NONNULL char *kbn_jetstream_filter(const kbn_jetstream_settings *settings, const char *domain);

/* Copies the settings, and opens nothing yet. */
KBN_NONNULL kbn_jetstream *kbn_jetstream_new(const kbn_jetstream_settings *settings);
bool kbn_jetstream_has_settings(const kbn_jetstream *stream, const kbn_jetstream_settings *settings);
/* From any thread: makes the call under way fail soon, and all later ones at once. */
void kbn_jetstream_interrupt(kbn_jetstream *stream);
void kbn_jetstream_free(kbn_jetstream *stream); /* Accepts NULL. */

/* True once a majority of the replicas has the message. After a failure they may have it too. */
bool kbn_jetstream_publish(kbn_jetstream *stream, const char *subject, const kbn_buffer *body,
                           kbn_error *err);

/* A reader's place: after this message. Zeroed means before the first. Times are the servers'. */
typedef struct {
    int64_t stream_created_ns;
    uint64_t sequence;
    int64_t stored_ns;
} kbn_jetstream_place;

typedef struct {
    char *subject, *body;
    size_t size;
    int64_t stored_wall_ms;
    int64_t sender_wall_ms; /* by its Date header, or -1 */
} kbn_jetstream_message;

/* Zeroed means empty. */
typedef struct {
    KBN_ARRAY(kbn_jetstream_message) messages;
    kbn_jetstream_place end;
    uint64_t waiting;         /* messages after these */
    uint64_t expired;         /* of any subject, that the stream dropped between the given place and these */
    int64_t newest_wall_ms;   /* of the whole stream */
    const char *weak_replica; /* the name of one that is offline or behind, or NULL */
    kbn_arena arena;
} kbn_jetstream_batch;

/* Acknowledges all up to `after`, and reads the next messages that match, in order and without a gap. It
 * waits half a second for the first. It makes the stream if there is none. Use one filter for all calls. */
bool kbn_jetstream_read(kbn_jetstream *stream, const char *filter, kbn_jetstream_place after,
                        kbn_jetstream_batch *batch, kbn_error *err);
void kbn_jetstream_batch_free(kbn_jetstream_batch *batch);
