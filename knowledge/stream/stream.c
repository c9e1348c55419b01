/* The engine's time: it puts events in order, closes windows and lets triples expire.
 *
 * The network holds just the triples of the next window to close, or on a match those of the last RANGE.
 * So a join never meets a partner from outside the window. */
#include <string.h>

#include "entail.h"
#include "results.h"

/* A stream that starts after this counts from 1970, and has no use for the windows since then. */
#define EPOCH_TIME_MS INT64_C(100000000000)

enum { STEPS_PER_STATIC_TRIPLE = 64 };

/* The triples of one push, while they wait for any that should go before. */
typedef struct {
    uint64_t serial;
    unsigned windows; /* It has a bit for each window that they enter. */
    KBN_ARRAY(kbn_symbol *) terms;
} event;

struct kbn_stream {
    const kbn_stream_query *query;
    kbn_stream_settings settings;
    kbn_stream_counters counters;
    bool stopped; /* Once it has stopped, only `evaluator.budget` is left of its parts. */
    kbn_evaluator evaluator;
    kbn_rete rete;
    kbn_entail entail;
    kbn_results results;

    int64_t newest_ms; /* The latest time that the caller gave, or -1. */
    int64_t now_ms;    /* The results have come this far. It is -1 at first. */
    int64_t close_ms;  /* The next window closes at this time. */
    kbn_heap waiting;  /* The events that are held back, by time. */
    kbn_heap due;      /* The events of one time, by serial. */
    uint64_t serial;
};

static event *event_of(kbn_heap_item item) {
    return (event *)(uintptr_t)item.value; /* NOLINT(performance-no-int-to-ptr) */
}

static void free_event(kbn_stream *self, event *held) {
    KBN_EACH (term, held->terms)
        kbn_symbol_release(&self->evaluator.symbols, *term);
    KBN_BUDGET_FREE(&self->evaluator.budget, held->terms);
    kbn_budget_free(&self->evaluator.budget, held, sizeof *held);
}

static void stop(kbn_stream *self) {
    if (self->stopped)
        return;
    self->stopped = true;
    KBN_EACH (item, self->waiting)
        free_event(self, event_of(*item));
    KBN_EACH (item, self->due)
        free_event(self, event_of(*item));
    free(self->waiting.items);
    free(self->due.items);
    kbn_rete_free(&self->rete);
    kbn_results_free(&self->results);
    kbn_entail_free(&self->entail);
    kbn_evaluator_free(&self->evaluator);
    self->evaluator.budget.bytes = 0;
}

/* Ends each call from outside, and returns false if the engine has stopped. */
static bool end_call(kbn_stream *self) {
    if (self->evaluator.budget.spent)
        stop(self);
    self->counters.steps += self->evaluator.budget.steps;
    self->evaluator.budget.steps = 0;
    return !self->stopped;
}

static size_t *count_static_predicates(kbn_evaluator *evaluator, const kbn_rdf_graph *background) {
    size_t constants = evaluator->query->constants.count;
    size_t *counts = kbn_alloc(constants, sizeof *counts);
    if (!background)
        return counts;
    size_t terms = background->terms.lexicon.words.count;
    KBN_AUTO_FREE size_t *uses = kbn_alloc(terms + 1, sizeof *uses);
    KBN_EACH (triple, background->triples)
        uses[triple->predicate]++;
    for (kbn_rdf_id id = 1; id <= terms; id++) {
        kbn_stream_term term = kbn_stream_term_of(&background->terms, id);
        const kbn_symbol *symbol = uses[id] ? kbn_symbols_find(&evaluator->symbols, &term) : NULL;
        for (size_t i = 0; symbol && i < constants; i++)
            if (evaluator->constants[i] == symbol)
                counts[i] = uses[id];
    }
    return counts;
}

