/* The table of SPARQL's operators and functions, and those on terms, numbers and times. */
#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "evaluate.h"
#include "kbn/base/text.h"

/* ---- Operators ---- */

static kbn_xsd negate(const kbn_application *call) {
    kbn_xsd truth = kbn_xsd_truth(call->arguments);
    return truth.type == KBN_TYPE_ERROR ? truth : kbn_xsd_boolean(!truth.exact);
}

static kbn_xsd equal(const kbn_application *call) {
    kbn_xsd same = kbn_xsd_equal(&call->arguments[0], &call->arguments[1]);
    return same.type == KBN_TYPE_ERROR ? same : kbn_xsd_boolean((same.exact != 0) == call->variant);
}

static kbn_xsd compare(const kbn_application *call) {
    int outcome = kbn_xsd_compare(&call->arguments[0], &call->arguments[1]);
    return outcome ? kbn_xsd_boolean(outcome & call->variant) : KBN_XSD_ERROR;
}

static kbn_xsd calculate(const kbn_application *call) {
    if (call->count == 2)
        return kbn_xsd_calculate((char)call->variant, &call->arguments[0], &call->arguments[1]);
    kbn_xsd factor = kbn_xsd_integer(call->variant == '-' ? -1 : 1);
    return kbn_xsd_calculate('*', &factor, call->arguments);
}

/* ---- Terms ---- */

static kbn_xsd same_term(const kbn_application *call) {
    return kbn_xsd_boolean(kbn_evaluator_symbol(call->evaluator, call->arguments[0]) ==
                           kbn_evaluator_symbol(call->evaluator, call->arguments[1]));
}

static kbn_xsd is_kind(const kbn_application *call) {
    const kbn_symbol *symbol = call->arguments->symbol;
    return kbn_xsd_boolean((int)(symbol ? symbol->term.kind : KBN_RDF_LITERAL) == call->variant);
}

static kbn_xsd is_numeric(const kbn_application *call) {
    return kbn_xsd_boolean(kbn_xsd_is_number(call->arguments->type));
}

static kbn_xsd text_of(const kbn_application *call) {
    const kbn_symbol *symbol = kbn_evaluator_symbol(call->evaluator, *call->arguments);
    if (!symbol || symbol->term.kind == KBN_RDF_BLANK)
        return KBN_XSD_ERROR;
    return kbn_string_make(call->evaluator, symbol->term.text, symbol->term.length, NULL);
}

static kbn_xsd language_of(const kbn_application *call) {
    const kbn_xsd *value = call->arguments;
    const char *language = value->type == KBN_TYPE_TAGGED ? value->symbol->term.language : "";
    return value->type <= KBN_TYPE_IRI
               ? KBN_XSD_ERROR
               : kbn_evaluator_make(call->evaluator, kbn_stream_literal(language, NULL));
}

static kbn_xsd datatype_of(const kbn_application *call) {
    const kbn_xsd *value = call->arguments;
    const char *iri = value->symbol ? value->symbol->term.datatype : NULL;
    if (!iri)
        iri = value->type == KBN_TYPE_TAGGED ? KBN_RDF_NS "langString" : kbn_xsd_datatype(value->type);
    return iri ? kbn_evaluator_make(call->evaluator, kbn_stream_iri(iri)) : KBN_XSD_ERROR;
}

static kbn_xsd make_iri(const kbn_application *call) {
    const kbn_xsd *value = call->arguments;
    kbn_evaluator *evaluator = call->evaluator;
    if (value->type != KBN_TYPE_STRING)
        return value->type == KBN_TYPE_IRI ? *value : KBN_XSD_ERROR;
    kbn_budget_charge(&evaluator->budget, value->symbol->term.length);
    if (!kbn_iri_resolve(evaluator->query->base, value->symbol->term.text, &evaluator->text, NULL))
        return KBN_XSD_ERROR;
    return kbn_evaluator_make(evaluator, kbn_stream_iri(evaluator->text.data));
}

