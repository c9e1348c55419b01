/* analysis.h: works out what an expression can select and which metrics it reads, from the document's shape
 * alone. */
#pragma once

#include "kbn/aggregator/network.h"
#include "rules/xpath.h"

/* Sets of these are the kinds of node that a path can lead to. */
enum {
    KBN_AT_DOCUMENT = 1,
    KBN_AT_NETWORK = 2,
    KBN_AT_BROKER = 4,
    KBN_AT_LINK = 8,
    KBN_AT_ATTRIBUTE = 16,
};

/* Set `mesh` and `arena`, and zero the rest. The findings add up over several expressions. */
typedef struct {
    const kbn_mesh *mesh;
    kbn_arena *arena;
    kbn_reads reads; /* This leaves out the metrics that @cost derives from. */
    bool reads_cost, reads_links, reads_service;
    bool leaves_broker; /* A path can reach beyond the broker that it starts in. */
} kbn_analysis;

/* Fails for what can never match, such as a name that the document does not have. `selects` gets the
 * elements that the result holds or whose attributes it holds, and 0 if it is a value. */
bool kbn_analyse(kbn_analysis *analysis, const kbn_xpath *tree, unsigned context, unsigned *selects,
                 kbn_error *err);
