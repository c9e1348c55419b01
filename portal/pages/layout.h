/* layout.h: where to draw the nodes of a graph, and their names. The same graph always gets the same
 * positions.
 */
#pragma once

#include "kbn/base/memory.h"

typedef struct {
    double x, y;
} kbn_point;

/* The indexes of the two nodes that a link joins. */
typedef struct {
    uint32_t a, b;
} kbn_link_ends;

typedef struct {
    size_t node_count, link_count;
    const kbn_link_ends *links; /* They may have any direction, and may repeat. */
    const kbn_point *on_earth;  /* Each node's longitude and latitude. x is NAN where they are unknown. */
    kbn_point size;             /* The size of the canvas. */
    double spacing;             /* The distance that nodes should keep. */
} kbn_layout_input;

/* Fills in a position for each node, by longitude and latitude if at least half of the nodes have them.
 * Otherwise distances on the canvas follow the number of hops. Its time grows with the square of the nodes.
 */
void kbn_layout(const kbn_layout_input *input, kbn_point *positions);

typedef struct {
    kbn_point middle, half_size;
} kbn_box;
typedef KBN_ARRAY(kbn_box) kbn_boxes;

/* Finds room for a label around `node`, as near the direction `away` as `taken` and the canvas allow, and
 * adds it to `taken`. If there is none it returns false, with the box that it would have liked. */
bool kbn_layout_label(kbn_boxes *taken, kbn_point canvas, kbn_box node, kbn_point away, kbn_box *label);