static void build(kbn_stream *self, const kbn_rdf_graph *schema, const kbn_rdf_graph *background) {
    size_t triples = (schema ? schema->triples.count : 0) + (background ? background->triples.count : 0);
    uint64_t steps =
        KBN_MAX(self->settings.most_steps, KBN_STREAM_DEFAULT_STEPS + STEPS_PER_STATIC_TRIPLE * triples);
    kbn_evaluator_init(&self->evaluator, self->query,
                       (kbn_budget){.most_bytes = self->settings.most_bytes, .most_steps = steps});
    self->rete.evaluator = &self->evaluator;
    KBN_AUTO_FREE size_t *static_counts = count_static_predicates(&self->evaluator, background);
    kbn_rete_plan(&self->rete, static_counts);
    kbn_entail_compile(&self->entail, &self->rete, schema);
    kbn_results_init(&self->results, &self->rete, &self->settings, &self->counters);
    kbn_rete_start(&self->rete);
    if (background)
        kbn_entail_load(&self->entail, background);
    self->evaluator.budget.most_steps = self->settings.most_steps;
}

kbn_stream *kbn_stream_new(const kbn_stream_query *query, const kbn_stream_settings *settings,
                           kbn_error *err) {
    kbn_stream *self = kbn_alloc(1, sizeof *self);
    *self = (kbn_stream){.query = query,
                         .settings = *settings,
                         .newest_ms = -1,
                         .now_ms = -1,
                         .close_ms = query->shape.range_ms};
    kbn_stream_settings *own = &self->settings;
    own->schema = own->background = NULL;
    own->lateness_ms = KBN_MAX(0, KBN_MIN(own->lateness_ms, KBN_MAX_STREAM_TIME));
    if (!own->most_bytes)
        own->most_bytes = KBN_STREAM_DEFAULT_BYTES;
    if (!own->most_steps)
        own->most_steps = KBN_STREAM_DEFAULT_STEPS;
    if (!own->most_empty_windows)
        own->most_empty_windows = KBN_STREAM_DEFAULT_EMPTY_WINDOWS;
    build(self, settings->schema, settings->background);
    if (end_call(self))
        return self;
    kbn_error_set(err, KBN_FAULT_TOO_LARGE, "on the static data alone, %s",
                  self->evaluator.budget.failure.text);
    free(self);
    return NULL;
}

void kbn_stream_free(kbn_stream *stream) {
    if (stream)
        stop(stream);
    free(stream);
}

/* ---- Time ---- */

static bool by_window(const kbn_stream *self) {
    return self->query->shape.timing == KBN_STREAM_ON_CLOSE;
}

static void report_now(kbn_stream *self) {
    if (!by_window(self))
        kbn_results_report(&self->results, self->now_ms, self->now_ms);
}

static void close_window(kbn_stream *self) {
    kbn_results_report(&self->results, self->close_ms - self->query->shape.range_ms, self->close_ms);
    self->close_ms += self->query->shape.step_ms;
    kbn_rete_expire(&self->rete, self->close_ms - 1);
}

/* Returns how many it skipped: all up to `time_ms` if they are over `most`, and else none. */
static uint64_t skip_windows(kbn_stream *self, int64_t time_ms, uint64_t most) {
    int64_t step_ms = self->query->shape.step_ms;
    int64_t count = time_ms < self->close_ms ? 0 : (time_ms - self->close_ms) / step_ms + 1;
    if ((uint64_t)count <= most)
        return 0;
    self->close_ms += count * step_ms;
    return (uint64_t)count;
}

/* The first empty window after a full one is never skipped, since it is news. */
static void close_windows(kbn_stream *self, int64_t time_ms) {
    if (self->now_ms < 0)
        skip_windows(self, time_ms, time_ms >= EPOCH_TIME_MS ? 0 : self->settings.most_empty_windows);
    while (self->close_ms <= time_ms && !self->evaluator.budget.spent) {
        bool empty = kbn_rete_next_expiry(&self->rete) == KBN_FOR_EVER;
        close_window(self);
        if (empty)
            self->counters.skipped_windows += skip_windows(self, time_ms, self->settings.most_empty_windows);
    }
}

