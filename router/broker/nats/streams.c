#include "streams.h"

#include <string.h>

#include "kbn/base/text.h"

enum { POLL_MS = 5000, RETRY_MS = 500, DENIED_RETRY_MS = 30000, MAX_STREAMS = 10000, MAX_NAME = 255 };
enum { ACCOUNT_HAS_NO_JETSTREAM = 10039, SERVER_HAS_NO_JETSTREAM = 10076 };

/* ---- One stream ---- */

static bool is_set(const json_t *config, const char *key, const char *value) {
    return kbn_text_equal(kbn_json_text(config, key), value);
}

kbn_nats_stream *kbn_nats_stream_read(const json_t *info) {
    const json_t *config = json_object_get(info, "config"), *state = json_object_get(info, "state");
    const char *name = kbn_json_text(config, "name"), *created = kbn_json_text(info, "created");
    int64_t created_ms = 0;
    if (!name || !*name || strlen(name) > MAX_NAME || strpbrk(name, " \t\r\n.*>") || !created ||
        !kbn_time_parse(created, &created_ms, NULL))
        return NULL;
    bool has_limit = kbn_nats_json_count(config, "max_msgs") || kbn_nats_json_count(config, "max_bytes");
    bool discards_new = is_set(config, "discard", "new");
    kbn_nats_stream *stream = kbn_alloc(1, sizeof *stream);
    *stream = (kbn_nats_stream){.name = kbn_strdup(name),
                                .id = kbn_hash_number(kbn_hash_text(0, name), (uint64_t)created_ms),
                                .created_wall_ms = created_ms,
                                .first_seq = kbn_nats_json_count(state, "first_seq"),
                                .last_seq = kbn_nats_json_count(state, "last_seq"),
                                .is_readable = !is_set(config, "retention", "workqueue") &&
                                               !json_is_object(json_object_get(config, "subject_transform")),
                                .acks = !json_is_true(json_object_get(config, "no_ack")),
                                .may_fill = discards_new && has_limit,
                                .drops_old = is_set(config, "retention", "limits")};
    const json_t *subjects = json_object_get(config, "subjects");
    for (size_t i = 0; i < json_array_size(subjects); i++) {
        const char *subject = json_string_value(json_array_get(subjects, i));
        if (subject && *subject && !kbn_nats_subject_is_reserved(subject))
            kbn_strings_add(&stream->subjects, subject);
    }
    stream->has_holes =
        stream->first_seq && stream->first_seq + kbn_nats_json_count(state, "messages") <= stream->last_seq;
    stream->has_others = stream->subjects.count < json_array_size(subjects) ||
                         json_array_size(json_object_get(config, "sources"));
    return stream;
}

void kbn_nats_stream_free(kbn_nats_stream *stream) {
    if (!stream)
        return;
    free(stream->name);
    kbn_strings_free(&stream->subjects);
    free(stream);
}

static void free_list(kbn_nats_stream_list *list) {
    KBN_EACH (stream, *list)
        kbn_nats_stream_free(*stream);
    free(list->items);
    *list = (kbn_nats_stream_list){0};
}

/* ---- Finding streams ---- */

/* The index is for topics, so this respells a subject or a pattern as one, with its tokens as the levels. */
static const char *write_key(kbn_buffer *key, const char *subject, bool is_pattern) {
    kbn_buffer_truncate(key, 0);
    kbn_buffer_add_text(key, subject);
    for (char *at = key->data; *at; at++) {
        bool is_whole = is_pattern && (at == key->data || at[-1] == '/') && (!at[1] || at[1] == '.');
        if (*at == '/' || *at == '+' || *at == '#')
            *at = ' ';
        else if (*at == '.')
            *at = '/';
        else if (is_whole && (*at == '*' || *at == '>'))
            *at = *at == '>' && !at[1] ? '#' : '+';
    }
    return key->data;
}

typedef struct {
    const char *subject;
    const kbn_nats_stream *found;
} stream_search;

/* The respelling lets some patterns match too much. */
static void check_match(void *context, const void *value) {
    stream_search *search = context;
    const kbn_nats_stream *stream = value;
    if (kbn_nats_any_covers(&stream->subjects, search->subject))
        search->found = stream;
}

