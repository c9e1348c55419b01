/* REGEX and REPLACE, on PCRE2. Its own limit starts afresh at each place in the text, so a callout before
 * every item of the pattern charges the budget. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>
#include <string.h>

#include "evaluate.h"

enum { CACHED = 16, MAX_GROUPS = 32, MAX_BACKTRACK_KIB = 8192, STEPS_TO_COMPILE = 1000 };

typedef struct {
    kbn_symbol *pattern, *flags; /* The cache holds a reference to both. */
    pcre2_code *code;            /* It is NULL if they do not compile. */
} compiled;

struct kbn_regexes {
    compiled cache[CACHED];
    size_t turn, position;
    pcre2_match_context *context;
    pcre2_match_data *data;
    kbn_budget *budget;
};

/* XPath's flag x drops blanks outside classes, and unlike PCRE2's it knows no comments. */
static void add_without_blanks(kbn_buffer *out, const kbn_stream_term *pattern) {
    bool in_class = false, escaped = false;
    for (const char *at = pattern->text; at < pattern->text + pattern->length; at++) {
        if (!in_class && isspace((unsigned char)*at))
            continue;
        in_class = escaped ? in_class : *at == '[' || (in_class && *at != ']');
        escaped = !escaped && *at == '\\';
        kbn_buffer_add_char(out, *at);
    }
}

static pcre2_code *compile(const kbn_stream_term *pattern, const char *flags, kbn_error *err) {
    if (flags[strspn(flags, "smixq")]) {
        kbn_error_set(err, KBN_FAULT_INVALID, "the flags of a regular expression are s, m, i, x and q");
        return NULL;
    }
    uint32_t options = PCRE2_UTF | PCRE2_AUTO_CALLOUT | (strchr(flags, 'i') ? PCRE2_CASELESS : 0);
    bool literal = strchr(flags, 'q');
    if (literal)
        options |= PCRE2_LITERAL;
    else
        options |= PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C | PCRE2_DOLLAR_ENDONLY |
                   (strchr(flags, 's') ? PCRE2_DOTALL : 0) | (strchr(flags, 'm') ? PCRE2_MULTILINE : 0);
    KBN_AUTO_BUFFER text = {0};
    if (strchr(flags, 'x') && !literal)
        add_without_blanks(&text, pattern);
    else
        kbn_buffer_add(&text, pattern->text, pattern->length);
    int fault;
    size_t offset;
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    if (context)
        pcre2_set_newline(context, PCRE2_NEWLINE_ANYCRLF);
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)kbn_buffer_text(&text), text.size, options, &fault, &offset, context);
    pcre2_compile_context_free(context);
    if (!code) {
        PCRE2_UCHAR cause[160];
        pcre2_get_error_message(fault, cause, sizeof cause);
        kbn_error_set(err, KBN_FAULT_INVALID, "the regular expression is wrong: %s", (const char *)cause);
    }
    return code;
}

bool kbn_regex_check(const kbn_stream_term *pattern, const char *flags, kbn_error *err) {
    pcre2_code *code = compile(pattern, flags, err);
    bool good = code;
    pcre2_code_free(code);
    return good;
}

static int charge(pcre2_callout_block *block, void *context) {
    kbn_regexes *regexes = context;
    size_t from = regexes->position, to = regexes->position = block->current_position;
    return kbn_budget_charge_text(regexes->budget, KBN_MAX(from, to) - KBN_MIN(from, to))
               ? 0
               : PCRE2_ERROR_CALLOUT;
}

static kbn_regexes *make_regexes(kbn_budget *budget) {
    kbn_regexes *regexes = kbn_alloc(1, sizeof *regexes);
    regexes->budget = budget;
    regexes->context = pcre2_match_context_create(NULL);
    regexes->data = pcre2_match_data_create(MAX_GROUPS, NULL);
    if (!regexes->context || !regexes->data)
        abort(); /* Memory has run out. */
    pcre2_set_callout(regexes->context, charge, regexes);
    pcre2_set_match_limit(regexes->context, UINT32_MAX);
    pcre2_set_heap_limit(regexes->context, MAX_BACKTRACK_KIB);
    return regexes;
}

void kbn_regexes_free(kbn_regexes *regexes) {
    if (!regexes)
        return;
    for (size_t i = 0; i < CACHED; i++)
        pcre2_code_free(regexes->cache[i].code);
    pcre2_match_context_free(regexes->context);
    pcre2_match_data_free(regexes->data);
    free(regexes);
}

