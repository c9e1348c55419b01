/* scanner.h: the tokenizer of filters. After an error the text reads as ended. */
#pragma once

#include "filter/syntax.h"

typedef struct {
    const char *text, *at;
    const kbn_ontology *ontology;
    kbn_buffer texts;
    kbn_error *err;
    bool failed;
} kbn_scanner;

void kbn_scanner_fail(kbn_scanner *s, const char *at, const char *format, ...) KBN_PRINTF(3, 4);
void kbn_scanner_expected(kbn_scanner *s, const char *what);

/* Takes a symbol, or a whole word in any letter case, and the blanks after it. */
bool kbn_scanner_accept(kbn_scanner *s, const char *token);
void kbn_scanner_expect(kbn_scanner *s, const char *token);

/* Each fills the node and returns true if such a thing stands next. */
bool kbn_scanner_literal(kbn_scanner *s, kbn_filter_node *node);
bool kbn_scanner_field(kbn_scanner *s, kbn_filter_node *node);
/* With `or_quoted`, a text counts as the name of a term too. */
bool kbn_scanner_term(kbn_scanner *s, bool or_quoted, kbn_filter_node *node);
/* Reads a text, and its ESCAPE if one follows. */
bool kbn_scanner_pattern(kbn_scanner *s, kbn_filter_node *node);
/* Makes a text that has been read into a pattern, or a term. */
void kbn_scanner_make_pattern(kbn_scanner *s, const char *escape, kbn_filter_node *node);
void kbn_scanner_make_term(kbn_scanner *s, const char *at, kbn_filter_node *node);
