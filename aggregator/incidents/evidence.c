#include "incidents/evidence.h"

#include <string.h>

#include "kbn/aggregator/attributes.h"
#include "kbn/aggregator/paths.h"
#include "kbn/base/text.h"

static const char *own_provider(const kbn_link *link) {
    kbn_labels labels = kbn_labels_of(link->from, &link->key);
    KBN_EACH (label, labels)
        if (strcmp(label->name, "provider") == 0)
            return label->value;
    return NULL;
}

const char *kbn_link_provider(const kbn_network *network, const kbn_link *link) {
    const char *provider = own_provider(link);
    const kbn_link *back = provider ? NULL : kbn_link_way_back(network, link);
    return back ? own_provider(back) : provider;
}

/* The last hop is the far host, which is a suspect as a site. */
static size_t count_routers(const kbn_traceroute *path) {
    return path ? path->hop_count - 1U : 0;
}

static bool has_hop(const kbn_link *link, const char *address) {
    const kbn_traceroute *path = kbn_link_hops(link);
    for (size_t i = 0; i < count_routers(path); i++)
        if (strcmp(kbn_ip_format(&path->hops[i].address).text, address) == 0)
            return true;
    return false;
}

bool kbn_link_depends_on(const kbn_network *network, const kbn_link *link, const kbn_cause *cause) {
    const kbn_link *back = kbn_link_way_back(network, link);
    switch (cause->kind) {
    case KBN_CAUSE_SITE:
        return kbn_text_equal(cause->subject.from, link->key.from) ||
               kbn_text_equal(cause->subject.from, link->key.to);
    case KBN_CAUSE_BROKER:
        return kbn_text_equal(cause->subject.from, link->key.to);
    case KBN_CAUSE_LINK:
        return kbn_link_key_compare(&cause->subject, &link->key) == 0 ||
               (back && kbn_link_key_compare(&cause->subject, &back->key) == 0);
    case KBN_CAUSE_PROVIDER:
        return kbn_text_equal(cause->about, kbn_link_provider(network, link));
    case KBN_CAUSE_HOP:
        return has_hop(link, cause->about) || (back && has_hop(back, cause->about));
    default:
        return false;
    }
}

kbn_circuit *kbn_evidence_circuit(const kbn_evidence *evidence, const kbn_link *link) {
    return kbn_table_get(&evidence->circuits_by_link, &link->id, sizeof link->id);
}

static kbn_circuit *add_circuit(kbn_evidence *evidence, const kbn_link *link, const kbn_link *back) {
    kbn_circuit *circuit = kbn_arena_alloc(&evidence->arena, 1, sizeof *circuit);
    *circuit = (kbn_circuit){.links = {link, back}, .since_wall_ms = KBN_NEVER};
    KBN_APPEND(evidence->circuits, circuit);
    kbn_table_put(&evidence->circuits_by_link, &link->id, sizeof link->id, circuit);
    if (back)
        kbn_table_put(&evidence->circuits_by_link, &back->id, sizeof back->id, circuit);
    return circuit;
}

void kbn_evidence_add(kbn_evidence *evidence, const kbn_network *network, const kbn_link *link,
                      kbn_symptom symptom, int64_t since_wall_ms, bool is_new) {
    kbn_circuit *circuit = kbn_evidence_circuit(evidence, link);
    if (!circuit)
        circuit = add_circuit(evidence, link, kbn_link_way_back(network, link));
    circuit->is_troubled[link != circuit->links[0]] = true;
    circuit->is_outage |= kbn_symptom_is_outage(symptom);
    circuit->is_new |= is_new;
    if (is_new)
        circuit->since_wall_ms = KBN_MIN(circuit->since_wall_ms, since_wall_ms);
}

static kbn_suspect *add_suspect(kbn_evidence *evidence, kbn_cause cause) {
    kbn_suspect *suspect = kbn_arena_alloc(&evidence->arena, 1, sizeof *suspect);
    suspect->cause = cause;
    KBN_APPEND(evidence->suspects, suspect);
    return suspect;
}

kbn_suspect *kbn_evidence_suspect_circuit(kbn_evidence *evidence, kbn_circuit *circuit) {
    /* With trouble in both directions, the order of names decides, so that a pair of aggregators agrees. */
    bool is_second = !circuit->is_troubled[0] ||
                     (circuit->is_troubled[1] &&
                      kbn_link_key_compare(&circuit->links[1]->key, &circuit->links[0]->key) < 0);
    kbn_suspect *suspect =
        add_suspect(evidence, (kbn_cause){.kind = KBN_CAUSE_LINK, .subject = circuit->links[is_second]->key});
    KBN_APPEND(suspect->circuits, circuit);
    return suspect;
}

/* A walk visits each suspect that one link depends on. */
typedef struct {
    kbn_evidence *evidence;
    kbn_arena *names;
    kbn_circuit *circuit; /* This is NULL for a link that is well. */
    size_t links;         /* The circuit has so many directions. */
    size_t mark;          /* A suspect whose `tally` is this has been visited. */
} walk;

