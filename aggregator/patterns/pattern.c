#include "patterns/pattern.h"

#include <string.h>

#include "kbn/base/text.h"

static const kbn_change_kinds all_kinds = KBN_CHANGE_BIT(KBN_CHANGE_KIND_COUNT) - 1;

/* `line` and `column` count within the query. */
static void report_error_at(const kbn_rule_spec *spec, long line, long column, const char *cause,
                            kbn_problems *problems) {
    kbn_problems_add(problems, spec->file, spec->when_line + (int)line - 1,
                     "pattern \"%s\", query: column %ld: %s", spec->name,
                     column + (line == 1 ? spec->when_indent : 0), cause);
}

static void report_syntax_error(const kbn_rule_spec *spec, const kbn_error *err, kbn_problems *problems) {
    kbn_stream_fault fault = kbn_stream_fault_of(err);
    report_error_at(spec, fault.line, fault.column, fault.cause, problems);
}

/* Reports the error at the first name that ends in `word`, or else at the query's start. */
static void report_error_at_word(const kbn_rule_spec *spec, const char *word, const char *cause,
                                 kbn_problems *problems) {
    const char *found = word ? strstr(spec->when, word) : NULL;
    while (found && (found == spec->when || found[-1] != ':' || !strchr(" \t\n;,.)}>", found[strlen(word)])))
        found = *found ? strstr(found + 1, word) : NULL;
    long line = 1, column = 1;
    for (const char *at = spec->when; found && at < found; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xc0) != 0x80);
    }
    report_error_at(spec, line, column, cause, problems);
}

static bool offer(kbn_suggestion *near, const char *known) {
    kbn_suggestion_offer(near, known);
    return strcmp(near->word, known) == 0;
}

static bool check_word(const kbn_rdf_graph *ontology, const char *word, kbn_error *err) {
    kbn_suggestion near = {.word = word};
    KBN_EACH (triple, ontology->triples)
        if (offer(&near, kbn_rdf_term_of(&ontology->terms, triple->subject).text + strlen(KBN_NS)))
            return true;
    return near.best ? kbn_fail(err, "there is no kbn:%.60s; did you mean kbn:%s?", word, near.best)
                     : kbn_fail(err, "there is no kbn:%.60s; the ontology kbn.ttl has all words", word);
}

static bool offer_labels(kbn_suggestion *near, const kbn_labels *labels) {
    KBN_EACH (label, *labels)
        if (offer(near, label->name))
            return true;
    return false;
}

static bool check_label(const kbn_mesh *mesh, const char *name, kbn_error *err) {
    kbn_suggestion near = {.word = name};
    KBN_EACH (broker, mesh->brokers) {
        if (offer_labels(&near, &broker->labels))
            return true;
        KBN_EACH (link, broker->links)
            if (offer_labels(&near, &link->labels))
                return true;
    }
    return near.best ? kbn_fail(err, "there is no label:%.64s; did you mean label:%s?", name, near.best)
                     : kbn_fail(err, "no [broker] or [link] has a label.%.64s line", name);
}

static kbn_change_kinds kinds_of_class(kbn_rdf_graph *ontology, const char *iri) {
    kbn_change_kinds kinds = 0;
    kbn_rdf_id named = kbn_rdf_iri(&ontology->terms, iri);
    for (kbn_change_kind kind = 0; kind < KBN_CHANGE_KIND_COUNT; kind++) {
        kbn_rdf_id own = kbn_rdf_iri(&ontology->terms, kbn_change_classes[kind].class_iri);
        KBN_EACH (t, ontology->triples)
            if (t->subject == own &&
                (own == named || (t->predicate == KBN_RDFS_SUBCLASS && t->object == named)))
                kinds |= KBN_CHANGE_BIT(kind);
    }
    return kinds;
}

/* A mistyped word would never match, and nobody would know. */
static void read_words(kbn_pattern *pattern, const kbn_rule_spec *spec, const kbn_mesh *mesh,
                       kbn_rdf_graph *ontology, kbn_problems *problems) {
    size_t count;
    const kbn_stream_term *terms = kbn_stream_query_constants(pattern->query, &count);
    for (const kbn_stream_term *term = terms; count--; term++) {
        kbn_error err;
        if (term->kind != KBN_RDF_IRI)
            continue;
        if (kbn_text_starts_with(term->text, KBN_NS)) {
            if (!check_word(ontology, term->text + strlen(KBN_NS), &err))
                report_error_at_word(spec, term->text + strlen(KBN_NS), err.text, problems);
            pattern->kinds |= kinds_of_class(ontology, term->text);
        } else if (kbn_text_starts_with(term->text, KBN_LABEL_NS) &&
                   !check_label(mesh, term->text + strlen(KBN_LABEL_NS), &err)) {
            report_error_at_word(spec, term->text + strlen(KBN_LABEL_NS), err.text, problems);
        }
    }
}

