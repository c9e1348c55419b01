/* Classical scaling gives the rough shape, and stress majorization refines it (Gansner, Koren and North). */
#include "layout.h"

#include <math.h>
#include <string.h>

enum { POWER_ROUNDS = 40, STRESS_ROUNDS = 150, SPREAD_ROUNDS = 60, CROWD_NODES = 40 };
static const kbn_point margin = {96, 36};

/* A link between two hubs is drawn longer, which gives their other links room. */
static float *length_of_links(const kbn_layout_input *input) {
    KBN_AUTO_FREE float *degrees = kbn_alloc(input->node_count, sizeof *degrees);
    float *lengths = kbn_alloc(input->link_count, sizeof *lengths);
    for (size_t i = 0; i < input->link_count; i++) {
        degrees[input->links[i].a] += 0.5F;
        degrees[input->links[i].b] += 0.5F;
    }
    for (size_t i = 0; i < input->link_count; i++)
        lengths[i] = input->node_count < CROWD_NODES
                         ? 1
                         : fmaxf(1, sqrtf(degrees[input->links[i].a] * degrees[input->links[i].b]) / 2);
    return lengths;
}

/* Shortens `row` through each link once. It returns whether anything changed. */
static bool relax(const kbn_layout_input *input, const float *lengths, float *row) {
    bool changed = false;
    for (size_t i = 0; i < input->link_count; i++) {
        kbn_link_ends ends = input->links[i];
        uint32_t near = row[ends.a] < row[ends.b] ? ends.a : ends.b, far = ends.a + ends.b - near;
        if (row[near] + lengths[i] < row[far]) {
            row[far] = row[near] + lengths[i];
            changed = true;
        }
    }
    return changed;
}

/* Returns the lengths of all shortest paths, as a square matrix. What cannot be reached counts as fairly far.
 */
static float *count_hops(const kbn_layout_input *input) {
    size_t n = input->node_count;
    KBN_AUTO_FREE float *lengths = length_of_links(input);
    float *hops = kbn_alloc(n * n, sizeof *hops), longest = 1;
    for (size_t i = 0; i < n * n; i++)
        hops[i] = i / n == i % n ? 0 : INFINITY;
    for (size_t source = 0; source < n; source++) {
        bool changed = true;
        while (changed)
            changed = relax(input, lengths, hops + source * n);
    }
    for (size_t i = 0; i < n * n; i++)
        longest = isinf(hops[i]) ? longest : fmaxf(longest, hops[i]);
    for (size_t i = 0; i < n * n; i++)
        hops[i] = isinf(hops[i]) ? longest * 0.6F + 1 : hops[i];
    return hops;
}

/* Takes out the mean, and the part along the unit vector `other`. Returns the length that was left. */
static double normalise(double *axis, const double *other, size_t n) {
    double mean = 0, along = 0, length = 0;
    for (size_t i = 0; i < n; i++) {
        mean += axis[i] / (double)n;
        along += axis[i] * other[i];
    }
    for (size_t i = 0; i < n; i++) {
        axis[i] -= mean + along * other[i];
        length += axis[i] * axis[i];
    }
    length = sqrt(length);
    for (size_t i = 0; i < n && length > 0; i++)
        axis[i] /= length;
    return length;
}

/* Finds the direction, apart from `other`, in which the graph reaches furthest. Returns how far. */
static double find_axis(const float *hops, size_t n, const double *other, double *axis) {
    KBN_AUTO_FREE double *next = kbn_alloc(n, sizeof *next);
    double strength = normalise(axis, other, n);
    for (int round = 0; round < POWER_ROUNDS; round++) {
        for (size_t i = 0; i < n; i++) {
            next[i] = (double)n / 2 * axis[i]; /* This shift keeps negative eigenvalues from winning. */
            for (size_t j = 0; j < n; j++)
                next[i] -= 0.5 * hops[i * n + j] * hops[i * n + j] * axis[j];
        }
        memcpy(axis, next, n * sizeof *axis);
        strength = normalise(axis, other, n);
    }
    return sqrt(fmax(strength - (double)n / 2, 0.1));
}

static kbn_point on_ring(size_t index, size_t count) {
    double angle = 2 * M_PI * (double)index / (double)count;
    return count == 2 ? (kbn_point){(double)index, 0} : (kbn_point){sin(angle), -cos(angle)};
}

static void place_roughly(const float *hops, size_t n, kbn_point *positions) {
    KBN_AUTO_FREE double *x = kbn_alloc(n, sizeof *x);
    KBN_AUTO_FREE double *y = kbn_alloc(n, sizeof *y);
    for (size_t i = 0; i < n; i++)
        x[i] = sqrt((double)i);
    double width = find_axis(hops, n, y, x);
    for (size_t i = 0; i < n; i++)
        y[i] = sin((double)i + 1);
    double height = find_axis(hops, n, x, y);
    for (size_t i = 0; i < n; i++) /* The nudge parts nodes that have the same neighbours. */
        positions[i] = (kbn_point){x[i] * width + 0.05 * sin((double)i * 2.4),
                                   y[i] * height + 0.05 * cos((double)i * 2.4)};
}

