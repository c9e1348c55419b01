#include "symbols.h"

#include <string.h>

#include "kbn/base/text.h"

/* The datatype or the language: a term has at most one. */
typedef struct {
    const char *datatype, *text;
    size_t length;
} tag;

static tag tag_of(const kbn_stream_term *term) {
    bool typed = term->datatype && !term->language && strcmp(term->datatype, KBN_XSD_NS "string") != 0;
    const char *text = typed ? term->datatype : term->language;
    return (tag){.datatype = typed ? text : NULL, .text = text, .length = text ? strlen(text) : 0};
}

static uint32_t hash_of(const kbn_stream_term *term, tag own) {
    uint32_t hash = kbn_lexicon_hash(term->text, term->length);
    return own.text ? kbn_bucket_hash_mix(hash, kbn_lexicon_hash(own.text, own.length)) : hash;
}

static kbn_symbol *find(kbn_symbols *symbols, const kbn_stream_term *term, tag own, uint32_t hash) {
    kbn_budget_charge_text(symbols->budget, term->length / 4);
    for (kbn_bucket_link *link = kbn_buckets_first(&symbols->buckets, hash); link; link = link->next) {
        const kbn_stream_term *known = &KBN_OWNER(kbn_symbol, link, link)->term;
        if (link->hash == hash && known->kind == term->kind && known->length == term->length &&
            memcmp(known->text, term->text, term->length) == 0 &&
            kbn_text_equal(known->datatype, own.datatype) && kbn_text_equal(known->language, term->language))
            return KBN_OWNER(kbn_symbol, link, link);
        symbols->budget->steps++;
    }
    return NULL;
}

kbn_symbol *kbn_symbols_find(kbn_symbols *symbols, const kbn_stream_term *term) {
    tag own = tag_of(term);
    return find(symbols, term, own, hash_of(term, own));
}

kbn_symbol *kbn_symbols_intern(kbn_symbols *symbols, const kbn_stream_term *term) {
    tag own = tag_of(term);
    uint32_t hash = hash_of(term, own);
    kbn_symbol *symbol = find(symbols, term, own, hash);
    if (symbol) {
        symbol->holders++;
        return symbol;
    }
    size_t size = sizeof *symbol + term->length + 1 + (own.text ? own.length + 1 : 0);
    symbol = kbn_budget_alloc(symbols->budget, size);
    *symbol = (kbn_symbol){.holders = 1, .size = (uint32_t)size};
    char *text = memcpy(symbol->strings, term->text, term->length);
    text[term->length] = '\0';
    const char *copy = own.text ? memcpy(text + term->length + 1, own.text, own.length + 1) : NULL;
    symbol->term = (kbn_stream_term){.kind = term->kind,
                                     .text = text,
                                     .length = term->length,
                                     .datatype = own.datatype ? copy : NULL,
                                     .language = own.datatype ? NULL : copy};
    symbol->value = kbn_xsd_read(&symbol->term);
    symbol->value.symbol = symbol;
    kbn_buckets_add(&symbols->buckets, symbols->budget, &symbol->link, hash);
    return symbol;
}

void kbn_symbols_forget(kbn_symbols *symbols, kbn_symbol *symbol) {
    kbn_buckets_remove(&symbols->buckets, &symbol->link);
    kbn_budget_free(symbols->budget, symbol, symbol->size);
}

void kbn_symbols_free(kbn_symbols *symbols) {
    kbn_buckets_free(&symbols->buckets, free);
}
