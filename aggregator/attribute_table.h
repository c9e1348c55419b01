/* attribute_table.h: the built-in attributes in the document's order, for writing all of an element's. */
#pragma once

#include "kbn/aggregator/attributes.h"
#include "kbn/aggregator/paths.h"
#include "kbn/aggregator/routers.h"
#include "kbn/model/fields.h"

enum {
    KBN_BROKER_ATTRIBUTE_COUNT =
        KBN_BROKER_FIELD_COUNT + KBN_BROKER_METRIC_COUNT + KBN_SERVICE_NOTE_COUNT + KBN_CONCERN_COUNT
};
enum {
    KBN_LINK_ATTRIBUTE_COUNT =
        KBN_LINK_FIELD_COUNT + KBN_NOTE_COUNT + KBN_METRIC_COUNT + KBN_USAGE_ATTRIBUTE_COUNT
};

kbn_attribute kbn_link_attribute_at(size_t position);
kbn_attribute kbn_broker_attribute_at(size_t position);

/* Few links have any of these, and some attributes are absent without one. So most links need not be tested
 * by the rules on those attributes. */
enum { KBN_RARE_DOWN = 1, KBN_RARE_FULL = 2, KBN_RARE_BUDGET = 4, KBN_RARE_BLACK_HOLE = 8 };

/* It may return more than the link has, but never less. */
static inline unsigned kbn_link_rarities(const kbn_link *link) {
    return (link->reported_state == KBN_LINK_DOWN ? KBN_RARE_DOWN : 0U) |
           (kbn_link_is_full(link) ? KBN_RARE_FULL : 0U) | (link->from->has_budgets ? KBN_RARE_BUDGET : 0U) |
           (link->path && link->path->latest->has_black_hole ? KBN_RARE_BLACK_HOLE : 0U);
}

/* Returns the rarities without which the attribute is absent, or is not `text` if that is given. */
unsigned kbn_attribute_rarities(kbn_attribute attribute, const char *text);

/* A flag that is set reads as the text at this address, and one that is not set is absent. */
extern const char kbn_flag_set[];
