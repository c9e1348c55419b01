#include "request.h"

#include <jansson.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/base/units.h"
#include "kbn/model/topic.h"

enum { MAX_DELAY_MS = 24 * 3600 * 1000, MAX_LATENESS_MS = 3600 * 1000 };

static bool read_topic(const char *text, kbn_subscription_request *request, kbn_error *err) {
    request->filter.topic = kbn_arena_strdup(&request->arena, text);
    return kbn_topic_filter_check(text, err) &&
           (!kbn_topic_is_local(text) || kbn_fail(err, "no subscription may see topics under kbn/ or $"));
}

static bool read_where(const char *text, kbn_subscription_request *request, kbn_error *err) {
    (void)err;
    request->filter.where = kbn_arena_strdup(&request->arena, text);
    return true;
}

static bool read_query(const char *text, kbn_subscription_request *request, kbn_error *err) {
    (void)err;
    request->query = kbn_arena_strdup(&request->arena, text);
    return true;
}

static bool read_lateness(const char *text, kbn_subscription_request *request, kbn_error *err) {
    return kbn_parse_duration(text, &request->lateness_ms, err) &&
           (request->lateness_ms <= MAX_LATENESS_MS || kbn_fail(err, "write 0 to 1h"));
}

static bool read_max_delay(const char *text, kbn_subscription_request *request, kbn_error *err) {
    int64_t *delay_ms = &request->filter.max_delay_ms;
    return kbn_parse_duration(text, delay_ms, err) &&
           ((*delay_ms > 0 && *delay_ms <= MAX_DELAY_MS) || kbn_fail(err, "write 1ms to 24h"));
}

static bool read_until(const char *text, kbn_subscription_request *request, kbn_error *err) {
    return kbn_time_parse(text, &request->until_wall_ms, err);
}

static const struct {
    const char *name, *example;
    bool (*read)(const char *text, kbn_subscription_request *request, kbn_error *err);
} members[] = {
    {"topic", "plant/#", read_topic},      {"where", "value > 30", read_where},
    {"query", "SELECT ...", read_query},   {"lateness", "2s", read_lateness},
    {"max_delay", "50ms", read_max_delay}, {"until", "2030-01-31T18:00:00Z", read_until},
};

/* A member that is not known is refused, since a mistyped "where" would let everything through. */
static bool read_member(const char *name, const json_t *value, kbn_subscription_request *request,
                        kbn_error *err) {
    kbn_suggestion near = {.word = name};
    for (size_t i = 0; i < KBN_COUNT(members); i++) {
        kbn_suggestion_offer(&near, members[i].name);
        if (strcmp(name, members[i].name) != 0)
            continue;
        if (!json_is_string(value))
            return json_is_null(value) ||
                   kbn_fail(err, "%s: write a text in quotes, such as \"%s\"", name, members[i].example);
        return members[i].read(json_string_value(value), request, err) || kbn_fail_within(err, "%s", name);
    }
    if (near.best)
        return kbn_fail(err, "unknown member \"%.60s\"; did you mean \"%s\"?", name, near.best);
    return kbn_fail(err, "unknown member \"%.60s\"; use topic, where, query, lateness, max_delay and until",
                    name);
}

static bool check_name(const char *name, kbn_error *err) {
    const char *slash = strchr(name, '/');
    if (!slash || slash == name || !slash[1] || strchr(slash + 1, '/'))
        return kbn_fail(err, "publish it on kbn/subscribe/OWNER/ID, with just those two levels");
    return (strlen(name) <= KBN_MAX_SUBSCRIPTION_NAME && kbn_text_is_plain(name, strlen(name))) ||
           kbn_fail(err, "OWNER/ID may have at most %d bytes, and no control characters",
                    KBN_MAX_SUBSCRIPTION_NAME);
}

bool kbn_subscription_request_parse(const char *name, kbn_cursor payload, kbn_subscription_request *request,
                                    kbn_error *err) {
    *request = (kbn_subscription_request){.filter.where = "", .lateness_ms = -1, .until_wall_ms = KBN_NEVER};
    if (kbn_cursor_left(payload) > KBN_MAX_REQUEST_BYTES)
        return kbn_fail(err, "a subscription may have at most %d KiB", KBN_MAX_REQUEST_BYTES >> 10);
    KBN_AUTO_BUFFER text = {0};
    if (!check_name(name, err) || !kbn_text_decode(payload.at, kbn_cursor_left(payload), &text, err))
        return false;
    json_error_t problem;
    json_auto_t *object =
        json_loads(kbn_buffer_text(&text), JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
    if (!object)
        return kbn_fail(err, "it is not JSON: line %d, column %d: %s", problem.line, problem.column,
                        problem.text);
    const char *member;
    json_t *value;
    json_object_foreach(object, member, value) {
        if (!read_member(member, value, request, err))
            return false;
    }
    if (request->query && *request->filter.where)
        return kbn_fail(err, "give either \"where\" or \"query\"; a query has FILTER");
    if (!request->query && request->lateness_ms >= 0)
        return kbn_fail(err, "lateness: only a query waits for messages; remove it");
    return request->filter.topic ||
           kbn_fail(err,
                    "it names no topic; write such as {\"topic\": \"plant/#\", \"where\": \"value > 30\"}");
}

void kbn_subscription_request_free(kbn_subscription_request *request) {
    kbn_arena_free(&request->arena);
}
