#include "patterns/change_event.h"

#include <inttypes.h>

#include "records.h"

const kbn_change_class kbn_change_classes[KBN_CHANGE_KIND_COUNT] = {
    [KBN_LINK_CAME_UP] = {KBN_NS "LinkUp", 0},
    [KBN_LINK_WENT_DOWN] = {KBN_NS "LinkDown", 0},
    [KBN_LINK_WENT_UNKNOWN] = {KBN_NS "LinkUnknown", 0},
    [KBN_DELAY_ROSE] = {KBN_NS "DelayRose", KBN_METRIC_BIT(KBN_RTT)},
    [KBN_DELAY_FELL] = {KBN_NS "DelayFell", KBN_METRIC_BIT(KBN_RTT)},
    [KBN_LOSS_BEGAN] = {KBN_NS "LossBegan", KBN_METRIC_BIT(KBN_LOSS)},
    [KBN_LOSS_ENDED] = {KBN_NS "LossEnded", KBN_METRIC_BIT(KBN_LOSS)},
    [KBN_BROKER_FELL_SILENT] = {KBN_NS "BrokerSilent", 0},
    [KBN_BROKER_RETURNED] = {KBN_NS "BrokerReturned", 0},
    [KBN_ALERT_FIRED] = {KBN_NS "AlertFired", 0},
    [KBN_ALERT_RESOLVED] = {KBN_NS "AlertResolved", 0},
    [KBN_ALERT_FIRING] = {KBN_NS "FiringAlert", 0},
    [KBN_REROUTED] = {KBN_NS "Reroute", 0},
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
    kbn_triple_batch *statements;
    kbn_stream_term iri;
} node;

static void state(const node *n, const char *property, kbn_stream_term object) {
    KBN_APPEND(n->statements->triples, (kbn_stream_triple){n->iri, kbn_stream_iri(property), object});
}

static void state_broker(const node *n, const char *property, const char *name) {
    if (name)
        state(n, property,
              kbn_stream_iri(kbn_subject_iri(&(kbn_link_key){.from = name}, &n->statements->arena)));
}

static void state_number(const node *n, const char *property, kbn_milli value, const char *datatype) {
    const char *text = kbn_arena_strdup(&n->statements->arena, kbn_milli_format(value).text);
    state(n, property, kbn_stream_literal(text, datatype));
}

static void state_subject(const node *n, const kbn_change_event *change) {
    const kbn_link_key *subject = &change->subject;
    state_broker(n, subject->to ? KBN_NS "from" : KBN_NS "broker", subject->from);
    if (subject->to)
        state(n, KBN_NS "link", kbn_stream_iri(kbn_subject_iri(subject, &n->statements->arena)));
    if (subject->to && subject->kind == KBN_KIND_BROKER) {
        state_broker(n, KBN_NS "to", subject->to);
        state_number(n, KBN_NS "linksIn", (kbn_milli)change->links_in * 1000, KBN_XSD_NS "integer");
    }
}

void kbn_change_event_to_triples(const kbn_change_event *change, kbn_triple_batch *statements) {
    /* A firing alert keeps its IRI, so that stating it again makes its triples stay. */
    KBN_AUTO_FREE char *iri = change->kind == KBN_ALERT_FIRING
                                  ? kbn_format("urn:uuid:%s", kbn_uuid_format(change->alert).text)
                                  : kbn_format("urn:kbn:event:%" PRIu64, change->number);
    node n = {statements, kbn_stream_iri(kbn_arena_strdup(&statements->arena, iri))};
    const kbn_change_class *info = &kbn_change_classes[change->kind];
    state(&n, KBN_RDF_NS "type", kbn_stream_iri(info->class_iri));
    state_subject(&n, change);
    if (info->reads & KBN_METRIC_BIT(KBN_RTT)) {
        state_number(&n, KBN_NS "rtt_ms", change->value, KBN_XSD_NS "decimal");
        state_number(&n, KBN_NS "baseline_rtt_ms", change->baseline, KBN_XSD_NS "decimal");
    }
    if (info->reads & KBN_METRIC_BIT(KBN_LOSS))
        state_number(&n, KBN_NS "loss_pct", change->value, KBN_XSD_NS "decimal");
    if (change->rule) {
        state(&n, KBN_NS "rule", kbn_stream_literal(change->rule, NULL));
        state(&n, KBN_NS "severity", kbn_stream_literal(kbn_severity_names[change->severity], NULL));
    }
    state_broker(&n, KBN_NS "destination", change->destination);
    state_broker(&n, KBN_NS "oldNext", change->old_next);
    state_broker(&n, KBN_NS "next", change->next);
}

void kbn_triple_batch_free(kbn_triple_batch *statements) {
    free(statements->triples.items);
    kbn_arena_free(&statements->arena);
    *statements = (kbn_triple_batch){0};
}
