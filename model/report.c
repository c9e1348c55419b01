/* Writes reports, as XML and in the compact form. report_parse.c reads the XML. */
#include "kbn/model/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

kbn_link_key kbn_link_report_key(const kbn_report *report, const kbn_link_report *link) {
    return (kbn_link_key){.from = report->broker, .to = link->to, .name = link->name, .kind = link->kind};
}

bool kbn_link_report_has_usage(const kbn_link_report *link) {
    for (size_t purpose = 0; purpose < KBN_MONITOR_PURPOSE_COUNT; purpose++)
        if (link->used_bytes[purpose])
            return true;
    return false;
}

static int by_key(const void *left, const void *right) {
    const kbn_link_report *a = left, *b = right;
    return kbn_link_key_compare(&(kbn_link_key){.from = NULL, .to = a->to, .name = a->name, .kind = a->kind},
                                &(kbn_link_key){.from = NULL, .to = b->to, .name = b->name, .kind = b->kind});
}

void kbn_report_sort(kbn_report *report) {
    /* Monitors send their links in order, so a sort is seldom needed. */
    for (size_t i = 1; i < report->link_count; i++) {
        if (by_key(&report->links[i - 1], &report->links[i]) > 0) {
            kbn_sort(report->links, report->link_count, sizeof *report->links, by_key);
            return;
        }
    }
}

void kbn_report_batch_free(kbn_report_batch *batch) {
    free(batch->reports.items);
    kbn_arena_free(&batch->arena);
    *batch = (kbn_report_batch){0};
}

static void write_attribute(kbn_buffer *out, const char *name, const char *value) {
    if (!value)
        return;
    kbn_buffer_add_char(out, ' ');
    kbn_buffer_add_text(out, name);
    kbn_buffer_add_text(out, "=\"");
    kbn_buffer_add_xml(out, value);
    kbn_buffer_add_char(out, '"');
}

static void write_link(const kbn_link_report *link, kbn_buffer *out) {
    kbn_buffer_add_text(out, "  <link");
    write_attribute(out, "to", link->to);
    write_attribute(out, "name", link->name);
    write_attribute(out, "kind", link->kind == KBN_KIND_BROKER ? NULL : kbn_link_kind_names[link->kind]);
    write_attribute(out, "state", kbn_link_state_names[link->state]);
    for (kbn_metric metric = 0; metric < KBN_METRIC_COUNT; metric++)
        if (kbn_values_has(&link->values, metric))
            write_attribute(out, kbn_metrics[metric].name, kbn_milli_format(link->values.of[metric]).text);
    for (size_t i = 0; i < link->values.custom_count; i++)
        write_attribute(out, link->values.custom[i].name,
                        kbn_milli_format(link->values.custom[i].value).text);
    for (kbn_note note = 0; note < KBN_NOTE_COUNT; note++)
        write_attribute(out, kbn_notes[note].name, link->notes[note]);
    for (size_t purpose = 0; purpose < KBN_MONITOR_PURPOSE_COUNT; purpose++)
        if (link->used_bytes[purpose])
            kbn_buffer_printf(out, " %s=\"%" PRId64 "\"", kbn_purposes[purpose].attribute,
                              link->used_bytes[purpose]);
    if (!link->traceroute) {
        kbn_buffer_add_text(out, "/>\n");
        return;
    }
    kbn_buffer_add_text(out, ">\n");
    kbn_traceroute_write(link->traceroute, out);
    kbn_buffer_add_text(out, "  </link>\n");
}

static void write_service(const kbn_service *service, kbn_buffer *out) {
    if (service->state != KBN_SERVICE_UNKNOWN)
        write_attribute(out, "service", kbn_service_state_names[service->state]);
    write_attribute(out, "service_partial", service->partial ? "true" : NULL);
    kbn_custom_value values[KBN_MAX_SERVICE_VALUES];
    for (size_t i = 0, count = kbn_service_list(service, values); i < count; i++)
        write_attribute(out, values[i].name, kbn_milli_format(values[i].value).text);
    for (kbn_service_note note = 0; note < KBN_SERVICE_NOTE_COUNT; note++)
        write_attribute(out, kbn_service_note_names[note], service->notes[note]);
}

