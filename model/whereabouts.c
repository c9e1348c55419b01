#include "kbn/model/whereabouts.h"

#include <string.h>

#include "kbn/base/clock.h"
#include "kbn/base/text.h"

/* Sums of a thousand such numbers still fit, even in thousandths. */
#define MOST_IN_A_NUMBER INT64_C(9000000000000)
enum { MAX_TEXT_BYTES = 200 };

static const char *const queue_state_names[KBN_QUEUE_STATE_COUNT] = {
    "sending", "no-route", "metered", "broker-down", "no-answer", "other-flows"};
static const char *const outcome_names[KBN_TRACER_OUTCOME_COUNT] = {
    "unheard",   "passed",  "arrived",    "broker-down", "link-down",
    "link-full", "metered", "no-transit", "no-flow",     "watch-only"};

void kbn_whereabouts_free(kbn_whereabouts *all) {
    free(all->queues.items);
    free(all->dead_letters.items);
    free(all->traces.items);
    *all = (kbn_whereabouts){0};
}

/* ---- Sums ---- */

void kbn_queue_status_add(kbn_queue_status *sum, const kbn_queue_status *part) {
    sum->messages += part->messages;
    sum->bytes += part->bytes;
    sum->oldest_s = KBN_MAX(sum->oldest_s, part->oldest_s);
}

void kbn_letter_group_add(kbn_letter_group *sum, const kbn_letter_group *part) {
    if (!sum->first_wall_ms || (part->first_wall_ms && part->first_wall_ms < sum->first_wall_ms))
        sum->first_wall_ms = part->first_wall_ms;
    sum->last_wall_ms = KBN_MAX(sum->last_wall_ms, part->last_wall_ms);
    sum->count += part->count;
}

void kbn_whereabouts_limit_queues(kbn_whereabouts *all, size_t most) {
    if (all->queues.count <= most)
        return;
    kbn_queue_status rest = {0};
    for (size_t i = most; i < all->queues.count; i++)
        kbn_queue_status_add(&rest, &all->queues.items[i]);
    all->queues.items[most] = rest;
    all->queues.count = most + 1;
}

/* ---- In words ---- */

const char *kbn_queue_explain(const kbn_queue_status *queue) {
    static const char *const reasons[KBN_QUEUE_STATE_COUNT] = {
        [KBN_QUEUE_SENDING] = "they are being sent",
        [KBN_QUEUE_NO_ROUTE] = "no path of working links leads there",
        [KBN_QUEUE_METERED] = "every path there is metered",
        [KBN_QUEUE_BROKER_DOWN] = "the router there cannot reach its broker",
        [KBN_QUEUE_NO_ANSWER] = "the router there does not answer",
        [KBN_QUEUE_OTHER_FLOWS] = "a site on the way has other flows in its mesh file"};
    return queue->to ? reasons[queue->state] : NULL;
}

bool kbn_trace_has_arrived(const kbn_trace *trace) {
    return trace->hops[trace->hop_count - 1].outcome == KBN_TRACER_ARRIVED;
}

static char *explain_stop(kbn_tracer_outcome outcome, const char *site, const char *next) {
    switch (outcome) {
    case KBN_TRACER_ARRIVED:
        return kbn_format("It arrived at %s.", site);
    case KBN_TRACER_PASSED:
        return kbn_format("It left %s, and %s did not answer; check that link and that router.", site, next);
    case KBN_TRACER_BROKER_DOWN:
        return kbn_format("It stopped at %s, whose router cannot reach its own broker.", site);
    case KBN_TRACER_LINK_DOWN:
        return kbn_format("It stopped at %s, whose link to %s is down.", site, next);
    case KBN_TRACER_METERED:
        return kbn_format(
            "It stopped at %s, whose link to %s is metered; these messages keep off such links.", site, next);
    case KBN_TRACER_NO_TRANSIT:
        return kbn_format("It stopped at %s, whose mesh file gives a site on the path no transit.", site);
    case KBN_TRACER_NO_FLOW:
        return kbn_format("It stopped at %s, whose mesh file has no flow between these two sites.", site);
    case KBN_TRACER_WATCH_ONLY:
        return kbn_format("It stopped at %s, whose router only watches.", site);
    default:
        return kbn_format("It got no further than the queue of %s for the link to %s.", site, next);
    }
}

