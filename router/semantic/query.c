/* The engine's time is the router's wall clock, as it stood when each message arrived. So a query that lags
 * gives the same results as one that does not. */
#include "query.h"

#include <string.h>

#include "kbn/base/text.h"
#include "kbn/base/units.h"
#include "matcher.h"

enum {
    TIMED_LATENESS_MS = 2000,
    MIN_STEP_MS = 100,
    MAX_SETBACK_MS = 5000,
    MAX_EMPTY_WINDOWS = 10,
    PAUSE_STEPS = 20000,
    /* The engine does not count this work, so it is priced here in the engine's steps. */
    STEPS_PER_SLICE = 50,
    STEPS_PER_TRIPLE = 30,
    STEPS_PER_STATIC_TRIPLE = 4,
};

typedef struct queued_message {
    struct queued_message *next;
    kbn_instant arrived;
    size_t bytes;
    kbn_message message;
    char data[];
} queued_message;

struct kbn_query {
    const kbn_query_host *host;
    void *owner;
    kbn_stream_query *parsed;
    kbn_stream *engine; /* It is NULL before the query has begun, and once it has stopped. */
    uint64_t graph_hash;
    size_t max_bytes;
    int64_t lateness_ms;
    kbn_query_state state;

    queued_message *first, *last;
    size_t queued_bytes;
    int64_t began_ms, clock_ms;
    int64_t empty_ms; /* From this time on, no window holds anything. */
    uint64_t blanks;
    size_t result_bytes; /* of the current slice of work */
};

static int64_t lateness_of(const kbn_subscription_request *request, const kbn_query_host *host) {
    if (request->lateness_ms >= 0)
        return request->lateness_ms;
    return kbn_payloads_are_timed(host->payloads, request->filter.topic) ? TIMED_LATENESS_MS : 0;
}

static bool check_shape(const kbn_stream_shape *shape, kbn_error *err) {
    if (shape->timing == KBN_STREAM_ONCE)
        return kbn_fail(err, "it has no window; put FROM STREAM <urn:kbn:messages> [RANGE 1m] before WHERE");
    return !shape->step_ms || shape->step_ms >= MIN_STEP_MS ||
           kbn_fail(err, "a step must be %dms or more; leave it out for results on a match", MIN_STEP_MS);
}

kbn_query *kbn_query_new(const kbn_subscription_request *request, const kbn_query_host *host, void *owner,
                         kbn_error *err) {
    kbn_error fault;
    kbn_stream_query *parsed =
        kbn_stream_query_parse(request->query, &(kbn_stream_defaults){.prefixes = host->graph}, &fault);
    if (!parsed) {
        kbn_stream_fault at = kbn_stream_fault_of(&fault);
        kbn_error_set(err, fault.fault, "line %ld, column %ld: %s", at.line, at.column, at.cause);
        return NULL;
    }
    if (!check_shape(kbn_stream_query_shape(parsed), err)) {
        kbn_stream_query_free(parsed);
        return NULL;
    }
    kbn_query *query = kbn_alloc(1, sizeof *query);
    *query = (kbn_query){.host = host,
                         .owner = owner,
                         .parsed = parsed,
                         .graph_hash = host->graph_hash,
                         .max_bytes = host->max_bytes,
                         .lateness_ms = lateness_of(request, host)};
    return query;
}

static void drop_first(kbn_query *query) {
    queued_message *first = query->first;
    query->first = first->next;
    query->queued_bytes -= first->bytes;
    free(first);
}

static void drop_all(kbn_query *query) {
    while (query->first)
        drop_first(query);
    kbn_stream_free(query->engine);
    query->engine = NULL;
}

void kbn_query_free(kbn_query *query) {
    if (!query)
        return;
    drop_all(query);
    kbn_stream_query_free(query->parsed);
    free(query);
}

bool kbn_query_still_fits(const kbn_query *query, const kbn_subscription_request *request) {
    const kbn_query_host *host = query->host;
    return !query->state.stopped && query->graph_hash == host->graph_hash &&
           query->max_bytes == host->max_bytes && query->lateness_ms == lateness_of(request, host);
}

bool kbn_query_check_spelling(const kbn_query *query, kbn_error *err) {
    KBN_AUTO(kbn_strings_free) kbn_strings mapped = {0};
    kbn_payloads_list_iris(query->host->payloads, &mapped);
    return kbn_stream_query_check_variables(query->parsed, err) &&
           kbn_stream_query_check_terms(query->parsed, query->host->graph, &mapped, err);
}

