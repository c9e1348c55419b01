/* attribute_table.h: the built-in attributes in the document's order, for writing all of an element's. */
#pragma once

#include "kbn/aggregator/attributes.h"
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

/* A flag that is set reads as the text at this address, and one that is not set is absent. */
extern const char kbn_flag_set[];