const kbn_nats_stream *kbn_nats_streams_holding(kbn_nats_streams *streams, const char *subject) {
    stream_search search = {.subject = subject};
    if (streams->all.count)
        kbn_topic_index_find(&streams->index, write_key(&streams->key, subject, false), check_match, &search);
    return search.found;
}

static bool holds_pattern(const kbn_nats_streams *streams, const char *pattern) {
    KBN_EACH (stream, streams->all)
        if ((*stream)->is_readable && kbn_nats_any_covers(&(*stream)->subjects, pattern))
            return true;
    return false;
}

/* Whoever makes a stream of a.> for the filter a/# hardly uses the subject a. */
bool kbn_nats_streams_hold_all(const kbn_nats_streams *streams, const kbn_strings *patterns) {
    KBN_EACH (pattern, *patterns)
        if (!holds_pattern(streams, *pattern) && !kbn_nats_pattern_is_parent(patterns, *pattern))
            return false;
    return true;
}

static kbn_nats_stream **find_in(const kbn_nats_stream_list *list, const char *name) {
    KBN_EACH (stream, *list)
        if (*stream && strcmp((*stream)->name, name) == 0)
            return stream;
    return NULL;
}

kbn_nats_stream *kbn_nats_streams_named(const kbn_nats_streams *streams, const char *name) {
    kbn_nats_stream **found = find_in(&streams->all, name);
    return found ? *found : NULL;
}

/* ---- Listing ---- */

void kbn_nats_streams_begin(kbn_nats_streams *streams) {
    streams->due_ms = 0;
    streams->failure = (kbn_error){0};
    if (!kbn_nats_server_of(streams->env->nats)->has_jetstream)
        return;
    /* Advisories only bring the next listing forward, so the router does without them if it must. */
    kbn_nats_subscribe(streams->env->nats, "$JS.EVENT.ADVISORY.STREAM.*.*", NULL, KBN_SID_ADVISORIES);
}

void kbn_nats_streams_end(kbn_nats_streams *streams) {
    kbn_nats_call_reset(streams->env, &streams->call);
    free_list(&streams->next);
    kbn_strings_free(&streams->missing);
    streams->offset = 0;
}

void kbn_nats_streams_refresh(kbn_nats_streams *streams, int64_t at_ms) {
    streams->due_ms = KBN_MIN(streams->due_ms, at_ms);
    if (streams->call.state == KBN_CALL_IDLE)
        streams->env->wake_ms = KBN_MIN(streams->env->wake_ms, KBN_MAX(at_ms, streams->env->now_ms));
}

static void ask(kbn_nats_streams *streams) {
    json_auto_t *body = json_pack("{sI}", "offset", (json_int_t)streams->offset);
    streams->ping = kbn_nats_ping(streams->env->nats);
    kbn_nats_call_start(streams->env, &streams->call, "$JS.API.STREAM.LIST", body);
}

void kbn_nats_streams_take_pong(kbn_nats_streams *streams, uint64_t number) {
    if (number >= streams->ping)
        streams->ping = 0;
}

/* The server counts after its PONG, and before its answer. */
kbn_nats_moment kbn_nats_streams_moment(const kbn_nats_streams *streams) {
    if (streams->call.state == KBN_CALL_ANSWERED)
        return KBN_AFTER_COUNT;
    return streams->call.state == KBN_CALL_WAITING && !streams->ping ? KBN_AROUND_COUNT : KBN_BEFORE_COUNT;
}

/* Returns whether another page follows. */
static bool take_page(kbn_nats_streams *streams, const json_t *page) {
    const json_t *entries = json_object_get(page, "streams"), *missing = json_object_get(page, "missing");
    for (size_t i = 0; i < json_array_size(missing); i++)
        if (json_is_string(json_array_get(missing, i)))
            kbn_strings_add(&streams->missing, json_string_value(json_array_get(missing, i)));
    /* A stream whose servers are away may be listed too, as if it were empty. */
    for (size_t i = 0; i < json_array_size(entries); i++) {
        kbn_nats_stream *stream = kbn_nats_stream_read(json_array_get(entries, i));
        if (stream && stream->subjects.count && !kbn_strings_has(&streams->missing, stream->name))
            KBN_APPEND(streams->next, stream);
        else
            kbn_nats_stream_free(stream);
    }
    uint64_t page_size = KBN_MIN(kbn_nats_json_count(page, "limit"), MAX_STREAMS);
    streams->offset += page_size;
    return page_size && streams->offset < KBN_MIN(kbn_nats_json_count(page, "total"), MAX_STREAMS);
}

