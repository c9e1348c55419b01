/* tokens.h: the tokenizer of queries.
 * The first error sticks and the text then seems to end, so a parser need not check each step. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/base/error.h"

typedef enum {
    KBN_TOKEN_END,
    KBN_TOKEN_WORD, /* It is a keyword or an operator. */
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
    const char *start, *end; /* These enclose the current token. */
    kbn_token_kind kind;
    kbn_buffer value; /* The token's text, without quotes, sigils and escapes. */
    bool failed;
    kbn_error *err;
} kbn_tokens;

void kbn_tokens_next(kbn_tokens *tokens);
/* Keywords match in any letter case. The first only tests, the second moves on if the word is there, and the
 * third fails if it is not. */
bool kbn_tokens_at(const kbn_tokens *tokens, const char *word);
bool kbn_tokens_accept(kbn_tokens *tokens, const char *word);
void kbn_tokens_expect(kbn_tokens *tokens, const char *word);
/* Reads a duration such as 30s, 1.5 min or PT30S. */
int64_t kbn_tokens_duration(kbn_tokens *tokens);

void kbn_tokens_fail(kbn_tokens *tokens, const char *position, const char *format, ...) KBN_PRINTF(3, 4);
/* Fails with an error that says what stands at the current token in place of `wanted`. */
void kbn_tokens_expected(kbn_tokens *tokens, const char *wanted);
