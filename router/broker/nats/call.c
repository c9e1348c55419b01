#include "call.h"

#include <string.h>

/* A cluster takes up to 4 s to answer for a server that is away. */
enum { PATIENCE_MS = 6000, NO_RESPONDERS = 503 };

static void end(kbn_nats_env *env, kbn_nats_call *call, kbn_nats_call_state state) {
    kbn_table_remove(&env->calls, &call->number, sizeof call->number);
    call->state = state;
}

void kbn_nats_call_reset(kbn_nats_env *env, kbn_nats_call *call) {
    end(env, call, KBN_CALL_IDLE);
    free(call->subject);
    json_decref(call->answer);
    *call = (kbn_nats_call){0};
}

void kbn_nats_call_start(kbn_nats_env *env, kbn_nats_call *call, const char *subject, const json_t *body) {
    kbn_nats_call_reset(env, call);
    *call = (kbn_nats_call){.state = KBN_CALL_WAITING,
                            .number = ++env->serial,
                            .deadline_ms = env->now_ms + PATIENCE_MS,
                            .subject = kbn_strdup(subject)};
    kbn_table_put(&env->calls, &call->number, sizeof call->number, call);
    KBN_AUTO_BUFFER text = {0};
    if (body)
        kbn_json_write(body, &text);
    kbn_nats_reply_subject reply = kbn_nats_env_answer_subject(env, KBN_ANSWER_CALL, call->number);
    /* One that cannot be sent ends at its deadline. */
    kbn_nats_publish(
        env->nats,
        &(kbn_nats_message){.subject = subject, .reply = reply.text, .payload = kbn_cursor_of(&text)}, NULL);
    kbn_nats_env_is_due(env, call->deadline_ms);
}

bool kbn_nats_call_is_over(kbn_nats_env *env, kbn_nats_call *call) {
    if (call->state == KBN_CALL_WAITING && kbn_nats_env_is_due(env, call->deadline_ms))
        end(env, call, KBN_CALL_UNANSWERED);
    return call->state > KBN_CALL_WAITING;
}

uint64_t kbn_nats_json_count(const json_t *object, const char *key) {
    json_int_t number = json_integer_value(json_object_get(object, key));
    return (uint64_t)KBN_MAX(number, 0);
}

int kbn_nats_error_code(const json_t *answer) {
    const json_t *error = json_object_get(answer, "error");
    uint64_t code = kbn_nats_json_count(error, "err_code");
    return error ? (int)KBN_MAX(KBN_MIN(code, INT32_MAX), 1) : 0;
}

bool kbn_nats_call_has_worked(const kbn_nats_call *call, kbn_error *err) {
    if (call->state == KBN_CALL_DENIED)
        return kbn_fail_as(err, KBN_FAULT_DENIED, "the router may not publish on %.200s", call->subject);
    if (call->state != KBN_CALL_ANSWERED || !json_is_object(call->answer))
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "JetStream does not answer");
    int code = kbn_nats_error_code(call->answer);
    const char *words = kbn_json_text(json_object_get(call->answer, "error"), "description");
    return !code ||
           kbn_fail_as(err, code == KBN_JETSTREAM_UNAVAILABLE ? KBN_FAULT_UNAVAILABLE : KBN_FAULT_DENIED,
                       "JetStream says \"%.200s\"", words ? words : "no");
}

void kbn_nats_calls_take_answer(kbn_nats_env *env, uint64_t number, const kbn_nats_message *answer) {
    kbn_nats_call *call = kbn_table_get(&env->calls, &number, sizeof number);
    if (!call)
        return;
    end(env, call,
        kbn_nats_status(answer->headers) == NO_RESPONDERS ? KBN_CALL_NO_RESPONDER : KBN_CALL_ANSWERED);
    if (kbn_cursor_left(answer->payload))
        call->answer = json_loadb((const char *)answer->payload.at, kbn_cursor_left(answer->payload),
                                  JSON_ALLOW_NUL, NULL);
}

void kbn_nats_calls_take_denial(kbn_nats_env *env, const char *subject) {
    KBN_TABLE_EACH (kbn_nats_call, call, env->calls)
        if (strcmp(call->subject, subject) == 0)
            end(env, call, KBN_CALL_DENIED);
}
