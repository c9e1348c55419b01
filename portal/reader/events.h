/* events.h: the events that a reader sees. Each is handed out as a copy, in which a summary or a reason that
 * could name a hidden broker has been replaced. Only events that are on disk are handed out. */
#pragma once

#include "kbn/aggregator/aggregator.h"
#include "reader.h"

/* The events in memory have the numbers above `forgotten`, up to and including `released`. */
typedef struct {
    uint64_t forgotten, stored, released;
} kbn_event_numbers;
kbn_event_numbers kbn_reader_event_numbers(const kbn_reader *reader);

typedef struct {
    const char *broker; /* NULL selects the events of all brokers. */
    bool with_actions, with_paths;
} kbn_event_filter;

/* Finds the first event in memory after `*position` that the filter selects. It moves `*position` past the
 * events that it skips, but not past the one that it finds. It returns false if none is left. */
bool kbn_reader_peek_event(const kbn_reader *reader, const kbn_event_filter *filter, uint64_t *position,
                           kbn_event *event);

/* A search of a time range, newest event first. It ends early when `visit` returns false. */
typedef struct {
    const kbn_reader *reader;
    int64_t start_wall_ms, end_wall_ms;
    kbn_event_visitor *visit;
    void *context;
    uint64_t unread; /* The number of the newest event that is still to be searched, or 0 at the end. */
} kbn_event_search;

/* Starts the search in memory, on the event loop. */
void kbn_reader_search_recent_events(kbn_event_search *search);
/* Ends the search on the disk, so call it on a worker thread. */
bool kbn_reader_search_stored_events(kbn_event_search *search, kbn_error *err);
