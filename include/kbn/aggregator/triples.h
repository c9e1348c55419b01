/* triples.h: what patterns read, in the forms that `kbnctl stream` takes. Neither is filtered by role. */
#pragma once

#include "kbn/aggregator/engine.h"

/* Appends the ontology and the mesh file's labels, as Turtle. */
void kbn_engine_write_background(const kbn_engine *engine, kbn_buffer *out);
/* Appends the newest part of the stream, a time and a triple on each line. Fails if no pattern runs. */
bool kbn_engine_write_triples(const kbn_engine *engine, kbn_buffer *out, kbn_error *err);
