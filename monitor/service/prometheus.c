#include <assert.h>
#include <math.h>
#include <string.h>

#include "kbn/base/text.h"
#include "service/pages.h"

/* What the page has shown of one term. */
typedef struct {
    const kbn_mapping_term *term;
    size_t name_length;
    bool is_declared; /* The page has the series' name, though perhaps no sample. */
    double sum;
    bool is_selected; /* These two are about the present line. */
    bool is_equal[KBN_MAX_TERM_MATCHERS];
} term_state;

typedef struct {
    KBN_ARRAY(term_state) terms;
    kbn_buffer value; /* This is room for a label's value. */
} parser;

static const char *skip_blanks(const char *at) {
    return at + strspn(at, " \t\r");
}

/* A label that a sample lacks counts as empty. */
static void select_terms(parser *p, const char *name, size_t length) {
    KBN_EACH (state, p->terms) {
        state->is_selected = state->name_length == length && memcmp(state->term->series, name, length) == 0;
        state->is_declared |= state->is_selected;
        for (size_t i = 0; state->is_selected && i < state->term->matcher_count; i++)
            state->is_equal[i] = !*state->term->matchers[i].value;
    }
}

static void match_label(parser *p, const char *label, size_t length) {
    KBN_EACH (state, p->terms) {
        for (size_t i = 0; state->is_selected && i < state->term->matcher_count; i++) {
            const kbn_label_matcher *matcher = &state->term->matchers[i];
            if (strlen(matcher->label) == length && memcmp(matcher->label, label, length) == 0)
                state->is_equal[i] = strcmp(matcher->value, kbn_buffer_text(&p->value)) == 0;
        }
    }
}

/* `at` is after the opening brace. Returns what follows the closing one, or NULL. */
static const char *read_labels(parser *p, const char *at) {
    for (at = skip_blanks(at); *at != '}'; at = skip_blanks(at + (*at == ','))) {
        const char *label = at;
        size_t length = kbn_series_name_length(label);
        at = skip_blanks(label + length);
        kbn_buffer_truncate(&p->value, 0);
        if (!length || *at != '=' || !(at = kbn_label_value_read(skip_blanks(at + 1), &p->value)))
            return NULL;
        match_label(p, label, length);
        at = skip_blanks(at);
    }
    return at + 1;
}

static void add_sample(parser *p, double value) {
    KBN_EACH (state, p->terms) {
        for (size_t i = 0; state->is_selected && i < state->term->matcher_count; i++)
            state->is_selected = state->is_equal[i] != state->term->matchers[i].is_negated;
        if (state->is_selected)
            state->sum += value;
    }
}

/* A time or an exemplar may follow the value, and is ignored. */
static bool read_line(parser *p, const char *line) {
    const char *at = skip_blanks(line);
    if (kbn_text_starts_with(at, "# TYPE "))
        select_terms(p, at + strlen("# TYPE "), kbn_series_name_length(at + strlen("# TYPE ")));
    if (*at == '#' || *at == '\n')
        return true;
    size_t length = kbn_series_name_length(at);
    select_terms(p, at, length);
    at = skip_blanks(at + length);
    if (*at == '{')
        at = read_labels(p, at + 1);
    if (!length || !at)
        return false;
    at = skip_blanks(at);
    /* strtod() would go on to the next line. */
    if (strchr("\n\v\f", *at))
        return false;
    char *end;
    double value = strtod(at, &end);
    add_sample(p, value);
    return end > at && *end && strchr(" \t\r\n", *end);
}

static bool read_lines(parser *p, const char *page, size_t size, kbn_error *err) {
    size_t number = 1;
    for (const char *line = page, *end; line < page + size; line = end + 1, number++) {
        end = memchr(line, '\n', (size_t)(page + size - line));
        if (!end && strcmp(line, "# EOF") == 0)
            return true;
        if (!end && number > 1)
            return kbn_fail(err, "the page is cut short in line %zu", number);
        if (!end || !read_line(p, line))
            return kbn_fail(err, "line %zu is not in Prometheus's text format; check metrics_url", number);
    }
    return true;
}

static bool add_value(const kbn_mapped_value *value, const term_state *states, kbn_reading *reading,
                      kbn_error *err) {
    double sum = 0;
    for (const term_state *state = states; state < states + value->term_count; state++) {
        if (!state->is_declared)
            return kbn_fail(
                err,
                "it has no series %.80s, which %s needs; check metrics_mapping against the broker's version",
                state->term->series, value->name);
        sum += state->term->is_subtracted ? -state->sum : state->sum;
    }
    if (!isfinite(sum))
        return kbn_fail(err, "the series for %s are not finite numbers", value->name);
    kbn_reading_add(reading, value->name, sum);
    return true;
}

bool kbn_prometheus_read(const char *page, size_t size, const kbn_metric_mapping *mapping,
                         kbn_reading *reading, kbn_error *err) {
    parser p = {0};
    KBN_EACH (value, mapping->values)
        for (const kbn_mapping_term *term = value->terms; term < value->terms + value->term_count; term++)
            KBN_APPEND(p.terms, (term_state){.term = term, .name_length = strlen(term->series)});
    assert(p.terms.count);
    bool is_sound = read_lines(&p, page, size, err), is_whole = is_sound;
    const term_state *states = p.terms.items;
    for (size_t i = 0; is_sound && i < mapping->values.count; i++) {
        is_whole &= add_value(&mapping->values.items[i], states, reading, is_whole ? err : NULL);
        states += mapping->values.items[i].term_count;
    }
    free(p.terms.items);
    kbn_buffer_free(&p.value);
    return is_whole;
}
