/* forecast.h: a link's next round trip, and its usual one.
 * As in the Network Weather Service, several predictors run side by side, and the one that has erred
 * least so far is used. */
#pragma once

#include "kbn/base/binary.h"

enum { KBN_FORECAST_WINDOW = 9, KBN_FORECAST_AVERAGES = 2, KBN_PREDICTOR_COUNT = 6 };

/* A zeroed forecast has no sample yet. All values are in ms. */
typedef struct {
    uint32_t samples;
    float recent[KBN_FORECAST_WINDOW]; /* The newest comes first. */
    float predictions[KBN_PREDICTOR_COUNT];
    float errors[KBN_PREDICTOR_COUNT];
    double baseline;
} kbn_forecast;

/* `elapsed_ms` is the time since the sample before. */
void kbn_forecast_add(kbn_forecast *forecast, double rtt_ms, int64_t elapsed_ms);
double kbn_forecast_next(const kbn_forecast *forecast); /* The forecast must have a sample. */

void kbn_forecast_encode(const kbn_forecast *forecast, kbn_buffer *out);
void kbn_forecast_decode(kbn_cursor *in, kbn_forecast *forecast);