const kbn_query_state *kbn_query_state_of(const kbn_query *query) {
    return &query->state;
}

static void stop(kbn_query *query, const kbn_error *why) {
    query->state.stopped = true;
    query->state.problem = *why;
    drop_all(query);
}

static void skip_message(kbn_query *query, int64_t *counter, const char *topic, const kbn_error *why) {
    ++*counter;
    kbn_error_set(&query->state.problem, why->fault, "%.100s: %s", topic, why->text);
    kbn_text_make_plain(query->state.problem.text);
}

/* ---- Results ---- */

/* Returns a lower bound on the size of the JSON, which could take a hundred times the memory of its terms. */
static size_t least_size_of(const kbn_stream_result *result) {
    size_t size = 0, width = result->shape->variable_count;
    for (size_t i = 0; i < result->row_count * width && size <= KBN_QUERY_RESULT_BYTES; i++) {
        const kbn_stream_term *cell = &result->cells[i];
        if (cell->text)
            size += strlen("\"\":{\"type\":\"uri\",\"value\":\"\"}") +
                    strlen(result->shape->variables[i % width]) + cell->length +
                    (cell->datatype ? strlen(cell->datatype) : 0);
    }
    return size;
}

static void on_result(void *context, const kbn_stream_result *result) {
    kbn_query *query = context;
    KBN_AUTO_BUFFER json = {0};
    size_t least = least_size_of(result);
    if (query->result_bytes + least <= KBN_QUERY_RESULT_BYTES)
        kbn_stream_write_result(result, &json);
    query->result_bytes += KBN_MAX(least, json.size);
    if (query->result_bytes <= KBN_QUERY_RESULT_BYTES)
        query->host->on_result(query->host->context, query->owner, &json,
                               result->shape->step_ms && result->open_ms < query->began_ms);
}

/* ---- Messages ---- */

static queued_message *copy_of(const kbn_message *message, kbn_instant now) {
    size_t topic_size = strlen(message->topic) + 1,
           bytes = sizeof(queued_message) + topic_size + message->payload_size + message->properties_size;
    queued_message *copy = kbn_alloc(1, bytes);
    char *payload = copy->data + topic_size, *properties = payload + message->payload_size;
    *copy = (queued_message){.arrived = now,
                             .bytes = bytes,
                             .message = {.topic = copy->data,
                                         .payload = payload,
                                         .payload_size = message->payload_size,
                                         .properties = properties,
                                         .properties_size = message->properties_size}};
    memcpy(copy->data, message->topic, topic_size);
    memcpy(payload, message->payload, message->payload_size);
    if (message->properties_size)
        memcpy(properties, message->properties, message->properties_size);
    return copy;
}

void kbn_query_offer(kbn_query *query, const kbn_message *message, kbn_instant now) {
    kbn_error err;
    if (query->state.stopped || !message->payload_size)
        return;
    if (message->payload_size > KBN_MAX_EVENT_PAYLOAD) {
        kbn_error_set(&err, KBN_FAULT_TOO_LARGE, "it is over the limit of %d MiB",
                      KBN_MAX_EVENT_PAYLOAD >> 20);
        skip_message(query, &query->state.unreadable, message->topic, &err);
        return;
    }
    queued_message *copy = copy_of(message, now);
    if (query->first)
        query->last->next = copy;
    else
        query->first = copy;
    query->last = copy;
    query->queued_bytes += copy->bytes;
    if (query->queued_bytes <= KBN_QUERY_QUEUE_BYTES &&
        now.steady_ms - query->first->arrived.steady_ms <= KBN_QUERY_QUEUE_MS)
        return;
    kbn_error_set(&err, KBN_FAULT_TOO_LARGE,
                  "the query fell over %d MiB or %d s behind its messages; narrow its topic, or give it a "
                  "longer step",
                  KBN_QUERY_QUEUE_BYTES >> 20, KBN_QUERY_QUEUE_MS / 1000);
    stop(query, &err);
}