/* Moves node `i` to where the others would have it, the nearest with the most say. Returns how far. */
static double reduce_stress(const float *hops, size_t n, size_t i, kbn_point *positions) {
    kbn_point sum = {0, 0}, old = positions[i];
    double weights = 0;
    for (size_t j = 0; j < n; j++) {
        if (j == i)
            continue;
        double dx = old.x - positions[j].x, dy = old.y - positions[j].y, weight = 1 / (hops[j] * hops[j]);
        double stretch = hops[j] / (sqrt(dx * dx + dy * dy) + 1e-9);
        sum.x += weight * (positions[j].x + stretch * dx);
        sum.y += weight * (positions[j].y + stretch * dy);
        weights += weight;
    }
    positions[i] = (kbn_point){sum.x / weights, sum.y / weights};
    return fabs(positions[i].x - old.x) + fabs(positions[i].y - old.y);
}

static void place_by_hops(const float *hops, size_t n, kbn_point *positions) {
    size_t neighbours = 0;
    for (size_t i = 0; i < n * n; i++)
        neighbours += hops[i] == 1;
    if (n <= 3 || neighbours > n * (n - 1) * 3 / 4) { /* Hop counts say nothing about such a graph. */
        for (size_t i = 0; i < n; i++)
            positions[i] = on_ring(i, n);
        return;
    }
    place_roughly(hops, n, positions);
    double moved = INFINITY;
    for (int round = 0; round < STRESS_ROUNDS && moved > 0.0005 * (double)n; round++) {
        moved = 0;
        for (size_t i = 0; i < n; i++)
            moved += reduce_stress(hops + i * n, n, i, positions);
    }
}

/* Returns the longitude at which the widest stretch without nodes ends, so that the Pacific can be the
 * middle. */
static double western_edge(const kbn_point *on_earth, size_t n) {
    double edge = -180, widest = 0;
    for (size_t i = 0; i < n; i++) {
        double gap = 360;
        for (size_t j = 0; j < n; j++)
            if (!isnan(on_earth[j].x) && on_earth[j].x != on_earth[i].x)
                gap = fmin(gap, fmod(on_earth[i].x - on_earth[j].x + 360, 360));
        if (!isnan(on_earth[i].x) && gap > widest) {
            widest = gap;
            edge = on_earth[i].x;
        }
    }
    return edge;
}

static void place_on_earth(const kbn_point *on_earth, const float *hops, size_t n, size_t located,
                           kbn_point *positions) {
    double edge = western_edge(on_earth, n), latitude = 0;
    for (size_t i = 0; i < n; i++)
        latitude += isnan(on_earth[i].x) ? 0 : on_earth[i].y / (double)located;
    for (size_t i = 0; i < n; i++)
        positions[i] = (kbn_point){
            fmod(on_earth[i].x - edge + 360, 360) * fmax(0.3, cos(latitude * M_PI / 180)), -on_earth[i].y};
    for (size_t i = 0; i < n; i++) {
        if (!isnan(on_earth[i].x))
            continue;
        kbn_point sum = {0, 0};
        double weights = 0;
        for (size_t j = 0; j < n; j++) {
            double weight = isnan(on_earth[j].x) ? 0 : pow(hops[i * n + j], -8);
            if (weight > 0)
                sum = (kbn_point){sum.x + weight * positions[j].x, sum.y + weight * positions[j].y};
            weights += weight;
        }
        positions[i] = (kbn_point){sum.x / weights, sum.y / weights};
    }
}

/* Fills the canvas, with one axis stretched at most `distortion` times as much as the other. */
static void fit(kbn_point size, double distortion, size_t n, kbn_point *positions) {
    kbn_point least = positions[0], most = positions[0];
    for (size_t i = 1; i < n; i++) {
        least = (kbn_point){fmin(least.x, positions[i].x), fmin(least.y, positions[i].y)};
        most = (kbn_point){fmax(most.x, positions[i].x), fmax(most.y, positions[i].y)};
    }
    kbn_point scale = {(size.x - 2 * margin.x) / (most.x - least.x + 1e-9),
                       (size.y - 2 * margin.y) / (most.y - least.y + 1e-9)};
    scale = (kbn_point){fmin(scale.x, scale.y * distortion), fmin(scale.y, scale.x * distortion)};
    for (size_t i = 0; i < n; i++)
        positions[i] = (kbn_point){size.x / 2 + (positions[i].x - (least.x + most.x) / 2) * scale.x,
                                   size.y / 2 + (positions[i].y - (least.y + most.y) / 2) * scale.y};
}