/* An answer may be lost, so the furthest site that has answered counts. */
char *kbn_trace_explain(const kbn_trace *trace) {
    size_t last = trace->hop_count - 1, at = last;
    while (at && trace->hops[at].outcome == KBN_TRACER_UNHEARD)
        at--;
    KBN_AUTO_FREE char *stop =
        explain_stop(trace->hops[at].outcome, trace->hops[at].site, trace->hops[KBN_MIN(at + 1, last)].site);
    return kbn_format(
        "%s%s", trace->is_routed ? "" : "There was no route, so it took the mesh file's shortest path. ",
        stop);
}

/* ---- Writing ---- */

/* A text is cut short, but never inside a character. */
static char *plain_text(const char *text, kbn_arena *arena) {
    if (!text)
        return NULL;
    size_t length = strnlen(text, MAX_TEXT_BYTES);
    while (length && ((uint8_t)text[length] & 0xc0) == 0x80)
        length--;
    char *copy = kbn_arena_strndup(arena, text, length);
    kbn_text_make_plain(copy);
    return copy;
}

void kbn_queue_describe(const kbn_queue_status *queue, xmlNode *element) {
    kbn_set_text(element, "to", queue->to);
    kbn_set_integer(element, "messages", queue->messages);
    kbn_set_integer(element, "bytes", queue->bytes);
    kbn_set_integer(element, "oldest_s", queue->oldest_s);
    kbn_set_text(element, "state", queue->to ? queue_state_names[queue->state] : NULL);
}

void kbn_letter_group_describe(const kbn_letter_group *group, xmlNode *element) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_set_text(element, "origin", plain_text(group->origin, &arena));
    kbn_set_integer(element, "count", group->count);
    if (group->first_wall_ms) {
        kbn_set_time(element, "first", group->first_wall_ms);
        kbn_set_time(element, "last", group->last_wall_ms);
    }
    kbn_set_text(element, "topic", plain_text(group->topic, &arena));
    kbn_set_text(element, "cause", plain_text(group->cause, &arena));
}

void kbn_trace_describe(const kbn_trace *trace, xmlNode *element) {
    const kbn_trace_hop *last = &trace->hops[trace->hop_count - 1];
    kbn_set_text(element, "to", last->site);
    kbn_set_time(element, "time", trace->wall_ms);
    kbn_set_text(element, "priority", kbn_priority_names[trace->priority]);
    kbn_set_flag(element, "routed", trace->is_routed);
    if (last->outcome != KBN_TRACER_UNHEARD)
        kbn_set_integer(element, "round_trip_ms", trace->round_trip_ms);
    for (const kbn_trace_hop *hop = trace->hops; hop <= last; hop++) {
        xmlNode *child = kbn_element_add(element, "hop");
        kbn_set_text(child, "site", hop->site);
        kbn_set_text(child, "outcome", outcome_names[hop->outcome]);
        if (hop->outcome != KBN_TRACER_PASSED)
            continue;
        kbn_set_integer(child, "wait_ms", hop->wait_ms);
        kbn_set_milli(child, "delay_ms", hop->delay_ms);
    }
}

void kbn_whereabouts_describe(const kbn_whereabouts *all, xmlNode *parent) {
    KBN_EACH (queue, all->queues)
        kbn_queue_describe(queue, kbn_element_add(parent, "queue"));
    KBN_EACH (group, all->dead_letters)
        kbn_letter_group_describe(group, kbn_element_add(parent, "dead-letter-group"));
    KBN_EACH (trace, all->traces)
        kbn_trace_describe(trace, kbn_element_add(parent, "trace"));
}

/* ---- Reading ---- */

static bool read_count(const xmlNode *element, const char *name, int64_t *value, kbn_error *err) {
    const char *text = kbn_element_get(element, name);
    return !text || kbn_parse_integer(text, 0, MOST_IN_A_NUMBER, value, err) ||
           kbn_fail_within(err, "%s", name);
}

static bool read_time(const xmlNode *element, const char *name, int64_t *wall_ms, kbn_error *err) {
    const char *text = kbn_element_get(element, name);
    return !text || kbn_time_parse(text, wall_ms, err) || kbn_fail_within(err, "%s", name);
}

/* A word that is absent, or of a later release, reads as the first. */
static size_t read_word(const xmlNode *element, const char *name, const char *const *words, size_t count) {
    const char *text = kbn_element_get(element, name);
    return text ? (size_t)kbn_word_find(words, count, text) % count : 0;
}

