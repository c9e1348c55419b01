#include "incidents/blame.h"

#include <assert.h>
#include <string.h>

#include "incidents/symptom.h"

/* So many faults at once are unlikely to be unrelated, even where what they share mostly works. It must have
 * failed for one link in so many, at least. */
enum { TOO_MANY_FOR_CHANCE = 3, LEAST_SHARE = 10 };

static bool is_silent(const kbn_suspect *suspect) {
    return suspect->site && suspect->site->state == KBN_BROKER_SILENT;
}

static bool broker_is_down(const kbn_broker *site) {
    for (const kbn_alert *alert = site->alerts; alert; alert = alert->next)
        if (kbn_symptom_of(&alert->facts, alert->rule, NULL) == KBN_SYMPTOM_BROKER_DOWN)
            return true;
    return false;
}

/* A monitor calls a link down when the far broker does not answer, even though the far monitor does. */
static bool fails_only_inwards(const kbn_circuit *circuit, const kbn_broker *site) {
    size_t outwards = circuit->links[0]->from == site ? 0 : 1;
    return circuit->is_outage && !circuit->is_troubled[outwards];
}

static bool probes_get_through(const kbn_circuit *circuit, const kbn_broker *site) {
    const kbn_link *inwards = circuit->links[circuit->links[0]->from == site ? 1 : 0];
    return inwards && inwards->reported_state == KBN_LINK_DOWN && kbn_values_has(&inwards->values, KBN_RTT);
}

/* A site's links may be well although its broker is not. The suspect then keeps only the circuits that the
 * broker can explain. */
static void narrow_to_broker(kbn_suspect *suspect) {
    const kbn_broker *site = suspect->site;
    size_t inwards = 0, answered = 0;
    KBN_EACH (circuit, suspect->circuits) {
        inwards += fails_only_inwards(*circuit, site);
        answered += fails_only_inwards(*circuit, site) && probes_get_through(*circuit, site);
    }
    bool is_told_by_peers = inwards == suspect->circuits.count && answered == inwards;
    if (is_silent(suspect) || !inwards || !(is_told_by_peers || broker_is_down(site)))
        return;
    suspect->cause.kind = KBN_CAUSE_BROKER;
    size_t kept = 0;
    KBN_EACH (circuit, suspect->circuits)
        if (fails_only_inwards(*circuit, site))
            suspect->circuits.items[kept++] = *circuit;
    suspect->circuits.count = kept;
}

static bool has_alibi(const kbn_suspect *suspect) {
    return suspect->passes_on && !suspect->is_marked;
}

static bool is_credible(const kbn_suspect *suspect) {
    if (suspect->site && suspect->cause.kind == KBN_CAUSE_BROKER && broker_is_down(suspect->site))
        return true;
    if (suspect->bad_links <= 2 * suspect->good_links)
        return false;
    if (suspect->site)
        return suspect->cause.kind == KBN_CAUSE_BROKER || is_silent(suspect) ||
               suspect->troubled_circuits >= 2;
    return suspect->circuits.count >= 2;
}

/* Of suspects that explain the same, the one with evidence of its own comes first, and then the narrower. */
static int rank_of(const kbn_suspect *suspect) {
    if (suspect->site)
        return is_silent(suspect) || suspect->cause.kind == KBN_CAUSE_BROKER ? 0 : 1;
    if (suspect->cause.kind == KBN_CAUSE_HOP)
        return suspect->is_marked ? 2 : 4;
    return 3;
}

static const char *name_of(const kbn_suspect *suspect) {
    return suspect->site ? suspect->site->name : suspect->cause.about;
}

static int by_preference(const void *left, const void *right) {
    const kbn_suspect *a = *(kbn_suspect *const *)left, *b = *(kbn_suspect *const *)right;
    if ((a->good_links > 0) != (b->good_links > 0))
        return a->good_links > 0 ? 1 : -1;
    return rank_of(a) != rank_of(b) ? KBN_ORDER(rank_of(a), rank_of(b)) : strcmp(name_of(a), name_of(b));
}

static size_t count_uncovered(const kbn_suspect *suspect) {
    size_t count = 0;
    KBN_EACH (circuit, suspect->circuits)
        count += (*circuit)->cover_count == 0;
    return count;
}

typedef KBN_ARRAY(kbn_suspect *) suspect_list;

static void choose(kbn_suspect *suspect, suspect_list *chosen) {
    suspect->is_chosen = true;
    suspect->uncovered = 0;
    KBN_EACH (circuit, suspect->circuits)
        (*circuit)->cover_count++;
    KBN_APPEND(*chosen, suspect);
}

