#include "engine/event_log.h"

#include <assert.h>
#include <string.h>

const char *const kbn_event_kind_names[KBN_EVENT_KIND_COUNT] = {"alert", "reroute", "action", "path"};

struct kbn_event_record {
    size_t size;
    char bytes[];
};

const char *kbn_event_broker(const kbn_event *event) {
    if (event->kind == KBN_EVENT_ALERT)
        return event->alert.subject.from;
    if (event->kind == KBN_EVENT_PATH)
        return event->path.link.from;
    return event->kind == KBN_EVENT_REROUTE ? event->reroute.from : event->action.broker;
}

bool kbn_event_log_get(const kbn_event_log *log, uint64_t number, kbn_event *event) {
    if (number <= log->forgotten || number > log->newest)
        return false;
    const struct kbn_event_record *record =
        log->records.items[log->first_record + number - log->forgotten - 1];
    return kbn_event_decode(kbn_cursor_over(record->bytes, record->size), event);
}

static void forget_oldest(kbn_event_log *log) {
    assert(log->first_record < log->records.count);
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

void kbn_event_log_append(kbn_event_log *log, kbn_cursor encoded) {
    while (log->bytes > KBN_EVENT_MEMORY && log->forgotten < log->stored)
        forget_oldest(log);
    size_t size = (size_t)(encoded.end - encoded.at);
    struct kbn_event_record *record = kbn_alloc(1, sizeof *record + size);
    record->size = size;
    memcpy(record->bytes, encoded.at, size);
    KBN_APPEND(log->records, record);
    log->bytes += size;
    log->newest++;
    assert(log->records.count - log->first_record == log->newest - log->forgotten);
}

void kbn_event_log_mark_stored(kbn_event_log *log, uint64_t number) {
    /* The differences say that stored <= number <= newest, even if a damaged store made the numbers wrap. */
    assert(number - log->stored <= log->newest - log->stored);
    log->stored = number;
    log->released = KBN_MAX(log->released, number);
}

void kbn_event_log_restart(kbn_event_log *log, uint64_t newest) {
    kbn_event_log_free(log);
    *log = (kbn_event_log){.forgotten = newest, .stored = newest, .released = newest, .newest = newest};
}

void kbn_event_log_free(kbn_event_log *log) {
    for (size_t i = log->first_record; i < log->records.count; i++)
        free(log->records.items[i]);
    free(log->records.items);
    *log = (kbn_event_log){0};
}
