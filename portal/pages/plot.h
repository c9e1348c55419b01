/* plot.h: scales and SVG paths for a link's history. Both axes run from 0 to KBN_PLOT_SIZE, and the page
 * stretches the result. */
#pragma once

#include "kbn/aggregator/history.h"

enum { KBN_PLOT_SIZE = 1000, KBN_PLOT_MOST_ROWS = 400 };

typedef struct {
    const kbn_series *series;
    int64_t start_wall_ms, end_wall_ms, step_ms;
    int64_t gap_ms;           /* Rows further apart than this are not joined. */
    double least, most, tick; /* These make the value axis. */
} kbn_plot;

/* Returns the shortest round duration of which at most `count` cover `length_ms`. */
int64_t kbn_plot_round_step(int64_t length_ms, int64_t count);
/* Derives `gap_ms` from the usual distance of the rows, so that missing data is a gap whatever the report
 * interval. */
int64_t kbn_plot_find_gap(const kbn_series *series, int64_t step_ms);
/* Sets the value axis to round numbers around zero, `least` and `most`. */
void kbn_plot_scale(kbn_plot *plot, double least, double most);

int kbn_plot_x(const kbn_plot *plot, int64_t wall_ms);
int kbn_plot_y(const kbn_plot *plot, double value);
/* Returns the x of the middle of the row's step. */
int kbn_plot_row_x(const kbn_plot *plot, size_t row);

/* Each of these three appends to an SVG path. With `classes`, one for each row, the line has only the
 * stretches that lead to a row of class `wanted`. */
void kbn_plot_line(const kbn_plot *plot, const kbn_milli *values, const uint8_t *classes, uint8_t wanted,
                   kbn_buffer *path);
void kbn_plot_band(const kbn_plot *plot, const kbn_milli *lows, const kbn_milli *highs, kbn_buffer *path);
/* Draws strips of full height where the link was in that state. */
void kbn_plot_state(const kbn_plot *plot, kbn_link_state state, kbn_buffer *path);
