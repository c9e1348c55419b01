/* ingest.h: applies reports to the network. kbn_engine_ingest() is here too. */
#pragma once

#include "kbn/aggregator/engine.h"
#include "records.h"

/* Applies one report without journalling it. Returns false for a duplicate. */
bool kbn_engine_apply_report(kbn_engine *engine, const kbn_report_record *record);
/* Notes whether the link is priced by its broker's delay. Costs then derive from that metric too. */
void kbn_engine_note_cost_source(kbn_engine *engine, const kbn_link *link);
