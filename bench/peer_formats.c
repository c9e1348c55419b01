#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "workload.h"

void kbn_write_influx(const kbn_report *report, kbn_buffer *out) {
    for (const kbn_link_report *link = report->links; link < report->links + report->link_count; link++) {
        kbn_buffer_printf(out, "link,from=%s,to=%s", report->broker, link->to);
        char separator = ' ';
        for (kbn_metric_set left = link->values.present; left; left &= left - 1, separator = ',') {
            kbn_buffer_add_char(out, separator);
            kbn_buffer_add_text(out, kbn_metrics[__builtin_ctz(left)].name);
            kbn_buffer_add_char(out, '=');
            kbn_buffer_add_text(out, kbn_milli_format(link->values.of[__builtin_ctz(left)]).text);
        }
        kbn_buffer_printf(out, " %" PRId64 "000000\n", report->time_ms);
    }
}

/* Protocol Buffers: a field's key, and a length and bytes. Every nested message here is under 128 bytes. */
static void put_field(kbn_buffer *out, unsigned field, const void *bytes, size_t size) {
    kbn_put_uint(out, field << 3 | 2);
    kbn_put_bytes(out, bytes, size);
}

static void put_label(kbn_buffer *series, const char *name, const char *value) {
    kbn_put_uint(series, 1 << 3 | 2);
    kbn_put_uint(series, 4 + strlen(name) + strlen(value));
    put_field(series, 1, name, strlen(name));
    put_field(series, 2, value, strlen(value));
}

static void put_sample(kbn_buffer *series, kbn_buffer *scratch, double value, int64_t wall_ms) {
    kbn_buffer_truncate(scratch, 0);
    kbn_put_uint(scratch, 1 << 3 | 1);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = htole64(bits);
    kbn_buffer_add(scratch, &bits, sizeof bits);
    kbn_put_uint(scratch, 2 << 3);
    kbn_put_uint(scratch, (uint64_t)wall_ms);
    put_field(series, 2, scratch->data, scratch->size);
}

/* Prometheus's remote write 1.0. Its Snappy block is one literal, which is the cheapest to read. */
void kbn_write_remote_write(const kbn_report *report, kbn_buffer *out) {
    KBN_AUTO_BUFFER request = {0};
    KBN_AUTO_BUFFER series = {0};
    KBN_AUTO_BUFFER scratch = {0};
    for (const kbn_link_report *link = report->links; link < report->links + report->link_count; link++) {
        for (kbn_metric_set left = link->values.present; left; left &= left - 1) {
            kbn_metric metric = (kbn_metric)__builtin_ctz(left);
            kbn_buffer_truncate(&series, 0);
            put_label(&series, "__name__", kbn_metrics[metric].name);
            put_label(&series, "from", report->broker);
            put_label(&series, "to", link->to);
            put_sample(&series, &scratch, (double)link->values.of[metric] / 1000, report->time_ms);
            put_field(&request, 1, series.data, series.size);
        }
    }
    size_t last = request.size - 1;
    const uint8_t literal[] = {63 << 2, (uint8_t)last, (uint8_t)(last >> 8), (uint8_t)(last >> 16),
                               (uint8_t)(last >> 24)};
    kbn_put_uint(out, request.size);
    kbn_buffer_add(out, literal, sizeof literal);
    kbn_buffer_add(out, request.data, request.size);
}
