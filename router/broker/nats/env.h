/* env.h: what the adapter's parts share: the main connection, the mesh file, the time and the events.
 *
 * docs/architecture.md lists the parts. Each takes what the server sends in a function
 * kbn_nats_PART_take_X(), and acts on it in kbn_nats_PART_step(), which is called once in each turn of the
 * loop, at the flush. */
#pragma once

#include "kbn/base/clock.h"
#include "kbn/base/hash.h"
#include "kbn/net/nats.h"
#include "kbn/net/nats_subject.h"
#include "kbn/router/broker.h"

/* The subscription identifiers (sid) of the main connection. */
enum {
    KBN_SID_ANSWERS = 1, /* JetStream's answers, and the messages that consumers send */
    KBN_SID_REPLIES,     /* clients' replies to the requests that the router has delivered */
    KBN_SID_ADVISORIES,  /* JetStream's notices that a stream was made, changed or deleted */
    KBN_SID_INTEREST,    /* the first of the subscriptions to the subjects that flows take from this site */
};

/* What an answer from JetStream is for. Its subject is _INBOX.CONNECTION.LETTER.NUMBER. */
typedef enum {
    KBN_ANSWER_CALL = 'c',    /* a request to the API */
    KBN_ANSWER_PULL = 'p',    /* a pull request */
    KBN_ANSWER_PUBLISH = 'a', /* a delivery, which the stream acknowledges */
} kbn_nats_answer_kind;

typedef struct {
    char text[96];
} kbn_nats_reply_subject;

typedef struct {
    uv_loop_t *loop;
    kbn_broker_events events;
    const kbn_mesh *mesh;
    const kbn_mesh_broker *site;
    uint64_t run;                      /* a random number that tells this process from any other */
    kbn_nats *nats;                    /* the main connection */
    char connection[48];               /* a word that tells the present one from any other */
    uint64_t serial;                   /* the latest number of a request to JetStream */
    kbn_table calls;                   /* those that wait for an answer, by their numbers */
    kbn_ack_token token, synced_token; /* of the latest message that was passed on, and the latest on disk */
    /* These are set at each flush. Hooks only note what has happened, and the flush that follows times it. */
    int64_t now_ms;
    int64_t wake_ms; /* when the next flush is due */
} kbn_nats_env;

/* Connects to the site's server as kbn-ROLE-SITE, unless `*nats` does so already. Returns whether it has
 * opened a new connection. */
bool kbn_nats_env_connect(const kbn_nats_env *env, kbn_nats **nats, const char *role, const char *log_as,
                          kbn_nats_hooks hooks);
/* The main connection is up. This names it, and subscribes to the answers on it. */
void kbn_nats_env_begin(kbn_nats_env *env);
kbn_nats_reply_subject kbn_nats_env_answer_subject(const kbn_nats_env *env, kbn_nats_answer_kind kind,
                                                   uint64_t number);
/* Reads a subject from kbn_nats_env_answer_subject(). Returns false for any other subject. */
bool kbn_nats_env_read_answer_subject(const char *subject, kbn_nats_answer_kind *kind, uint64_t *number);

static inline bool kbn_nats_env_is_watching(const kbn_nats_env *env) {
    return env->mesh->router.watch_only;
}

/* Returns whether `at_ms` has come. If it has not, this asks for a flush at that time. */
static inline bool kbn_nats_env_is_due(kbn_nats_env *env, int64_t at_ms) {
    if (at_ms > env->now_ms)
        env->wake_ms = KBN_MIN(env->wake_ms, at_ms);
    return at_ms <= env->now_ms;
}

/* Hashes subject and payload, which are the same whether a subscription or a consumer brings the message. */
static inline uint64_t kbn_nats_fingerprint(const kbn_nats_message *message) {
    return kbn_hash(kbn_hash_text(0, message->subject), message->payload.at,
                    kbn_cursor_left(message->payload));
}
