#include "replies.h"

#include <inttypes.h>
#include <string.h>

#include "kbn/base/random.h"

enum { KEPT_MS = 10 * 60 * 1000, MAX_BYTES = 16 << 20, ENTRY_BYTES = 128, MAX_PLAIN_SUBJECT_BYTES = 1000 };

typedef struct {
    uint64_t number;
    int64_t at_ms;
    size_t topic_bytes, correlation_bytes;
    bool has_correlation;
    char bytes[];
} awaited_reply;

static size_t size_of(const awaited_reply *reply) {
    return ENTRY_BYTES + reply->topic_bytes + reply->correlation_bytes;
}

void kbn_nats_replies_begin(const kbn_nats_replies *replies) {
    KBN_AUTO_FREE char *pattern = kbn_format("_INBOX.kbn-%016" PRIx64 ".*", replies->env->run);
    kbn_nats_subscribe(replies->env->nats, pattern, NULL, KBN_SID_REPLIES);
}

static bool append_plain_subject(kbn_cursor response_topic, kbn_buffer *subject) {
    KBN_AUTO_FREE char *topic = kbn_strndup((const char *)response_topic.at, kbn_cursor_left(response_topic));
    KBN_AUTO_BUFFER plain = {0};
    if (!kbn_nats_subject_of(topic, &plain, NULL) || kbn_nats_subject_is_reserved(plain.data) ||
        plain.size > MAX_PLAIN_SUBJECT_BYTES)
        return false;
    kbn_buffer_add(subject, plain.data, plain.size);
    return true;
}

void kbn_nats_replies_expect(kbn_nats_replies *replies, kbn_nats_response request, kbn_buffer *subject) {
    if (!request.correlation.at && append_plain_subject(request.topic, subject))
        return;
    size_t topic_bytes = kbn_cursor_left(request.topic),
           correlation_bytes = kbn_cursor_left(request.correlation);
    awaited_reply *reply = kbn_alloc(1, sizeof *reply + topic_bytes + correlation_bytes);
    /* Only a client that has had the request can answer it. */
    *reply = (awaited_reply){.number = kbn_random_from_system().state,
                             .at_ms = replies->env->now_ms,
                             .topic_bytes = topic_bytes,
                             .correlation_bytes = correlation_bytes,
                             .has_correlation = request.correlation.at};
    memcpy(reply->bytes, request.topic.at, topic_bytes);
    if (request.correlation.at)
        memcpy(reply->bytes + topic_bytes, request.correlation.at, correlation_bytes);
    free(kbn_table_put(&replies->awaited, &reply->number, sizeof reply->number, reply));
    replies->bytes += size_of(reply);
    kbn_buffer_printf(subject, "_INBOX.kbn-%016" PRIx64 ".%016" PRIx64, replies->env->run, reply->number);
}

bool kbn_nats_replies_find(const kbn_nats_replies *replies, const char *subject, kbn_nats_response *request) {
    const char *dot = strrchr(subject, '.');
    uint64_t number = dot ? strtoull(dot + 1, NULL, 16) : 0;
    const awaited_reply *reply = kbn_table_get(&replies->awaited, &number, sizeof number);
    if (!reply)
        return false;
    *request = (kbn_nats_response){.topic = kbn_cursor_over(reply->bytes, reply->topic_bytes)};
    if (reply->has_correlation)
        request->correlation = kbn_cursor_over(reply->bytes + reply->topic_bytes, reply->correlation_bytes);
    return true;
}

void kbn_nats_replies_trim(kbn_nats_replies *replies) {
    KBN_TABLE_EACH (awaited_reply, oldest, replies->awaited) {
        if (replies->bytes <= MAX_BYTES && replies->env->now_ms - oldest->at_ms <= KEPT_MS)
            return;
        replies->bytes -= size_of(oldest);
        free(kbn_table_remove(&replies->awaited, &oldest->number, sizeof oldest->number));
    }
}

void kbn_nats_replies_free(kbn_nats_replies *replies) {
    kbn_table_clear(&replies->awaited, free);
}
