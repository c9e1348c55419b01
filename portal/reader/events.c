#include "events.h"

#include "kbn/base/text.h"
#include "uncut.h"

enum { MAX_SEARCHED_ON_LOOP = 20000 };

/* Returns false if the event is hidden. Otherwise it removes from the event what the reader may not see. */
static bool cut_event(const kbn_grant *grant, kbn_event *event) {
    if (!kbn_sees_event(grant, event))
        return false;
    if (event->kind == KBN_EVENT_ALERT) {
        event->alert.summary = kbn_alert_summary_for(grant, &event->alert);
    } else if (event->kind == KBN_EVENT_REROUTE) {
        event->reroute.reason = kbn_reroute_reason_for(grant, &event->reroute);
        event->reroute.reason_about = NULL;
    }
    return true;
}

kbn_event_numbers kbn_reader_event_numbers(const kbn_reader *reader) {
    const kbn_event_log *log = &engine_of(reader)->events;
    return (kbn_event_numbers){.forgotten = log->forgotten, .stored = log->stored, .released = log->released};
}

static bool selects(const kbn_event_filter *filter, const kbn_event *event) {
    if (event->kind == KBN_EVENT_ACTION && !filter->with_actions)
        return false;
    if (event->kind == KBN_EVENT_PATH && !filter->with_paths)
        return false;
    return !filter->broker || kbn_text_equal(filter->broker, kbn_event_broker(event));
}

bool kbn_reader_peek_event(const kbn_reader *reader, const kbn_event_filter *filter, uint64_t *position,
                           kbn_event *event) {
    const kbn_event_log *log = &engine_of(reader)->events;
    for (; *position < log->released; ++*position)
        if (kbn_event_log_get(log, *position + 1, event) && selects(filter, event) &&
            cut_event(reader->grant, event))
            return true;
    return false;
}

/* Returns whether the search goes on. */
static bool search_one(void *context, const kbn_event *event) {
    const kbn_event_search *search = context;
    if (event->wall_ms < search->start_wall_ms)
        return false;
    if (event->wall_ms > search->end_wall_ms)
        return true;
    kbn_event cut = *event;
    return !cut_event(search->reader->grant, &cut) || search->visit(search->context, &cut);
}

void kbn_reader_search_recent_events(kbn_event_search *search) {
    const kbn_event_log *log = &engine_of(search->reader)->events;
    search->unread = log->released;
    kbn_event event;
    while (log->released - search->unread < MAX_SEARCHED_ON_LOOP &&
           kbn_event_log_get(log, search->unread, &event)) {
        if (search_one(search, &event))
            search->unread--;
        else
            search->unread = 0;
    }
}

bool kbn_reader_search_stored_events(kbn_event_search *search, kbn_error *err) {
    return !search->unread || kbn_aggregator_read_events(search->reader->portal->aggregator,
                                                         search->unread + 1, search_one, search, err);
}
