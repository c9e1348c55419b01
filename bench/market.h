/* market.h: made-up filters and messages over a made-up class hierarchy, all from one seed. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/random.h"

enum { KBN_MARKET_DEPTH = 4, KBN_MARKET_BRANCHING = 6 };

/* A message has its class in "type", and that class's ancestors in "level1" and so on. So a filter can ask
 * the same by meaning or by equality, and the same seed gives the same question either way. */
void kbn_market_ontology(kbn_buffer *turtle);
/* Appends a filter, and returns the number of its predicates. */
size_t kbn_market_filter(kbn_random *random, bool by_meaning, kbn_buffer *out);
void kbn_market_message(kbn_random *random, kbn_buffer *out);