/* The variant is the type of the second argument. */
static kbn_xsd make_literal(const kbn_application *call) {
    if (call->arguments[0].type != KBN_TYPE_STRING || (int)call->arguments[1].type != call->variant)
        return KBN_XSD_ERROR;
    kbn_stream_term term = call->arguments[0].symbol->term, tag = call->arguments[1].symbol->term;
    KBN_AUTO_FREE char *language = tag.kind == KBN_RDF_IRI ? NULL : kbn_strdup(tag.text);
    for (char *at = language; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    term.language = language;
    term.datatype = language ? NULL : tag.text;
    return tag.length ? kbn_evaluator_make(call->evaluator, term) : KBN_XSD_ERROR;
}

static kbn_xsd cast_text(kbn_evaluator *evaluator, kbn_stream_term term, kbn_xsd_type type) {
    for (; term.length && isspace((unsigned char)*term.text); term.length--)
        term.text++;
    while (term.length && isspace((unsigned char)term.text[term.length - 1]))
        term.length--;
    term.datatype = kbn_xsd_datatype(type);
    kbn_xsd value = kbn_evaluator_make(evaluator, term);
    if (value.type != type)
        return KBN_XSD_ERROR;
    return type <= KBN_TYPE_BOOLEAN ? kbn_xsd_convert(&value, type) : value;
}

static kbn_xsd cast(const kbn_application *call) {
    const kbn_xsd *value = call->arguments;
    kbn_xsd_type type = (kbn_xsd_type)call->variant;
    enum { STEPS_TO_CAST = 24 }; /* Some casts go by way of text. */
    kbn_budget_charge(&call->evaluator->budget, STEPS_TO_CAST);
    if (value->type == KBN_TYPE_STRING)
        return cast_text(call->evaluator, value->symbol->term, type);
    if (type > KBN_TYPE_BOOLEAN)
        return value->type == type ? *value : KBN_XSD_ERROR;
    bool countable = kbn_xsd_is_number(value->type) || value->type == KBN_TYPE_BOOLEAN;
    return countable ? kbn_xsd_convert(value, type) : KBN_XSD_ERROR;
}

/* ---- Numbers and times ---- */

enum { ABSOLUTE, FLOOR, CEILING, NEAREST };

static double round_real(double real, int how) {
    if (how == ABSOLUTE)
        return fabs(real);
    if (how == CEILING)
        return ceil(real);
    double below = floor(real);
    return below + (how == NEAREST && real - below >= 0.5);
}

static kbn_xsd round_number(const kbn_application *call) {
    kbn_xsd number = *call->arguments;
    int how = call->variant;
    number.symbol = NULL;
    if (!kbn_xsd_is_number(number.type))
        return KBN_XSD_ERROR;
    if (number.type >= KBN_TYPE_FLOAT) {
        number.real = round_real(number.real, how);
    } else if (how == ABSOLUTE) {
        number.exact = number.exact < 0 ? -number.exact : number.exact;
    } else {
        if (how == CEILING)
            number.exact += KBN_EXACT_ONE - 1;
        else if (how == NEAREST)
            number.exact += KBN_EXACT_ONE / 2;
        number.exact = kbn_exact_floor(number.exact);
    }
    return number;
}

enum { YEAR, MONTH, DAY, HOURS, MINUTES, SECONDS, ZONE };

static kbn_xsd field_of_time(const kbn_application *call) {
    const kbn_xsd *time = call->arguments;
    if (time->type != KBN_TYPE_DATE_TIME && time->type != KBN_TYPE_DATE)
        return KBN_XSD_ERROR;
    if (call->variant == ZONE) {
        const char *end = time->symbol->term.text + time->symbol->term.length;
        size_t length = 0;
        if (time->zoned)
            length = end[-1] == 'Z' ? 1 : strlen("+01:00");
        return kbn_string_make(call->evaluator, end - length, length, NULL);
    }
    kbn_exact whole = kbn_exact_floor(time->exact);
    time_t local = (time_t)(whole / KBN_EXACT_ONE) + (time_t)60 * time->zone_minutes;
    struct tm fields;
    gmtime_r(&local, &fields);
    if (call->variant == SECONDS)
        return (kbn_xsd){.type = KBN_TYPE_DECIMAL,
                         .exact = fields.tm_sec * KBN_EXACT_ONE + time->exact - whole};
    const int values[] = {fields.tm_year + 1900, fields.tm_mon + 1, fields.tm_mday, fields.tm_hour,
                          fields.tm_min};
    return kbn_xsd_integer(values[call->variant]);
}

/* Each row has the name, the least and the most arguments, the function and its variant. */
static const kbn_function functions[] = {
    {"!", 1, 1, negate, 0},
    {"=", 2, 2, equal, true},
    {"!=", 2, 2, equal, false},
    {"<", 2, 2, compare, KBN_LESS},
    {"<=", 2, 2, compare, KBN_LESS | KBN_SAME},
    {">", 2, 2, compare, KBN_GREATER},
    {">=", 2, 2, compare, KBN_GREATER | KBN_SAME},
    {"+", 1, 2, calculate, '+'},
    {"-", 1, 2, calculate, '-'},
    {"*", 2, 2, calculate, '*'},
    {"/", 2, 2, calculate, '/'},

    {"sameTerm", 2, 2, same_term, 0},
    {"isIRI", 1, 1, is_kind, KBN_RDF_IRI},
    {"isURI", 1, 1, is_kind, KBN_RDF_IRI},
    {"isBlank", 1, 1, is_kind, KBN_RDF_BLANK},
    {"isLiteral", 1, 1, is_kind, KBN_RDF_LITERAL},
    {"isNumeric", 1, 1, is_numeric, 0},
    {"STR", 1, 1, text_of, 0},
    {"LANG", 1, 1, language_of, 0},
    {"DATATYPE", 1, 1, datatype_of, 0},
    {"IRI", 1, 1, make_iri, 0},
    {"URI", 1, 1, make_iri, 0},
    {"STRDT", 2, 2, make_literal, KBN_TYPE_IRI},
    {"STRLANG", 2, 2, make_literal, KBN_TYPE_STRING},

    {KBN_XSD_NS "string", 1, 1, text_of, 0},
    {KBN_XSD_NS "integer", 1, 1, cast, KBN_TYPE_INTEGER},
    {KBN_XSD_NS "long", 1, 1, cast, KBN_TYPE_INTEGER},
    {KBN_XSD_NS "int", 1, 1, cast, KBN_TYPE_INTEGER},
    {KBN_XSD_NS "decimal", 1, 1, cast, KBN_TYPE_DECIMAL},
    {KBN_XSD_NS "float", 1, 1, cast, KBN_TYPE_FLOAT},
    {KBN_XSD_NS "double", 1, 1, cast, KBN_TYPE_DOUBLE},
    {KBN_XSD_NS "boolean", 1, 1, cast, KBN_TYPE_BOOLEAN},
    {KBN_XSD_NS "dateTime", 1, 1, cast, KBN_TYPE_DATE_TIME},
    {KBN_XSD_NS "date", 1, 1, cast, KBN_TYPE_DATE},

    {"STRLEN", 1, 1, kbn_string_length, 0},
    {"SUBSTR", 2, 3, kbn_string_part, 0},
    {"UCASE", 1, 1, kbn_string_case, true},
    {"LCASE", 1, 1, kbn_string_case, false},
    {"STRSTARTS", 2, 2, kbn_string_search, KBN_STRING_STARTS},
    {"STRENDS", 2, 2, kbn_string_search, KBN_STRING_ENDS},
    {"CONTAINS", 2, 2, kbn_string_search, KBN_STRING_CONTAINS},
    {"STRBEFORE", 2, 2, kbn_string_search, KBN_STRING_BEFORE},
    {"STRAFTER", 2, 2, kbn_string_search, KBN_STRING_AFTER},
    {"ENCODE_FOR_URI", 1, 1, kbn_string_encode, 0},
    {"CONCAT", 0, KBN_MAX_ARGUMENTS, kbn_string_concat, 0},
    {"LANGMATCHES", 2, 2, kbn_string_language_matches, 0},
    {"REGEX", 2, 3, kbn_regex_matches, 0},
    {"REPLACE", 3, 4, kbn_regex_replace, 0},

    {"ABS", 1, 1, round_number, ABSOLUTE},
    {"FLOOR", 1, 1, round_number, FLOOR},
    {"CEIL", 1, 1, round_number, CEILING},
    {"ROUND", 1, 1, round_number, NEAREST},
    {"YEAR", 1, 1, field_of_time, YEAR},
    {"MONTH", 1, 1, field_of_time, MONTH},
    {"DAY", 1, 1, field_of_time, DAY},
    {"HOURS", 1, 1, field_of_time, HOURS},
    {"MINUTES", 1, 1, field_of_time, MINUTES},
    {"SECONDS", 1, 1, field_of_time, SECONDS},
    {"TZ", 1, 1, field_of_time, ZONE},
};

const kbn_function *kbn_function_find(const char *name) {
    bool is_iri = strchr(name, ':') != NULL; /* Only keywords match in any letter case. */
    for (size_t i = 0; i < KBN_COUNT(functions); i++)
        if (is_iri ? strcmp(functions[i].name, name) == 0 : strcasecmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}

const char *kbn_function_near(const char *name) {
    if (strcasecmp(name, "NOW") == 0 || strcasecmp(name, "timestamp") == 0 || strstr(name, "#timestamp"))
        return "MATCH_END";
    kbn_suggestion near = {.word = name};
    for (size_t i = 0; i < KBN_COUNT(functions); i++)
        if (isalpha((unsigned char)*functions[i].name) && !strchr(functions[i].name, ':'))
            kbn_suggestion_offer(&near, functions[i].name);
    return near.best;
}
