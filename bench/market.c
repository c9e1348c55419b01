#include "market.h"

#include "chance.h"

enum { NUMBERS = 6, TEXTS = 6, TEXT_VALUES = 100 };
#define PRESENCE 0.8

static int zipf(kbn_random *random, int values) {
    return (int)kbn_chance_zipf(random, (size_t)values, 1);
}

/* Classes are numbered level by level, as in a heap. */
static int child_of(kbn_random *random, int parent) {
    return parent * KBN_MARKET_BRANCHING + 1 + zipf(random, KBN_MARKET_BRANCHING);
}

void kbn_market_ontology(kbn_buffer *turtle) {
    kbn_buffer_add_text(turtle, "@prefix ex: <http://example.org/kinds#> .\n"
                                "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n");
    int last = 0;
    for (int level = 0; level < KBN_MARKET_DEPTH; level++)
        last = (last + 1) * KBN_MARKET_BRANCHING;
    for (int kind = 1; kind <= last; kind++)
        kbn_buffer_printf(turtle, "ex:C%d rdfs:subClassOf ex:C%d .\n", kind,
                          (kind - 1) / KBN_MARKET_BRANCHING);
}

static void add_number_test(kbn_random *random, int field, kbn_buffer *out) {
    double choice = kbn_random_unit(random), limit = 100 * kbn_random_unit(random);
    if (choice < 0.3)
        kbn_buffer_printf(out, "n%d BETWEEN %.1f AND %.1f", field, limit,
                          limit + 20 * kbn_random_unit(random));
    else
        kbn_buffer_printf(out, "n%d %s %.1f", field, choice < 0.65 ? ">" : "<=", limit);
}

static void add_text_test(kbn_random *random, int field, kbn_buffer *out) {
    double choice = kbn_random_unit(random);
    int value = zipf(random, TEXT_VALUES);
    if (choice < 0.85)
        kbn_buffer_printf(out, "s%d = 'value-%d'", field, value);
    else if (choice < 0.98)
        kbn_buffer_printf(out, "s%d IN ('value-%d', 'value-%d')", field, value, zipf(random, TEXT_VALUES));
    else
        kbn_buffer_printf(out, "s%d LIKE '%%-%d'", field, value);
}

size_t kbn_market_filter(kbn_random *random, bool by_meaning, kbn_buffer *out) {
    int level = 1 + (int)kbn_random_below(random, KBN_MARKET_DEPTH), kind = 0;
    for (int i = 0; i < level; i++)
        kind = child_of(random, kind);
    if (by_meaning)
        kbn_buffer_printf(out, "type IS_A ex:C%d", kind);
    else
        kbn_buffer_printf(out, "level%d = 'ex:C%d'", level, kind);
    size_t more = 2 + kbn_chance_poisson(random, 1);
    for (size_t i = 0; i < more; i++) {
        int field = (int)kbn_random_below(random, NUMBERS + TEXTS);
        kbn_buffer_add_text(out, " AND ");
        if (field < NUMBERS)
            add_number_test(random, field, out);
        else
            add_text_test(random, field - NUMBERS, out);
    }
    return 1 + more;
}

void kbn_market_message(kbn_random *random, kbn_buffer *out) {
    int kind = 0;
    kbn_buffer_add_char(out, '{');
    for (int level = 1; level <= KBN_MARKET_DEPTH; level++)
        kbn_buffer_printf(out, "\"level%d\":\"ex:C%d\",", level, kind = child_of(random, kind));
    for (int field = 0; field < NUMBERS; field++)
        if (kbn_random_chance(random, PRESENCE))
            kbn_buffer_printf(out, "\"n%d\":%.2f,", field, 100 * kbn_random_unit(random));
    for (int field = 0; field < TEXTS; field++)
        if (kbn_random_chance(random, PRESENCE))
            kbn_buffer_printf(out, "\"s%d\":\"value-%d\",", field, zipf(random, TEXT_VALUES));
    kbn_buffer_printf(out, "\"type\":\"ex:C%d\"}", kind);
}