/* This goes one instant at a time, since a row may stand only between two of them. */
static void expire_matches(kbn_stream *self, int64_t time_ms) {
    for (int64_t next;
         (next = kbn_rete_next_expiry(&self->rete)) <= time_ms && !self->evaluator.budget.spent;) {
        self->now_ms = next;
        kbn_rete_expire(&self->rete, next);
        report_now(self);
    }
}

static void move_to(kbn_stream *self, int64_t time_ms) {
    if (time_ms <= self->now_ms)
        return;
    if (by_window(self))
        close_windows(self, time_ms);
    else
        expire_matches(self, time_ms);
    self->now_ms = time_ms;
}

/* ---- Triples ---- */

static void take(kbn_stream *self, unsigned windows, int64_t time_ms, kbn_symbol *const triple[3]) {
    for (size_t i = 0; i < self->query->window_count; i++) {
        const kbn_stream_window *window = &self->query->windows[i];
        kbn_triple_scope scope = {
            .graph = window->graph, .span = {time_ms, time_ms}, .expires_ms = time_ms + window->range_ms};
        if ((windows & 1U << i) && (!by_window(self) || scope.expires_ms >= self->close_ms))
            kbn_entail_take(&self->entail, triple, scope);
    }
}

static void take_at_once(kbn_stream *self, unsigned windows, int64_t time_ms,
                         const kbn_stream_triple *triples, size_t count) {
    if (count)
        kbn_entail_prefetch(&self->entail, triples);
    move_to(self, time_ms);
    for (size_t i = 0; i < count && !self->evaluator.budget.spent; i++) {
        kbn_symbol *symbols[3];
        if (!kbn_entail_admit(&self->entail, &triples[i], symbols))
            continue;
        take(self, windows, time_ms, symbols);
        for (size_t k = 0; k < KBN_COUNT(symbols); k++)
            kbn_symbol_release(&self->evaluator.symbols, symbols[k]);
    }
    report_now(self);
}

static void hold_back(kbn_stream *self, unsigned windows, int64_t time_ms, const kbn_stream_triple *triples,
                      size_t count) {
    kbn_budget *budget = &self->evaluator.budget;
    event *held = kbn_budget_alloc(budget, sizeof *held);
    *held = (event){.serial = self->serial++, .windows = windows};
    for (size_t i = 0; i < count && !budget->spent; i++) {
        kbn_symbol *symbols[3];
        if (kbn_entail_admit(&self->entail, &triples[i], symbols))
            for (size_t k = 0; k < KBN_COUNT(symbols); k++)
                KBN_BUDGET_APPEND(budget, held->terms, symbols[k]);
    }
    if (!held->terms.count) {
        free_event(self, held);
        return;
    }
    KBN_BUDGET_RESERVE(budget, self->waiting, self->waiting.count + 1);
    kbn_heap_push(&self->waiting, (uint64_t)time_ms, (uintptr_t)held);
}

static int64_t next_waiting(const kbn_stream *self) {
    if (self->due.count)
        return self->now_ms;
    return self->waiting.count ? (int64_t)self->waiting.items[0].key : KBN_FOR_EVER;
}

static bool pauses(const kbn_stream *self) {
    return self->settings.pause_steps && self->evaluator.budget.steps >= self->settings.pause_steps;
}

/* Events of one time go in the order in which they came. */
static void take_waiting(kbn_stream *self, int64_t time_ms) {
    kbn_heap_item item;
    while (self->waiting.count && (int64_t)self->waiting.items[0].key == time_ms &&
           kbn_heap_pop(&self->waiting, &item)) {
        KBN_BUDGET_RESERVE(&self->evaluator.budget, self->due, self->due.count + 1);
        kbn_heap_push(&self->due, event_of(item)->serial, item.value);
    }
    move_to(self, time_ms);
    while (!pauses(self) && kbn_heap_pop(&self->due, &item)) {
        event *held = event_of(item);
        for (size_t i = 0; i < held->terms.count; i += 3)
            take(self, held->windows, time_ms, held->terms.items + i);
        free_event(self, held);
        report_now(self);
    }
}