static bool check_shape(const kbn_pattern *pattern, kbn_error *err) {
    const kbn_stream_shape *shape = kbn_stream_query_shape(pattern->query);
    if (shape->timing == KBN_STREAM_ONCE)
        return kbn_fail(err, "it has no window; put FROM STREAM kbn:events [RANGE 1m] before WHERE");
    if (shape->ends_only)
        return kbn_fail(err, "an alert lasts while its row stands, so DSTREAM is of no use; leave it out");
    if (shape->step_ms && shape->step_ms < 100)
        return kbn_fail(err, "a step must be 100ms or more; leave it out for alerts on a match");
    if (pattern->kinds & KBN_CHANGE_BIT(KBN_ALERT_FIRING) && shape->range_ms / 2 < KBN_RESTATE_MS)
        return kbn_fail(err, "kbn:FiringAlert is stated every %ds, so the range must be twice that or more",
                        KBN_RESTATE_MS / 1000);
    return true;
}

bool kbn_pattern_find_column(const kbn_pattern *pattern, const char *name, size_t *column, kbn_error *err) {
    const kbn_stream_shape *shape = kbn_stream_query_shape(pattern->query);
    KBN_AUTO_FREE char *copy = kbn_strdup(name);
    const char *bare = kbn_text_trim(copy);
    bare += *bare == '?' || *bare == '$';
    KBN_AUTO_BUFFER known = {0};
    for (*column = 0; *column < shape->variable_count; ++*column) {
        if (strcmp(shape->variables[*column], bare) == 0)
            return true;
        kbn_buffer_printf(&known, " ?%s", shape->variables[*column]);
    }
    return kbn_fail(err, "the query has no column \"%.60s\"; it selects%s", name,
                    known.size ? known.data : " none");
}

static void read_on(kbn_pattern *pattern, const kbn_rule_spec *spec, kbn_problems *problems) {
    kbn_error err;
    size_t column;
    KBN_EACH (name, spec->on) {
        if (kbn_pattern_find_column(pattern, *name, &column, &err))
            KBN_APPEND(pattern->on, column);
        else
            kbn_problems_add(problems, spec->file, spec->on_line, "pattern \"%s\", on: %s", spec->name,
                             err.text);
    }
    if (!spec->on.count && kbn_stream_query_shape(pattern->query)->variable_count)
        KBN_APPEND(pattern->on, 0);
}

static void check_action(const kbn_pattern *pattern, const kbn_rule_spec *spec, kbn_problems *problems) {
    const char *cause = NULL;
    if (!kbn_stream_query_shape(pattern->query)->variable_count)
        cause = "the query has no column, so there is nothing to act on; select a link or broker";
    else if (pattern->kinds & KBN_CHANGE_BIT(KBN_REROUTED))
        cause = "the pattern reads reroutes, which its action would cause; name other classes";
    if (cause && spec->action.kind != KBN_ACTION_NONE)
        kbn_problems_add(problems, spec->file, spec->action_line, "pattern \"%s\", action: %s", spec->name,
                         cause);
}

kbn_pattern *kbn_pattern_compile(const kbn_rule_spec *spec, const kbn_mesh *mesh, kbn_problems *problems) {
    KBN_AUTO_RDF_GRAPH ontology = kbn_rdf_graph_make();
    kbn_error err;
    kbn_stream_query *query =
        kbn_background_graph_load(NULL, &ontology, &err)
            ? kbn_stream_query_parse(spec->when, &(kbn_stream_defaults){.prefixes = &ontology}, &err)
            : NULL;
    if (!query) {
        report_syntax_error(spec, &err, problems);
        return NULL;
    }
    size_t problems_before = problems->count;
    kbn_pattern *pattern = kbn_alloc(1, sizeof *pattern);
    pattern->query = query;
    read_words(pattern, spec, mesh, &ontology, problems);
    if (!check_shape(pattern, &err) || !kbn_stream_query_check_variables(query, &err))
        report_error_at_word(spec, NULL, err.text, problems);
    if (!pattern->kinds)
        pattern->kinds = all_kinds;
    read_on(pattern, spec, problems);
    check_action(pattern, spec, problems);
    if (problems->count == problems_before)
        return pattern;
    kbn_pattern_free(pattern);
    return NULL;
}

void kbn_pattern_free(kbn_pattern *pattern) {
    if (!pattern)
        return;
    kbn_stream_query_free(pattern->query);
    free(pattern->on.items);
    free(pattern);
}

bool kbn_pattern_reads_alerts(const kbn_pattern *pattern) {
    return pattern->kinds & (KBN_CHANGE_BIT(KBN_ALERT_FIRED) | KBN_CHANGE_BIT(KBN_ALERT_RESOLVED) |
                             KBN_CHANGE_BIT(KBN_ALERT_FIRING));
}

kbn_metric_set kbn_pattern_metrics(const kbn_pattern *pattern) {
    kbn_metric_set metrics = 0;
    for (kbn_change_kind kind = 0; kind < KBN_CHANGE_KIND_COUNT; kind++)
        metrics |= pattern->kinds & KBN_CHANGE_BIT(kind) ? kbn_change_classes[kind].reads : 0;
    return metrics;
}
