#include "patterns/change_event.h"

#include <inttypes.h>

#include "records.h"

const kbn_change_class kbn_change_classes[KBN_CHANGE_KIND_COUNT] = {
    [KBN_LINK_CAME_UP] = {.class_iri = KBN_NS "LinkUp", .reads = 0},
    [KBN_LINK_WENT_DOWN] = {.class_iri = KBN_NS "LinkDown", .reads = 0},
    [KBN_LINK_WENT_UNKNOWN] = {.class_iri = KBN_NS "LinkUnknown", .reads = 0},
    [KBN_DELAY_ROSE] = {.class_iri = KBN_NS "DelayRose", .reads = KBN_METRIC_BIT(KBN_RTT)},
    [KBN_DELAY_FELL] = {.class_iri = KBN_NS "DelayFell", .reads = KBN_METRIC_BIT(KBN_RTT)},
    [KBN_LOSS_BEGAN] = {.class_iri = KBN_NS "LossBegan", .reads = KBN_METRIC_BIT(KBN_LOSS)},
    [KBN_LOSS_ENDED] = {.class_iri = KBN_NS "LossEnded", .reads = KBN_METRIC_BIT(KBN_LOSS)},
    [KBN_BROKER_FELL_SILENT] = {.class_iri = KBN_NS "BrokerSilent", .reads = 0},
    [KBN_BROKER_RETURNED] = {.class_iri = KBN_NS "BrokerReturned", .reads = 0},
    [KBN_ALERT_FIRED] = {.class_iri = KBN_NS "AlertFired", .reads = 0},
    [KBN_ALERT_RESOLVED] = {.class_iri = KBN_NS "AlertResolved", .reads = 0},
    [KBN_ALERT_FIRING] = {.class_iri = KBN_NS "FiringAlert", .reads = 0},
    [KBN_REROUTED] = {.class_iri = KBN_NS "Reroute", .reads = 0},
};

void kbn_change_event_encode(const kbn_change_event *change, kbn_buffer *out) {
    kbn_put_uint(out, change->kind);
    kbn_put_int(out, change->time_ms);
    kbn_put_uint(out, change->number);
    kbn_put_link_key(out, &change->subject);
    kbn_put_uint(out, change->links_in);
    kbn_put_uint(out, change->follows_cost);
    kbn_put_int(out, change->value);
    kbn_put_int(out, change->baseline);
    kbn_put_string(out, change->destination);
    kbn_put_string(out, change->old_next);
    kbn_put_string(out, change->next);
    kbn_put_string(out, change->rule);
    if (change->rule) {
        kbn_put_uint(out, change->severity);
        kbn_put_uuid(out, change->alert);
    }
}

bool kbn_change_event_next(kbn_cursor *in, kbn_change_event *change) {
    if (!kbn_cursor_more(in))
        return false;
    change->kind = kbn_get_below(in, KBN_CHANGE_KIND_COUNT);
    change->time_ms = kbn_get_int(in);
    change->number = kbn_get_uint(in);
    change->subject = kbn_get_link_key(in);
    change->links_in = kbn_get_uint(in);
    change->follows_cost = kbn_get_below(in, 2);
    change->value = kbn_get_int(in);
    change->baseline = kbn_get_int(in);
    change->destination = kbn_get_string(in);
    change->old_next = kbn_get_string(in);
    change->next = kbn_get_string(in);
    change->rule = kbn_get_string(in);
    if (change->rule) {
        change->severity = kbn_get_below(in, KBN_SEVERITY_COUNT);
        change->alert = kbn_get_uuid(in);
    }
    return !in->failed;
}

typedef struct {
    kbn_triple_batch *batch;
    kbn_stream_term iri;
} triple_writer;

static void add_triple(const triple_writer *writer, const char *property, kbn_stream_term object) {
    KBN_APPEND(
        writer->batch->triples,
        (kbn_stream_triple){.subject = writer->iri, .predicate = kbn_stream_iri(property), .object = object});
}

static void add_broker(const triple_writer *writer, const char *property, const char *name) {
    if (name)
        add_triple(writer, property,
                   kbn_stream_iri(kbn_subject_iri(&(kbn_link_key){.from = name}, &writer->batch->arena)));
}

static void add_number(const triple_writer *writer, const char *property, kbn_milli value,
                       const char *datatype) {
    const char *text = kbn_arena_strdup(&writer->batch->arena, kbn_milli_format(value).text);
    add_triple(writer, property, kbn_stream_literal(text, datatype));
}

static void add_subject(const triple_writer *writer, const kbn_change_event *change) {
    const kbn_link_key *subject = &change->subject;
    add_broker(writer, subject->to ? KBN_NS "from" : KBN_NS "broker", subject->from);
    if (subject->to)
        add_triple(writer, KBN_NS "link", kbn_stream_iri(kbn_subject_iri(subject, &writer->batch->arena)));
    if (subject->to && subject->kind == KBN_KIND_BROKER) {
        add_broker(writer, KBN_NS "to", subject->to);
        add_number(writer, KBN_NS "linksIn", (kbn_milli)change->links_in * 1000, KBN_XSD_NS "integer");
    }
}

void kbn_change_event_to_triples(const kbn_change_event *change, kbn_triple_batch *batch) {
    /* A firing alert keeps its IRI, so that stating it again makes its triples stay. */
    KBN_AUTO_FREE char *iri = change->kind == KBN_ALERT_FIRING
                                  ? kbn_format("urn:uuid:%s", kbn_uuid_format(change->alert).text)
                                  : kbn_format("urn:kbn:event:%" PRIu64, change->number);
    triple_writer writer = {.batch = batch, .iri = kbn_stream_iri(kbn_arena_strdup(&batch->arena, iri))};
    const kbn_change_class *info = &kbn_change_classes[change->kind];
    add_triple(&writer, KBN_RDF_NS "type", kbn_stream_iri(info->class_iri));
    add_subject(&writer, change);
    if (info->reads & KBN_METRIC_BIT(KBN_RTT)) {
        add_number(&writer, KBN_NS "rtt_ms", change->value, KBN_XSD_NS "decimal");
        add_number(&writer, KBN_NS "baseline_rtt_ms", change->baseline, KBN_XSD_NS "decimal");
    }
    if (info->reads & KBN_METRIC_BIT(KBN_LOSS))
        add_number(&writer, KBN_NS "loss_pct", change->value, KBN_XSD_NS "decimal");
    if (change->rule) {
        add_triple(&writer, KBN_NS "rule", kbn_stream_literal(change->rule, NULL));
        add_triple(&writer, KBN_NS "severity",
                   kbn_stream_literal(kbn_severity_names[change->severity], NULL));
    }
    add_broker(&writer, KBN_NS "destination", change->destination);
    add_broker(&writer, KBN_NS "oldNext", change->old_next);
    add_broker(&writer, KBN_NS "next", change->next);
}

void kbn_triple_batch_free(kbn_triple_batch *batch) {
    free(batch->triples.items);
    kbn_arena_free(&batch->arena);
    *batch = (kbn_triple_batch){0};
}
