/* The windows of a query, and the timing that they give it. */
#include "kbn/base/text.h"
#include "sparql.h"

static void add_window(kbn_sparql *parser, const char *start, kbn_stream_window window) {
    kbn_tokens *tokens = &parser->tokens;
    kbn_stream_query *query = parser->query;
    if (query->window_count == KBN_MAX_WINDOWS)
        kbn_tokens_fail(tokens, start, "there are more windows than the limit of %d", KBN_MAX_WINDOWS);
    if (window.range_ms <= 0 || window.step_ms < 0 ||
        KBN_MAX(window.range_ms, window.step_ms) > KBN_MAX_STREAM_TIME)
        kbn_tokens_fail(tokens, start, "a window's range must be 1ms or more, and under 30,000 years");
    else if (window.step_ms && window.range_ms / window.step_ms > KBN_MAX_OPEN_WINDOWS)
        kbn_tokens_fail(tokens, start, "the range is more steps than the limit of %d", KBN_MAX_OPEN_WINDOWS);
    for (size_t i = 0; i < query->window_count; i++) {
        if (window.name && kbn_text_equal(window.name, query->windows[i].name))
            kbn_tokens_fail(tokens, start, "there is a window of this name already");
        if (window.step_ms != query->windows[i].step_ms)
            kbn_tokens_fail(tokens, start, "windows with different steps are not supported");
    }
    if (tokens->failed)
        return;
    window.graph = window.name ? (uint32_t)query->window_count + 1 : 0;
    query->windows[query->window_count++] = window;
}

void kbn_sparql_window(kbn_sparql *parser, const char *name, const char *source) {
    kbn_tokens *tokens = &parser->tokens;
    const char *start = tokens->start;
    kbn_tokens_expect(tokens, "[");
    bool ranged = kbn_tokens_accept(tokens, "RANGE");
    if (kbn_tokens_at(tokens, "TRIPLES") || kbn_tokens_at(tokens, "ELEMENTS") ||
        kbn_tokens_at(tokens, "ROWS"))
        kbn_tokens_fail(tokens, tokens->start,
                        "windows that count triples are not supported; give a duration");
    else if (!ranged)
        kbn_tokens_expected(tokens, "RANGE");
    kbn_stream_window window = {.name = name, .source = source, .range_ms = kbn_tokens_duration(tokens)};
    if (kbn_tokens_accept(tokens, "TUMBLING")) {
        window.step_ms = window.range_ms;
    } else if (kbn_tokens_accept(tokens, "STEP") || kbn_tokens_accept(tokens, "SLIDE")) {
        const char *step = tokens->start;
        if (!(window.step_ms = kbn_tokens_duration(tokens)))
            kbn_tokens_fail(tokens, step, "a step must be 1ms or more; leave it out for results on a match");
    }
    kbn_tokens_expect(tokens, "]");
    add_window(parser, start, window);
}

void kbn_sparql_settle_windows(kbn_sparql *parser, const kbn_stream_defaults *defaults) {
    kbn_stream_query *query = parser->query;
    kbn_stream_shape *shape = &query->shape;
    shape->own_window = query->window_count > 0;
    if (!shape->own_window && defaults->range_ms)
        add_window(parser, parser->tokens.start,
                   (kbn_stream_window){.range_ms = defaults->range_ms, .step_ms = defaults->step_ms});
    for (size_t i = 0; i < query->window_count; i++)
        shape->range_ms = KBN_MAX(shape->range_ms, query->windows[i].range_ms);
    shape->step_ms = query->windows[0].step_ms;
    if (shape->step_ms)
        shape->timing = KBN_STREAM_ON_CLOSE;
    else
        shape->timing = shape->range_ms ? KBN_STREAM_ON_MATCH : KBN_STREAM_ONCE;
}
