/* pages.h: reads the pages on which brokers give their figures. No clock or I/O.
 *
 * Both functions fill an empty reading with what is sound, and return false if that is not all. `page` must
 * have a NUL after its `size` bytes. */
#pragma once

#include "kbn/model/metric_mapping.h"
#include "service/figures.h"

/* Reads Prometheus's text format, or OpenMetrics. A page that is malformed or cut short gives no value. */
bool kbn_prometheus_read(const char *page, size_t size, const kbn_metric_mapping *mapping,
                         kbn_reading *reading, kbn_error *err);
/* Reads /varz of a NATS server. */
bool kbn_nats_varz_read(const char *page, size_t size, kbn_reading *reading, kbn_error *err);