/* The flags are the argument at `flags_at`, if there is one. */
static const pcre2_code *code_of(const kbn_application *call, size_t flags_at) {
    kbn_evaluator *evaluator = call->evaluator;
    for (size_t i = 0; i < call->count; i++)
        if (!kbn_string_of(&call->arguments[i]))
            return NULL;
    kbn_symbol *pattern = call->arguments[1].symbol;
    kbn_symbol *flags = flags_at < call->count ? call->arguments[flags_at].symbol : NULL;
    if (!evaluator->regexes)
        evaluator->regexes = make_regexes(&evaluator->budget);
    kbn_regexes *regexes = evaluator->regexes;
    regexes->position = 0;
    for (size_t i = 0; i < CACHED; i++)
        if (regexes->cache[i].pattern == pattern && regexes->cache[i].flags == flags)
            return regexes->cache[i].code;
    compiled *oldest = &regexes->cache[regexes->turn++ % CACHED], old = *oldest;
    kbn_budget_charge(&evaluator->budget, STEPS_TO_COMPILE + pattern->term.length);
    *oldest = (compiled){.pattern = kbn_symbol_hold(pattern),
                         .flags = kbn_symbol_hold(flags),
                         .code = compile(&pattern->term, flags ? flags->term.text : "", NULL)};
    kbn_symbol_release(&evaluator->symbols, old.pattern);
    kbn_symbol_release(&evaluator->symbols, old.flags);
    pcre2_code_free(old.code);
    return oldest->code;
}

static int search(const kbn_application *call, const pcre2_code *code, size_t offset) {
    const kbn_stream_term *text = &call->arguments->symbol->term;
    kbn_regexes *regexes = call->evaluator->regexes;
    return pcre2_match(code, (PCRE2_SPTR)text->text, text->length, offset, offset ? PCRE2_NO_UTF_CHECK : 0,
                       regexes->data, regexes->context);
}

kbn_xsd kbn_regex_matches(const kbn_application *call) {
    const pcre2_code *code = code_of(call, 2);
    int found = code ? search(call, code, 0) : PCRE2_ERROR_NULL;
    return found >= PCRE2_ERROR_NOMATCH ? kbn_xsd_boolean(found >= 0) : KBN_XSD_ERROR;
}

/* $0 to $9 stand for groups, and a backslash keeps the sign after it. */
static bool add_replacement(kbn_buffer *out, const char *at, const char *text, const size_t *spans,
                            int groups) {
    for (; *at && out->size <= KBN_MAX_COMPUTED_TEXT; at++) {
        if (*at != '$') {
            if (*at == '\\' && *++at != '\\' && *at != '$')
                return false;
            kbn_buffer_add_char(out, *at);
            continue;
        }
        if (!isdigit((unsigned char)*++at))
            return false;
        const size_t *span = spans + 2 * (size_t)(*at - '0');
        if (*at - '0' < groups && span[0] < span[1])
            kbn_buffer_add(out, text + span[0], span[1] - span[0]);
    }
    return !*at;
}

kbn_xsd kbn_regex_replace(const kbn_application *call) {
    const pcre2_code *code = code_of(call, 3);
    if (!code)
        return KBN_XSD_ERROR;
    const kbn_stream_term *text = &call->arguments[0].symbol->term, *with = &call->arguments[2].symbol->term;
    const size_t *spans = pcre2_get_ovector_pointer(call->evaluator->regexes->data);
    kbn_buffer *out = &call->evaluator->text;
    kbn_buffer_truncate(out, 0);
    size_t done = 0;
    for (int groups; (groups = search(call, code, done)) != PCRE2_ERROR_NOMATCH; done = spans[1]) {
        /* XPath makes an error of a pattern that matches nothing at all. */
        if (groups < 0 || spans[0] < done || spans[1] <= spans[0] ||
            !kbn_budget_charge(&call->evaluator->budget, with->length))
            return KBN_XSD_ERROR;
        kbn_buffer_add(out, text->text + done, spans[0] - done);
        if (!add_replacement(out, with->text, text->text, spans, groups ? groups : MAX_GROUPS))
            return KBN_XSD_ERROR;
    }
    kbn_buffer_add(out, text->text + done, text->length - done);
    return kbn_string_make(call->evaluator, kbn_buffer_text(out), out->size, text->language);
}
