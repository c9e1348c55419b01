/* call.h: one request to JetStream's API. Its owner starts it, and looks for its end at each flush. */
#pragma once

#include "env.h"
#include "kbn/model/json.h"

typedef enum {
    KBN_CALL_IDLE,
    KBN_CALL_WAITING,
    KBN_CALL_ANSWERED,
    KBN_CALL_UNANSWERED,
    KBN_CALL_NO_RESPONDER,
    KBN_CALL_DENIED, /* The router may not publish on its subject. */
} kbn_nats_call_state;

/* Zeroed means idle. It must not move while it waits. */
typedef struct {
    kbn_nats_call_state state;
    uint64_t number;
    int64_t deadline_ms;
    char *subject;
    json_t *answer; /* It is NULL unless the answer was JSON. */
} kbn_nats_call;

/* It takes the place of what the call was before. `body` may be NULL. */
void kbn_nats_call_start(kbn_nats_env *env, kbn_nats_call *call, const char *subject, const json_t *body);
bool kbn_nats_call_is_over(kbn_nats_env *env, kbn_nats_call *call);
/* Makes it idle, and frees what it holds. */
void kbn_nats_call_reset(kbn_nats_env *env, kbn_nats_call *call);

enum { KBN_JETSTREAM_UNAVAILABLE = 10008 }; /* the err_code of a cluster that lacks a leader */
/* Returns the err_code of an answer, or 0 if it has no error. */
int kbn_nats_error_code(const json_t *answer);
/* Returns whether the call has got an answer without an error. If not, the fault is KBN_FAULT_UNAVAILABLE
 * unless the server has refused it. */
bool kbn_nats_call_has_worked(const kbn_nats_call *call, kbn_error *err);
/* Returns the whole number at `key`, or 0. */
uint64_t kbn_nats_json_count(const json_t *object, const char *key);

void kbn_nats_calls_take_answer(kbn_nats_env *env, uint64_t number, const kbn_nats_message *answer);
void kbn_nats_calls_take_denial(kbn_nats_env *env, const char *subject);
