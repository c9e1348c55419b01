#include "env.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool kbn_nats_env_connect(const kbn_nats_env *env, kbn_nats **nats, const char *role, const char *log_as,
                          kbn_nats_hooks hooks) {
    KBN_AUTO_FREE char *name = kbn_format("kbn-%s-%s", role, env->site->name);
    kbn_nats_target target = {.urls = env->site->urls,
                              .name = name,
                              .log_as = log_as,
                              .login = kbn_mesh_login(env->mesh, env->site),
                              .nearby = true};
    if (kbn_nats_has_target(*nats, &target))
        return false;
    kbn_nats_close(*nats);
    *nats = kbn_nats_open(env->loop, &target, hooks);
    return true;
}

/* The server may not yet know that an earlier connection is dead, so nothing is shared with that. */
void kbn_nats_env_begin(kbn_nats_env *env) {
    snprintf(env->connection, sizeof env->connection, "kbn-%016" PRIx64,
             kbn_hash_number(env->run, ++env->serial));
    KBN_AUTO_FREE char *answers = kbn_format("_INBOX.%s.*.*", env->connection);
    kbn_nats_subscribe(env->nats, answers, NULL, KBN_SID_ANSWERS);
}

kbn_nats_reply_subject kbn_nats_env_answer_subject(const kbn_nats_env *env, kbn_nats_answer_kind kind,
                                                   uint64_t number) {
    kbn_nats_reply_subject subject;
    snprintf(subject.text, sizeof subject.text, "_INBOX.%s.%c.%" PRIu64, env->connection, (char)kind, number);
    return subject;
}

bool kbn_nats_env_read_answer_subject(const char *subject, kbn_nats_answer_kind *kind, uint64_t *number) {
    const char *dot = strrchr(subject, '.');
    if (!dot || dot - subject < 2 || dot[-2] != '.')
        return false;
    char *end;
    *kind = (kbn_nats_answer_kind)dot[-1];
    *number = strtoull(dot + 1, &end, 10);
    return *number && !*end;
}