void kbn_report_write(const kbn_report *report, kbn_buffer *out) {
    kbn_buffer_printf(out, "<report version=\"%d\"", KBN_REPORT_VERSION);
    write_attribute(out, "broker", report->broker);
    write_attribute(out, "run", report->run);
    if (report->seq != KBN_NOT_GIVEN)
        kbn_buffer_printf(out, " seq=\"%" PRId64 "\"", report->seq);
    if (report->time_ms != KBN_NOT_GIVEN)
        write_attribute(out, "time", kbn_time_format(report->time_ms).text);
    kbn_buffer_printf(out, " interval_ms=\"%" PRId64 "\"", report->interval_ms);
    if (report->certificate_ends_ms)
        write_attribute(out, "certificate_ends", kbn_time_format(report->certificate_ends_ms).text);
    write_attribute(out, "partial", report->partial ? "true" : NULL);
    write_attribute(out, "backlog", report->backlog ? "true" : NULL);
    if (report->service)
        write_service(report->service, out);
    kbn_buffer_add_text(out, ">\n");
    for (size_t i = 0; i < report->link_count; i++)
        write_link(&report->links[i], out);
    kbn_buffer_add_text(out, "</report>\n");
}

void kbn_link_report_encode(const kbn_link_report *link, kbn_buffer *out) {
    kbn_put_string(out, link->to);
    kbn_put_string(out, link->name);
    kbn_put_uint(out, link->kind);
    kbn_put_uint(out, link->state);
    size_t notes = KBN_NOTE_COUNT;
    while (notes && !link->notes[notes - 1])
        notes--;
    kbn_put_uint(out, notes);
    for (size_t note = 0; note < notes; note++)
        kbn_put_string(out, link->notes[note]);
    kbn_put_uint(out, link->values.present);
    for (kbn_metric_set left = link->values.present; left; left &= left - 1)
        kbn_put_uint(out, (uint64_t)link->values.of[__builtin_ctz(left)]);
    kbn_put_uint(out, link->values.custom_count);
    for (size_t i = 0; i < link->values.custom_count; i++) {
        kbn_put_string(out, link->values.custom[i].name);
        kbn_put_int(out, link->values.custom[i].value);
    }
}

void kbn_link_report_decode(kbn_cursor *in, kbn_arena *arena, kbn_link_report *link) {
    *link = (kbn_link_report){.to = kbn_get_text(in)};
    link->name = kbn_get_string(in);
    link->kind = kbn_get_below(in, KBN_LINK_KIND_COUNT);
    link->state = kbn_get_below(in, KBN_LINK_STATE_COUNT);
    for (size_t note = 0, notes = kbn_get_below(in, KBN_NOTE_COUNT + 1); note < notes; note++)
        link->notes[note] = kbn_get_string(in);
    kbn_values *values = &link->values;
    values->present = kbn_get_below(in, KBN_ALL_METRICS + 1);
    for (kbn_metric_set left = values->present; left; left &= left - 1)
        values->of[__builtin_ctz(left)] = (kbn_milli)kbn_get_uint(in);
    values->custom_count = kbn_get_below(in, KBN_MAX_CUSTOM_METRICS + 1);
    if (values->custom_count)
        values->custom = kbn_arena_alloc(arena, values->custom_count, sizeof *values->custom);
    for (size_t i = 0; i < values->custom_count; i++) {
        snprintf(values->custom[i].name, sizeof values->custom[i].name, "%s", kbn_get_text(in));
        values->custom[i].value = kbn_get_int(in);
    }
}

/* A report ends with any number of sections, each a kind and its bytes. A reader skips the kinds that it does
 * not know. These values are stored, so they must not be renumbered. */
typedef enum { SECTION_TRACEROUTE, SECTION_SERVICE } section_kind;

static void put_section(section_kind kind, const kbn_buffer *content, kbn_buffer *out) {
    kbn_put_uint(out, kind);
    kbn_put_bytes(out, kbn_buffer_text(content), content->size);
}

static void put_traceroutes(const kbn_report *report, kbn_buffer *out) {
    for (size_t i = 0; i < report->link_count; i++) {
        if (!report->links[i].traceroute)
            continue;
        KBN_AUTO_BUFFER content = {0};
        kbn_put_uint(&content, i);
        kbn_traceroute_encode(report->links[i].traceroute, &content);
        put_section(SECTION_TRACEROUTE, &content, out);
    }
}

