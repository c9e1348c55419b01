#include "intake.h"

#include <inttypes.h>

#include "kbn/base/log.h"
#include "kbn/model/flow.h"
#include "kbn/model/topic.h"

void kbn_nats_intake_configure(kbn_nats_intake *intake) {
    kbn_strings_free(&intake->delivered_filters);
    kbn_flows_delivered_filters(intake->env->mesh, intake->env->site, &intake->delivered_filters);
    intake->has_warned = false;
}

void kbn_nats_intake_set_closed(kbn_nats_intake *intake, bool is_closed) {
    intake->is_closed = is_closed;
    if (is_closed || !intake->dropped)
        return;
    KBN_AUTO_FREE char *cause =
        kbn_format("%" PRId64 " messages of core NATS came while the disk was failing, and are lost; a "
                   "JetStream stream would have kept them",
                   intake->dropped);
    intake->dropped = 0;
    intake->env->events.missed(intake->env->events.context, cause);
}

static bool has_flow(const kbn_nats_env *env, const char *topic) {
    KBN_AUTO(kbn_flow_matches_free) kbn_flow_matches matches = {0};
    kbn_flows_find(env->mesh, env->site, NULL, topic, &matches);
    return matches.count;
}

/* `flaw` is NULL, or says why the message cannot be forwarded. */
static void pass_on(kbn_nats_intake *intake, const kbn_nats_message *message, kbn_nats_response response,
                    uint32_t handle, const char *flaw) {
    kbn_nats_env *env = intake->env;
    if (intake->is_closed) {
        intake->dropped++;
        return;
    }
    kbn_error err;
    kbn_buffer_truncate(&intake->properties, 0);
    if (!kbn_nats_properties_of(message->headers, response, &intake->properties, &err) && !flaw)
        flaw = err.text;
    kbn_message taken = {.topic = intake->topic.data,
                         .payload = message->payload.at,
                         .payload_size = kbn_cursor_left(message->payload),
                         .properties = intake->properties.data,
                         .properties_size = intake->properties.size,
                         .qos = 1};
    if (!flaw)
        env->events.message(env->events.context, &taken,
                            (kbn_broker_arrival){.token = ++env->token,
                                                 .handle = handle,
                                                 .skipped_bytes = message->skipped_bytes});
    else if (!kbn_nats_env_is_watching(env) &&
             (has_flow(env, taken.topic) ||
              kbn_mesh_lets_subscribe(env->mesh, env->site, env->site, taken.topic)))
        env->events.set_aside(env->events.context, &taken, flaw);
}

static void check_way_back(kbn_nats_intake *intake) {
    const char *topic = intake->response_topic.data;
    KBN_EACH (filter, intake->delivered_filters)
        if (kbn_topic_matches(*filter, topic))
            return;
    if (!has_flow(intake->env, intake->topic.data))
        return;
    intake->has_warned = true;
    kbn_log_warning(
        "a request on %.80s is forwarded, but no flow brings a reply on %.80s back; if other sites are to "
        "answer, add _INBOX/# to the topics of [broker %s]",
        intake->topic.data, topic, intake->env->site->name);
}

void kbn_nats_intake_take(kbn_nats_intake *intake, const kbn_nats_message *message, uint32_t handle) {
    kbn_error err;
    kbn_nats_response response = {0};
    kbn_buffer_truncate(&intake->topic, 0);
    kbn_buffer_truncate(&intake->response_topic, 0);
    bool is_fit = kbn_nats_topic_of(message->subject, &intake->topic, &err);
    if (is_fit && message->reply) {
        is_fit = kbn_nats_topic_of(message->reply, &intake->response_topic, &err) ||
                 kbn_fail_within(&err, "its reply subject");
        response.topic = kbn_cursor_of(&intake->response_topic);
        if (is_fit && !intake->has_warned)
            check_way_back(intake);
    }
    pass_on(intake, message, response, handle, is_fit ? NULL : err.text);
}

void kbn_nats_intake_take_reply(kbn_nats_intake *intake, const kbn_nats_message *reply,
                                kbn_nats_response request) {
    kbn_nats_response response = {.correlation = request.correlation};
    kbn_buffer_truncate(&intake->topic, 0);
    kbn_buffer_add(&intake->topic, request.topic.at, kbn_cursor_left(request.topic));
    kbn_buffer_truncate(&intake->response_topic, 0);
    if (reply->reply && kbn_nats_topic_of(reply->reply, &intake->response_topic, NULL))
        response.topic = kbn_cursor_of(&intake->response_topic);
    if (!intake->has_warned && !has_flow(intake->env, intake->topic.data)) {
        intake->has_warned = true;
        kbn_log_warning(
            "a client has answered a request from another site, but no flow takes the reply on %.80s "
            "away from here; add that topic to the topics of the site that has asked",
            intake->topic.data);
    }
    pass_on(intake, reply, response, 0, NULL);
}

void kbn_nats_intake_free(kbn_nats_intake *intake) {
    kbn_strings_free(&intake->delivered_filters);
    kbn_buffer_free(&intake->topic);
    kbn_buffer_free(&intake->response_topic);
    kbn_buffer_free(&intake->properties);
}
