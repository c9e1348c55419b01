/* native_tree.h: what native_compile.c builds and native_run.c runs. */
#pragma once

#include "rules/native.h"

typedef enum {
    KBN_NATIVE_OPERATOR, /* This applies `operation` to `left` and `right`. A negation has only `left`. */
    KBN_NATIVE_NUMBER,
    KBN_NATIVE_TEXT,
    KBN_NATIVE_ATTRIBUTE,
    KBN_NATIVE_COUNT_LINKS, /* This counts the broker's links that pass `left`. */
    /* The rest are functions of `left` and `right`. */
    KBN_NATIVE_TRUE,
    KBN_NATIVE_FALSE,
    KBN_NATIVE_NOT,
    KBN_NATIVE_BOOLEAN,
    KBN_NATIVE_TO_NUMBER,
    KBN_NATIVE_FLOOR,
    KBN_NATIVE_CEILING,
    KBN_NATIVE_ROUND,
    KBN_NATIVE_STARTS_WITH,
    KBN_NATIVE_CONTAINS,
} kbn_native_kind;

struct kbn_native {
    kbn_native_kind kind;
    kbn_xpath_kind operation;
    kbn_xpath_type type; /* An attribute is a set of at most one node. */
    const kbn_native *left, *right;
    double number;
    const char *text;
    kbn_attribute attribute;
};