static void put_service(const kbn_service *service, kbn_buffer *out) {
    if (!service)
        return;
    KBN_AUTO_BUFFER content = {0};
    kbn_service_encode(service, &content);
    put_section(SECTION_SERVICE, &content, out);
}

static void get_traceroute(kbn_cursor *in, kbn_arena *arena, kbn_report *report) {
    size_t index = kbn_get_below(in, report->link_count);
    kbn_traceroute *traceroute = kbn_arena_alloc(arena, 1, sizeof *traceroute);
    kbn_ip_hop room[KBN_MAX_IP_HOPS];
    *traceroute = kbn_traceroute_decode(in, room);
    traceroute->hops = memcpy(kbn_arena_alloc(arena, traceroute->hop_count, sizeof *room), room,
                              traceroute->hop_count * sizeof *room);
    if (!in->failed)
        report->links[index].traceroute = traceroute;
}

static void get_sections(kbn_cursor *in, kbn_arena *arena, kbn_report *report) {
    while (!in->failed && kbn_cursor_more(in)) {
        uint64_t kind = kbn_get_uint(in);
        kbn_cursor content = kbn_get_bytes(in);
        if (kind == SECTION_TRACEROUTE)
            get_traceroute(&content, arena, report);
        else if (kind == SECTION_SERVICE)
            report->service = kbn_service_decode(&content, arena);
        in->failed |= content.failed;
    }
}

void kbn_report_encode(const kbn_report *report, kbn_buffer *out) {
    kbn_put_string(out, report->broker);
    kbn_put_string(out, report->run);
    kbn_put_int(out, report->seq);
    kbn_put_int(out, report->time_ms);
    kbn_put_int(out, report->interval_ms);
    kbn_put_uint(out, report->partial);
    kbn_put_uint(out, report->backlog);
    kbn_put_uint(out, report->link_count);
    for (size_t i = 0; i < report->link_count; i++)
        kbn_link_report_encode(&report->links[i], out);
    /* The rest comes only if it is set, so that the format of earlier releases is a part of this one. */
    KBN_AUTO_BUFFER sections = {0};
    put_traceroutes(report, &sections);
    put_service(report->service, &sections);
    bool has_usage = sections.size != 0;
    for (size_t i = 0; i < report->link_count && !has_usage; i++)
        has_usage = kbn_link_report_has_usage(&report->links[i]);
    if (report->certificate_ends_ms || has_usage)
        kbn_put_int(out, report->certificate_ends_ms);
    for (size_t i = 0; has_usage && i < report->link_count; i++)
        for (size_t purpose = 0; purpose < KBN_MONITOR_PURPOSE_COUNT; purpose++)
            kbn_put_uint(out, (uint64_t)report->links[i].used_bytes[purpose]);
    if (sections.size)
        kbn_buffer_add(out, sections.data, sections.size);
}

static int64_t get_used_bytes(kbn_cursor *in) {
    uint64_t bytes = kbn_get_uint(in);
    return (int64_t)KBN_MIN(bytes, (uint64_t)KBN_MOST_USAGE_BYTES);
}

bool kbn_report_decode(kbn_cursor *in, kbn_arena *arena, kbn_report *report) {
    report->broker = kbn_get_text(in);
    report->run = kbn_get_string(in);
    report->seq = kbn_get_int(in);
    report->time_ms = kbn_get_int(in);
    report->interval_ms = kbn_get_int(in);
    report->partial = kbn_get_below(in, 2);
    report->backlog = kbn_get_below(in, 2);
    report->link_count = kbn_get_below(in, KBN_MAX_LINKS_PER_BROKER + 1);
    report->service = NULL;
    report->links = arena ? kbn_arena_alloc(arena, report->link_count, sizeof *report->links) : NULL;
    for (size_t i = 0; arena && i < report->link_count; i++)
        kbn_link_report_decode(in, arena, &report->links[i]);
    report->certificate_ends_ms = arena && kbn_cursor_more(in) ? kbn_get_int(in) : 0;
    for (size_t i = 0; arena && i < report->link_count && kbn_cursor_more(in); i++)
        for (size_t purpose = 0; purpose < KBN_MONITOR_PURPOSE_COUNT; purpose++)
            report->links[i].used_bytes[purpose] = get_used_bytes(in);
    if (arena)
        get_sections(in, arena, report);
    return !in->failed;
}