static kbn_suspect *visit(const walk *w, kbn_table *table, const char *name, kbn_cause cause) {
    kbn_suspect *suspect = kbn_table_get_text(table, name);
    if (!suspect && w->circuit && w->circuit->is_new) {
        suspect = add_suspect(w->evidence, cause);
        kbn_table_put_text(table, name, suspect);
    }
    if (!suspect || suspect->tally == w->mark)
        return suspect;
    suspect->tally = w->mark;
    if (!w->circuit) {
        suspect->good_links++;
        return suspect;
    }
    suspect->troubled_circuits++;
    /* Each direction sees other addresses, so a hop is weighed by the links that have it. */
    suspect->bad_links += cause.kind == KBN_CAUSE_HOP ? 1 : w->links;
    if (w->circuit->is_new)
        KBN_APPEND(suspect->circuits, w->circuit);
    return suspect;
}

static void visit_site(const walk *w, const kbn_broker *site) {
    kbn_suspect *suspect = visit(w, &w->evidence->sites, site->name,
                                 (kbn_cause){.kind = KBN_CAUSE_SITE, .subject.from = site->name});
    if (suspect)
        suspect->site = site;
}

static void visit_hops(const walk *w, const kbn_link *link) {
    const kbn_traceroute *path = kbn_link_hops(link);
    kbn_path_fault fault = w->circuit ? kbn_link_path_fault(link) : (kbn_path_fault){0};
    for (size_t i = 0; i < count_routers(path); i++) {
        const kbn_ip *address = &path->hops[i].address;
        kbn_ip_text name = kbn_ip_format(address);
        kbn_suspect *suspect = kbn_ip_is_set(address) ? visit(w, &w->evidence->hops, name.text,
                                                              (kbn_cause){.kind = KBN_CAUSE_HOP})
                                                      : NULL;
        if (!suspect)
            continue;
        if (!suspect->cause.about)
            suspect->cause.about = kbn_arena_strdup(w->names, name.text);
        if (fault.kind != KBN_PATH_SOUND && kbn_ip_equal(address, &fault.first_bad))
            suspect->is_marked = true;
        /* A router that passes packets on to a later fault is not where that lies. */
        else if (fault.kind != KBN_PATH_SOUND && i + 1 < fault.hop)
            suspect->passes_on = true;
    }
}

static void visit_all(const walk *w, const kbn_network *network, const kbn_link *link) {
    visit_site(w, link->from);
    visit_site(w, link->to);
    bool wants_provider = w->circuit || kbn_table_count(&w->evidence->providers);
    const char *provider = wants_provider ? kbn_link_provider(network, link) : NULL;
    if (provider)
        visit(w, &w->evidence->providers, provider,
              (kbn_cause){.kind = KBN_CAUSE_PROVIDER, .about = provider});
    if (w->circuit || kbn_table_count(&w->evidence->hops))
        visit_hops(w, link);
}

static void visit_circuit(walk *w, const kbn_network *network, kbn_circuit *circuit) {
    w->circuit = circuit;
    w->links = circuit->links[1] ? 2 : 1;
    w->mark++;
    for (size_t i = 0; i < w->links; i++)
        visit_all(w, network, circuit->links[i]);
}

/* A metered link is probed so seldom that it may still be called up long after it has failed. */
static bool is_known_to_be_well(const kbn_evidence *evidence, const kbn_link *link) {
    if (!link->to || kbn_link_state_now(link) != KBN_LINK_UP || kbn_evidence_circuit(evidence, link))
        return false;
    const kbn_mesh_link *planned = kbn_mesh_find_link(link->from->settings, &link->key);
    return !planned || !planned->metered;
}

void kbn_evidence_weigh(kbn_evidence *evidence, const kbn_network *network, kbn_arena *names) {
    walk w = {.evidence = evidence, .names = names};
    KBN_EACH (circuit, evidence->circuits)
        if ((*circuit)->is_new)
            visit_circuit(&w, network, *circuit);
    if (!evidence->suspects.count)
        return;
    KBN_EACH (circuit, evidence->circuits)
        if (!(*circuit)->is_new)
            visit_circuit(&w, network, *circuit);
    w.circuit = NULL;
    KBN_EACH (broker, network->brokers) {
        KBN_EACH (link, (*broker)->links) {
            w.mark++;
            if (is_known_to_be_well(evidence, *link))
                visit_all(&w, network, *link);
        }
    }
    KBN_EACH (suspect, evidence->suspects)
        (*suspect)->tally = 0;
}

void kbn_evidence_free(kbn_evidence *evidence) {
    KBN_EACH (suspect, evidence->suspects)
        free((*suspect)->circuits.items);
    free(evidence->suspects.items);
    free(evidence->circuits.items);
    kbn_table *tables[] = {&evidence->circuits_by_link, &evidence->sites, &evidence->providers,
                           &evidence->hops};
    for (size_t i = 0; i < KBN_COUNT(tables); i++)
        kbn_table_clear(tables[i], NULL);
    kbn_arena_free(&evidence->arena);
}
