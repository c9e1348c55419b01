/* syntax.h: a parsed filter. It is one small block, since an index may hold a hundred thousand. */
#pragma once

#include "filter/fields.h"
#include "kbn/knowledge/filter.h"

typedef enum {
    KBN_FILTER_NUMBER,
    KBN_FILTER_TRUTH,
    KBN_FILTER_TEXT,
    KBN_FILTER_TERM,
    KBN_FILTER_FIELD,
    KBN_FILTER_ADD,
    KBN_FILTER_SUBTRACT,
    KBN_FILTER_MULTIPLY,
    KBN_FILTER_DIVIDE,
    /* Tests of the value `left` against `right`. A bag test can use each of them. */
    KBN_FILTER_EQUAL,
    KBN_FILTER_UNEQUAL,
    KBN_FILTER_LESS,
    KBN_FILTER_AT_LEAST,
    KBN_FILTER_GREATER,
    KBN_FILTER_AT_MOST,
    KBN_FILTER_LIKE,
    KBN_FILTER_IS_A,
    KBN_FILTER_SUBSUMES,
    KBN_FILTER_EQUIVALENT,
    /* Tests of `left` against the list that starts at `right`. */
    KBN_FILTER_IN,
    KBN_FILTER_RELATED, /* Its list is a property and an object. */
    KBN_FILTER_SUPERBAG,
    KBN_FILTER_SUBBAG,
    KBN_FILTER_EQUALBAG,
    KBN_FILTER_IS_NULL,
    KBN_FILTER_NOT,
    /* These join the list that starts at `left`. */
    KBN_FILTER_AND,
    KBN_FILTER_OR,
} kbn_filter_kind;

/* In a pattern of LIKE, the wildcards are bytes that UTF-8 never has. */
enum { KBN_LIKE_ONE = 0xfe, KBN_LIKE_ANY = 0xff };

/* Nodes refer to each other by index, and 0 stands for none. */
typedef struct {
    uint8_t kind, using;
    uint16_t left;
    union {
        uint16_t right;
        int16_t rest; /* Only a number has this. See kbn_read_rest(). */
    };
    uint16_t next;
    union {
        double number;
        kbn_term term;
        struct {
            uint16_t start, length; /* These are a range of the filter's texts. */
            uint32_t hash;
        } text;
    };
} kbn_filter_node;

struct kbn_filter {
    const kbn_ontology *ontology;
    uint16_t root, node_count;
    kbn_filter_node nodes[]; /* The texts follow the nodes. */
};

static inline const char *kbn_filter_text(const kbn_filter *filter, const kbn_filter_node *node) {
    return (const char *)(filter->nodes + filter->node_count) + node->text.start;
}

/* Declares `item` for each node of the list that starts at the index `first`. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define KBN_FILTER_EACH(item, filter, first)                                                                 \
    for (const kbn_filter_node *item = (filter)->nodes + (first); item != (filter)->nodes;                   \
         item = (filter)->nodes + item->next)
/* NOLINTEND(bugprone-macro-parentheses) */
