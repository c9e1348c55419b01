/* SPARQL's functions on strings. Lengths and positions count characters. */
#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <wctype.h>

#include "evaluate.h"
#include "kbn/base/text.h"

const kbn_stream_term *kbn_string_of(const kbn_xsd *value) {
    return value->type == KBN_TYPE_STRING || value->type == KBN_TYPE_TAGGED ? &value->symbol->term : NULL;
}

kbn_xsd kbn_string_make(kbn_evaluator *evaluator, const char *text, size_t length, const char *language) {
    return kbn_evaluator_make(
        evaluator,
        (kbn_stream_term){
            .kind = KBN_RDF_LITERAL, .text = text, .length = length, .datatype = NULL, .language = language});
}

static kbn_buffer *start_text(const kbn_application *call) {
    kbn_buffer_truncate(&call->evaluator->text, 0);
    return &call->evaluator->text;
}

static kbn_xsd finish_text(const kbn_application *call, const char *language) {
    const kbn_buffer *text = &call->evaluator->text;
    return kbn_string_make(call->evaluator, kbn_buffer_text(text), text->size, language);
}

static bool starts_character(char byte) {
    return (byte & 0xc0) != 0x80;
}

kbn_xsd kbn_string_length(const kbn_application *call) {
    const kbn_stream_term *string = kbn_string_of(call->arguments);
    int64_t count = 0;
    for (size_t i = 0; string && i < string->length; i++)
        count += starts_character(string->text[i]);
    return string ? kbn_xsd_integer(count) : KBN_XSD_ERROR;
}

/* Returns the offset of the first character at or after `place`. */
static size_t offset_of(const kbn_stream_term *string, double place) {
    size_t offset = 0;
    for (size_t count = 0; offset < string->length; offset++)
        if (starts_character(string->text[offset]) && (double)++count >= place)
            break;
    return offset;
}

kbn_xsd kbn_string_part(const kbn_application *call) {
    const kbn_stream_term *string = kbn_string_of(call->arguments);
    double numbers[] = {0, INFINITY};
    for (size_t i = 1; i < call->count; i++) {
        if (!kbn_xsd_is_number(call->arguments[i].type))
            return KBN_XSD_ERROR;
        numbers[i > 1] = floor(kbn_xsd_convert(&call->arguments[i], KBN_TYPE_DOUBLE).real + 0.5);
    }
    if (!string)
        return KBN_XSD_ERROR;
    size_t start = offset_of(string, numbers[0]), end = offset_of(string, numbers[0] + numbers[1]);
    return kbn_string_make(call->evaluator, string->text + start, end > start ? end - start : 0,
                           string->language);
}

kbn_xsd kbn_string_case(const kbn_application *call) {
    const kbn_stream_term *string = kbn_string_of(call->arguments);
    if (!string || !kbn_budget_charge(&call->evaluator->budget, string->length))
        return KBN_XSD_ERROR;
    kbn_buffer *out = start_text(call);
    locale_t unicode = 0;
    for (size_t at = 0, length; at < string->length; at += length) {
        uint32_t code = '?';
        length = kbn_utf8_next(string->text + at, string->length - at, &code);
        length += !length;
        if (code < 0x80)
            code = (uint32_t)(call->variant ? toupper((int)code) : tolower((int)code));
        else if (unicode || (unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0)))
            code = call->variant ? towupper_l(code, unicode) : towlower_l(code, unicode);
        kbn_utf8_add(out, code);
    }
    if (unicode)
        freelocale(unicode);
    return finish_text(call, string->language);
}

kbn_xsd kbn_string_search(const kbn_application *call) {
    const kbn_stream_term *whole = kbn_string_of(&call->arguments[0]),
                          *part = kbn_string_of(&call->arguments[1]);
    if (!whole || !part || (part->language && !kbn_text_equal(part->language, whole->language)))
        return KBN_XSD_ERROR;
    const char *end = whole->text + whole->length;
    if (call->variant <= KBN_STRING_ENDS)
        return kbn_xsd_boolean(part->length <= whole->length &&
                               memcmp(call->variant == KBN_STRING_ENDS ? end - part->length : whole->text,
                                      part->text, part->length) == 0);
    const char *found = memmem(whole->text, whole->length, part->text, part->length);
    if (call->variant == KBN_STRING_CONTAINS)
        return kbn_xsd_boolean(found);
    if (!found)
        return kbn_string_make(call->evaluator, "", 0, NULL);
    bool before = call->variant == KBN_STRING_BEFORE;
    const char *start = before ? whole->text : found + part->length;
    return kbn_string_make(call->evaluator, start, (size_t)((before ? found : end) - start), whole->language);
}

kbn_xsd kbn_string_encode(const kbn_application *call) {
    const kbn_stream_term *string = kbn_string_of(call->arguments);
    if (!string || !kbn_budget_charge(&call->evaluator->budget, 4 * string->length))
        return KBN_XSD_ERROR;
    kbn_buffer_add_url(start_text(call), string->text);
    return finish_text(call, NULL);
}

kbn_xsd kbn_string_concat(const kbn_application *call) {
    kbn_buffer *out = start_text(call);
    const char *language = NULL;
    for (size_t i = 0; i < call->count; i++) {
        const kbn_stream_term *string = kbn_string_of(&call->arguments[i]);
        if (!string || out->size + string->length > KBN_MAX_COMPUTED_TEXT)
            return KBN_XSD_ERROR;
        kbn_buffer_add(out, string->text, string->length);
        language = i == 0 || kbn_text_equal(language, string->language) ? string->language : NULL;
    }
    return finish_text(call, language);
}

kbn_xsd kbn_string_language_matches(const kbn_application *call) {
    const kbn_stream_term *tag = kbn_string_of(&call->arguments[0]),
                          *range = kbn_string_of(&call->arguments[1]);
    if (!tag || !range)
        return KBN_XSD_ERROR;
    if (strcmp(range->text, "*") == 0)
        return kbn_xsd_boolean(tag->length > 0);
    return kbn_xsd_boolean(range->length <= tag->length &&
                           strncasecmp(tag->text, range->text, range->length) == 0 &&
                           (tag->length == range->length || tag->text[range->length] == '-'));
}
