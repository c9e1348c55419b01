/* xpath.h: XPath 1.0 as a syntax tree. libxml2 keeps its own private, and compiles much that cannot work,
 * so rules are checked and made native from this one. */
#pragma once

#include <libxml/xpath.h>

#include "kbn/base/arena.h"
#include "kbn/base/error.h"

enum { KBN_MAX_XPATH_DEPTH = 32 };

typedef enum {
    /* These are operations on `left` and `right`. */
    KBN_XPATH_OR,
    KBN_XPATH_AND,
    KBN_XPATH_EQUAL,
    KBN_XPATH_UNEQUAL,
    KBN_XPATH_LESS,
    KBN_XPATH_AT_MOST,
    KBN_XPATH_GREATER,
    KBN_XPATH_AT_LEAST,
    KBN_XPATH_ADD,
    KBN_XPATH_SUBTRACT,
    KBN_XPATH_MULTIPLY,
    KBN_XPATH_DIVIDE,
    KBN_XPATH_MODULO,
    KBN_XPATH_UNION,
    KBN_XPATH_NEGATE, /* This negates `left`. */
    KBN_XPATH_NUMBER, /* The literal is in `text`. */
    KBN_XPATH_STRING, /* The literal is in `text`. */
    /* This calls `text`. `left` is the first argument, and the others follow through `next`. */
    KBN_XPATH_CALL,
    KBN_XPATH_ROOT,    /* This is the document. */
    KBN_XPATH_CONTEXT, /* A relative path starts here. */
    /* This goes from `left` along `axis` to `text`: a name, "*", or a node test such as "node()". */
    KBN_XPATH_STEP,
    KBN_XPATH_FILTER, /* This is `left`[`right`]. */
} kbn_xpath_kind;

typedef enum {
    KBN_AXIS_CHILD,
    KBN_AXIS_ATTRIBUTE,
    KBN_AXIS_SELF,
    KBN_AXIS_PARENT,
    KBN_AXIS_DESCENDANT,
    KBN_AXIS_DESCENDANT_OR_SELF,
    KBN_AXIS_ANCESTOR,
    KBN_AXIS_ANCESTOR_OR_SELF,
    KBN_AXIS_FOLLOWING_SIBLING,
    KBN_AXIS_PRECEDING_SIBLING,
    KBN_AXIS_FOLLOWING,
    KBN_AXIS_PRECEDING,
    KBN_AXIS_NAMESPACE,
    KBN_AXIS_COUNT
} kbn_axis;

typedef enum {
    KBN_XPATH_TYPE_NODES,
    KBN_XPATH_TYPE_BOOLEAN,
    KBN_XPATH_TYPE_NUMBER,
    KBN_XPATH_TYPE_STRING
} kbn_xpath_type;

typedef struct kbn_xpath kbn_xpath;
struct kbn_xpath {
    kbn_xpath_kind kind;
    kbn_xpath_type type;
    kbn_axis axis;
    int column; /* Columns count from 1. */
    const char *text;
    const kbn_xpath *left, *right, *next;
};

/* Returns a tree that lives in `arena`, or NULL with an error that starts with "column N: ". */
const kbn_xpath *kbn_xpath_parse(const char *text, kbn_arena *arena, kbn_error *err);

bool kbn_xpath_is_step(const kbn_xpath *node, kbn_axis axis, const char *test);
bool kbn_xpath_is_call(const kbn_xpath *node, const char *function);

/* Evaluates with libxml2, which prints nothing. The caller frees the result with xmlXPathFreeObject(). */
xmlXPathObject *kbn_xpath_evaluate(const char *text, xmlNode *context, kbn_error *err);
