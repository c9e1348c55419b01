/* parse.h: reads a report's <traceroute>, element by element. Each function adds the attributes that it does
 * not know to `*ignored`. */
#pragma once

#include "kbn/model/traceroute.h"
#include "plain_xml.h"

typedef struct {
    kbn_traceroute traceroute;
    kbn_ip_hop hops[KBN_MAX_IP_HOPS];
} kbn_traceroute_reader;

bool kbn_traceroute_read_start(kbn_traceroute_reader *reader, const kbn_xml_attribute *attributes,
                               size_t count, size_t *ignored, kbn_error *err);
bool kbn_traceroute_read_hop(kbn_traceroute_reader *reader, const kbn_xml_attribute *attributes, size_t count,
                             size_t *ignored, kbn_error *err);
/* Checks the whole, and returns a copy in the arena. It returns NULL on failure. */
const kbn_traceroute *kbn_traceroute_read_end(const kbn_traceroute_reader *reader, kbn_arena *arena,
                                              kbn_error *err);
