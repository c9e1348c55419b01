/* range.h: the stretch of time that a page shows. It is kept in the URL, so that a view can be shared:
 * either range=DURATION, which ends now, or start= and end=. */
#pragma once

#include "http/fields.h"
#include "kbn/model/document.h"

typedef struct {
    int64_t start_wall_ms, end_wall_ms;
    bool ends_now;
} kbn_range;

/* Without any of the three fields, the range is the last `default_ms`. */
bool kbn_range_read(const kbn_fields *options, int64_t default_ms, int64_t now_wall_ms, kbn_range *range,
                    kbn_error *err);
/* Adds a <range>, with its neighbours for the links that pan and zoom out. */
void kbn_range_describe(const kbn_range *range, xmlNode *parent);
