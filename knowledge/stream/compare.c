/* Equality, order and truth, as SPARQL has them. */
#include <math.h>
#include <string.h>

#include "evaluate.h"

static int outcome_of(int order) {
    if (order < 0)
        return KBN_LESS;
    return order > 0 ? KBN_GREATER : KBN_SAME;
}

/* The bytes of UTF-8 sort as its code points do. */
static int order_texts(const kbn_stream_term *a, const kbn_stream_term *b) {
    int order = memcmp(a->text, b->text, KBN_MIN(a->length, b->length));
    return order ? KBN_ORDER(order, 0) : KBN_ORDER(a->length, b->length);
}

static int compare_numbers(const kbn_xsd *a, const kbn_xsd *b) {
    kbn_xsd_type type = KBN_MAX(a->type, b->type);
    if (type <= KBN_TYPE_DECIMAL)
        return outcome_of(KBN_ORDER(a->exact, b->exact));
    double x = kbn_xsd_convert(a, type).real, y = kbn_xsd_convert(b, type).real;
    return isunordered(x, y) ? KBN_UNORDERED : outcome_of(KBN_ORDER(x, y));
}

int kbn_xsd_compare(const kbn_xsd *a, const kbn_xsd *b) {
    if (kbn_xsd_is_number(a->type) && kbn_xsd_is_number(b->type))
        return compare_numbers(a, b);
    if (a->type != b->type || a->type < KBN_TYPE_BOOLEAN || a->type > KBN_TYPE_STRING)
        return 0;
    if (a->type == KBN_TYPE_STRING)
        return outcome_of(order_texts(&a->symbol->term, &b->symbol->term));
    /* A time without a zone may lie 14 hours to either side. */
    kbn_exact gap = a->exact - b->exact, doubt = KBN_EXACT_ONE * 14 * 3600;
    return a->zoned != b->zoned && gap >= -doubt && gap <= doubt ? 0 : outcome_of(KBN_ORDER(gap, 0));
}

kbn_xsd kbn_xsd_equal(const kbn_xsd *a, const kbn_xsd *b) {
    kbn_xsd_type lower = KBN_MIN(a->type, b->type), higher = KBN_MAX(a->type, b->type);
    int outcome = kbn_xsd_compare(a, b);
    if (outcome)
        return kbn_xsd_boolean(outcome == KBN_SAME);
    if (lower == KBN_TYPE_ERROR)
        return KBN_XSD_ERROR;
    if (a->symbol && a->symbol == b->symbol)
        return kbn_xsd_boolean(true);
    /* Two literals may mean the same in a datatype that we do not know. */
    bool unknown = higher >= KBN_TYPE_MALFORMED && lower > KBN_TYPE_IRI && lower != KBN_TYPE_TAGGED;
    bool times = lower == higher && (lower == KBN_TYPE_DATE_TIME || lower == KBN_TYPE_DATE);
    return unknown || times ? KBN_XSD_ERROR : kbn_xsd_boolean(false);
}

kbn_xsd kbn_xsd_truth(const kbn_xsd *value) {
    if (value->type == KBN_TYPE_BOOLEAN || kbn_xsd_is_number(value->type))
        return kbn_xsd_convert(value, KBN_TYPE_BOOLEAN);
    if (value->type == KBN_TYPE_STRING || value->type == KBN_TYPE_TAGGED)
        return kbn_xsd_boolean(value->symbol->term.length > 0);
    return value->type == KBN_TYPE_MALFORMED ? kbn_xsd_boolean(false) : KBN_XSD_ERROR;
}

static kbn_xsd_type rank_of(const kbn_symbol *symbol) {
    kbn_xsd_type type = symbol ? symbol->value.type : KBN_TYPE_ERROR;
    if (kbn_xsd_is_number(type))
        return KBN_TYPE_INTEGER;
    return type == KBN_TYPE_TAGGED ? KBN_TYPE_STRING : type;
}

static int order_numbers(const kbn_xsd *a, const kbn_xsd *b) {
    if (KBN_MAX(a->type, b->type) <= KBN_TYPE_DECIMAL)
        return KBN_ORDER(a->exact, b->exact);
    double x = kbn_xsd_convert(a, KBN_TYPE_DOUBLE).real, y = kbn_xsd_convert(b, KBN_TYPE_DOUBLE).real;
    return isunordered(x, y) ? KBN_ORDER(!isnan(x), !isnan(y)) : KBN_ORDER(x, y);
}

static const char *tag_of(const kbn_stream_term *term) {
    if (term->language)
        return term->language;
    return term->datatype ? term->datatype : "";
}

int kbn_symbol_order(const kbn_symbol *a, const kbn_symbol *b) {
    kbn_xsd_type rank = rank_of(a);
    if (!a || !b || rank != rank_of(b))
        return KBN_ORDER(rank, rank_of(b));
    if (rank == KBN_TYPE_INTEGER)
        return order_numbers(&a->value, &b->value);
    if (rank >= KBN_TYPE_BOOLEAN && rank <= KBN_TYPE_DATE)
        return KBN_ORDER(a->value.exact, b->value.exact);
    int order = order_texts(&a->term, &b->term);
    order = order ? order : strcmp(tag_of(&a->term), tag_of(&b->term));
    return KBN_ORDER(order, 0);
}
