/* layout.h: where to draw the nodes of a graph, and their names. The same graph always gets the same places.
 */
#pragma once

#include "kbn/base/memory.h"

typedef struct {
    double x, y;
} kbn_point;

typedef struct {
    uint32_t a, b;
} kbn_pair;

typedef struct {
    size_t node_count, pair_count;
    const kbn_pair *pairs;     /* the links, in any direction and with repeats */
    const kbn_point *on_earth; /* longitude and latitude of each node; x is NAN where they are not known */
    kbn_point size;            /* of the canvas */
    double spacing;            /* the distance that nodes should keep */
} kbn_layout_input;

/* By longitude and latitude if at least half of the nodes have them. Otherwise distances on the canvas
 * follow the number of hops. Its time grows with the square of the nodes. */
void kbn_layout(const kbn_layout_input *input, kbn_point *places);

typedef struct {
    kbn_point middle, half_size;
} kbn_box;
typedef KBN_ARRAY(kbn_box) kbn_boxes;

/* Finds room for a label around `node`, as near the direction `away` as `taken` and the canvas allow, and
 * adds it to `taken`. If there is none it returns false, with the box that it would have liked. */
bool kbn_layout_label(kbn_boxes *taken, kbn_point canvas, kbn_box node, kbn_point away, kbn_box *label);
