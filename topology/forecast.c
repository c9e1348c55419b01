#include "kbn/topology/forecast.h"

#include <math.h>
#include <string.h>

/* The predictors: the last value; medians of the last 3, 5 and 9; and two moving averages. */
enum { LAST_VALUE, FIRST_MEDIAN, FIRST_AVERAGE = KBN_PREDICTOR_COUNT - KBN_FORECAST_AVERAGES };
static const float average_gains[KBN_FORECAST_AVERAGES] = {0.4F, 0.1F};

/* Old errors fade, so that a link whose nature changes can change its predictor. */
#define ERROR_MEMORY 0.999F

/* A lasting change takes about this long to count as usual, so an incident does not raise its own bar. */
#define BASELINE_MEMORY_MS 3600000.0
#define BASELINE_SLACK_MS 2.0

static void predict_medians(kbn_forecast *f) {
    /* An insertion sort without branches: noisy samples would mispredict half of them. */
    float sorted[KBN_FORECAST_WINDOW];
    size_t predictor = FIRST_MEDIAN;
    for (size_t count = 0; count < KBN_FORECAST_WINDOW; count++) {
        float carried = f->recent[count];
        for (size_t i = 0; i < count; i++) {
            float low = KBN_MIN(sorted[i], carried);
            carried = KBN_MAX(sorted[i], carried);
            sorted[i] = low;
        }
        sorted[count] = carried;
        if (count == 2 || count == 4 || count == 8)
            f->predictions[predictor++] = sorted[count / 2];
    }
}

static void follow_baseline(kbn_forecast *f, double rtt_ms, int64_t elapsed_ms) {
    double gain = fmin((double)elapsed_ms / BASELINE_MEMORY_MS, 0.1);
    double reach = f->baseline + BASELINE_SLACK_MS, deviation = rtt_ms - f->baseline;
    if (deviation > reach)
        f->baseline += gain * reach;
    else
        f->baseline += fmax(gain, 1.0 / f->samples) * deviation;
}

void kbn_forecast_add(kbn_forecast *f, double rtt_ms, int64_t elapsed_ms) {
    float sample = (float)rtt_ms;
    if (f->samples == 0) {
        f->baseline = rtt_ms;
        for (size_t i = 0; i < KBN_FORECAST_WINDOW; i++)
            f->recent[i] = sample;
        for (size_t i = 0; i < KBN_PREDICTOR_COUNT; i++)
            f->predictions[i] = sample;
    }
    f->samples += f->samples < UINT32_MAX;
    for (size_t i = 0; i < KBN_PREDICTOR_COUNT; i++) {
        float error = f->errors[i] * ERROR_MEMORY + fabsf(f->predictions[i] - sample);
        f->errors[i] = error < 1e-9F ? 0 : error; /* Denormal numbers are slow. */
    }
    memmove(f->recent + 1, f->recent, sizeof f->recent - sizeof *f->recent);
    f->recent[0] = f->predictions[LAST_VALUE] = sample;
    predict_medians(f);
    for (size_t i = 0; i < KBN_FORECAST_AVERAGES; i++)
        f->predictions[FIRST_AVERAGE + i] += average_gains[i] * (sample - f->predictions[FIRST_AVERAGE + i]);
    follow_baseline(f, rtt_ms, elapsed_ms);
}

double kbn_forecast_next(const kbn_forecast *f) {
    size_t best = 0;
    for (size_t i = 1; i < KBN_PREDICTOR_COUNT; i++)
        if (f->errors[i] < f->errors[best])
            best = i;
    return f->predictions[best];
}

void kbn_forecast_encode(const kbn_forecast *f, kbn_buffer *out) {
    kbn_put_uint(out, f->samples);
    kbn_put_double(out, f->baseline);
    for (size_t i = 0; i < KBN_FORECAST_WINDOW; i++)
        kbn_put_double(out, f->recent[i]);
    for (size_t i = 0; i < KBN_PREDICTOR_COUNT; i++) {
        kbn_put_double(out, f->predictions[i]);
        kbn_put_double(out, f->errors[i]);
    }
}

void kbn_forecast_decode(kbn_cursor *in, kbn_forecast *f) {
    f->samples = (uint32_t)kbn_get_uint(in);
    f->baseline = kbn_get_double(in);
    for (size_t i = 0; i < KBN_FORECAST_WINDOW; i++)
        f->recent[i] = (float)kbn_get_double(in);
    for (size_t i = 0; i < KBN_PREDICTOR_COUNT; i++) {
        f->predictions[i] = (float)kbn_get_double(in);
        f->errors[i] = (float)kbn_get_double(in);
    }
}
