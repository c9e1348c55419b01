#include "engine/emit.h"

#include "engine/change_log.h"
#include "engine/event_log.h"
#include "engine/journal_buffer.h"

void kbn_engine_emit(kbn_engine *engine, kbn_event *event, kbn_instant now) {
    event->number = engine->events.newest + 1;
    event->wall_ms = now.wall_ms;
    kbn_buffer *record = kbn_journal_buffer_begin(engine->journal);
    kbn_event_encode(event, record);
    kbn_event_log_append(&engine->events, kbn_cursor_of(record));
    kbn_journal_buffer_append(engine->journal, KBN_RECORD_EVENT);
    if (!engine->journal->enabled)
        kbn_event_log_mark_stored(&engine->events, event->number);
    kbn_change_log_add_event(engine, event, now);
}

void kbn_engine_audit(kbn_engine *engine, const kbn_operator_action *action, kbn_instant now) {
    kbn_engine_emit(engine, &(kbn_event){.kind = KBN_EVENT_ACTION, .action = *action}, now);
}
