#include "patterns/happening.h"

#include <inttypes.h>

#include "records.h"

const kbn_happening_info kbn_happenings[KBN_HAPPENING_KIND_COUNT] = {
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

void kbn_happening_encode(const kbn_happening *happening, kbn_buffer *out) {
    kbn_put_uint(out, happening->kind);
    kbn_put_int(out, happening->time_ms);
    kbn_put_uint(out, happening->number);
    kbn_put_link_key(out, &happening->subject);
    kbn_put_uint(out, happening->links_in);
    kbn_put_uint(out, happening->follows_cost);
    kbn_put_int(out, happening->value);
    kbn_put_int(out, happening->baseline);
    kbn_put_string(out, happening->destination);
    kbn_put_string(out, happening->old_next);
    kbn_put_string(out, happening->next);
    kbn_put_string(out, happening->rule);
    if (happening->rule) {
        kbn_put_uint(out, happening->severity);
        kbn_put_uuid(out, happening->alert);
    }
}

bool kbn_happening_next(kbn_cursor *in, kbn_happening *happening) {
    if (!kbn_cursor_more(in))
        return false;
    happening->kind = kbn_get_below(in, KBN_HAPPENING_KIND_COUNT);
    happening->time_ms = kbn_get_int(in);
    happening->number = kbn_get_uint(in);
    happening->subject = kbn_get_link_key(in);
    happening->links_in = kbn_get_uint(in);
    happening->follows_cost = kbn_get_below(in, 2);
    happening->value = kbn_get_int(in);
    happening->baseline = kbn_get_int(in);
    happening->destination = kbn_get_string(in);
    happening->old_next = kbn_get_string(in);
    happening->next = kbn_get_string(in);
    happening->rule = kbn_get_string(in);
    if (happening->rule) {
        happening->severity = kbn_get_below(in, KBN_SEVERITY_COUNT);
        happening->alert = kbn_get_uuid(in);
    }
    return !in->failed;
}

typedef struct {
    kbn_statements *statements;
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

static void state_subject(const node *n, const kbn_happening *happening) {
    const kbn_link_key *subject = &happening->subject;
    state_broker(n, subject->to ? KBN_NS "from" : KBN_NS "broker", subject->from);
    if (subject->to)
        state(n, KBN_NS "link", kbn_stream_iri(kbn_subject_iri(subject, &n->statements->arena)));
    if (subject->to && subject->kind == KBN_KIND_BROKER) {
        state_broker(n, KBN_NS "to", subject->to);
        state_number(n, KBN_NS "linksIn", (kbn_milli)happening->links_in * 1000, KBN_XSD_NS "integer");
    }
}

void kbn_happening_state(const kbn_happening *happening, kbn_statements *statements) {
    /* A firing alert keeps its IRI, so that stating it again makes its triples stay. */
    KBN_AUTO_FREE char *iri = happening->kind == KBN_ALERT_FIRING
                                  ? kbn_format("urn:uuid:%s", kbn_uuid_format(happening->alert).text)
                                  : kbn_format("urn:kbn:event:%" PRIu64, happening->number);
    node n = {statements, kbn_stream_iri(kbn_arena_strdup(&statements->arena, iri))};
    const kbn_happening_info *info = &kbn_happenings[happening->kind];
    state(&n, KBN_RDF_NS "type", kbn_stream_iri(info->class_iri));
    state_subject(&n, happening);
    if (info->reads & KBN_METRIC_BIT(KBN_RTT)) {
        state_number(&n, KBN_NS "rtt_ms", happening->value, KBN_XSD_NS "decimal");
        state_number(&n, KBN_NS "baseline_rtt_ms", happening->baseline, KBN_XSD_NS "decimal");
    }
    if (info->reads & KBN_METRIC_BIT(KBN_LOSS))
        state_number(&n, KBN_NS "loss_pct", happening->value, KBN_XSD_NS "decimal");
    if (happening->rule) {
        state(&n, KBN_NS "rule", kbn_stream_literal(happening->rule, NULL));
        state(&n, KBN_NS "severity", kbn_stream_literal(kbn_severity_names[happening->severity], NULL));
    }
    state_broker(&n, KBN_NS "destination", happening->destination);
    state_broker(&n, KBN_NS "oldNext", happening->old_next);
    state_broker(&n, KBN_NS "next", happening->next);
}

void kbn_statements_free(kbn_statements *statements) {
    free(statements->triples.items);
    kbn_arena_free(&statements->arena);
    *statements = (kbn_statements){0};
}
