#include <string.h>

#include "engine/chronicle.h"

const char *const kbn_event_kind_names[KBN_EVENT_KIND_COUNT] = {"alert", "reroute", "action"};

struct kbn_event_record {
    size_t size;
    char bytes[];
};

const char *kbn_event_broker(const kbn_event *event) {
    return event->kind == KBN_EVENT_ALERT     ? event->alert.subject.from
           : event->kind == KBN_EVENT_REROUTE ? event->reroute.from
                                              : event->action.broker;
}

bool kbn_event_log_get(const kbn_event_log *log, uint64_t number, kbn_event *event) {
    if (number <= log->forgotten || number > log->newest)
        return false;
    const struct kbn_event_record *record =
        log->records.items[log->first_record + number - log->forgotten - 1];
    return kbn_event_decode(kbn_cursor_over(record->bytes, record->size), event);
}

static void forget_oldest(kbn_event_log *log) {
    log->bytes -= log->records.items[log->first_record]->size;
    free(log->records.items[log->first_record++]);
    log->forgotten++;
    if (log->first_record > log->records.count / 2) {
        log->records.count -= log->first_record;
        memmove(log->records.items, log->records.items + log->first_record,
                log->records.count * KBN_ITEM_SIZE(log->records));
        log->first_record = 0;
    }
}

void kbn_event_log_add(kbn_event_log *log, uint64_t number, kbn_cursor content) {
    if (number != log->newest + 1) {
        kbn_event_log_free(log);
        log->forgotten = log->stored = number - 1;
    }
    while (log->bytes > KBN_EVENT_MEMORY && log->forgotten < log->stored)
        forget_oldest(log);
    size_t size = (size_t)(content.end - content.at);
    struct kbn_event_record *record = kbn_alloc(1, sizeof *record + size);
    record->size = size;
    memcpy(record->bytes, content.at, size);
    KBN_APPEND(log->records, record);
    log->bytes += size;
    log->newest = number;
}

void kbn_event_log_free(kbn_event_log *log) {
    for (size_t i = log->first_record; i < log->records.count; i++)
        free(log->records.items[i]);
    free(log->records.items);
    *log = (kbn_event_log){0};
}

void kbn_engine_emit(kbn_engine *engine, kbn_event *event, kbn_instant now) {
    event->number = engine->events.newest + 1;
    event->wall_ms = now.wall_ms;
    kbn_buffer *record = kbn_engine_scratch(engine);
    kbn_event_encode(event, record);
    kbn_event_log_add(&engine->events, event->number, kbn_cursor_of(record));
    kbn_engine_keep(engine, KBN_RECORD_EVENT);
    if (!engine->work->keeps_records)
        engine->events.stored = event->number;
    kbn_chronicle_note_event(engine, event, now);
}

void kbn_engine_record(kbn_engine *engine, const kbn_operator_action *action, kbn_instant now) {
    kbn_engine_emit(engine, &(kbn_event){.kind = KBN_EVENT_ACTION, .action = *action}, now);
}