/* Moves each node part of the way to where its rank would put it, on each axis. Crowded stretches widen
 * and empty ones shrink, and what was left of or above another stays so. */
static void even_out(kbn_point size, size_t n, kbn_point *positions) {
    KBN_AUTO_FREE kbn_point *old = kbn_memdup(positions, n * sizeof *positions);
    for (size_t i = 0; i < n; i++) {
        kbn_point rank = {0, 0};
        for (size_t j = 0; j < n; j++)
            rank = (kbn_point){rank.x + (old[j].x < old[i].x), rank.y + (old[j].y < old[i].y)};
        positions[i].x += 0.45 * (margin.x + (size.x - 2 * margin.x) * rank.x / (double)n - old[i].x);
        positions[i].y += 0.45 * (margin.y + (size.y - 2 * margin.y) * rank.y / (double)n - old[i].y);
    }
}

static kbn_point moved_within(kbn_point size, kbn_point place, kbn_point by, double times) {
    return (kbn_point){fmax(margin.x / 2, fmin(size.x - margin.x / 2, place.x + by.x * times)),
                       fmax(margin.y / 2, fmin(size.y - margin.y / 2, place.y + by.y * times))};
}

/* Pushes apart each two nodes that are too near. It returns whether there were any. */
static bool spread(const kbn_layout_input *input, kbn_point *positions) {
    bool crowded = false;
    for (size_t i = 0; i < input->node_count; i++) {
        for (size_t j = 0; j < i; j++) {
            kbn_point apart = {positions[i].x - positions[j].x, positions[i].y - positions[j].y};
            double squared = apart.x * apart.x + apart.y * apart.y;
            if (squared >= input->spacing * input->spacing)
                continue;
            if (squared < 1)
                apart = (kbn_point){sin((double)i * 2.4), cos((double)i * 2.4)};
            double distance = hypot(apart.x, apart.y), push = (input->spacing + 1 - distance) / distance / 2;
            positions[i] = moved_within(input->size, positions[i], apart, push);
            positions[j] = moved_within(input->size, positions[j], apart, -push);
            crowded = true;
        }
    }
    return crowded;
}

void kbn_layout(const kbn_layout_input *input, kbn_point *positions) {
    size_t n = input->node_count, located = 0;
    if (!n)
        return;
    for (size_t i = 0; i < n; i++)
        located += isnan(input->on_earth[i].x) ? 0 : 1;
    KBN_AUTO_FREE float *hops = count_hops(input);
    bool geographic = located >= 2 && 2 * located >= n;
    if (geographic)
        place_on_earth(input->on_earth, hops, n, located, positions);
    else
        place_by_hops(hops, n, positions);
    fit(input->size, geographic ? 1.8 : 2.2, n, positions);
    if (n >= CROWD_NODES)
        even_out(input->size, n, positions);
    for (int round = 0; round < SPREAD_ROUNDS && spread(input, positions);)
        round++;
}

static bool is_free(const kbn_boxes *taken, kbn_point canvas, kbn_box box) {
    KBN_EACH (other, *taken)
        if (fabs(other->middle.x - box.middle.x) < other->half_size.x + box.half_size.x &&
            fabs(other->middle.y - box.middle.y) < other->half_size.y + box.half_size.y)
            return false;
    return fabs(box.middle.x - canvas.x / 2) + box.half_size.x <= canvas.x / 2 &&
           fabs(box.middle.y - canvas.y / 2) + box.half_size.y <= canvas.y / 2;
}

bool kbn_layout_label(kbn_boxes *taken, kbn_point canvas, kbn_box node, kbn_point away, kbn_box *label) {
    static const kbn_point sides[] = {{0, 1},   {0, -1},   {1, 0},    {-1, 0},
                                      {0.8, 1}, {-0.8, 1}, {0.8, -1}, {-0.8, -1}};
    kbn_point reach = {node.half_size.x + label->half_size.x + 2, node.half_size.y + label->half_size.y + 1};
    double best = -INFINITY, length = hypot(away.x, away.y) + 1e-9;
    for (const kbn_point *side = sides; side < sides + KBN_COUNT(sides); side++) {
        kbn_box box = {.middle = {node.middle.x + side->x * reach.x, node.middle.y + side->y * reach.y},
                       .half_size = label->half_size};
        double score = (side->x * away.x + side->y * away.y) / hypot(side->x, side->y) / length -
                       (side->x != 0 && side->y != 0 ? 0.3 : 0) + (is_free(taken, canvas, box) ? 10 : 0);
        if (score > best) {
            best = score;
            *label = box;
        }
    }
    if (!is_free(taken, canvas, *label))
        return false;
    KBN_APPEND(*taken, *label);
    return true;
}