/* `uncovered` only falls, so a suspect is counted again only when its old count would be the best. */
static void cover_greedily(const suspect_list *credible, suspect_list *chosen) {
    for (;;) {
        size_t most = 0;
        KBN_EACH (suspect, *credible)
            most = KBN_MAX(most, (*suspect)->uncovered);
        if (most == 0)
            return;
        KBN_EACH (entry, *credible) {
            kbn_suspect *suspect = *entry;
            if (suspect->uncovered == most && (suspect->uncovered = count_uncovered(suspect)) == most)
                choose(suspect, chosen);
        }
    }
}

/* An early, wide choice may be left with nothing that later ones do not explain too. */
static void drop_if_redundant(kbn_suspect *suspect) {
    KBN_EACH (circuit, suspect->circuits)
        if ((*circuit)->cover_count == 1)
            return;
    suspect->is_chosen = false;
    KBN_EACH (circuit, suspect->circuits)
        (*circuit)->cover_count--;
}

static void set_blame(kbn_circuit *circuit, kbn_suspect *suspect) {
    if (circuit->blamed)
        circuit->blamed->blame_count--;
    circuit->blamed = suspect;
    suspect->blame_count++;
}

/* A hub is not to blame for the dead sites around it, so a site stands in only for single links. */
static bool may_stand_in_for(const kbn_suspect *wide, const kbn_suspect *narrow) {
    return narrow->tally == narrow->blame_count && narrow->cause.kind != KBN_CAUSE_BROKER &&
           (!wide->site || narrow->cause.kind == KBN_CAUSE_LINK);
}

/* A provider can fail in one region, and a site can lose one of its uplinks. */
static void stand_in_for_many(kbn_suspect *wide) {
    size_t causes = 0;
    KBN_EACH (circuit, wide->circuits) {
        (*circuit)->blamed->tally++;
        causes += may_stand_in_for(wide, (*circuit)->blamed);
    }
    KBN_ARRAY(kbn_circuit *) taken = {0};
    KBN_EACH (circuit, wide->circuits)
        if (causes >= TOO_MANY_FOR_CHANCE && may_stand_in_for(wide, (*circuit)->blamed))
            KBN_APPEND(taken, *circuit);
    KBN_EACH (circuit, wide->circuits)
        (*circuit)->blamed->tally = 0;
    KBN_EACH (circuit, taken)
        set_blame(*circuit, wide);
    free(taken.items);
}

static int by_share_of_bad_links(const void *left, const void *right) {
    const kbn_suspect *a = *(kbn_suspect *const *)left, *b = *(kbn_suspect *const *)right;
    int order = KBN_ORDER(b->bad_links * a->good_links, a->bad_links * b->good_links);
    return order ? order : by_preference(left, right);
}

void kbn_blame(kbn_evidence *evidence) {
    suspect_list credible = {0}, doubtful = {0}, chosen = {0};
    KBN_EACH (entry, evidence->suspects) {
        kbn_suspect *suspect = *entry;
        if (suspect->site)
            narrow_to_broker(suspect);
        if (has_alibi(suspect))
            continue;
        suspect->uncovered = suspect->circuits.count;
        if (is_credible(suspect))
            KBN_APPEND(credible, suspect);
        else if (LEAST_SHARE * suspect->bad_links >= suspect->bad_links + suspect->good_links)
            KBN_APPEND(doubtful, suspect);
    }
    KBN_SORT(credible, by_preference);
    cover_greedily(&credible, &chosen);
    KBN_EACH (suspect, chosen)
        drop_if_redundant(*suspect);
    KBN_EACH (suspect, credible)
        KBN_EACH (circuit, (*suspect)->circuits)
            if ((*suspect)->is_chosen && !(*circuit)->blamed)
                set_blame(*circuit, *suspect);
    KBN_EACH (circuit, evidence->circuits) {
        assert(((*circuit)->blamed != NULL) == ((*circuit)->cover_count > 0));
        if ((*circuit)->is_new && !(*circuit)->blamed)
            set_blame(*circuit, kbn_evidence_suspect_circuit(evidence, *circuit));
    }
    KBN_SORT(doubtful, by_share_of_bad_links);
    KBN_EACH (suspect, doubtful)
        stand_in_for_many(*suspect);
    free(credible.items);
    free(doubtful.items);
    free(chosen.items);
}