/* Returns the steps that reading it took. A time ahead of the clock would close everyone's windows early. */
static uint64_t take(kbn_query *query, const kbn_message *message) {
    const kbn_query_host *host = query->host;
    kbn_payload payload = {message->topic, message->payload, message->payload_size, host->content};
    kbn_payload_event event;
    kbn_error err;
    kbn_content_read_message(message, host->content);
    if (!kbn_payloads_read(host->payloads, &payload, &query->blanks, &event, &err)) {
        skip_message(query, &query->state.unreadable, message->topic, &err);
        return 2 * message->payload_size;
    }
    int64_t time_ms = event.time_ms < 0 ? query->clock_ms : KBN_MIN(event.time_ms, query->clock_ms);
    const kbn_stream_shape *shape = kbn_stream_query_shape(query->parsed);
    query->empty_ms = query->clock_ms + shape->range_ms + 2 * shape->step_ms + query->lateness_ms;
    if (kbn_stream_push(query->engine, NULL, time_ms, event.triples, event.count) == KBN_STREAM_LATE) {
        kbn_error_set(&err, KBN_FAULT_INVALID, "its time is %s, but it came at %s; see \"lateness\"",
                      kbn_time_format(time_ms).text, kbn_time_format(query->clock_ms).text);
        skip_message(query, &query->state.late, message->topic, &err);
    }
    return message->payload_size + STEPS_PER_TRIPLE * event.count;
}

/* ---- Work ---- */

/* Returns the steps that the engine does not count. */
static uint64_t begin(kbn_query *query, int64_t wall_ms) {
    const kbn_rdf_graph *graph = query->host->graph;
    kbn_stream_settings settings = {graph,
                                    graph,
                                    query->lateness_ms,
                                    query->max_bytes,
                                    KBN_QUERY_STEPS,
                                    MAX_EMPTY_WINDOWS,
                                    .on_result = on_result,
                                    .context = query,
                                    .pause_steps = PAUSE_STEPS};
    kbn_error err;
    query->state.begun = true;
    query->began_ms = query->clock_ms = wall_ms;
    query->empty_ms = 0;
    if ((query->engine = kbn_stream_new(query->parsed, &settings, &err))) {
        kbn_stream_advance(query->engine, wall_ms);
        return STEPS_PER_STATIC_TRIPLE * graph->triples.count;
    }
    stop(query, &err);
    return KBN_STREAM_DEFAULT_STEPS;
}

/* Windows would stand still until the clock had caught up, so the query begins anew. */
static bool is_set_back(const kbn_query *query, int64_t wall_ms) {
    return wall_ms < query->clock_ms - MAX_SETBACK_MS;
}

int64_t kbn_query_due_ms(const kbn_query *query, kbn_instant now) {
    if (query->state.stopped)
        return KBN_NEVER;
    if (!query->engine || query->first || is_set_back(query, now.wall_ms))
        return now.steady_ms;
    int64_t due_ms = kbn_stream_due_ms(query->engine);
    return due_ms == INT64_MAX ? KBN_NEVER : now.steady_ms + (due_ms - now.wall_ms);
}

/* It closes one window at a time, since each may take all the steps of a call. Empty ones close together. */
static uint64_t do_next(kbn_query *query, int64_t wall_ms) {
    if (!query->engine)
        return begin(query, wall_ms);
    int64_t due_ms = kbn_stream_due_ms(query->engine), until_ms = KBN_MAX(wall_ms, query->clock_ms);
    query->clock_ms =
        due_ms > query->empty_ms ? until_ms : KBN_MAX(query->clock_ms, KBN_MIN(due_ms, until_ms));
    if (!kbn_stream_advance(query->engine, query->clock_ms) || due_ms <= until_ms || !query->first)
        return 0;
    uint64_t steps = take(query, &query->first->message);
    drop_first(query);
    return steps;
}

static uint64_t steps_so_far(const kbn_query *query) {
    return query->engine ? kbn_stream_count(query->engine).steps : 0;
}

uint64_t kbn_query_work(kbn_query *query, kbn_instant now) {
    int64_t wall_ms = query->first ? query->first->arrived.wall_ms : now.wall_ms;
    if (is_set_back(query, wall_ms)) {
        kbn_stream_free(query->engine);
        query->engine = NULL;
    }
    query->result_bytes = 0;
    uint64_t before = steps_so_far(query), steps = STEPS_PER_SLICE + do_next(query, wall_ms);
    steps += steps_so_far(query) - before + query->result_bytes / 4;
    const kbn_error *failure = query->engine ? kbn_stream_failure(query->engine) : NULL;
    if (failure) {
        stop(query, failure);
    } else if (query->result_bytes > KBN_QUERY_RESULT_BYTES) {
        kbn_error err;
        kbn_error_set(&err, KBN_FAULT_TOO_LARGE,
                      "a result is over the limit of %d MiB; select less, or add a LIMIT",
                      KBN_QUERY_RESULT_BYTES >> 20);
        stop(query, &err);
    }
    return steps;
}