static void run_to(kbn_stream *self, int64_t time_ms) {
    while (next_waiting(self) <= time_ms && !self->evaluator.budget.spent) {
        if (pauses(self))
            return;
        take_waiting(self, next_waiting(self));
    }
    move_to(self, time_ms);
    if (self->now_ms >= 0)
        report_now(self);
}

static unsigned windows_on(const kbn_stream_query *query, const char *source) {
    unsigned windows = 0;
    for (size_t i = 0; i < query->window_count; i++)
        if (!source || !query->windows[i].source || strcmp(source, query->windows[i].source) == 0)
            windows |= 1U << i;
    return windows;
}

static bool is_late(const kbn_stream *self, int64_t time_ms) {
    const kbn_stream_shape *shape = &self->query->shape;
    if (!by_window(self))
        return time_ms < self->now_ms;
    return self->close_ms > shape->range_ms && time_ms < self->close_ms - shape->step_ms;
}

kbn_stream_outcome kbn_stream_push(kbn_stream *stream, const char *source, int64_t time_ms,
                                   const kbn_stream_triple *triples, size_t count) {
    if (stream->stopped)
        return KBN_STREAM_STOPPED;
    bool possible = time_ms >= 0 && time_ms <= KBN_MAX_STREAM_TIME,
         late = !possible || is_late(stream, time_ms);
    stream->counters.triples += count;
    stream->counters.late_triples += late ? count : 0;
    /* A late triple still enters the windows that are open. */
    if (possible && stream->query->window_count && (!late || by_window(stream))) {
        unsigned windows = windows_on(stream->query, source);
        stream->newest_ms = KBN_MAX(stream->newest_ms, time_ms);
        int64_t settled_ms = stream->newest_ms - stream->settings.lateness_ms;
        if (time_ms <= settled_ms) {
            take_at_once(stream, windows, time_ms, triples, count);
        } else {
            hold_back(stream, windows, time_ms, triples, count);
            run_to(stream, settled_ms);
        }
    }
    if (!end_call(stream))
        return KBN_STREAM_STOPPED;
    return late ? KBN_STREAM_LATE : KBN_STREAM_TAKEN;
}

bool kbn_stream_advance(kbn_stream *stream, int64_t time_ms) {
    if (!stream->stopped && stream->query->window_count) {
        stream->newest_ms = KBN_MAX(stream->newest_ms, KBN_MIN(time_ms, KBN_MAX_STREAM_TIME));
        run_to(stream, stream->newest_ms - stream->settings.lateness_ms);
    }
    return end_call(stream);
}

int64_t kbn_stream_due_ms(const kbn_stream *stream) {
    if (stream->stopped || !stream->query->window_count)
        return KBN_FOR_EVER;
    int64_t due_ms = 0;
    if (by_window(stream))
        due_ms = KBN_MIN(next_waiting(stream), stream->close_ms);
    else if (!stream->rete.changed)
        due_ms = KBN_MIN(next_waiting(stream), kbn_rete_next_expiry(&stream->rete));
    return due_ms == KBN_FOR_EVER ? due_ms : due_ms + stream->settings.lateness_ms;
}

bool kbn_stream_finish(kbn_stream *stream) {
    if (stream->stopped)
        return false;
    if (!stream->query->window_count)
        kbn_results_report(&stream->results, 0, 0);
    run_to(stream, stream->newest_ms);
    while (by_window(stream) && stream->close_ms - stream->query->shape.range_ms <= stream->newest_ms &&
           !stream->evaluator.budget.spent)
        close_window(stream);
    return end_call(stream);
}

const kbn_error *kbn_stream_failure(const kbn_stream *stream) {
    return stream->stopped ? &stream->evaluator.budget.failure : NULL;
}

kbn_stream_counters kbn_stream_count(const kbn_stream *stream) {
    kbn_stream_counters counters = stream->counters;
    counters.matches = stream->rete.match_count;
    counters.terms = stream->evaluator.symbols.buckets.count;
    counters.bytes = stream->evaluator.budget.bytes;
    counters.peak_bytes = stream->evaluator.budget.peak_bytes;
    return counters;
}
