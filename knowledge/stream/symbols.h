/* symbols.h: interns terms, so that two terms are equal just when their addresses are.
 * Unlike kbn_rdf_terms, it forgets a term when its last holder lets go. */
#pragma once

#include "buckets.h"
#include "xsd.h"

typedef struct kbn_entail_node kbn_entail_node;

struct kbn_symbol {
    kbn_bucket_link link;
    uint32_t holders, size;
    kbn_xsd value;
    kbn_stream_term term;
    kbn_entail_node *role; /* It is set for a property or a class that the query depends on. */
    char strings[];
};

typedef struct {
    kbn_buckets buckets;
    kbn_budget *budget;
} kbn_symbols;

/* Returns the symbol without taking a reference, or NULL if there is none. */
kbn_symbol *kbn_symbols_find(kbn_symbols *symbols, const kbn_stream_term *term);
/* The caller releases the result. */
KBN_NONNULL kbn_symbol *kbn_symbols_intern(kbn_symbols *symbols, const kbn_stream_term *term);
void kbn_symbols_forget(kbn_symbols *symbols, kbn_symbol *symbol);
void kbn_symbols_free(kbn_symbols *symbols); /* Frees those that are still held too. */

/* Both accept NULL. */
static inline kbn_symbol *kbn_symbol_hold(kbn_symbol *symbol) {
    if (symbol)
        symbol->holders++;
    return symbol;
}

static inline void kbn_symbol_release(kbn_symbols *symbols, kbn_symbol *symbol) {
    if (symbol && --symbol->holders == 0)
        kbn_symbols_forget(symbols, symbol);
}

static inline uint32_t kbn_symbol_mix(uint32_t hash, const kbn_symbol *symbol) {
    return kbn_bucket_hash_mix(hash, symbol ? symbol->link.hash : 1);
}