static bool read_queue(const xmlNode *element, kbn_whereabouts *all, kbn_arena *arena, kbn_error *err) {
    if (all->queues.count > KBN_MAX_NAMED_QUEUES)
        return kbn_fail(err, "a router may name at most %d queues", KBN_MAX_NAMED_QUEUES);
    kbn_queue_status queue = {
        .to = kbn_arena_strdup(arena, kbn_element_get(element, "to")),
        .state = (kbn_queue_state)read_word(element, "state", queue_state_names, KBN_QUEUE_STATE_COUNT)};
    if (queue.to && !kbn_name_check(queue.to, err))
        return kbn_fail_within(err, "to");
    if (!read_count(element, "messages", &queue.messages, err) ||
        !read_count(element, "bytes", &queue.bytes, err) ||
        !read_count(element, "oldest_s", &queue.oldest_s, err))
        return false;
    KBN_EACH (other, all->queues)
        if (kbn_text_equal(other->to, queue.to))
            return kbn_fail(err, "a queue is listed twice");
    KBN_APPEND(all->queues, queue);
    return true;
}

static bool read_letters(const xmlNode *element, kbn_whereabouts *all, kbn_arena *arena, kbn_error *err) {
    if (all->dead_letters.count > KBN_MAX_NAMED_LETTER_GROUPS)
        return kbn_fail(err, "a router may name at most %d groups of dead letters",
                        KBN_MAX_NAMED_LETTER_GROUPS);
    kbn_letter_group group = {.origin = plain_text(kbn_element_get(element, "origin"), arena),
                              .cause = plain_text(kbn_element_get(element, "cause"), arena),
                              .topic = plain_text(kbn_element_get(element, "topic"), arena)};
    if (!read_count(element, "count", &group.count, err) ||
        !read_time(element, "first", &group.first_wall_ms, err) ||
        !read_time(element, "last", &group.last_wall_ms, err))
        return false;
    KBN_APPEND(all->dead_letters, group);
    return true;
}

static bool read_hop(const xmlNode *element, kbn_trace_hop *hop, kbn_arena *arena, kbn_error *err) {
    const char *delay = kbn_element_get(element, "delay_ms");
    hop->site = kbn_arena_strdup(arena, kbn_element_get(element, "site"));
    hop->outcome = (kbn_tracer_outcome)read_word(element, "outcome", outcome_names, KBN_TRACER_OUTCOME_COUNT);
    if (!kbn_name_check(hop->site ? hop->site : "", err))
        return kbn_fail_within(err, "site");
    if (delay && (!kbn_milli_parse(delay, strlen(delay), &hop->delay_ms) || hop->delay_ms < 0))
        return kbn_fail(err, "delay_ms: write a number that is not negative");
    return read_count(element, "wait_ms", &hop->wait_ms, err);
}

static bool read_trace(const xmlNode *element, kbn_whereabouts *all, kbn_arena *arena, kbn_error *err) {
    size_t count = xmlChildElementCount((xmlNode *)element);
    if (all->traces.count == KBN_MAX_TRACES || count < 2 || count > KBN_MAX_TRACE_HOPS)
        return kbn_fail(err, "a router may report at most %d traces, each of 2 to %d hops", KBN_MAX_TRACES,
                        KBN_MAX_TRACE_HOPS);
    kbn_trace_hop *hops = kbn_arena_alloc(arena, count, sizeof *hops);
    kbn_trace trace = {
        .priority = (kbn_priority)read_word(element, "priority", kbn_priority_names, KBN_PRIORITY_COUNT),
        .is_routed = !kbn_text_equal(kbn_element_get(element, "routed"), "false"),
        .hops = hops};
    for (const xmlNode *child = element->children; child; child = child->next)
        if (child->type == XML_ELEMENT_NODE && !read_hop(child, &hops[trace.hop_count++], arena, err))
            return false;
    if (!read_time(element, "time", &trace.wall_ms, err) ||
        !read_count(element, "round_trip_ms", &trace.round_trip_ms, err))
        return false;
    KBN_APPEND(all->traces, trace);
    return true;
}

bool kbn_whereabouts_read(const xmlNode *element, kbn_whereabouts *all, kbn_arena *arena, kbn_error *err) {
    const char *name = element->type == XML_ELEMENT_NODE ? (const char *)element->name : "";
    if (strcmp(name, "queue") == 0)
        return read_queue(element, all, arena, err);
    if (strcmp(name, "dead-letter-group") == 0)
        return read_letters(element, all, arena, err);
    return strcmp(name, "trace") != 0 || read_trace(element, all, arena, err);
}