static void adopt_next(kbn_nats_streams *streams) {
    kbn_table former = {0};
    KBN_EACH (stream, streams->all)
        kbn_table_put(&former, &(*stream)->id, sizeof(*stream)->id, *stream);
    KBN_EACH (stream, streams->next) {
        const kbn_nats_stream *same = kbn_table_get(&former, &(*stream)->id, sizeof(*stream)->id);
        (*stream)->live_after = same ? same->live_after : 0;
    }
    kbn_table_clear(&former, NULL);
    streams->is_partial = false;
    KBN_EACH (name, streams->missing) {
        kbn_nats_stream **known = find_in(&streams->all, *name);
        streams->is_partial |= !known;
        if (known) {
            KBN_APPEND(streams->next, *known);
            *known = NULL;
        }
    }
    free_list(&streams->all);
    streams->all = streams->next;
    streams->next = (kbn_nats_stream_list){0};
    kbn_topic_index_free(&streams->index);
    KBN_EACH (stream, streams->all)
        KBN_EACH (subject, (*stream)->subjects)
            kbn_topic_index_add(&streams->index, write_key(&streams->key, *subject, true), *stream);
    streams->asked_ms = streams->began_ms;
    streams->listings++;
}

static bool lacks_jetstream(const kbn_nats_streams *streams) {
    int code = kbn_nats_error_code(streams->call.answer);
    return code == ACCOUNT_HAS_NO_JETSTREAM || code == SERVER_HAS_NO_JETSTREAM ||
           (streams->call.state == KBN_CALL_NO_RESPONDER &&
            !kbn_nats_server_of(streams->env->nats)->has_jetstream);
}

static bool take_answer(kbn_nats_streams *streams) {
    kbn_error failure = {0};
    bool has_worked = lacks_jetstream(streams) || kbn_nats_call_has_worked(&streams->call, &failure);
    if (has_worked && take_page(streams, streams->call.answer)) {
        ask(streams);
        return false;
    }
    int64_t wait_ms = POLL_MS;
    if (has_worked)
        adopt_next(streams);
    else
        wait_ms = failure.fault == KBN_FAULT_DENIED ? DENIED_RETRY_MS : RETRY_MS;
    if (!*streams->failure.text)
        streams->failed_ms = streams->env->now_ms;
    /* When the whole server is silent, JetStream is not to blame, and the connection will name the cause. */
    if (streams->call.state != KBN_CALL_UNANSWERED || !streams->ping)
        streams->failure = failure;
    kbn_nats_streams_end(streams);
    kbn_nats_streams_refresh(streams, KBN_MIN(streams->due_ms, streams->env->now_ms + wait_ms));
    return has_worked;
}

bool kbn_nats_streams_step(kbn_nats_streams *streams) {
    kbn_nats_env *env = streams->env;
    if (streams->call.state != KBN_CALL_IDLE)
        return kbn_nats_call_is_over(env, &streams->call) && take_answer(streams);
    if (!kbn_nats_env_is_due(env, streams->due_ms))
        return false;
    streams->due_ms = KBN_NEVER;
    streams->began_ms = env->now_ms;
    bool asks = kbn_nats_server_of(env->nats)->has_jetstream || streams->expects_streams;
    if (asks)
        ask(streams);
    else
        adopt_next(streams);
    return !asks;
}

void kbn_nats_streams_free(kbn_nats_streams *streams) {
    kbn_nats_streams_end(streams);
    free_list(&streams->all);
    kbn_topic_index_free(&streams->index);
    kbn_buffer_free(&streams->key);
}
