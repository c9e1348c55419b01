/* The vocabulary is that of Mosburger's stream reasoning framework, so that its queries run unchanged. */
#include <inttypes.h>

#include "gtfs.h"

#define TRANSIT_NS "http://kr.tuwien.ac.at/dhsr/"

static char *iri_of(kbn_transit_thing thing) {
    kbn_buffer iri = {0};
    kbn_buffer_printf(&iri, TRANSIT_NS "%s/", thing.kind);
    kbn_buffer_add_url(&iri, thing.id);
    kbn_buffer_add_url(&iri, thing.suffix ? thing.suffix : "");
    return kbn_buffer_take(&iri);
}

void kbn_transit_print(kbn_facts *facts, int64_t time_ms, kbn_transit_thing subject, const char *property,
                       kbn_stream_term object) {
    if (!facts)
        return;
    KBN_AUTO_FREE char *iri = iri_of(subject);
    KBN_AUTO_FREE char *predicate = kbn_format(TRANSIT_NS "%s", property);
    kbn_facts_print(facts, time_ms,
                    (kbn_stream_triple){kbn_stream_iri(iri), kbn_stream_iri(predicate), object});
}

void kbn_transit_print_number(kbn_facts *facts, int64_t time_ms, kbn_transit_thing subject,
                              const char *property, int64_t number) {
    KBN_AUTO_FREE char *text = kbn_format("%" PRId64, number);
    kbn_transit_print(facts, time_ms, subject, property, kbn_stream_literal(text, KBN_XSD_NS "integer"));
}

void kbn_transit_print_link(kbn_facts *facts, kbn_transit_thing subject, const char *property,
                            kbn_transit_thing object) {
    KBN_AUTO_FREE char *iri = iri_of(object);
    kbn_transit_print(facts, KBN_TIMELESS, subject, property, kbn_stream_iri(iri));
}
