#include "kbn/aggregator/triples.h"

#include <inttypes.h>

#include "engine/change_log.h"

void kbn_engine_write_background(const kbn_engine *engine, kbn_buffer *out) {
    kbn_background_graph_write(engine->mesh, out);
}

bool kbn_engine_write_triples(const kbn_engine *engine, kbn_buffer *out, kbn_error *err) {
    if (!engine->change_log)
        return kbn_fail_as(err, KBN_FAULT_MISSING,
                           "no pattern runs, so there is no stream; add one, or set stock_rules = on");
    kbn_cursor in = kbn_cursor_of(&engine->change_log->events);
    for (kbn_change_event change; kbn_change_event_next(&in, &change);) {
        KBN_AUTO(kbn_triple_batch_free) kbn_triple_batch statements = {0};
        kbn_change_event_to_triples(&change, &statements);
        KBN_EACH (triple, statements.triples) {
            kbn_buffer_printf(out, "%" PRId64 " ", change.time_ms);
            kbn_triple_write(triple, out);
        }
    }
    return true;
}
