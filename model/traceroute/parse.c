#include "traceroute/parse.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "kbn/base/clock.h"

enum { MOST_RTT_MS = 600000, MOST_LOSS_PCT = 100 };

/* No good value is nearly this long, so one that is cut short is still refused. */
typedef struct {
    char text[96];
} value_text;

static value_text value_of(const kbn_xml_attribute *attribute) {
    value_text value;
    snprintf(value.text, sizeof value.text, "%.*s", (int)KBN_MIN(attribute->length, sizeof value.text - 1),
             attribute->value);
    return value;
}

static bool read_traceroute_attribute(const char *name, const char *value, kbn_traceroute *traceroute,
                                      size_t *ignored, kbn_error *err) {
    int64_t number = 0;
    bool is_good = true;
    if (strcasecmp(name, "time") == 0) {
        is_good = kbn_time_parse(value, &number, err);
        traceroute->wall_ms = KBN_MAX(number, 0);
    } else if (strcasecmp(name, "cut") == 0) {
        is_good = kbn_parse_switch(value, &traceroute->is_cut, err);
    } else if (strcasecmp(name, "mtu_black_hole") == 0) {
        is_good = kbn_parse_switch(value, &traceroute->has_black_hole, err);
    } else if (strcasecmp(name, "path_mtu") == 0) {
        is_good = kbn_parse_integer(value, KBN_MIN_PATH_MTU, KBN_MAX_PATH_MTU, &number, err);
        traceroute->mtu = (uint16_t)number;
    } else if (strcasecmp(name, "black_hole_hop") == 0) {
        is_good = kbn_parse_integer(value, 1, KBN_MAX_IP_HOPS, &number, err);
        traceroute->black_hole_hop = (uint8_t)number;
    } else {
        ++*ignored;
    }
    return is_good;
}

bool kbn_traceroute_read_start(kbn_traceroute_reader *reader, const kbn_xml_attribute *attributes,
                               size_t count, size_t *ignored, kbn_error *err) {
    reader->traceroute = (kbn_traceroute){.hops = reader->hops};
    for (const kbn_xml_attribute *each = attributes; each < attributes + count; each++)
        if (!read_traceroute_attribute(each->name, value_of(each).text, &reader->traceroute, ignored, err))
            return kbn_fail_within(err, "%.80s", each->name);
    return true;
}

static bool read_thousandths(const char *text, int most, int32_t *value, kbn_error *err) {
    kbn_milli number;
    if (!kbn_milli_parse(text, strlen(text), &number) || number < 0 || number > (kbn_milli)most * 1000)
        return kbn_fail(err, "\"%.60s\" is not a number from 0 to %d; leave out what was not measured", text,
                        most);
    *value = (int32_t)number;
    return true;
}

static bool read_hop_attribute(const char *name, const char *value, kbn_ip_hop *hop, size_t *ignored,
                               kbn_error *err) {
    if (strcasecmp(name, "address") == 0)
        return kbn_ip_parse(value, &hop->address) ||
               kbn_fail(err, "\"%.60s\" is not an IP address; leave it out for a hop that does not answer",
                        value);
    if (strcasecmp(name, "rtt_ms") == 0)
        return read_thousandths(value, MOST_RTT_MS, &hop->rtt_us, err);
    if (strcasecmp(name, "loss_pct") == 0)
        return read_thousandths(value, MOST_LOSS_PCT, &hop->loss, err);
    if (strcasecmp(name, "balanced") == 0)
        return kbn_parse_switch(value, &hop->is_balanced, err);
    ++*ignored;
    return true;
}

bool kbn_traceroute_read_hop(kbn_traceroute_reader *reader, const kbn_xml_attribute *attributes, size_t count,
                             size_t *ignored, kbn_error *err) {
    if (reader->traceroute.hop_count == KBN_MAX_IP_HOPS)
        return kbn_fail(err, "a traceroute can have at most %d hops", KBN_MAX_IP_HOPS);
    kbn_ip_hop hop = {.rtt_us = KBN_NOT_MEASURED, .loss = KBN_NOT_MEASURED};
    for (const kbn_xml_attribute *each = attributes; each < attributes + count; each++)
        if (!read_hop_attribute(each->name, value_of(each).text, &hop, ignored, err))
            return kbn_fail_within(err, "%.80s", each->name);
    /* traceroute(8) and mtr give a silent hop a loss of 100%, which says nothing of the path. */
    if (!kbn_ip_is_set(&hop.address))
        hop = (kbn_ip_hop){.rtt_us = KBN_NOT_MEASURED, .loss = KBN_NOT_MEASURED};
    reader->hops[reader->traceroute.hop_count++] = hop;
    return true;
}

static bool check(const kbn_traceroute *traceroute, kbn_error *err) {
    size_t count = traceroute->hop_count;
    bool last_answers = count && kbn_ip_is_set(&traceroute->hops[count - 1].address);
    if (traceroute->is_cut && (!count || last_answers))
        return kbn_fail(err, "a traceroute that is cut must end with an empty <hop/>");
    if (!traceroute->is_cut && count && !last_answers)
        return kbn_fail(err, "the last hop has no address; give the traceroute cut=\"true\"");
    if (traceroute->has_black_hole && !traceroute->mtu)
        return kbn_fail(err, "mtu_black_hole needs path_mtu, the largest packet that gets through");
    if (traceroute->black_hole_hop > count)
        return kbn_fail(err, "black_hole_hop is %u, but there are only %zu hops", traceroute->black_hole_hop,
                        count);
    return true;
}

const kbn_traceroute *kbn_traceroute_read_end(const kbn_traceroute_reader *reader, kbn_arena *arena,
                                              kbn_error *err) {
    if (!check(&reader->traceroute, err))
        return NULL;
    size_t hops_size = reader->traceroute.hop_count * sizeof(kbn_ip_hop);
    kbn_traceroute *copy = kbn_arena_alloc(arena, 1, sizeof *copy + hops_size);
    *copy = reader->traceroute;
    copy->hops = memcpy(copy + 1, reader->hops, hops_size);
    return copy;
}
