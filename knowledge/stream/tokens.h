/* tokens.h: the words of a query.
 * The first error sticks and the text then seems to end, so a parser need not check each step. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

typedef enum {
    KBN_TOKEN_END,
    KBN_TOKEN_WORD, /* a keyword or a sign */
    KBN_TOKEN_IRI,
    KBN_TOKEN_PREFIXED,
    KBN_TOKEN_BLANK,
    KBN_TOKEN_VARIABLE,
    KBN_TOKEN_STRING,
    KBN_TOKEN_LANGUAGE,
    KBN_TOKEN_NUMBER,
} kbn_token_kind;

typedef struct {
    const char *text;
    const char *start, *end; /* of the current token */
    kbn_token_kind kind;
    kbn_buffer value; /* without quotes, marks and escapes */
    bool failed;
    kbn_error *err;
} kbn_tokens;

void kbn_tokens_next(kbn_tokens *tokens);
/* Letter case is free in a keyword. */
bool kbn_tokens_at(const kbn_tokens *tokens, const char *word);
bool kbn_tokens_accept(kbn_tokens *tokens, const char *word);
void kbn_tokens_expect(kbn_tokens *tokens, const char *word);
/* Reads 30s, 1.5 min or PT30S. */
int64_t kbn_tokens_duration(kbn_tokens *tokens);

void kbn_tokens_refuse(kbn_tokens *tokens, const char *position, const char *format, ...) KBN_PRINTF(3, 4);
/* Says what stands at the current token in place of `wanted`. */
void kbn_tokens_expected(kbn_tokens *tokens, const char *wanted);
