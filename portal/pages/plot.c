#include "plot.h"

#include <math.h>

int64_t kbn_plot_round_step(int64_t length_ms, int64_t count) {
    static const int64_t steps_ms[] = {10,      50,      100,     250,      500,      1000,
                                       2000,    3000,    5000,    10000,    15000,    30000,
                                       60000,   120000,  180000,  300000,   600000,   900000,
                                       1800000, 3600000, 7200000, 10800000, 21600000, 43200000};
    const int64_t day_ms = 86400000;
    for (size_t i = 0; i < KBN_COUNT(steps_ms); i++)
        if (steps_ms[i] * count >= length_ms)
            return steps_ms[i];
    return (length_ms + day_ms * count - 1) / (day_ms * count) * day_ms;
}

static int compare_durations(const void *a, const void *b) {
    return KBN_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

int64_t kbn_plot_find_gap(const kbn_series *series, int64_t step_ms) {
    if (series->rows < 3)
        return 2 * step_ms;
    size_t count = series->rows - 1;
    KBN_AUTO_FREE int64_t *distances = kbn_alloc(count, sizeof *distances);
    for (size_t i = 0; i < count; i++)
        distances[i] = series->wall_ms[i + 1] - series->wall_ms[i];
    kbn_sort(distances, count, sizeof *distances, compare_durations);
    return distances[(count - 1) / 2] * 5 / 2;
}

static double round_up_to_1_2_5(double number) {
    if (number <= 1)
        return 1;
    if (number <= 2)
        return 2;
    return number <= 5 ? 5 : 10;
}

void kbn_plot_scale(kbn_plot *plot, double least, double most) {
    least = fmin(least, 0);
    most = fmax(most, 0) * 1.02;
    double rough = most > least ? (most - least) / 4 : 0.5;
    double power = pow(10, floor(log10(rough))), share = rough / power;
    plot->tick = fmax(0.001, power * round_up_to_1_2_5(share));
    plot->least = floor(least / plot->tick) * plot->tick;
    plot->most = most > least ? ceil(most / plot->tick) * plot->tick : 1;
}

static int on_axis(double share) {
    return (int)lround(KBN_PLOT_SIZE * fmax(0, fmin(1, share)));
}

int kbn_plot_x(const kbn_plot *plot, int64_t wall_ms) {
    return on_axis((double)(wall_ms - plot->start_wall_ms) /
                   (double)(plot->end_wall_ms - plot->start_wall_ms));
}

int kbn_plot_y(const kbn_plot *plot, double value) {
    return on_axis((plot->most - value) / (plot->most - plot->least));
}

int kbn_plot_row_x(const kbn_plot *plot, size_t row) {
    return kbn_plot_x(plot, plot->series->wall_ms[row] + plot->step_ms / 2);
}

static bool follows(const kbn_plot *plot, size_t row) {
    return row && plot->series->wall_ms[row] - plot->series->wall_ms[row - 1] <= plot->gap_ms;
}

static void add_point(const kbn_plot *plot, char command, const kbn_milli *values, size_t row,
                      kbn_buffer *path) {
    kbn_buffer_printf(path, "%c%d %d", command, kbn_plot_row_x(plot, row),
                      kbn_plot_y(plot, (double)values[row] / 1000));
}

void kbn_plot_line(const kbn_plot *plot, const kbn_milli *values, const uint8_t *classes, uint8_t wanted,
                   kbn_buffer *path) {
    bool pen_down = false;
    for (size_t row = 0; row < plot->series->rows; row++) {
        if (values[row] == KBN_NO_VALUE || (classes && classes[row] != wanted)) {
            pen_down = false;
            continue;
        }
        bool joined = follows(plot, row) && values[row - 1] != KBN_NO_VALUE;
        if (!joined || !pen_down) /* A line of no length still shows, as a dot. */
            add_point(plot, 'M', values, joined ? row - 1 : row, path);
        add_point(plot, 'L', values, row, path);
        pen_down = true;
    }
}

void kbn_plot_band(const kbn_plot *plot, const kbn_milli *lows, const kbn_milli *highs, kbn_buffer *path) {
    for (size_t first = 0; first < plot->series->rows;) {
        size_t end = first;
        while (end < plot->series->rows && lows[end] != KBN_NO_VALUE && highs[end] != KBN_NO_VALUE &&
               (end == first || follows(plot, end)))
            end++;
        for (size_t row = first; row < end; row++)
            add_point(plot, row == first ? 'M' : 'L', highs, row, path);
        for (size_t row = end; row > first; row--)
            add_point(plot, 'L', lows, row - 1, path);
        kbn_buffer_add_text(path, end > first ? "Z" : "");
        first = KBN_MAX(end, first + 1);
    }
}

void kbn_plot_state(const kbn_plot *plot, kbn_link_state state, kbn_buffer *path) {
    const kbn_series *series = plot->series;
    for (size_t row = 0; row < series->rows; row++) {
        if (series->states[row] != state)
            continue;
        int left = kbn_plot_x(plot, series->wall_ms[row]);
        while (row + 1 < series->rows && series->states[row + 1] == state && follows(plot, row + 1))
            row++;
        bool next_is_known = row + 1 < series->rows && follows(plot, row + 1);
        int right =
            kbn_plot_x(plot, next_is_known ? series->wall_ms[row + 1] : series->wall_ms[row] + plot->step_ms);
        kbn_buffer_printf(path, "M%d 0H%dV%dH%dZ", left, KBN_MAX(right, left + 2), KBN_PLOT_SIZE, left);
    }
}
